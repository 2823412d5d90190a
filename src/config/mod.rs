//! The config: read, layered, and checked as far as it can be without a server.

mod layers;
mod limits;
mod lock;
pub(crate) mod presets;
mod secrets;
mod section;
mod shop;

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use toml::Table;
use tracing::Level;

use self::secrets::Files;
pub(crate) use self::secrets::{CONFIG_DIRECTORY, read_secret};
use self::section::Section;
use crate::db::{Database, Location};
use crate::duration;
use crate::failure::Failure;
use crate::lock::job::JobLock;
use crate::logging::Format;
use crate::notify::{Endpoint, Gate};
use crate::schedule::Schedule;
use crate::shop::mapping::Mapping;
use crate::sweep::{Reopened, Settings};

type Result<T> = std::result::Result<T, Failure>;

const SECTIONS: [&str; 10] = [
    "database", "lock", "schedule", "close", "shop", "journal", "log", "gate", "webhook", "metrics",
];
const LARGEST_BATCH: usize = 10_000;

pub(crate) struct Config {
    pub database: Database,
    pub lock: JobLock,
    pub schedule: Schedule,
    pub mapping: Mapping,
    pub sweep: Settings,
    pub keep: Duration,
    pub log_format: Format,
    pub log_level: Level,
    pub gate: Option<Gate>,
    pub webhook: Option<Endpoint>,
    pub metrics: Option<SocketAddr>,
    /// Every key in effect, with secrets hidden.
    pub shown: Table,
    /// The keys whose value leaves out something that the preset does at a close.
    pub dropped_refunds: Vec<String>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let layers = layers::read(path)?;
        let files = Files::beside(path);
        let root = Section::root(&layers.merged, &SECTIONS)?;
        let close = ["after", "ignore_before", "max_rate", "batch_size", "reopened", "rules"];
        let close = root.child("close", &close)?;
        let shop = root.child("shop", &shop::KEYS)?;
        let log = root.child("log", &["format", "level"])?;

        let mut database = database(&root, &files)?;
        database.settings.zone = shop.parsed("timezone", str::parse)?;
        let mapping = shop::read(&shop, &close, &database, layers.is_sample)?;
        database.settings.keeps_server_zone = mapping.orders.placed_at_is_wall_time == Some(true);
        let lock = lock::read(&root, &files, &database)?;
        let formats = [("auto", Format::Auto), ("json", Format::Json), ("text", Format::Text)];
        let levels = [
            ("error", Level::ERROR),
            ("warn", Level::WARN),
            ("info", Level::INFO),
            ("debug", Level::DEBUG),
            ("trace", Level::TRACE),
        ];
        let webhook =
            root.optional_child("webhook", &["url", "secret", "secret_file", "timeout"])?;
        let gate = gate(&root, &files)?;
        let metrics = root.optional_child("metrics", &["listen"])?;
        Ok(Self {
            schedule: root.child("schedule", &["cron"])?.required("cron", str::parse)?,
            mapping,
            sweep: Settings {
                batch_size: close.required("batch_size", section::count(LARGEST_BATCH))?,
                max_rate: close.parsed("max_rate", section::count(1_000_000_000))?,
                reopened: close.required(
                    "reopened",
                    section::one_of(&[("leave", Reopened::Leave), ("close", Reopened::Close)]),
                )?,
                gate_batch_size: gate.as_ref().map(|gate| gate.batch_size),
                has_webhook: webhook.is_some(),
            },
            keep: root.child("journal", &["keep"])?.required("keep", duration::parse)?,
            log_format: log.required("format", section::one_of(&formats))?,
            log_level: log.required("level", section::one_of(&levels))?,
            gate,
            webhook: webhook.map(|section| endpoint(&section, &files)).transpose()?,
            metrics: metrics
                .map(|section| section.required("listen", listen_address))
                .transpose()?,
            shown: secrets::hidden(&layers.merged, lock.mode().name()),
            dropped_refunds: layers.dropped_refunds,
            database,
            lock,
        })
    }
}

fn database(root: &Section<'_>, files: &Files) -> Result<Database> {
    let keys =
        ["url", "password", "password_file", "timeout", "table_prefix", "trust_row_security"];
    let section = root.child("database", &keys)?;
    let mut location = section.required("url", Location::parse)?;
    if let Some((key, password)) = files.secret(&section, "password")? {
        location.set_password(&password).map_err(|problem| Failure::config(key, problem))?;
    }
    let mut database = Database::at(&location).map_err(|error| section.fault("url", error))?;
    database.settings.timeout = section
        .required("timeout", duration::between(Duration::from_secs(1), Duration::from_hours(1)))?;
    let prefix = section.parsed("table_prefix", |text| {
        let is_plain = text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
        match is_plain && text.len() <= 24 && !text.starts_with(|c: char| c.is_ascii_digit()) {
            true => Ok(text.to_owned()),
            false => Err(
                "must be at most 24 lower-case letters, digits and _, and not start with a digit"
                    .into(),
            ),
        }
    })?;
    database.settings.trusts_row_security =
        section.parsed("trust_row_security", section::boolean)?.unwrap_or(false);
    database.table_prefix = prefix.unwrap_or_default().into();
    Ok(database)
}

fn gate(root: &Section<'_>, files: &Files) -> Result<Option<Gate>> {
    let keys = ["url", "secret", "secret_file", "timeout", "batch_size"];
    let Some(section) = root.optional_child("gate", &keys)? else { return Ok(None) };
    let batch_size = section.parsed("batch_size", section::count(LARGEST_BATCH))?.unwrap_or(100);
    Ok(Some(Gate { endpoint: endpoint(&section, files)?, batch_size }))
}

fn endpoint(section: &Section<'_>, files: &Files) -> Result<Endpoint> {
    let url = section.required("url", Endpoint::parse_url)?;
    let Some((key, secret)) = files.secret(section, "secret")? else {
        let fix = "name a file that holds `whsec_` and the output of `openssl rand -base64 32`";
        return Err(
            section.fault("secret_file", format!("is missing, and requests are signed; {fix}"))
        );
    };
    let secret =
        Endpoint::parse_secret(&secret).map_err(|problem| Failure::config(key, problem))?;
    let timeout = duration::between(Duration::from_millis(10), Duration::from_mins(5));
    let timeout = section.parsed("timeout", timeout)?.unwrap_or(Duration::from_secs(10));
    Endpoint::new(url, &secret, timeout).map_err(|problem| section.fault("url", problem))
}

fn listen_address(text: &str) -> std::result::Result<SocketAddr, String> {
    let address = text.trim().replacen("localhost:", "127.0.0.1:", 1).parse();
    address.map_err(|_| {
        format!("{text:?} is not an address and a port; write one such as \"127.0.0.1:9464\"")
    })
}
