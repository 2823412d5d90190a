//! This same program, run as a user would run it, on the demo's config.

use std::path::Path;
use std::process::Stdio;

use serde_json::Value;
use tokio::process::Command;

use crate::failure::{Exit, Failure};

#[derive(Clone)]
pub(super) struct Program<'a> {
    pub config: &'a Path,
    /// Each overrides a key of the config, through the environment.
    pub settings: Vec<(&'a str, &'a str)>,
}

impl Program<'_> {
    pub fn command(&self, arguments: &[&str]) -> std::io::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(arguments).arg("--config").arg(self.config);
        // The user's own settings would point the demo at their shop.
        for (variable, _) in std::env::vars_os() {
            if variable.to_string_lossy().to_uppercase().starts_with("LAPSED__") {
                command.env_remove(variable);
            }
        }
        command.envs(self.settings.iter().map(|(key, value)| (format!("LAPSED__{key}"), value)));
        command.stdin(Stdio::null()).kill_on_drop(true);
        Ok(command)
    }

    /// Returns the command's JSON, and fails unless it ends with `expected`.
    pub async fn run(&self, arguments: &[&str], expected: Exit) -> Result<Value, Failure> {
        let output = self.command(arguments)?.arg("--json").output().await?;
        let result: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        if output.status.code() == Some(expected as i32) {
            return Ok(result);
        }
        let unexpected =
            || format!("`lapsed {}` ended with {}", arguments.join(" "), output.status);
        Err(Failure::failed(result["error"].as_str().map_or_else(unexpected, Into::into)))
    }

    /// Sweeps, and returns the trip that stops the sweep.
    pub async fn trip(&self) -> Result<Value, Failure> {
        let swept = self.run(&["sweep"], Exit::TryLater).await?;
        match self.run(&["status"], Exit::Failed).await?["brake"].take() {
            Value::Null => {
                Err(Failure::new(Exit::TryLater, swept["error"].as_str().unwrap_or_default()))
            }
            trip => Ok(trip),
        }
    }
}
