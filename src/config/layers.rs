//! Defaults, then the preset, then the file, then the environment. A later layer wins key by key,
//! and a list replaces the whole list.

use std::io::{ErrorKind, Read};
use std::path::Path;

use config::{File, FileFormat};
use toml::de::DeTable;
use toml::{Table, Value};

use super::environment::Variables;
use super::presets::Installation;
use super::section::{Origin, Result, at, text};
use super::{limits, overrides, presets};
use crate::failure::Failure;

const DEFAULTS: &str = include_str!("../../config/defaults.toml");
const LARGEST_FILE: u64 = 1 << 20;

/// What the file and the environment say.
pub(super) struct Written {
    pub text: String,
    pub keys: Table,
    variables: Variables,
}

/// One job's keys, with those of the defaults and of its preset.
pub(super) struct Layers {
    pub merged: Table,
    pub preset: Option<Installation>,
    pub is_sample: bool,
    /// `shop.prefix` is part of the orders table's name.
    pub is_prefixed: bool,
    pub dropped_refunds: Vec<String>,
}

pub(super) fn read(file: Option<&Path>) -> Result<Written> {
    let (text, variables) =
        (file.map(read_file).transpose()?.unwrap_or_default(), Variables::read()?);
    Ok(Written { keys: merge(&[&text], &variables)?, text, variables })
}

fn read_file(path: &Path) -> Result<String> {
    let text = read_text(path).map_err(|error| {
        let fix = match error.kind() {
            ErrorKind::NotFound => {
                "; name the config with --config or LAPSED_CONFIG, or draft one with `lapsed init`"
            }
            ErrorKind::PermissionDenied => {
                "; make it readable, and keep its secrets in files of their own"
            }
            _ => "",
        };
        Failure::config(path.display(), format!("{error}{fix}"))
    })?;
    check(&text).map_err(|problem| Failure::config(path.display(), problem))?;
    Ok(text)
}

/// The environment comes last here too, since it may change one entry of a preset's list.
pub(super) fn of_default_job(Written { text, keys, variables }: &Written) -> Result<Layers> {
    let mut layers = with_preset(keys, &Origin::default(), |preset| {
        merge(&[DEFAULTS, preset, text], variables)
    })?;
    layers.merged.remove("jobs");
    Ok(layers)
}

pub(super) fn of_named_job(keys: &Table, origin: &Origin) -> Result<Layers> {
    let mut layers =
        with_preset(keys, origin, |preset| over_defaults([parse(preset)?, keys.clone()]))?;
    layers.merged.remove("log");
    Ok(layers)
}

pub(super) fn over_defaults(layers: impl IntoIterator<Item = Table>) -> Result<Table> {
    let mut merged = parse(DEFAULTS)?;
    layers.into_iter().for_each(|layer| overlay(&mut merged, layer));
    Ok(merged)
}

pub(super) fn overlay(base: &mut Table, layer: Table) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(layer)) => overlay(base, layer),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

fn parse(embedded: &str) -> Result<Table> {
    embedded.parse().map_err(Failure::failed)
}

/// `merge` is given the text of the preset that these keys name.
fn with_preset(
    own: &Table,
    origin: &Origin,
    merge: impl Fn(&str) -> Result<Table>,
) -> Result<Layers> {
    let name = match at(own, &["shop", "preset"]) {
        Some(name) => Some(name.as_str().unwrap_or_default()),
        None => at(own, &["shop", "orders"]).is_none().then_some(presets::SAMPLE),
    };
    let preset = name
        .map(presets::find)
        .transpose()
        .map_err(|problem| Failure::config(origin.key("shop.preset"), problem))?;
    let prefix = at(own, &["shop", "prefix"]).map(|value| presets::prefix(preset, &text(value)?));
    let prefix = prefix
        .transpose()
        .map_err(|problem| Failure::config(origin.key("shop.prefix"), problem))?;
    let installation = preset.map(|preset| Installation { preset, prefix });
    let preset = installation.as_ref().map(Installation::toml).unwrap_or_default();
    let mut merged = merge(&preset)?;

    let preset = parse(&preset)?;
    overrides::apply(&preset, own, &mut merged);
    let dropped_refunds =
        if own.contains_key("closer") { Vec::new() } else { dropped(&preset, &merged) };
    let is_presets_table = at(own, &["shop", "orders", "table"]).is_none();
    let is_sample = is_presets_table && name == Some(presets::SAMPLE);
    let is_prefixed =
        is_presets_table && installation.as_ref().is_some_and(|one| one.preset.prefix.is_some());
    Ok(Layers { merged, preset: installation, is_sample, is_prefixed, dropped_refunds })
}

/// Reads a config, a secret or a certificate.
pub(super) fn read_text(path: &Path) -> std::io::Result<String> {
    // A device or a pipe has no size to ask for.
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(std::io::Error::other(
            "is larger than 1 MB, so it is not the file that was meant",
        ));
    }
    let text = String::from_utf8(bytes)
        .map_err(|_| std::io::Error::other("is not UTF-8; save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn check(text: &str) -> std::result::Result<(), String> {
    limits::check_file(DeTable::parse(text).map_err(|error| describe(text, &error))?.get_ref())?;
    text.parse::<Table>().map(drop).map_err(|error| describe(text, &error))
}

/// The libraries' own messages quote the line, which may hold a password.
fn describe(text: &str, error: &toml::de::Error) -> String {
    let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
    let number = before.matches('\n').count() + 1;
    let line = text.lines().nth(number - 1).unwrap_or_default();
    let name = line.split_once('=').map(|(name, _)| name.trim());
    let name =
        name.filter(|name| name.chars().all(|c| c.is_ascii_lowercase() || c == '_' || c == '.'));
    let name = name.map(|name| format!(" ({name})")).unwrap_or_default();
    let fix = if line.contains(['“', '”', '‘', '’']) {
        "type straight quotes"
    } else if error.message().contains("escape") {
        "put text that has a backslash in 'single quotes'"
    } else if error.message().contains("duplicate") {
        "keep one of the two"
    } else {
        "a line reads key = \"value\", or [section]"
    };
    format!("line {number}{name} is not valid TOML: {}; {fix}", error.message())
}

fn merge(texts: &[&str], variables: &Variables) -> Result<Table> {
    let files: Vec<_> = texts.iter().map(|text| File::from_str(text, FileFormat::Toml)).collect();
    let blame = |error| Failure::config("config", error);
    let layered = config::Config::builder().add_source(files).build().map_err(blame)?;
    variables.lay_over(layered)?.try_deserialize().map_err(blame)
}

fn dropped(preset: &Table, merged: &Table) -> Vec<String> {
    // A statement is the same whatever its spacing; a stock entry is known by its table.
    let entries = |table, name| -> Vec<String> {
        let list = match at(table, &["shop", name]) {
            Some(Value::Array(list)) => list.iter().collect(),
            single => Vec::from_iter(single),
        };
        let texts =
            list.into_iter().filter_map(|entry| entry.get("table").unwrap_or(entry).as_str());
        texts.map(|text| text.split_whitespace().collect()).collect()
    };
    let drops = |name: &&'static str| {
        entries(preset, *name).iter().any(|entry| !entries(merged, *name).contains(entry))
    };
    ["on_close", "on_close_locks", "stock"]
        .into_iter()
        .filter(drops)
        .map(|name| format!("shop.{name}"))
        .collect()
}
