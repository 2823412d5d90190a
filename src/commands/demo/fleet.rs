//! The demo's replica processes, and their logs as one stream.

use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::program::Program;
use crate::failure::Failure;

const LONGEST_SILENCE: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Event {
    pub event: String,
    pub replica: String,
    pub error: String,
    pub closed: u64,
}

pub(super) struct Fleet {
    replicas: Vec<(&'static str, Child)>,
    events: (UnboundedSender<Event>, UnboundedReceiver<Event>),
}

impl Default for Fleet {
    fn default() -> Self {
        Self { replicas: Vec::new(), events: mpsc::unbounded_channel() }
    }
}

impl Fleet {
    pub fn start(&mut self, name: &'static str, program: &Program<'_>) -> std::io::Result<()> {
        let mut command = program.command(&["run", "--replica", name])?;
        let mut child = command.stderr(Stdio::piped()).spawn()?;
        if let Some(log) = child.stderr.take() {
            let (mut lines, events) = (BufReader::new(log).lines(), self.events.0.clone());
            tokio::spawn(async move {
                while let Ok(Some(line)) = lines.next_line().await {
                    let _ = events.send(serde_json::from_str(&line).unwrap_or_default());
                }
            });
        }
        self.replicas.push((name, child));
        Ok(())
    }

    pub async fn next_event(&mut self) -> Result<Event, Failure> {
        let event = tokio::time::timeout(LONGEST_SILENCE, self.events.1.recv()).await;
        event.ok().flatten().ok_or_else(|| Failure::failed("the replicas fell silent"))
    }

    pub async fn kill(&mut self, name: &str) {
        for (_, child) in self.replicas.iter_mut().filter(|(known, _)| *known == name) {
            let _ = child.kill().await;
        }
    }

    pub async fn kill_all(&mut self) {
        for (_, child) in &mut self.replicas {
            let _ = child.kill().await;
        }
    }
}
