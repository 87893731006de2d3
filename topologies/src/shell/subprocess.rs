//! One process, with a thread for each of its pipes so that none of them can block another.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, Command, ExitStatus, Stdio};
use std::sync::{Arc, LazyLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use isobar_dataflow::Wake;
use isobar_security::secrets;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::Spec;
use super::census::Census;
use super::frames::{self, Message};
use crate::wiring::Wiring;

/// The argument with which this program must call [`tether`], with the command that follows it.
pub const TETHER_COMMAND: &str = "tether";
/// A process whose messages are not taken is held up after this many.
const QUEUED_MESSAGES: usize = 1024;
/// How long a process has to end by itself.
const GRACE: Duration = Duration::from_secs(1);
const MAX_LINE_BYTES: u64 = 8 << 10;

type Request = (Command, mpsc::Sender<io::Result<Child>>);

/// A tethered process dies with the thread that started it, so one that never ends starts them all.
static PARENT: LazyLock<mpsc::Sender<Request>> = LazyLock::new(|| {
    let (parent, requests) = mpsc::channel::<Request>();
    thread::spawn(|| requests.into_iter().for_each(|(mut command, child)| drop(child.send(command.spawn()))));
    parent
});

/// Becomes `program`, which the system then kills when its parent ends, however that happens.
pub fn tether(program: &str, arguments: &[String]) -> String {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
    format!("cannot start '{program}': {}", Command::new(program).args(arguments).exec())
}

/// Dropping it kills the process, and all that it started.
pub struct Subprocess {
    child: Child,
    /// `None` closes its standard input.
    writer: mpsc::Sender<Option<String>>,
    /// Ends when its standard output does.
    pub messages: mpsc::Receiver<Result<Message, String>>,
    /// Comes when its standard error ends.
    last_words: mpsc::Receiver<String>,
    census: Census,
    killed: bool,
}

impl Subprocess {
    pub fn start(spec: &Spec, wiring: &Arc<Wiring>, census: &Census, wake: Wake) -> io::Result<Self> {
        // A group of its own keeps a Ctrl-C from reaching it before the job has drained.
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args([TETHER_COMMAND, "--"])
            .args(&spec.command)
            .envs(spec.environment.clone())
            .process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        std::env::vars_os().filter(|(name, _)| is_the_servers(&name.to_string_lossy())).for_each(
            |(name, _)| {
                command.env_remove(name);
            },
        );
        let (answerer, answer) = mpsc::channel();
        let _ = PARENT.send((command, answerer));
        let mut child = answer.recv().map_err(io::Error::other)??;
        census.enter(child.id());
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut stdin, stdout), stderr) = pipes.expect("invariant: all three are piped");

        let ((writer, unwritten), (reader, messages)) =
            (mpsc::channel(), mpsc::sync_channel(QUEUED_MESSAGES));
        let ((mourner, last_words), replier) = (mpsc::channel(), writer.clone());
        let process = Self { child, writer, messages, last_words, census: census.clone(), killed: false };
        let (id, wiring) = (wiring.id.clone(), wiring.clone());
        thread::Builder::new().spawn(move || {
            unwritten.into_iter().map_while(|it| it).try_for_each(|it| stdin.write_all(it.as_bytes()))
        })?;
        thread::Builder::new().spawn(move || mourner.send(show(stderr, &id)))?;
        thread::Builder::new().spawn(move || {
            let mut stdout = BufReader::new(stdout);
            while let Some(message) = frames::read(&mut stdout).transpose() {
                let (is_rubbish, ids) =
                    (message.is_err(), message.as_ref().ok().and_then(|it| it.task_ids(&wiring)));
                ids.into_iter().for_each(|ids| drop(replier.send(Some(ids))));
                if reader.send(message).is_err() || is_rubbish {
                    break;
                }
                wake();
            }
            drop(reader);
            wake();
        })?;
        Ok(process)
    }

    pub fn send(&self, frames: String) {
        let _ = self.writer.send(Some(frames));
    }

    /// Closes its input and gives it a moment to end. Returns how it did, and its last line on standard error.
    pub fn end(&mut self) -> (Option<ExitStatus>, String) {
        let (_, started) = (self.writer.send(None), Instant::now());
        while self.messages.recv_timeout(GRACE).is_ok() && started.elapsed() < GRACE {}
        self.census.leave(self.child.id());
        while matches!(self.child.try_wait(), Ok(None)) && started.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(1));
        }
        (self.child.try_wait().ok().flatten(), self.last_words.recv_timeout(GRACE / 10).unwrap_or_default())
    }

    pub fn kill(&mut self) {
        if !std::mem::replace(&mut self.killed, true) {
            self.census.leave(self.child.id());
            let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}

impl Drop for Subprocess {
    fn drop(&mut self) {
        self.kill();
    }
}

fn is_the_servers(variable: &str) -> bool {
    variable.starts_with("ISOBAR_") && !variable.starts_with(secrets::PREFIX)
}

/// Returns the last line.
fn show(stderr: ChildStderr, id: &str) -> String {
    let (mut stderr, mut line, mut last) = (BufReader::new(stderr), Vec::new(), String::new());
    while stderr.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|bytes| bytes > 0) {
        if !line.trim_ascii().is_empty() {
            last = secrets::mask(String::from_utf8_lossy(&line).trim_end());
            tracing::info!("{id}: {last}");
        }
        line.clear();
    }
    last
}
