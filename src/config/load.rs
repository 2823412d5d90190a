//! The whole config: its jobs, and the settings of the process that runs them.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::rc::Rc;

use tracing::Level;

use super::job::JobConfig;
use super::layers::{self, Written};
use super::neighbours::Neighbours;
use super::secrets::Files;
use super::section::{Origin, Parsed, Result, SECTIONS, Section, one_of};
use super::shards::Shard;
use super::source::Source;
use super::{decisions, fingerprint, jobs};
use crate::failure::Failure;
use crate::logging::{Format, LogSettings};
use crate::shop::mapping::RestockTime;
use crate::spelling;
use crate::state::events::Event;
use crate::state::owner::DEFAULT_JOB;
use crate::state::tables::Needs;

pub(crate) struct Config {
    /// Never empty.
    pub jobs: Vec<JobConfig>,
    /// Whether it has `[jobs]`, which makes results and metrics name their job.
    pub has_jobs: bool,
    pub log: LogSettings,
    pub metrics: Option<SocketAddr>,
}

impl Config {
    pub fn load(source: &Source) -> Result<Self> {
        let (written, files, origin) = (
            layers::read(source.file.as_deref())?,
            Files::of(source.directory()),
            Origin::default(),
        );
        let top = layers::over_defaults([written.keys.clone()])?;
        let root = Section::root(&top, &[&SECTIONS[..], &["jobs"]].concat(), &origin)?;
        let has_jobs = top.contains_key("jobs");
        jobs::check_inherited(&root)?;

        let mut jobs = Vec::from_iter(default_job(&written, &files)?);
        jobs.extend(jobs::read(&written.keys, &files, jobs.len())?);
        jobs::refuse_duplicates(&jobs)?;
        introduce(&mut jobs, has_jobs);
        let metrics = root.optional_child("metrics", &["listen"])?;
        Ok(Self {
            jobs,
            has_jobs,
            log: log(&root)?,
            metrics: metrics
                .map(|section| section.required("listen", listen_address))
                .transpose()?,
        })
    }

    /// Keeps the job of this name, or those under it. `flag` is where the name was given.
    pub fn select(mut self, flag: &str, name: Option<&str>) -> Result<Self> {
        let Some(name) = name.map(|name| name.trim().trim_end_matches('/')) else {
            return Ok(self);
        };
        if !self.jobs.iter().any(|job| job.goes_by(name)) {
            let depth = name.split('/').count();
            let shorten =
                |job: &JobConfig| Vec::from_iter(job.name.split('/').take(depth)).join("/");
            let mut known = Vec::from_iter(self.jobs.iter().map(shorten));
            known.dedup();
            return Err(Failure::config(
                flag,
                format!("{name:?} is no job of this config; {}", spelling::hint(name, known)),
            ));
        }
        self.jobs.retain(|job| job.goes_by(name));
        Ok(self)
    }
}

/// The top level is a job unless the config has `[jobs]` and no `[shop]`.
fn default_job(written: &Written, files: &Files) -> Result<Option<JobConfig>> {
    let (has, origin) = (|section: &str| written.keys.contains_key(section), Origin::default());
    if has("jobs") && !has("shop") {
        let Some(section) = jobs::NOT_INHERITED.into_iter().find(|section| has(section)) else {
            return Ok(None);
        };
        let problem = format!(
            "applies to no job, since there is no top-level [shop], and jobs do not inherit it; \
             move it to [jobs.NAME.{section}]"
        );
        return Err(Failure::config(section, problem));
    }
    let mut layers = layers::of_default_job(written)?;
    // A stray `{shard.NAME}` is refused only beside `[jobs]`, since an older config may have it as
    // text.
    if has("jobs") {
        Shard::default().fill(&mut layers.merged, &origin)?;
    }
    let job = JobConfig::read(DEFAULT_JOB.into(), &layers, &origin, files).map_err(|first| {
        let open = decisions::open(&layers.merged, &written.text).into_iter();
        let others = open.filter(|(key, _)| !first.message.starts_with(&format!("{key}: ")));
        let others =
            others.map(|(key, problem)| format!("{key}: {problem}; settle it too")).collect();
        Failure { others, ..first }
    })?;
    let new_key = fingerprint::new_key(&written.keys, job.preset.as_ref(), &job.mapping);
    Ok(Some(JobConfig { new_key, ..job }))
}

/// Tells each job what it must know of the others.
fn introduce(jobs: &mut [JobConfig], has_jobs: bool) {
    let mut by_tables = HashMap::<_, Vec<_>>::new();
    jobs.iter_mut()
        .for_each(|job| by_tables.entry(job.database.tables_id()).or_default().push(job));
    for jobs in by_tables.into_values() {
        let mut neighbours = Neighbours::default();
        jobs.iter().for_each(|job| neighbours.add(&job.name, &job.mapping.orders.table));
        let neighbours = Rc::new(neighbours);
        let brakes = jobs.iter().any(|job| job.brake.is_some());
        let details = jobs.iter().any(|job| job.mapping.has_details());
        let payers = jobs.iter().any(|job| !job.mapping.elsewhere.is_empty());
        let debts =
            payers || jobs.iter().any(|job| job.mapping.restock == Some(RestockTime::AfterClose));
        let handovers = jobs.iter().any(|job| job.closer.is_some());
        let events =
            jobs.iter().flat_map(|job| &job.sweep.events).any(|event| *event != Event::Closed);
        let needs = Needs {
            jobs: has_jobs,
            brakes,
            details,
            debts,
            payers,
            handovers,
            events,
            corrections: false,
        };
        jobs.into_iter().for_each(|job| (job.neighbours, job.needs) = (neighbours.clone(), needs));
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
