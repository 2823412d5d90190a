//! Secrets: reading them from files, and hiding them in the config that is shown.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::layers::read_text;
use super::section::{Result, Section, filled, sections_mut};
use crate::db::Location;
use crate::secret::{parse_url, redact_lone_user};

const HIDDEN: &str = "***";

/// Where the unit takes its credentials from.
pub(crate) const CONFIG_DIRECTORY: &str = "/etc/lapsed";

/// Finds the files that a config names.
pub(super) struct Files {
    credentials: Option<PathBuf>,
    directory: PathBuf,
}

impl Files {
    pub fn of(directory: &Path) -> Self {
        let credentials = std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from);
        Self { credentials, directory: directory.into() }
    }

    /// The contents of the file that a key names.
    pub fn read(&self, section: &Section<'_>, name: &str) -> Result<Option<String>> {
        section.parsed(name, |file| {
            if file.trim().starts_with("whsec_") {
                return Err("holds the secret itself; put that in a file, and name the file".into());
            }
            let file = PathBuf::from(filled(file)?);
            read_secret(&self.credential(&file).unwrap_or_else(|| self.directory.join(file)))
        })
    }

    /// Finds the systemd credential that replaces a file in the config's directory, whether the
    /// config gives a relative path or a full one.
    fn credential(&self, file: &Path) -> Option<PathBuf> {
        let directories =
            [std::path::absolute(self.directory.join(".")).ok()?, CONFIG_DIRECTORY.into()];
        let name = directories.iter().find_map(|directory| file.strip_prefix(directory).ok());
        let path = self.credentials.as_ref()?.join(name.unwrap_or(file));
        // The unit passes a lone newline for a credential whose file is missing.
        read_text(&path).is_ok_and(|text| text != "\n").then_some(path)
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
        hide_in(section, keys);
    }
    shown
}

fn hide_in(section: &str, keys: &mut Table) {
    for (name, value) in keys {
        match (name.as_str(), value) {
            ("password" | "secret", value) => *value = HIDDEN.into(),
            ("urls", Value::Array(urls)) => {
                urls.iter_mut().for_each(|url| hide_in_url(section, url))
            }
            ("url" | "urls", url) => hide_in_url(section, url),
            (inner @ ("stock" | "database"), value) => {
                sections_mut(value).into_iter().for_each(|keys| hide_in(inner, keys))
            }
            _ => {}
        }
    }
}

fn hide_in_url(section: &str, value: &mut Value) {
    let text = value.as_str().unwrap_or_default();
    let shown = match section {
        "database" => Location::parse(text).map(|location| location.label()),
        _ => parse_url(text).map(|url| redact_lone_user(&url)),
    };
    *value = shown.as_deref().unwrap_or(HIDDEN).into();
}
