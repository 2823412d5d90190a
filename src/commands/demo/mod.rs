//! `lapsed demo`: three real replicas on a sample shop, one of them killed, and the stock checked.
//! Then a mistake is braked and undone.
//!
//! Its tables and its lock key have names of their own, and it drops the tables at the end.

mod fleet;
mod mistake;
mod program;
mod shop;

use std::time::Instant;

use serde::Serialize;

use self::fleet::{Event, Fleet};
use self::mistake::Mistake;
use self::program::Program;
use crate::db::{Connection, Database};
use crate::failure::{Exit, Failure};
use crate::lock::Redis;
use crate::state::migrate;

/// The sweep is slow enough to be killed half way, and its lock expires soon after.
const CONFIG: &str = "[lock]\nttl = \"2s\"\n[close]\nmax_rate = 150\n[brake]\norders = 500\n[log]\nformat = \"json\"\n";
const REPLICAS: [&str; 3] = ["alpha", "beta", "gamma"];

#[derive(Serialize)]
pub(crate) struct Summary {
    killed: String,
    finished_by: String,
    closed: u64,
    #[serde(flatten)]
    mistake: Option<Mistake>,
    /// Each way in which the orders or the stock are not what they should be.
    pub faults: Vec<String>,
}

pub(crate) struct Demo<'a> {
    pub database_url: Option<&'a str>,
    pub redis_url: Option<&'a str>,
    pub say: &'a dyn Fn(&str),
}

impl Demo<'_> {
    /// The demo's tables are dropped even if `signal` interrupts it.
    pub async fn run(&self, signal: impl Future) -> Result<Summary, Failure> {
        let directory = tempfile::tempdir()?;
        let scratch = format!("sqlite:{}", directory.path().join("shop.db").display());
        let url = self.database_url.unwrap_or(&scratch);
        let name = format!("demo_{:08x}_", fastrand::u32(..));
        let mut database = Database::new(url)
            .map_err(|error| Failure::config("--database", error))?
            .creating_file();
        database.table_prefix = name.as_str().into();
        self.redis_url
            .map(Redis::new)
            .transpose()
            .map_err(|error| Failure::config("--redis", error))?;

        let config = directory.path().join("lapsed.toml");
        std::fs::write(&config, CONFIG)?;
        let key = format!("{name}lock");
        // The URLs go into the environment, so that no password is written to a file.
        let mut settings =
            vec![("DATABASE__URL", url), ("DATABASE__TABLE_PREFIX", &name), ("LOCK__KEY", &key)];
        settings.extend(self.redis_url.map(|url| ("LOCK__URL", url)));
        let program = Program { config: &config, settings };
        // A replica that is killed leaves its lock behind, so the commands have one of their own.
        let (mut by_hand, manual_key) = (program.clone(), format!("{name}manual"));
        by_hand.settings.push(("LOCK__KEY", &manual_key));

        let mut connection = Connection::new(&database);
        connection.now().await?;
        // There is nothing to drop yet, but this fails early for a user who could not clean up.
        let rehearsed = migrate::drop_all(&mut connection).await;
        rehearsed.map_err(|error| error.blaming("--database", "name one that may be written"))?;
        let mut fleet = Fleet::default();
        let play = async {
            (self.say)(&shop::fill(&database).await?);
            by_hand.trip().await?;
            by_hand.run(&["resume"], Exit::Done).await?;
            (self.say)("The brake stops the first sweep, and `lapsed resume` approves it.");
            REPLICAS.iter().try_for_each(|replica| fleet.start(replica, &program))?;
            let lock = if self.redis_url.is_some() { "a Redis lock" } else { "the database lock" };
            (self.say)(&format!("Started 3 replica processes, which contend for {lock}:"));
            let (killed, finished_by) = self.follow(&mut fleet).await?;
            fleet.kill_all().await;
            let (mut balance, mut mistake) =
                (shop::check(&mut connection, shop::YOUNG).await?, None);
            (self.say)(&balance.verdict());
            if balance.faults.is_empty() {
                mistake =
                    Some(mistake::play(&by_hand, &database, &mut connection, self.say).await?);
                balance = shop::check(&mut connection, shop::YOUNG + shop::MISDATED).await?;
                (self.say)(&balance.verdict());
            }
            Ok(Summary {
                killed,
                finished_by,
                closed: balance.closed,
                mistake,
                faults: balance.faults,
            })
        };
        let summary = tokio::select! {
            summary = play => summary,
            _ = signal => Err(Failure::failed("interrupted")),
        };
        fleet.kill_all().await;
        connection.close().await;
        let dropped = migrate::drop_all(&mut connection).await;
        connection.close().await;
        dropped.map_err(|error| error.within(format!("the tables {name}* are left to drop")))?;
        summary
    }

    /// Returns the name of the replica that was killed, and of the one that finished.
    async fn follow(&self, fleet: &mut Fleet) -> Result<(String, String), Failure> {
        let (started, mut killed, mut closed) = (Instant::now(), None, 0);
        let tell = |replica: &str, what: &str| {
            (self.say)(&format!("  {:4.1} s  {replica:5}  {what}", started.elapsed().as_secs_f64()))
        };
        let mut standing_by = Vec::new();
        loop {
            let Event { event, replica, error, closed: total } = fleet.next_event().await?;
            match event.as_str() {
                "lock_acquired" if killed.is_some() => {
                    tell(&replica, "takes the lock, which has expired, and sweeps on")
                }
                "lock_acquired" => tell(&replica, "wins the lock, and starts closing orders"),
                "lock_busy" if !standing_by.contains(&replica) => {
                    tell(&replica, "finds the lock busy, and stands by");
                    standing_by.push(replica);
                }
                "order_closed" if killed.is_none() => {
                    closed += 1;
                    if closed == shop::LAPSED / 3 {
                        fleet.kill(&replica).await;
                        tell(
                            &replica,
                            &format!("is killed (SIGKILL) mid-sweep, about {closed} orders in"),
                        );
                        killed = Some(replica);
                    }
                }
                "sweep_finished" => {
                    tell(&replica, &format!("finishes the tick, with {total} more orders closed"));
                    return Ok((
                        killed.ok_or_else(|| {
                            Failure::failed("the sweep ended before its replica could be killed")
                        })?,
                        replica,
                    ));
                }
                "lock_unreachable" => return Err(Failure::new(Exit::TryLater, error)),
                "fatal" | "sweep_failed" => return Err(Failure::failed(error)),
                _ => {}
            }
        }
    }
}
