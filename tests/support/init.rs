//! `lapsed init`, and what a person does with its draft.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use super::lapsed::{Ran, lapsed};
use super::shop::Shop;

impl Shop {
    /// The draft of `init` with these flags, which becomes the whole config.
    #[track_caller]
    pub fn init(&self, flags: &str) -> String {
        let draft = Ran::of(
            lapsed().args(["init", "--database", &self.url]).args(flags.split_whitespace()),
        )
        .exits(0)
        .stdout;
        self.replace_config(&draft);
        draft
    }

    /// Runs `cancel` once `init --learn` is watching. Its draft becomes the whole config.
    #[track_caller]
    pub fn learn(&self, number_and_flags: &str, cancel: impl FnOnce()) -> Ran {
        let mut command = lapsed();
        command.args([
            "init",
            "--database",
            &self.url,
            "--no-preset",
            "--settle",
            "50ms",
            "--learn",
        ]);
        let mut child = command
            .args(number_and_flags.split_whitespace())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut log, mut stderr) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        log.read_line(&mut stderr).unwrap();
        assert!(stderr.contains(r#""event":"learning""#), "{stderr}");
        // It is stopped meanwhile, so that it cannot take half of the cancel for the whole.
        // On SQLite it must not hold the file at that moment.
        let mut child = KillOnDrop(child);
        self.run(self.engine.pick("BEGIN", "BEGIN", "BEGIN EXCLUSIVE"));
        super::process::signal(child.0.id(), rustix::process::Signal::STOP);
        self.run("COMMIT");
        cancel();
        super::process::signal(child.0.id(), rustix::process::Signal::CONT);
        let mut output = child.0.stdout.take().unwrap();
        let reader = std::thread::spawn(move || {
            let mut stdout = String::new();
            output.read_to_string(&mut stdout).map(|_| stdout)
        });
        super::eventually("it has learnt", || child.0.try_wait().unwrap().is_some());
        log.read_to_string(&mut stderr).unwrap();
        let ran = Ran {
            code: child.0.wait().unwrap().code().unwrap(),
            stdout: reader.join().unwrap().unwrap(),
            stderr,
        };
        if ran.code == 0 {
            self.replace_config(&ran.stdout);
        }
        ran
    }
}

struct KillOnDrop(std::process::Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The draft, as a person leaves it who accepts each guess for these keys.
pub fn accepting(draft: &str, keys: &str) -> String {
    let is_wanted = |line: &&str| keys.split(' ').any(|key| line.starts_with(&format!("{key} = ")));
    draft
        .lines()
        .map(|line| format!("{}\n", line.strip_prefix("# ").filter(is_wanted).unwrap_or(line)))
        .collect()
}

/// The same, for all the drafts of `on_close`.
pub fn accepting_refunds(draft: &str) -> String {
    let (before, rest) = draft.split_once("# on_close = [\n").unwrap();
    let (list, after) = rest.split_once("# ]\n").unwrap();
    let list = String::from_iter(list.lines().map(|line| format!("{}\n", &line[1..])));
    format!("{before}on_close = [\n{list}]\n{after}")
}

/// The values of these keys in one section, each after a `?` if it is only a guess.
pub fn values(draft: &str, section: &str, keys: &str) -> String {
    let own = draft
        .split_once(&format!("\n{section}\n"))
        .map_or("", |(_, rest)| rest.split("\n[").next().unwrap());
    let accepted: toml::Table = accepting(own, keys).parse().unwrap();
    let value = |key: &str| {
        let mark = if format!("\n{own}").contains(&format!("\n{key} = ")) { "" } else { "?" };
        Some(format!("{mark}{}", accepted.get(key)?.as_str()?.replace(['"', '`'], "")))
    };
    Vec::from_iter(keys.split(' ').filter_map(value)).join(" | ")
}

/// Each stock entry as `table: restore`, after a `?` if it is only a guess.
pub fn stock_entries(draft: &str) -> Vec<String> {
    let entry = |section: &str| {
        let own = section.split("\n[").next().unwrap();
        let accepted: toml::Table = accepting(own, "table restore").parse().unwrap();
        let text = |key| accepted.get(key).and_then(toml::Value::as_str).unwrap_or_default();
        let mark = if own.contains("\nrestore = ") { "" } else { "?" };
        format!(
            "{mark}{}: {}",
            text("table"),
            text("restore").replace(['"', '`'], "").replace("{quantity}", "n")
        )
    };
    let mut entries = Vec::from_iter(draft.split("\n[[shop.stock]]").skip(1).map(entry));
    entries.sort();
    entries
}
