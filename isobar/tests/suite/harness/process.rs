//! Processes that run beside a test, and waiting for what they do.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Only a test that would otherwise hang takes this long.
const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

/// Polls until there is a value, and fails the test after [`WAIT_TIMEOUT`].
#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        match poll() {
            Some(found) => return found,
            None => assert!(started.elapsed() < WAIT_TIMEOUT, "gave up waiting for {what}"),
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Kills the command if it hangs.
pub fn output_of(command: &mut Command) -> Output {
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let pid = child.id();
    let (_running, ended) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if ended.recv_timeout(WAIT_TIMEOUT) == Err(mpsc::RecvTimeoutError::Timeout) {
            signal(pid, Signal::SIGKILL);
        }
    });
    child.wait_with_output().unwrap()
}

pub fn signal(pid: u32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid as i32), signal);
}

pub fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Dropping it is a kill -9. If the test has failed, that also shows what it printed.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, folder: &Path) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let log = folder.join(format!("{}.log", COUNT.fetch_add(1, Ordering::Relaxed)));
        let file = File::create(&log).unwrap();
        let child = command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn();
        let program = command.get_program().display();
        Self {
            child: child.unwrap_or_else(|error| {
                panic!("cannot start {program}, which scripts/test installs: {error}")
            }),
            log,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, sent: Signal) {
        signal(self.id(), sent);
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Returns the rest of that line.
    #[track_caller]
    pub fn wait_for_log(&self, words: &str) -> String {
        wait_for(words, || {
            let was_alive = is_alive(self.id());
            let log = self.log();
            let rest = log.split_once(words).and_then(|(_, rest)| rest.split_once('\n'));
            assert!(was_alive || rest.is_some(), "it ended without saying {words:?}");
            rest.map(|(line, _)| line.to_owned())
        })
    }

    #[track_caller]
    pub fn url(&self) -> String {
        self.wait_for_log("Listening on ")
    }

    #[track_caller]
    pub fn wait_to_exit(&mut self) -> Option<i32> {
        wait_for("a process to exit", || self.child.try_wait().unwrap()).code()
    }

    /// The workers of a supervisor.
    pub fn children(&self) -> Vec<u32> {
        let parent = format!("PPid:\t{}\n", self.id());
        let is_child = |pid: &u32| {
            fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status.contains(&parent))
        };
        let all =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        all.filter(is_child).filter(|pid| is_alive(*pid)).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            println!("--- process {}\n{}", self.id(), lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}
