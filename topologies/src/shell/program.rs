//! A component's subprocess through its restarts: shakes hands with it, shows its logs, and notices when it has failed.

use std::sync::Arc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use isobar_dataflow::{Result, Wake};
use isobar_security::secrets;
use isobar_types::display::exact_duration;
use tempfile::TempDir;

use super::ShellSpec;
use super::frames::{self, Command, Message};
use super::subprocess::{Exit, Subprocess};
use super::syncs::Syncs;
use super::usage::UsageMeter;
use crate::flux::text_of;
use crate::wiring::Wiring;

/// A program is given up after this many restarts with no work done between them, or fewer if it never answered.
const MAX_RESTARTS: u32 = 10;
const MAX_UNANSWERED_STARTS: u32 = 2;
/// A busy bolt comes to a heartbeat about this many times within its timeout, and after this many tuples at most.
const HEARTBEATS_IN_TIMEOUT: u32 = 100;
const MAX_SPACING: usize = 32;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_millis(3200);
/// Storm's numbers for the levels of a log message.
const LEVEL_INFO: u8 = 2;
const LEVEL_ERROR: u8 = 4;

/// What it takes to start a task's subprocess.
#[derive(Clone)]
pub struct Launch {
    pub spec: Arc<ShellSpec>,
    pub wiring: Arc<Wiring>,
    pub usage: UsageMeter,
    pub task: i64,
    pub wake: Wake,
}

/// The subprocess that runs now, and what is remembered of those before it.
pub struct Program {
    launch: Launch,
    process: Subprocess,
    /// Is there until the handshake has been answered.
    pid_folder: Option<TempDir>,
    syncs: Syncs,
    last_sent: Option<SentTuples>,
    /// How many tuples go between two heartbeats.
    spacing: usize,
    silent_since: Instant,
    /// Whether its last message was an error.
    after_error: bool,
    has_answered: bool,
    /// Since work last got done.
    restarts: u32,
    /// Whether it has reported an error since it was last asked something.
    has_erred: bool,
}

/// Tuples that went to a bolt together. How long it takes for them sets the spacing of heartbeats.
struct SentTuples {
    at: Instant,
    count: u32,
}

/// Why a subprocess cannot go on, as in "its subprocess …".
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub struct SubprocessError {
    why: String,
    pub is_clean_exit: bool,
}

impl From<String> for SubprocessError {
    fn from(why: String) -> Self {
        Self { why, is_clean_exit: false }
    }
}

/// How long to wait after so many failures in a row, from 1.
pub fn backoff(failures: u32) -> Duration {
    let pauses = ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_delay(LONGEST_BACKOFF);
    pauses.without_max_times().build().nth(failures.saturating_sub(1) as usize).unwrap_or(LONGEST_BACKOFF)
}

impl Program {
    pub fn start(launch: Launch) -> Result<Self> {
        let Launch { spec, wiring, usage, task, wake } = &launch;
        let cannot = |error| wiring.failure(format!("its subprocess cannot be started: {error}"));
        let pid_folder = TempDir::new().map_err(cannot)?;
        let process = Subprocess::start(spec, wiring, usage, wake.clone()).map_err(cannot)?;
        process.send(frames::handshake(spec, wiring, *task, pid_folder.path()));
        let syncs = if wiring.sources.is_empty() { Syncs::of_spout() } else { Syncs::default() };
        Ok(Self {
            launch,
            process,
            pid_folder: Some(pid_folder),
            syncs,
            last_sent: None,
            spacing: 1,
            silent_since: Instant::now(),
            after_error: false,
            has_answered: false,
            restarts: 0,
            has_erred: false,
        })
    }

    pub fn is_handshake_done(&self) -> bool {
        self.pid_folder.is_none()
    }

    /// Whether it has answered all that it was asked.
    pub fn is_synced(&self) -> bool {
        self.is_handshake_done() && self.syncs.is_synced()
    }

    /// An answer that comes with an error is no sign of health.
    pub fn note_progress(&mut self) {
        if !self.has_erred {
            self.restarts = 0;
        }
    }

    /// Gives a spout a command, which it must answer with one `sync`.
    pub fn send_command(&mut self, command: String) {
        self.send(command, 1);
    }

    /// Gives a bolt tuples. Heartbeats go between them, so that a slow bolt is not taken for a dead one.
    pub fn send_tuples(&mut self, tuples: &[String]) {
        let heartbeat = frames::heartbeat();
        let groups = Vec::from_iter(tuples.chunks(self.spacing).map(<[String]>::concat));
        self.last_sent =
            (!tuples.is_empty()).then(|| SentTuples { at: Instant::now(), count: tuples.len() as u32 });
        self.send(groups.join(&heartbeat) + &heartbeat, groups.len().max(1));
    }

    fn send(&mut self, frames: String, questions: usize) {
        if self.is_synced() {
            self.silent_since = Instant::now();
        }
        self.has_erred = false;
        self.process.send(frames + &frames::heartbeat().repeat(self.syncs.on_asked(questions)));
    }

    fn on_sync(&mut self, is_after_error: bool) {
        let more = self.syncs.on_sync(is_after_error);
        if more > 0 {
            self.process.send(frames::heartbeat().repeat(more));
        }
        if let Some(sent) = self.last_sent.take_if(|_| self.syncs.is_synced()) {
            let per_tuple = sent.at.elapsed() / sent.count;
            let fitting =
                (self.launch.spec.subprocess_timeout / HEARTBEATS_IN_TIMEOUT).div_duration_f64(per_tuple);
            self.spacing = (fitting as usize).clamp(1, MAX_SPACING.min(2 * self.spacing));
        }
    }

    /// Its next message, if one comes within `wait`.
    pub fn receive(&mut self, wait: Duration) -> std::result::Result<Option<Message>, SubprocessError> {
        let subprocess_timeout = self.launch.spec.subprocess_timeout;
        let message = match self.process.receive(wait) {
            Ok(message) => message.map_err(|unreadable| unreadable.to_string())?,
            Err(RecvTimeoutError::Disconnected) => return Err(self.diagnose_exit()),
            Err(_) if self.is_synced() || self.silent_since.elapsed() < subprocess_timeout => {
                return Ok(None);
            }
            Err(_) => {
                return Err(format!("has not answered for {}", exact_duration(subprocess_timeout)).into());
            }
        };
        self.silent_since = Instant::now();
        self.has_erred |= message.command == Command::Error;
        let is_after_error = std::mem::replace(&mut self.after_error, message.command == Command::Error);
        match message.command {
            Command::Pid if self.pid_folder.take().is_some() => self.has_answered = true,
            Command::Sync if self.is_handshake_done() => self.on_sync(is_after_error),
            Command::Error => {
                self.syncs.on_error();
                self.log(&message);
            }
            Command::Log => self.log(&message),
            _ => {}
        }
        Ok(Some(message))
    }

    pub fn restart(&mut self, SubprocessError { why, .. }: SubprocessError) -> Result<()> {
        let wiring = &self.launch.wiring;
        let restarts = self.restarts + 1;
        let has_answered = self.has_answered;
        let why = secrets::mask(&why);
        if restarts > if has_answered { MAX_RESTARTS } else { MAX_UNANSWERED_STARTS } {
            return Err(wiring.failure(format!("{restarts} times in a row, its subprocess {why}")));
        }
        tracing::warn!("Restarting a subprocess of {}, which {why}.", wiring.id);
        self.process.kill();
        std::thread::sleep(backoff(restarts));
        *self = Self { restarts, has_answered, ..Self::start(self.launch.clone())? };
        Ok(())
    }

    pub fn end(mut self) {
        self.process.end();
    }

    fn diagnose_exit(&mut self) -> SubprocessError {
        let Exit { status, last_error_line } = self.process.end();
        let how = status.map_or("closed its standard output".into(), |status| format!("ended with {status}"));
        let how = if self.has_erred { format!("reported an error and {how}") } else { how };
        let why =
            if last_error_line.is_empty() { how } else { format!("{how}, after saying: {last_error_line}") };
        // Storm's own `storm.py` exits with 0 after it has reported an exception.
        let is_clean_exit =
            self.is_handshake_done() && !self.has_erred && status.is_some_and(|status| status.success());
        SubprocessError { why, is_clean_exit }
    }

    fn log(&self, Message { command, msg, level, .. }: &Message) {
        let text = msg.as_ref().map(text_of);
        let id = &self.launch.wiring.id;
        let text = secrets::mask(text.unwrap_or_default().trim_end());
        match level.unwrap_or(if *command == Command::Error { LEVEL_ERROR } else { LEVEL_INFO }) {
            ..LEVEL_INFO => {}
            LEVEL_INFO => tracing::info!("{id}: {text}"),
            _ => tracing::warn!("{id}: {text}"),
        }
    }
}
