//! The `lapsed` command. It is public only for the binary to call.

mod args;
mod inspect;
mod manage;
mod output;
#[cfg(test)]
mod packaging;
mod signals;
mod sweep;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tracing::Level;

use self::args::{Cli, Command, SweepArgs};
use self::output::Output;
use self::signals::stop_signal;
use crate::commands::demo::Demo;
use crate::config::Config;
use crate::db::Connection;
use crate::escape::plain;
use crate::failure::{Exit, Failure};
use crate::logging::{self, Format};
use crate::state::migrate;

type Ended = Result<Exit, Failure>;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { Exit::Usage } else { Exit::Done } as u8);
        }
    };
    let output = Output::new(cli.json);
    let ended = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Failure::from)
        .and_then(|runtime| {
            let ended = runtime.block_on(dispatch(&cli, &output));
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_background();
            ended
        });
    let exit = ended.unwrap_or_else(|failure| {
        output.failure(&failure);
        report_failure(&failure);
        failure.exit
    });
    // A daemon has five seconds to stop; a manual sweep's log may be going to a slow reader.
    let is_daemon = matches!(cli.command, Command::Run { .. });
    logging::flush(if is_daemon { Duration::from_millis(400) } else { Duration::MAX });
    ExitCode::from(exit as u8)
}

fn report_failure(Failure { exit, message }: &Failure) {
    if logging::is_json() {
        tracing::error!(event = "fatal", error = message, exit_code = *exit as u64);
    } else {
        logging::flush(Duration::from_millis(400));
        let _ = writeln!(std::io::stderr(), "lapsed: {}", plain(message));
    }
}

async fn dispatch(cli: &Cli, output: &Output) -> Ended {
    let load = || Config::load(&cli.config);
    match &cli.command {
        Command::Demo { database, redis } => {
            demo(database.as_deref(), redis.as_deref(), output).await
        }
        Command::Init { database, password_file } => {
            inspect::init(database, password_file.as_deref(), output).await
        }
        Command::Check { show_config: true } => inspect::show_config(&load()?, output),
        Command::Check { show_config: false } => inspect::check(&load()?, output).await,
        Command::Migrate { sample_shop, print: true, .. } => {
            manage::print_migrations(&load()?, *sample_shop, output)
        }
        Command::Migrate { sample_shop, new_journal, print: false } => {
            manage::migrate(&load()?, *sample_shop, *new_journal, output).await
        }
        Command::Run { replica } => {
            let (signal, replica) = (stop_signal()?, replica.clone().unwrap_or_else(host_name));
            let config = start_logging(load(), &replica)?;
            crate::daemon::run(&config, &replica, signal).await.map(|()| Exit::Done)
        }
        Command::Sweep(args @ SweepArgs { dry_run: false, .. }) => {
            let replica = format!("{} (manual)", host_name());
            let config = start_logging(load(), &replica)?;
            connected(&config, true, async |connection| {
                sweep::run(connection, &config, args, &replica, output).await
            })
            .await
        }
        Command::Pause { reason, duration } => {
            let config = load()?;
            connected(&config, true, async |connection| {
                manage::pause(connection, &config, reason.clone(), *duration, output).await
            })
            .await
        }
        Command::Resume => {
            let config = load()?;
            connected(&config, true, async |connection| {
                manage::resume(connection, &config, output).await
            })
            .await
        }
        question => {
            let config = load()?;
            connected(&config, false, async |connection| {
                inspect::answer(connection, &config, question, output).await
            })
            .await
        }
    }
}

async fn connected(
    config: &Config,
    may_write: bool,
    work: impl AsyncFnOnce(&mut Connection) -> Ended,
) -> Ended {
    let database = if may_write { config.database.clone() } else { config.database.read_only() };
    let mut connection = Connection::new(&database);
    let mut ended = work(&mut connection).await;
    // The server's own words about a table that is gone do not say what to do.
    if ended.as_ref().is_err_and(|failure| failure.message.contains("lapsed_"))
        && let Err(dropped) = migrate::require_none_dropped(&mut connection).await
        && dropped.is_misconfiguration()
    {
        ended = Err(dropped.into());
    }
    connection.close().await;
    ended
}

/// Also for a config that does not load, whose error is then a log line like any other.
fn start_logging(config: Result<Config, Failure>, replica: &str) -> Result<Config, Failure> {
    let (format, level) = config
        .as_ref()
        .map_or((Format::Auto, Level::INFO), |config| (config.log_format, config.log_level));
    logging::start(format, level, replica);
    config
}

async fn demo(database_url: Option<&str>, redis_url: Option<&str>, output: &Output) -> Ended {
    let summary = Demo { database_url, redis_url, say: &|text| output.narrate(text) }
        .run(stop_signal()?)
        .await?;
    output.result(&summary, "")?;
    Ok(Exit::failed_unless(summary.faults.is_empty()))
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
