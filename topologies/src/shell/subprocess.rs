//! One process, with a thread for each of its pipes so that none of them can block another.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, LazyLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use isobar_dataflow::Wake;
use isobar_security::secrets;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::ShellSpec;
use super::frames::{self, FrameError, Message};
use super::usage::UsageMeter;
use crate::wiring::Wiring;

/// The argument with which this program must call [`tether`], with the command that follows it.
pub const TETHER_COMMAND: &str = "tether";
/// A process whose messages are not taken is held up after this many reads of them.
const QUEUED_READS: usize = 256;
/// How long a process has to end by itself.
const GRACE: Duration = Duration::from_secs(1);
const MAX_LINE_BYTES: u64 = 8 << 10;

/// What one read has brought. It is passed on together, since waking the task costs more than a message does.
type Messages = Vec<Result<Message, FrameError>>;
type Request = (Command, mpsc::Sender<io::Result<Child>>);

/// A tethered process dies with the thread that started it, so one that never ends starts them all.
static SPAWNER: LazyLock<mpsc::Sender<Request>> = LazyLock::new(|| {
    let (parent, requests) = mpsc::channel::<Request>();
    thread::spawn(|| {
        for (mut command, child) in requests {
            let _ = child.send(command.spawn());
        }
    });
    parent
});

/// Becomes `program`, which the system then kills when its parent ends, however that happens.
pub fn tether(program: &str, arguments: &[String]) -> String {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
    format!("cannot start '{program}': {}", Command::new(program).args(arguments).exec())
}

/// How a subprocess has ended.
pub struct Exit {
    /// `None` if it still runs.
    pub status: Option<ExitStatus>,
    /// The last that it wrote on standard error, or nothing.
    pub last_error_line: String,
}

/// Dropping it kills the process, and all that it started.
pub struct Subprocess {
    child: Child,
    /// `None` closes its standard input.
    writer: mpsc::Sender<Option<String>>,
    /// Ends when its standard output does.
    messages: mpsc::Receiver<Messages>,
    untaken: std::vec::IntoIter<Result<Message, FrameError>>,
    /// Comes when its standard error ends.
    last_error_line: mpsc::Receiver<String>,
    usage: UsageMeter,
    killed: bool,
}

impl Subprocess {
    pub fn start(spec: &ShellSpec, wiring: &Arc<Wiring>, usage: &UsageMeter, wake: Wake) -> io::Result<Self> {
        let mut child = spawn(spec)?;
        usage.track(child.id());
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.expect("invariant: all three are piped");

        let (writer, unwritten) = mpsc::channel();
        let (reader, messages) = mpsc::sync_channel(QUEUED_READS);
        let (last_line_sender, last_error_line) = mpsc::channel();
        let replier = writer.clone();
        let process = Self {
            child,
            writer,
            messages,
            untaken: Default::default(),
            last_error_line,
            usage: usage.clone(),
            killed: false,
        };
        let id = wiring.id.clone();
        let wiring = wiring.clone();
        thread::Builder::new().spawn(move || write_frames(stdin, unwritten))?;
        thread::Builder::new().spawn(move || last_line_sender.send(log(stderr, &id)))?;
        thread::Builder::new().spawn(move || read_messages(stdout, &wiring, reader, &replier, &wake))?;
        Ok(process)
    }

    pub fn send(&self, frames: String) {
        let _ = self.writer.send(Some(frames));
    }

    /// Its next message, if one comes within `wait`.
    pub fn receive(&mut self, wait: Duration) -> Result<Result<Message, FrameError>, mpsc::RecvTimeoutError> {
        loop {
            match self.untaken.next() {
                Some(message) => return Ok(message),
                None => self.untaken = self.messages.recv_timeout(wait)?.into_iter(),
            }
        }
    }

    /// Closes its input and gives it a moment to end.
    pub fn end(&mut self) -> Exit {
        let _ = self.writer.send(None);
        let started = Instant::now();
        while self.messages.recv_timeout(GRACE).is_ok() && started.elapsed() < GRACE {}
        self.usage.untrack(self.child.id());
        while matches!(self.child.try_wait(), Ok(None)) && started.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(1));
        }
        let status = self.child.try_wait().ok().flatten();
        Exit { status, last_error_line: self.last_error_line.recv_timeout(GRACE / 10).unwrap_or_default() }
    }

    pub fn kill(&mut self) {
        if !std::mem::replace(&mut self.killed, true) {
            self.usage.untrack(self.child.id());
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

/// Starts the command through [`tether`], with all three pipes.
fn spawn(spec: &ShellSpec) -> io::Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([TETHER_COMMAND, "--"]).args(&spec.command).envs(spec.environment.clone());
    // A group of its own keeps a Ctrl-C from reaching it before the job has drained.
    command.process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    for (name, _) in std::env::vars_os() {
        if is_server_variable(&name.to_string_lossy()) {
            command.env_remove(name);
        }
    }
    let (sender, child) = mpsc::channel();
    let _ = SPAWNER.send((command, sender));
    child.recv().map_err(io::Error::other)?
}

fn write_frames(mut stdin: ChildStdin, unwritten: mpsc::Receiver<Option<String>>) -> io::Result<()> {
    while let Ok(Some(frames)) = unwritten.recv() {
        stdin.write_all(frames.as_bytes())?;
    }
    Ok(())
}

/// Passes messages on, up to the first that cannot be read. An emit that waits for task ids is answered here at once.
fn read_messages(
    stdout: ChildStdout,
    wiring: &Wiring,
    messages: mpsc::SyncSender<Messages>,
    replies: &mpsc::Sender<Option<String>>,
    wake: &Wake,
) {
    let mut stdout = BufReader::new(stdout);
    let mut read = Vec::new();
    while let Some(message) = frames::read(&mut stdout).transpose() {
        if let Ok(message) = &message
            && let Some(ids) = message.task_ids(wiring)
        {
            let _ = replies.send(Some(ids));
        }
        let is_unreadable = message.is_err();
        read.push(message);
        if !is_unreadable && frames::has_whole_frame(stdout.buffer()) {
            continue;
        }
        if messages.send(std::mem::take(&mut read)).is_err() || is_unreadable {
            break;
        }
        wake();
    }
    drop(messages);
    wake();
}

fn is_server_variable(variable: &str) -> bool {
    variable.starts_with("ISOBAR_") && !variable.starts_with(secrets::PREFIX)
}

/// Logs each line of standard error, and returns the last.
fn log(stderr: ChildStderr, id: &str) -> String {
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    let mut last = String::new();
    while stderr.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|bytes| bytes > 0) {
        if !line.trim_ascii().is_empty() {
            last = secrets::mask(String::from_utf8_lossy(&line).trim_end());
            tracing::info!("{id}: {last}");
        }
        line.clear();
    }
    last
}
