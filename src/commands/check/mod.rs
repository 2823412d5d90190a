//! `lapsed check`: all that can be known about a config without writing anything. It goes on past
//! a fault wherever it can, and every finding names its fix.

mod orders;
mod rights;
mod schema;
mod zones;

use chrono::{TimeDelta, Utc};
use serde::Serialize;

use super::report::{Page, Report, count, rough};
use crate::config::Config;
use crate::db::{Connection, Error, Result, catalog};
use crate::lock::{Holder, Mode};
use crate::shop::Shop;
use crate::state::{migrate, replicas};

const TOLERATED_SKEW: TimeDelta = TimeDelta::seconds(2);

#[derive(Default, Serialize)]
pub(crate) struct Findings {
    pub errors: usize,
    warnings: usize,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    subject: &'static str,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Warning,
    Error,
}

pub(crate) async fn run(config: &Config) -> Findings {
    let mut findings = Findings::default();
    for key in &config.dropped_refunds {
        let fix = "a list replaces the preset's whole list, so repeat its entries, which `lapsed check --show-config` prints once the key is removed";
        findings.warn(
            "config",
            format!("{key} drops something that the preset returns at a close; {fix}"),
        );
    }
    let mut reader = Connection::new(&config.database.read_only());
    if let Err(error) = findings.database(&mut reader, config).await {
        findings.error("database", error);
    }
    if config.lock.mode() != Mode::Database
        || migrate::has_tables(&mut reader).await.unwrap_or(false)
    {
        findings.lock(config).await;
    }
    reader.close().await;
    findings
}

impl Findings {
    async fn database(&mut self, reader: &mut Connection, config: &Config) -> Result<()> {
        let server = catalog::server(reader).await?;
        self.ok(
            "database",
            format!("{} {} at {}", server.product, server.version, config.database),
        );
        self.clock(reader, config).await?;
        let shop = match Shop::resolve(reader, &config.mapping).await {
            Err(fault) if !fault.is_transient() => {
                self.error("mapping", fault);
                return Ok(());
            }
            shop => shop?,
        };
        self.zones(&shop, config, &server, reader.now().await?);
        if self.mapping(reader, &shop).await? {
            // A server compiles a write only in a session that may write. None is run.
            let mut writer = Connection::new(&config.database);
            let checked = self.rights(&mut writer, &shop).await;
            writer.close().await;
            checked?;
            self.other_configs(reader, &shop, config).await?;
            self.speed(reader, &shop).await?;
            self.orders(reader, &shop, config).await?;
        }
        Ok(())
    }

    async fn other_configs(
        &mut self,
        reader: &mut Connection,
        shop: &Shop,
        config: &Config,
    ) -> Result<()> {
        let all = match replicas::all(reader, &shop.name).await {
            // A table that is missing or hidden is a finding of its own.
            Err(error) if error.is_misconfiguration() => return Ok(()),
            all => all?,
        };
        let (digest, now) = (config.mapping.orders.unpaid.digest(), reader.now().await?.to_utc());
        if let Some(warning) = replicas::warn_of_other_configs(&all, &digest, now) {
            self.warn("replicas", warning);
        }
        Ok(())
    }

    async fn clock(&mut self, reader: &mut Connection, config: &Config) -> Result<()> {
        let now = reader.now().await?.to_utc();
        let skew = Utc::now() - now;
        if skew.abs() > TOLERATED_SKEW {
            let (amount, way) =
                (rough(skew), if skew > TimeDelta::zero() { "ahead of" } else { "behind" });
            let fix = "lapsed goes by the database's, so see that NTP keeps that one right";
            self.warn(
                "clock",
                format!("this host's clock is {amount} {way} the database's; {fix}"),
            );
        } else {
            self.ok("clock", "this host's clock agrees with the database's");
        }
        let ticks =
            std::iter::successors(config.schedule.next(now), |tick| config.schedule.next(*tick));
        let ticks: Vec<_> = ticks.take(3).map(|tick| tick.format("%a %F %T").to_string()).collect();
        self.ok("schedule", format!("next ticks, in UTC: {}", ticks.join(", ")));
        Ok(())
    }

    async fn lock(&mut self, config: &Config) {
        let name = format!("{} ({})", config.lock.key(), config.lock.mode().name());
        let (holder, warning) = match config.lock.primary.probe().await {
            Ok((holder, warning)) => (Ok(holder), warning),
            Err(error) => (Err(error), None),
        };
        match holder {
            Ok(_) if let Some(warning) = warning => self.warn("lock", format!("{name}: {warning}")),
            Ok(None) => self.ok("lock", format!("{name} is reachable, and free")),
            Ok(Some(Holder { advice: Some(advice), .. })) => {
                self.warn("lock", format!("{name}: {advice}"))
            }
            Ok(Some(_)) => {
                self.ok("lock", format!("{name} is reachable, and held in the right format"))
            }
            Err(error) if config.lock.fallback.is_some() => {
                self.warn("lock", format!("{error}; the database lock stands in until [lock] is corrected or Redis is back"));
            }
            Err(error) => self
                .error("lock", format!("{error}; [lock] must name a server that takes writes, with a user and a password for it")),
        }
    }

    fn ok(&mut self, subject: &'static str, message: impl Into<String>) {
        self.findings.push(Finding { level: Level::Ok, subject, message: message.into() });
    }

    fn warn(&mut self, subject: &'static str, message: impl ToString) {
        self.warnings += 1;
        self.findings.push(Finding {
            level: Level::Warning,
            subject,
            message: message.to_string(),
        });
    }

    fn error(&mut self, subject: &'static str, message: impl ToString) {
        self.errors += 1;
        self.findings.push(Finding { level: Level::Error, subject, message: message.to_string() });
    }

    /// Gives whether there were none.
    fn all_errors(&mut self, subject: &'static str, faults: Vec<Error>) -> bool {
        faults.iter().for_each(|fault| self.error(subject, fault));
        faults.is_empty()
    }
}

impl Report for Findings {
    fn write(&self, page: &mut Page) {
        for Finding { level, subject, message } in &self.findings {
            let level = match level {
                Level::Ok => "ok",
                Level::Warning => "warning",
                Level::Error => "ERROR",
            };
            page.line(format!("{level:9}{subject:10}{message}"));
        }
        page.heading(format!(
            "{}, {}.",
            count(self.errors, "error"),
            count(self.warnings, "warning")
        ));
    }
}
