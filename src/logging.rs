//! Log events as one flat line each, on stderr.
//!
//! A thread does the writing, so that a journal that stalls cannot freeze a transaction that holds
//! the shop's rows. No line is dropped: the sweep waits for the log between batches.

use std::fmt::{self, Write as _};
use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock, mpsc};
use std::time::{Duration, Instant};

use chrono::{SecondsFormat, Utc};
use indicatif::ProgressBar;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::{Layer, Registry, reload};

/// A pipe keeps a write of this size whole, where replicas share one.
const ATOMIC_WRITE: usize = 4096;
const MOST_UNWRITTEN: usize = 1 << 20;

static UNWRITTEN: AtomicUsize = AtomicUsize::new(0);
static IS_JSON: AtomicBool = AtomicBool::new(false);
static FILTER: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();
static BAR: OnceLock<ProgressBar> = OnceLock::new();
/// A process inherits the variable even where its stderr leads elsewhere, so the two are compared.
static IS_JOURNAL: LazyLock<bool> = LazyLock::new(|| {
    let own =
        rustix::fs::fstat(std::io::stderr()).map(|own| format!("{}:{}", own.st_dev, own.st_ino));
    own.is_ok_and(|own| std::env::var("JOURNAL_STREAM") == Ok(own))
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Auto,
    Json,
    Text,
}

#[derive(Clone, Copy)]
pub(crate) struct LogSettings {
    pub format: Format,
    pub level: Level,
}

impl Default for LogSettings {
    fn default() -> Self {
        Self { format: Format::Auto, level: Level::INFO }
    }
}

tokio::task_local! {
    static JOB: String;
}

/// Adds `job` to every line that `work` logs.
pub(crate) fn in_job<F: Future>(job: &str, work: F) -> impl Future<Output = F::Output> + use<F> {
    JOB.scope(job.into(), work)
}

pub(crate) fn start(settings: LogSettings, replica: &str) {
    let (lines, queue) = mpsc::channel();
    std::thread::spawn(move || write_all(&queue));
    let (filter, handle) = reload::Layer::new(Targets::new());
    let writer = LogWriter { lines, replica: replica.into() };
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(filter).with(writer),
    );
    let _ = FILTER.set(handle);
    configure(settings);
}

pub(crate) fn configure(LogSettings { format, level }: LogSettings) {
    let is_json =
        format == Format::Json || (format == Format::Auto && !std::io::stderr().is_terminal());
    IS_JSON.store(is_json, Ordering::Relaxed);
    if let Some(filter) = FILTER.get() {
        // The libraries' own events have no `event`, and may quote a statement or a URL.
        let _ = filter.reload(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level));
    }
}

/// Whether stderr is a stream of JSON lines, which plain text would break.
pub(crate) fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

/// What begins a line of this level. systemd's journal takes it off, and keeps it as the priority.
pub(crate) fn priority(level: Level) -> &'static str {
    match level {
        _ if !*IS_JOURNAL => "",
        Level::ERROR => "<3>",
        Level::WARN => "<4>",
        Level::INFO => "<6>",
        _ => "<7>",
    }
}

/// Keeps lines from being drawn into the bar.
pub(crate) fn write_above(bar: &ProgressBar) {
    let _ = BAR.set(bar.clone());
}

pub(crate) fn is_behind() -> bool {
    UNWRITTEN.load(Ordering::Relaxed) > MOST_UNWRITTEN
}

pub(crate) async fn caught_up() {
    while is_behind() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Blocks until every line is written, or for `longest`.
pub(crate) fn flush(longest: Duration) {
    let started = Instant::now();
    while UNWRITTEN.load(Ordering::Acquire) > 0 && started.elapsed() < longest {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn write_all(queue: &mpsc::Receiver<String>) {
    let write = |chunk: &str| {
        let write = || drop(std::io::stderr().write_all(chunk.as_bytes()));
        BAR.get().map_or_else(write, |bar| bar.suspend(write));
        UNWRITTEN.fetch_sub(chunk.len(), Ordering::Release);
    };
    while let Ok(mut chunk) = queue.recv() {
        // The pause lets a batch's lines gather, which saves a wake-up and a write for each.
        std::thread::sleep(Duration::from_millis(1));
        for line in queue.try_iter() {
            if chunk.len() + line.len() > ATOMIC_WRITE {
                write(&chunk);
                chunk.clear();
            }
            chunk.push_str(&line);
        }
        write(&chunk);
    }
}

struct LogWriter {
    lines: mpsc::Sender<String>,
    replica: String,
}

impl<S: Subscriber> Layer<S> for LogWriter {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let time = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
        let level = event.metadata().level();
        let mut line = LogLine { text: String::with_capacity(160), is_json: is_json() };
        line.text.push_str(priority(*level));
        let _ = match line.is_json {
            true => write!(line.text, r#"{{"timestamp":"{time}","level":"{level}""#),
            false => write!(line.text, "{time} {level:5}"),
        };
        event.record(&mut line);
        let _ = JOB.try_with(|job| line.quoted("job", job));
        line.quoted("replica", &self.replica);
        line.text.push_str(if line.is_json { "}\n" } else { "\n" });
        UNWRITTEN.fetch_add(line.text.len(), Ordering::Relaxed);
        let _ = self.lines.send(line.text);
    }
}

struct LogLine {
    text: String,
    is_json: bool,
}

impl LogLine {
    fn bare(&mut self, name: &str, value: impl fmt::Display) {
        let _ = match self.is_json {
            true => write!(self.text, r#","{name}":{value}"#),
            false => write!(self.text, " {name}={value}"),
        };
    }

    /// Text is quoted in both formats, so that no value can begin a line of its own.
    fn quoted(&mut self, name: &str, value: &str) {
        match (self.is_json, name) {
            (true, _) => self.bare(name, crate::escape::json(value).unwrap_or_default()),
            (false, "event") => drop(write!(self.text, " {value}")),
            (false, _) => self.bare(name, format_args!("{value:?}")),
        }
    }
}

impl Visit for LogLine {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.quoted(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.bare(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.bare(field.name(), value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.quoted(field.name(), &format!("{value:?}"));
    }
}
