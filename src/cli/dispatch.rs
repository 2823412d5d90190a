//! From the command line to a command, and from its end to the exit code.

use std::io::Write;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::LocalSet;

use super::args::{AuditArgs, Cli, Command, InitArgs, SweepArgs, UndoArgs};
use super::output::Output;
use super::signals::{stop_signal, stop_token};
use crate::commands::answer::{Answer, Report};
use crate::commands::correct::{self, Remedy, UndoRequest};
use crate::commands::demo::Demo;
use crate::commands::manual_pass::ManualPass;
use crate::commands::sweep::ManualSweep;
use crate::commands::{check, init, migrate, pause, rehearse, rename_job, report, show_config};
use crate::config::{Config, Source};
use crate::daemon::{self, Signals};
use crate::escape::plain;
use crate::failure::{Exit, Failure};
use crate::job::{Job, Servers};
use crate::logging::{self, LogSettings};
use crate::state::migrate::LostJournal;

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
            let ended = LocalSet::new().block_on(&runtime, dispatch(&cli, &output));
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

fn report_failure(failure: &Failure) {
    if logging::is_json() {
        tracing::error!(
            event = "fatal",
            error = failure.messages().join("\n"),
            exit_code = failure.exit as u64
        );
    } else {
        logging::flush(Duration::from_millis(400));
        let priority = logging::priority(tracing::Level::ERROR);
        for message in failure.messages() {
            let _ = writeln!(std::io::stderr(), "{priority}lapsed: {}", plain(message));
        }
    }
}

async fn dispatch(cli: &Cli, output: &Output) -> Ended {
    let source = Source::choose(cli.config.clone());
    let load = || match cli.command.renaming() {
        Some(_) if cli.job.is_some() => {
            Err(Failure::new(Exit::Usage, "--rename-job names its jobs itself; leave out --job"))
        }
        Some([_, new]) => Config::load(&source)?.select("--rename-job", Some(new)),
        None => Config::load(&source)?.select("--job", cli.job.as_deref()),
    };
    let config = match &cli.command {
        Command::Demo { database, redis } => {
            return demo(database.as_deref(), redis.as_deref(), output).await;
        }
        Command::Init(args) => return init(args, output).await,
        Command::Run { replica } => {
            let signals = Signals { stop: stop_signal()?, reload: signal(SignalKind::hangup())? };
            let replica = replica.clone().unwrap_or_else(host_name);
            let config = start_logging(load(), &replica)?;
            return daemon::run(config, load, &replica, signals).await.map(|()| Exit::Done);
        }
        Command::Sweep(SweepArgs { dry_run: false, .. })
        | Command::Undo(UndoArgs { dry_run: false, .. })
        | Command::Audit(AuditArgs { retake: true, .. }) => {
            start_logging(load(), &manual_replica())?
        }
        _ => load()?,
    };
    output.name_jobs(config.has_jobs);
    if let Command::Check { show_config: true } = &cli.command {
        return output.answers(&show_config::run(&config.jobs));
    }
    if let Some(what) =
        cli.command.needing_a_job().filter(|_| config.jobs.len() > 1 && cli.job.is_none())
    {
        let problem = format!(
            "{what} needs --job, since the config has several jobs; `lapsed explain NUMBER` finds an order's job"
        );
        return Err(Failure::new(Exit::Usage, problem));
    }
    let mut servers = Servers::default();
    let ended = on_jobs(&cli.command, &servers.build(config.jobs)?, output).await;
    servers.close().await;
    ended
}

async fn on_jobs(command: &Command, jobs: &[Rc<Job>], output: &Output) -> Ended {
    match command {
        Command::Check { .. } => output.answers(&check::run(jobs).await),
        Command::Explain { number } => output.answers(&report::explain(jobs, number).await?),
        _ if let Some([old, new]) = command.renaming() => {
            output.answers(&rename_job::run(jobs, old, new).await?)
        }
        Command::Migrate { sample_shop, print: true, .. } => {
            output.answers(&migrate::print(jobs, *sample_shop))
        }
        Command::Migrate { sample_shop, new_journal, .. } => {
            let journal = if *new_journal { LostJournal::StartEmpty } else { LostJournal::Refuse };
            output.answers(&migrate::run(jobs, *sample_shop, journal).await)
        }
        Command::Sweep(args) => sweep(args, jobs, output).await,
        Command::Status { strict } => output.answers(&report::status(jobs, *strict).await),
        Command::History { since, until, limit } => {
            output.answers(&report::history(jobs, *since, *until, limit.get()).await)
        }
        Command::Pause { reason, duration } => {
            output.answers(&pause::pause(jobs, reason.as_deref(), *duration).await)
        }
        Command::Resume => output.answers(&pause::resume(jobs).await),
        Command::Audit(args) => audit(args, jobs, output).await,
        Command::Undo(args) => undo(args, jobs, output).await,
        Command::Rehearse { number } => {
            rehearse::run(jobs, number.as_ref(), |all| output.answers(all)).await
        }
        Command::Demo { .. } | Command::Init(_) | Command::Run { .. } => Ok(Exit::Usage),
    }
}

async fn init(args: &InitArgs, output: &Output) -> Ended {
    if args.learn.is_some() {
        logging::start(LogSettings::default(), &manual_replica());
    }
    let request = init::Request {
        url: &args.database,
        user: args.user.as_deref(),
        password_file: args.password_file.as_deref(),
        orders: args.orders.as_deref(),
        uses_presets: !args.no_preset,
        lesson: args.learn.as_deref().map(|number| init::Lesson {
            number,
            tables: &args.tables,
            settle: args.settle,
        }),
    };
    let draft = init::run(&request).await?;
    logging::flush(Duration::from_secs(1));
    output.result(&draft, &draft.config).map(|()| Exit::Done)
}

async fn sweep(args: &SweepArgs, jobs: &[Rc<Job>], output: &Output) -> Ended {
    let limit = args.limit.map(NonZeroUsize::get);
    if args.dry_run {
        return report::dry_run(jobs, limit, &args.order, output.is_json, |all| {
            output.answers(all)
        })
        .await;
    }
    let (replica, stop) = (manual_replica(), stop_token()?);
    let pass = ManualPass::new(&replica, &stop);
    let sweep = ManualSweep::new(jobs, limit, &args.order, &pass).await?;
    let answers = sweep.run().await;
    let ended = after_the_log(output, &answers);
    sweep.send_webhooks(&answers).await;
    ended
}

async fn audit(args: &AuditArgs, jobs: &[Rc<Job>], output: &Output) -> Ended {
    let remedy = match args {
        AuditArgs { retake: true, .. } => Remedy::Retake,
        AuditArgs { dismiss: true, .. } => Remedy::Dismiss,
        _ => return output.answers(&report::audit(jobs, args.since).await),
    };
    let (replica, stop) = (manual_replica(), stop_token()?);
    let pass = ManualPass::new(&replica, &stop);
    correct::settle(jobs, remedy, args.since, &args.order, &pass, |all| after_the_log(output, all))
        .await
}

async fn undo(args: &UndoArgs, jobs: &[Rc<Job>], output: &Output) -> Ended {
    let UndoArgs { ref order, since, until, grace, dry_run } = *args;
    let request = UndoRequest { numbers: order, since, until, grace, is_dry_run: dry_run };
    let (replica, stop) = (manual_replica(), stop_token()?);
    correct::undo(jobs, &request, &ManualPass::new(&replica, &stop), |all| {
        after_the_log(output, all)
    })
    .await
}

/// The result comes last, after the lines about each order.
fn after_the_log<R: Report>(output: &Output, answers: &[Answer<'_, R>]) -> Ended {
    logging::flush(Duration::from_secs(1));
    output.answers(answers)
}

/// Logging starts even if the config did not load, so that its error is a log line like any other.
fn start_logging(config: Result<Config, Failure>, replica: &str) -> Result<Config, Failure> {
    logging::start(config.as_ref().map(|config| config.log).unwrap_or_default(), replica);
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

fn manual_replica() -> String {
    format!("{} (manual)", host_name())
}
