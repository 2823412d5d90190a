//! The whole config: its jobs, and the settings of the process that runs them.

use std::net::SocketAddr;
use std::path::Path;

use tracing::Level;

use super::job::JobConfig;
use super::layers;
use super::secrets::Files;
use super::section::{Parsed, Result, Section, one_of};
use crate::logging::{Format, LogSettings};

const SECTIONS: [&str; 10] = [
    "database", "lock", "schedule", "close", "shop", "journal", "log", "gate", "webhook", "metrics",
];

pub(crate) struct Config {
    /// Never empty.
    pub jobs: Vec<JobConfig>,
    /// Whether it has `[jobs]`, which makes results and metrics name their job.
    pub has_jobs: bool,
    pub log: LogSettings,
    pub metrics: Option<SocketAddr>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let layers = layers::read(path)?;
        let root = Section::root(&layers.merged, &SECTIONS)?;
        let jobs = vec![JobConfig::read("default".into(), &root, &layers, &Files::beside(path))?];
        let metrics = root.optional_child("metrics", &["listen"])?;
        Ok(Self {
            jobs,
            has_jobs: false,
            log: log(&root)?,
            metrics: metrics
                .map(|section| section.required("listen", listen_address))
                .transpose()?,
        })
    }
}

fn log(root: &Section<'_>) -> Result<LogSettings> {
    let log = root.child("log", &["format", "level"])?;
    let formats = [("auto", Format::Auto), ("json", Format::Json), ("text", Format::Text)];
    let levels = [
        ("error", Level::ERROR),
        ("warn", Level::WARN),
        ("info", Level::INFO),
        ("debug", Level::DEBUG),
        ("trace", Level::TRACE),
    ];
    Ok(LogSettings {
        format: log.required("format", one_of(&formats))?,
        level: log.required("level", one_of(&levels))?,
    })
}

fn listen_address(text: &str) -> Parsed<SocketAddr> {
    let address = text.trim().replacen("localhost:", "127.0.0.1:", 1).parse();
    address.map_err(|_| {
        format!("{text:?} is not an address and a port; write one such as \"127.0.0.1:9464\"")
    })
}
