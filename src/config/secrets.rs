//! Secrets: reading them from files, and hiding them in the config that is shown.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::Result;
use super::layers::read_text;
use super::section::{Section, filled};
use crate::secret::{parse_url, redact};
use crate::store::Location;

const HIDDEN: &str = "***";

/// The directories in which a relative file name is looked for, in order.
pub(super) struct Files(Vec<PathBuf>);

impl Files {
    pub fn beside(config: &Path) -> Self {
        let credentials = std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from);
        Self(credentials.into_iter().chain(config.parent().map(Into::into)).collect())
    }

    /// The contents of the file that a key names.
    pub fn read(&self, section: &Section<'_>, name: &str) -> Result<Option<String>> {
        section.parsed(name, |file| {
            let file = filled(file)?;
            let paths: Vec<_> = self.0.iter().map(|directory| directory.join(&file)).collect();
            // The unit passes a lone newline for a credential whose file is missing.
            let is_there = |path: &&PathBuf| read_text(path).is_ok_and(|text| text != "\n");
            let path = paths.iter().find(is_there).or(paths.last());
            read_secret(path.map_or(Path::new(&file), PathBuf::as_path))
        })
    }

    /// The secret under `name` or `name_file`, with the key that gave it.
    pub fn secret(&self, section: &Section<'_>, name: &str) -> Result<Option<(String, String)>> {
        let file_key = format!("{name}_file");
        match (section.parsed(name, |text| Ok(text.to_owned()))?, self.read(section, &file_key)?) {
            (Some(_), Some(_)) => {
                Err(section.fault(name, format!("is set beside {file_key}; keep one")))
            }
            (Some(secret), None) => Ok(Some((section.key(name), secret))),
            (None, secret) => Ok(secret.map(|secret| (section.key(&file_key), secret))),
        }
    }
}

/// A file's text, without the line ending that an editor or `echo` adds.
pub(crate) fn read_secret(path: &Path) -> std::result::Result<String, String> {
    let text =
        read_text(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    match text.trim_end_matches(['\r', '\n']) {
        "" => Err(format!("{} is empty; fill it in, or remove the key", path.display())),
        text => Ok(text.to_owned()),
    }
}

/// A copy without secrets, and with the lock's mode spelled out.
pub(super) fn hidden(config: &Table, lock_mode: &str) -> Table {
    let mut shown = config.clone();
    let sections = shown.iter_mut().filter_map(|(name, value)| Some((name, value.as_table_mut()?)));
    for (section, keys) in sections {
        if section == "lock" {
            keys.insert("mode".into(), lock_mode.into());
        }
        for (name, value) in keys {
            match (name.as_str(), value) {
                ("password" | "secret", value) => *value = HIDDEN.into(),
                ("urls", Value::Array(urls)) => {
                    urls.iter_mut().for_each(|url| hide_in_url(section, url))
                }
                ("url" | "urls", url) => hide_in_url(section, url),
                _ => {}
            }
        }
    }
    shown
}

fn hide_in_url(section: &str, value: &mut Value) {
    let text = value.as_str().unwrap_or_default();
    let shown = match section {
        "database" => Location::parse(text).map(|location| location.label()),
        _ => parse_url(text).map(|url| redact(&url)),
    };
    *value = shown.as_deref().unwrap_or(HIDDEN).into();
}
