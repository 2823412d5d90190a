//! The command line. The doc comments are the help, and the man page.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, ArgGroup, Args, Parser, Subcommand};

use crate::commands::report::When;
use crate::duration;

const EXIT_CODES: &str = "Exit codes: 0 done; 1 failed, in whole or for some orders; 2 usage; \
                          75 lock busy or unreachable, paused, or braked; 78 config wrong, or at odds with the schema.";
const LONGEST_TEXT: usize = 500;

/// Closes a shop's unpaid orders and puts their stock back, exactly once
#[derive(Parser)]
#[command(name = "lapsed", version, after_help = EXIT_CODES)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The config file (not for demo and init) [default: $LAPSED_CONFIG, or /etc/lapsed/lapsed.toml]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Only this job, or those under NAME/ [default: all]
    #[arg(long, global = true, value_name = "NAME")]
    pub job: Option<String>,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run three replicas on a sample shop, kill the winner, brake and undo a mistake, and check the stock
    Demo {
        /// Use this database, not a temporary SQLite file; its own tables are not touched
        #[arg(long, value_name = "URL")]
        database: Option<String>,
        /// Use this Redis, not the database lock
        #[arg(long, value_name = "URL")]
        redis: Option<String>,
    },
    /// Look at a shop's database, and print a first config
    Init(InitArgs),
    /// Check the config, the lock, the schema and the endpoints, without writing
    Check {
        /// Only print the config in effect, with its preset spelled out and secrets hidden
        #[arg(long)]
        show_config: bool,
    },
    /// Say why an order is or is not due, or when it was closed
    Explain {
        /// The order's number
        number: String,
    },
    /// Close one unpaid order, show what that changed, and roll it back
    Rehearse {
        /// The order's number [default: the oldest unpaid order]
        number: Option<String>,
    },
    /// Create or upgrade the lapsed_* tables
    Migrate {
        /// Also create the sample shop's tables
        #[arg(long)]
        sample_shop: bool,
        /// Start an empty journal: in place of one that was dropped, or for a new job
        #[arg(long, conflicts_with = "print")]
        new_journal: bool,
        /// Give the records of the job OLD to the job NEW
        #[arg(long, num_args = 2, value_names = ["OLD", "NEW"], action = ArgAction::Set, conflicts_with_all = ["print", "new_journal", "sample_shop"])]
        rename_job: Vec<String>,
        /// Print the SQL, and do not connect
        #[arg(long)]
        print: bool,
    },
    /// Close the due orders now, once, under the lock
    Sweep(SweepArgs),
    /// Run one replica of the daemon; SIGHUP reloads its config
    Run {
        /// Its name in logs and reports [default: the host's name]
        #[arg(long, value_name = "NAME", value_parser = short_text)]
        replica: Option<String>,
    },
    /// Show the lock, replicas, runs and backlog; exit 1 if ticks are missed, failing or braked
    Status {
        /// Also call each endpoint, and exit 1 for failing orders, a dead endpoint or old debts
        #[arg(long)]
        strict: bool,
    },
    /// List past runs and closed orders, newest first
    History {
        /// From this time ("2026-01-31 12:00", in the shop's zone), or this long ago ("2h")
        #[arg(long, value_name = "WHEN", value_parser = When::parse)]
        since: Option<When>,
        /// Before this time (a date means its start), or this long ago
        #[arg(long, value_name = "WHEN", value_parser = When::parse)]
        until: Option<When>,
        /// The most runs, and the most orders
        #[arg(long, value_name = "N", default_value = "20", value_parser = at_least_one)]
        limit: NonZeroUsize,
    },
    /// Stop closing orders, on all replicas
    Pause {
        /// Why, for `lapsed status` to show
        #[arg(long, value_name = "TEXT", value_parser = short_text)]
        reason: Option<String>,
        /// Resume by itself after this long ("30m")
        #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse)]
        duration: Option<Duration>,
    },
    /// End a pause; after a trip of the brake, approve the config and the orders that are due
    Resume,
    /// Find closed orders that were paid late or reopened; exit 1 if there are any
    Audit(AuditArgs),
    /// Make orders that lapsed closed unpaid again, and take their stock back; exit 1 if any is short
    Undo(UndoArgs),
}

impl Command {
    /// OLD and NEW, if it is `migrate --rename-job`.
    pub fn renaming(&self) -> Option<[&str; 2]> {
        let Self::Migrate { rename_job, .. } = self else { return None };
        let [old, new] = rename_job.as_slice() else { return None };
        Some([old, new].map(|name| name.trim().trim_end_matches('/')))
    }

    /// The word for what it does, if that must not reach several jobs unless `--job` says so.
    pub fn needing_a_job(&self) -> Option<&'static str> {
        match self {
            Self::Sweep(args) if !args.order.is_empty() => Some("--order"),
            Self::Audit(AuditArgs { retake: true, .. }) => Some("--retake"),
            Self::Audit(AuditArgs { dismiss: true, .. }) => Some("--dismiss"),
            Self::Undo(_) => Some("undo"),
            Self::Rehearse { .. } => Some("rehearse"),
            _ => None,
        }
    }
}

#[derive(Args)]
pub(super) struct InitArgs {
    /// mysql://, mariadb://, postgres://, sqlite: or a JDBC URL
    #[arg(long, value_name = "URL")]
    pub database: String,
    /// Log in as this user, where the URL names none
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// Read the password from this file, to keep it off the command line
    #[arg(long, value_name = "FILE")]
    pub password_file: Option<PathBuf>,
    /// The table of orders [default: the likeliest]
    #[arg(long, value_name = "TABLE")]
    pub orders: Option<String>,
    /// Draft a mapping even for a shop that has a preset
    #[arg(long)]
    pub no_preset: bool,
    /// Wait while you cancel this unpaid order in a staging copy of the shop, and map what that changed
    #[arg(long, value_name = "NUMBER")]
    pub learn: Option<String>,
    /// With --learn, read only these tables: "order*,product" or "*,warehouse.*"
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "learn")]
    pub tables: Vec<String>,
    /// With --learn, how long the shop may take to finish a cancel, as through a queue
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration::parse, requires = "learn")]
    pub settle: Duration,
}

#[derive(Args)]
pub(super) struct SweepArgs {
    /// Only report what would close; takes no lock, and needs only SELECT
    #[arg(long)]
    pub dry_run: bool,
    /// Close at most this many, oldest first
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    pub limit: Option<NonZeroUsize>,
    /// Close only this order, which must be due; may be repeated; needs --job where there are several
    #[arg(long, value_name = "NUMBER")]
    pub order: Vec<String>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("remedy").args(["retake", "dismiss"]))]
pub(super) struct AuditArgs {
    /// Only orders closed from this time ("2026-01-31"), or this long ago ("7d")
    #[arg(long, value_name = "WHEN", value_parser = When::parse)]
    pub since: Option<When>,
    /// Take the stock again for those that match shop.orders.paid; exit 1 if any is short
    #[arg(long)]
    pub retake: bool,
    /// Mark the findings as seen, and change no stock
    #[arg(long)]
    pub dismiss: bool,
    /// Retake or dismiss only this order, whether or not it matches shop.orders.paid; may be repeated
    #[arg(long, value_name = "NUMBER", requires = "remedy")]
    pub order: Vec<String>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("selection").args(["order", "since"]).required(true))]
pub(super) struct UndoArgs {
    /// This order; may be repeated
    #[arg(long, value_name = "NUMBER")]
    pub order: Vec<String>,
    /// The orders closed from this time ("2026-01-31 12:00", in the shop's zone), or this long ago ("2h")
    #[arg(long, value_name = "WHEN", value_parser = When::parse)]
    pub since: Option<When>,
    /// Only those closed before this time, or this long ago
    #[arg(long, value_name = "WHEN", value_parser = When::parse, conflicts_with = "order")]
    pub until: Option<When>,
    /// How long the orders are then left alone, even if they are due
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = grace)]
    pub grace: Duration,
    /// Only report what would be undone; needs only SELECT
    #[arg(long)]
    pub dry_run: bool,
}

fn grace(text: &str) -> Result<Duration, String> {
    if text.trim() == "0" {
        return Ok(Duration::ZERO);
    }
    duration::between(Duration::ZERO, Duration::from_hours(24 * 365))(text)
}

fn at_least_one(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "write a whole number above zero")
}

fn short_text(text: &str) -> Result<String, String> {
    match text.chars().count() {
        1..=LONGEST_TEXT => Ok(text.into()),
        _ => Err(format!("write 1 to {LONGEST_TEXT} characters")),
    }
}
