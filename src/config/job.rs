//! One job's settings.

use std::rc::Rc;
use std::time::Duration;

use super::database::{self, DatabaseConfig};
use super::elsewhere::{DestinationConfig, Elsewhere};
use super::fingerprint::Fingerprint;
use super::layers::Layers;
use super::lock::{self, LockConfig};
use super::neighbours::Neighbours;
use super::presets::Installation;
use super::secrets::{self, Files};
use super::section::{Origin, Result, SECTIONS, Section, count, one_of};
use super::{closer, endpoint, events, shop};
use crate::duration;
use crate::failure::Failure;
use crate::notify::EndpointConfig;
use crate::schedule::Schedule;
use crate::shop::mapping::Mapping;
use crate::state::tables::Needs;
use crate::sweep::{LARGEST_BATCH, Reopened, Settings};

pub(crate) struct JobConfig {
    pub name: String,
    pub database: DatabaseConfig,
    pub lock: LockConfig,
    pub schedule: Schedule,
    pub mapping: Mapping,
    /// One for each of the mapping's stock entries elsewhere.
    pub destinations: Vec<DestinationConfig>,
    pub preset: Option<Installation>,
    pub sweep: Settings,
    pub keep: Duration,
    /// `brake.orders`, if it has that section.
    pub brake: Option<u64>,
    pub gate: Option<EndpointConfig>,
    pub closer: Option<EndpointConfig>,
    pub webhook: Option<EndpointConfig>,
    /// Every key in effect as TOML, with secrets hidden.
    pub shown: String,
    /// The keys whose value leaves out something that the preset does at a close.
    pub dropped_refunds: Vec<String>,
    /// The tables that it needs, together with the other jobs on its database.
    pub needs: Needs,
    pub fingerprint: Fingerprint,
    /// One of the job's keys that a replica of the first release does not know.
    pub new_key: Option<&'static str>,
    pub neighbours: Rc<Neighbours>,
}

impl JobConfig {
    /// Whether `--job` picks it by this name.
    pub fn goes_by(&self, name: &str) -> bool {
        self.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// The other databases that have its stock.
    pub fn stock_databases(&self) -> impl Iterator<Item = &DatabaseConfig> {
        self.destinations.iter().filter_map(|destination| match destination {
            DestinationConfig::Table { database, .. } => Some(database),
            DestinationConfig::Redis { .. } => None,
        })
    }

    pub(super) fn read(
        name: String,
        layers: &Layers,
        origin: &Origin,
        files: &Files,
    ) -> Result<Self> {
        let root = &Section::root(&layers.merged, &SECTIONS, origin)?;
        let close = [
            "after",
            "after_query",
            "ignore_before",
            "max_rate",
            "batch_size",
            "remind_before",
            "reopened",
            "restock",
            "rules",
        ];
        let close = root.child("close", &close)?;
        let shop = root.child("shop", &shop::KEYS)?;
        let asked = ["url", "secret", "secret_file", "timeout", "batch_size"];
        let gate = root.optional_child("gate", &asked)?;
        let closer = root.optional_child("closer", &asked)?;
        if closer.is_some() {
            closer::require_sole_closer(root, &layers.merged)?;
        }
        let webhook =
            root.optional_child("webhook", &["url", "secret", "secret_file", "timeout", "events"])?;
        let events = events::read(webhook.as_ref())?;

        let brake = root.optional_child("brake", &["orders"])?;
        let brake = brake.map(|brake| brake.required("orders", count(1_000_000_000)));

        let mut database = database::read(root, files)?;
        database.session.zone = shop.parsed("timezone", str::parse)?;
        let mut elsewhere = Elsewhere::new(root, files);
        let mapping = shop::read(&shop, &close, &database, layers, &mut elsewhere)?;
        lock::check_redis(root)?;
        database.session.keeps_server_zone = mapping.orders.placed_at_is_wall_time == Some(true);
        let lock = lock::read(root, files)?;
        let reopened = [("leave", Reopened::Leave), ("close", Reopened::Close)];
        let shown = secrets::hidden(&layers.merged, lock.servers.mode().name());
        Ok(Self {
            name,
            schedule: root.child("schedule", &["cron"])?.required("cron", str::parse)?,
            sweep: Settings {
                batch_size: close.required("batch_size", count(LARGEST_BATCH))?,
                max_rate: close.parsed("max_rate", count(1_000_000_000))?,
                reopened: close.required("reopened", one_of(&reopened))?,
                gate: gate.as_ref().map(endpoint::limits).transpose()?,
                closer: closer.as_ref().map(endpoint::limits).transpose()?,
                remind_before: events::remind_before(&close, &events)?,
                events,
            },
            keep: root.child("journal", &["keep"])?.required("keep", duration::parse)?,
            brake: brake.transpose()?.map(|orders| orders as u64),
            gate: gate.map(|section| endpoint::read(&section, files)).transpose()?,
            closer: closer.map(|section| endpoint::read(&section, files)).transpose()?,
            webhook: webhook.map(|section| endpoint::read(&section, files)).transpose()?,
            shown: toml::to_string_pretty(&shown).map_err(Failure::failed)?,
            preset: layers.preset.clone(),
            dropped_refunds: layers.dropped_refunds.clone(),
            fingerprint: Fingerprint::of(&shown),
            new_key: origin.job.as_ref().map(|_| "[jobs]"),
            needs: Needs::default(),
            neighbours: Rc::default(),
            database,
            lock,
            mapping,
            destinations: elsewhere.destinations,
        })
    }
}
