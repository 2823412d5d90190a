//! Throwaway server processes, which end with the test process however that ends.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::{PATIENCE, eventually, happens_within};

const NOBODY: u32 = 65534;

/// Runs a server until its own input closes. A line of input first means "keep the directory".
const KEEPER: &str = r#"
    trap '' INT; directory=$1 stop=$2; shift 2
    "$@" >>"$directory/log" 2>&1 </dev/null &
    echo $!; read -r keep
    kill -CONT $!; kill "-$stop" $!; wait
    [ -n "$keep" ] || rm -rf "$directory""#;

/// Below the range of outgoing connections, so that none takes the port before the server does.
/// The next 10,000 ports are left for the buses of Redis Clusters.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..10_000).into());
    let mut ports =
        std::iter::repeat_with(|| 10_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 10_000) as u16);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub fn signal(pid: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

/// Looks on the PATH, and where distributions keep servers.
pub fn program(name: &str) -> PathBuf {
    let mut places: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect();
    places.extend(["/usr/sbin".into(), "/usr/libexec".into()]);
    places.extend(subdirectories("/usr/lib/postgresql").map(|version| version.join("bin")));
    let found = places.iter().map(|place| place.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not installed; run scripts/test"))
}

/// A program of PostgreSQL's, from `TEST_POSTGRES_HOME` if that is set.
pub fn postgres_program(name: &str) -> PathBuf {
    std::env::var_os("TEST_POSTGRES_HOME")
        .map_or_else(|| program(name), |home| Path::new(&home).join("bin").join(name))
}

/// The variables under which a process takes its clock's offset, such as `+7200`, from a file.
pub fn fake_clock(file: &Path) -> Vec<(String, String)> {
    let places = subdirectories("/usr/lib").chain(["/usr/lib".into(), "/usr/lib64".into()]);
    let library =
        places.map(|place| place.join("faketime/libfaketimeMT.so.1")).find(|path| path.is_file());
    let library = library.expect("libfaketime is not installed; run scripts/test");
    let variables = [
        ("LD_PRELOAD", library.to_str().unwrap()),
        ("FAKETIME_TIMESTAMP_FILE", file.to_str().unwrap()),
        ("FAKETIME_CACHE_DURATION", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        // Otherwise the timed waits of MySQL 8 end at once, and it keeps every core busy.
        ("FAKETIME_FORCE_MONOTONIC_FIX", "0"),
    ];
    variables.map(|(name, value)| (name.into(), value.into())).into()
}

fn subdirectories(path: &str) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub struct Process {
    pub directory: TempDir,
    /// The program, and its arguments.
    pub line: Vec<String>,
    /// The signal that ends it at once, with all its children.
    stop: &'static str,
    is_unprivileged: bool,
    running: Option<(Child, u32)>,
}

impl Process {
    pub fn new() -> Self {
        let directory = tempfile::Builder::new().prefix("lapsed-test-").tempdir().unwrap();
        Self { directory, line: Vec::new(), stop: "KILL", is_unprivileged: false, running: None }
    }

    /// For PostgreSQL and PgBouncer, which refuse to run as root.
    pub fn unprivileged(stop: &'static str) -> Self {
        let mut process = Self::new();
        (process.stop, process.is_unprivileged) = (stop, geteuid().is_root());
        if process.is_unprivileged {
            std::os::unix::fs::chown(process.directory.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        process
    }

    pub fn path(&self, name: &str) -> String {
        self.directory.path().join(name).to_str().unwrap().into()
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        // Not UTC, so that a time taken in the wrong zone shows.
        command.current_dir(self.directory.path()).env("TZ", "Asia/Tokyo").env("LC_ALL", "C");
        if self.is_unprivileged {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub fn set_line(&mut self, program: &Path, arguments: &str) {
        self.line = vec![program.to_str().unwrap().into()];
        self.line.extend(arguments.split_whitespace().map(Into::into));
    }

    pub fn start(&mut self, is_ready: impl FnMut() -> bool) {
        let mut keeper = self.command("sh");
        keeper.args(["-c", KEEPER, "keeper", &self.path(""), self.stop]).args(&self.line);
        let mut keeper = keeper
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let pid = BufReader::new(keeper.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        self.running = Some((keeper, pid.parse().unwrap()));
        let log = || std::fs::read_to_string(self.path("log")).unwrap_or_default();
        assert!(happens_within(PATIENCE, is_ready), "{:?} did not start:\n{}", self.line, log());
    }

    /// As a crash would. Its files stay for the next start.
    pub fn kill(&mut self) {
        if let Some((mut keeper, _)) = self.running.take() {
            let _ = std::io::Write::write_all(&mut keeper.stdin.take().unwrap(), b"keep\n");
            keeper.wait().unwrap();
        }
    }

    /// Asks the server to end, and waits until it has. Its files stay for the next start.
    pub fn shut_down_by(&mut self, signal: Signal) {
        self.signal(signal);
        let pid = self.running.as_ref().unwrap().1;
        eventually("the server has shut down", || {
            let state = std::fs::read_to_string(format!("/proc/{pid}/stat"));
            state.map_or(true, |state| state.contains(") Z "))
        });
        self.kill();
    }

    pub fn signal(&self, which: Signal) {
        signal(self.running.as_ref().unwrap().1, which);
    }

    pub fn signal_with_children(&self, which: Signal) {
        self.signal(which);
        let parent = format!("PPid:\t{}\n", self.running.as_ref().unwrap().1);
        for process in subdirectories("/proc") {
            if std::fs::read_to_string(process.join("status"))
                .is_ok_and(|status| status.contains(&parent))
            {
                signal(process.file_name().unwrap().to_str().unwrap().parse().unwrap(), which);
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; run scripts/test"));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?} failed:\n{text}");
    text
}
