//! The real `lapsed` binary: one command, or a running replica.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::process::Signal;
use serde_json::Value;

use super::{assert_has, eventually, process};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_lapsed");

pub fn lapsed() -> Command {
    build_at(PROGRAM.as_ref())
}

/// Another build of it, such as the release.
pub fn build_at(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("TZ", "America/Denver").stdin(Stdio::null());
    command
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{:.5000}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        assert_has(&format!("{}{}", self.stdout, self.stderr.replace("\\\"", "\"")), parts);
        self
    }

    #[track_caller]
    pub fn never_says(self, part: &str) -> Self {
        assert!(
            !self.stdout.contains(part) && !self.stderr.contains(part),
            "{part:?} is in {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in {self:#?}"))
    }

    /// A sweep's closed, failed and deferred.
    #[track_caller]
    pub fn counts(&self) -> [u64; 3] {
        counts(&self.json())
    }

    /// The orders that the log names under this event, sorted.
    pub fn orders(&self, event: &str) -> Vec<String> {
        let events = self.stderr.lines().map(parse_event).filter(|line| line["event"] == event);
        let mut orders: Vec<String> =
            events.map(|line| line["order"].as_str().unwrap().into()).collect();
        orders.sort();
        orders
    }
}

pub fn counts(sweep: &Value) -> [u64; 3] {
    ["closed", "failed", "deferred"]
        .map(|name| sweep[name].as_u64().unwrap_or_else(|| panic!("no {name} in {sweep}")))
}

/// Holds every line to the format that operators rely on.
fn parse_event(line: &str) -> Value {
    let event: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    assert!(
        ["timestamp", "level", "event", "replica"].iter().all(|name| event[name].is_string()),
        "{line}"
    );
    assert!(
        event.as_object().unwrap().values().all(|value| !value.is_object() && !value.is_array()),
        "{line}"
    );
    event
}

pub struct Replica {
    child: Child,
    lines: Arc<Mutex<Vec<String>>>,
    reader: Option<JoinHandle<()>>,
}

impl Replica {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut log, lines) =
            (BufReader::new(child.stderr.take().unwrap()), Arc::<Mutex<Vec<_>>>::default());
        let kept = lines.clone();
        let reader = std::thread::spawn(move || {
            let mut line = String::new();
            while log.read_line(&mut line).is_ok() && line.ends_with('\n') {
                kept.lock().unwrap().push(std::mem::take(&mut line));
            }
        });
        Self { child, lines, reader: Some(reader) }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn events(&self, name: &str) -> Vec<Value> {
        let needle = format!(r#""event":"{name}""#);
        let is_wanted = |line: &&String| line.contains(&needle) || !line.starts_with('{');
        self.lines.lock().unwrap().iter().filter(is_wanted).map(|line| parse_event(line)).collect()
    }

    /// Every event but those of this name.
    pub fn events_except(&self, name: &str) -> Vec<Value> {
        let (needle, lines) = (format!(r#""event":"{name}""#), self.lines.lock().unwrap());
        lines.iter().filter(|line| !line.contains(&needle)).map(|line| parse_event(line)).collect()
    }

    /// Returns the nth event of this name, from 1, once it is logged.
    #[track_caller]
    pub fn wait_for_nth(&self, n: usize, name: &str) -> Value {
        eventually(&format!("{name} is logged {n} times"), || self.events(name).len() >= n);
        self.events(name).swap_remove(n - 1)
    }

    #[track_caller]
    pub fn wait_for(&self, name: &str) -> Value {
        self.wait_for_nth(1, name)
    }

    /// Waits for a whole sweep that began after this call.
    #[track_caller]
    pub fn wait_for_a_sweep(&self) -> Value {
        self.wait_for_nth(self.events("sweep_finished").len() + 2, "sweep_finished")
    }

    pub fn print_end_of_log(&self) {
        let lines = self.lines.lock().unwrap();
        let lines: Vec<_> =
            lines.iter().filter(|line| !line.contains("order_closed")).cloned().collect();
        eprintln!(
            "The end of a replica's log:\n{}",
            lines[lines.len().saturating_sub(25)..].concat()
        );
    }

    pub fn signal(&self, signal: Signal) {
        process::signal(self.pid(), signal);
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Returns the exit code, once the whole log is in.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> Option<i32> {
        eventually("the replica exits", || !self.is_running());
        self.reader.take().map(JoinHandle::join);
        self.child.wait().unwrap().code()
    }

    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.wait_for_exit(), Some(0));
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            self.print_end_of_log();
        }
    }
}

pub fn events(replicas: &[Replica], name: &str) -> Vec<Value> {
    replicas.iter().flat_map(|replica| replica.events(name)).collect()
}
