//! A component's subprocess through its restarts: greets it, shows its logs, and notices when it is in trouble.

use std::sync::Arc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use isobar_dataflow::{Result, Wake};
use isobar_security::secrets;
use isobar_types::units::spell;
use tempfile::TempDir;

use super::Spec;
use super::census::Census;
use super::frames::{self, Message, Verb};
use super::subprocess::Subprocess;
use super::syncs::Syncs;
use crate::flux::text_of;
use crate::wiring::Wiring;

/// A program is given up after this many restarts with no work done between them, or fewer if it never answered.
const MAX_RESTARTS: u32 = 10;
const MAX_FALSE_STARTS: u32 = 2;
/// A busy bolt comes to a heartbeat about this many times within its timeout, and after this many tuples at most.
const HEARTBEATS_IN_TIMEOUT: u32 = 100;
const MAX_SPACING: usize = 32;

/// What it takes to start one.
#[derive(Clone)]
pub struct Recipe {
    pub spec: Arc<Spec>,
    pub wiring: Arc<Wiring>,
    pub census: Census,
    pub task: i64,
    pub wake: Wake,
}

pub struct Program {
    recipe: Recipe,
    process: Subprocess,
    /// Is there until the handshake has been answered.
    pid_folder: Option<TempDir>,
    syncs: Syncs,
    /// When it was last given tuples, and how many.
    last_given: Option<(Instant, u32)>,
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

/// Why a subprocess cannot go on, as in "its subprocess …".
pub struct Trouble {
    why: String,
    pub is_clean_exit: bool,
}

impl From<String> for Trouble {
    fn from(why: String) -> Self {
        Self { why, is_clean_exit: false }
    }
}

/// How long to wait before trying something again.
pub fn backoff(tries: u32) -> Duration {
    Duration::from_millis(25 << tries.min(7))
}

impl Program {
    pub fn start(recipe: Recipe) -> Result<Self> {
        let Recipe { spec, wiring, census, task, wake } = &recipe;
        let cannot = |error| wiring.failure(format!("its subprocess cannot be started: {error}"));
        let pid_folder = TempDir::new().map_err(cannot)?;
        let process = Subprocess::start(spec, wiring, census, wake.clone()).map_err(cannot)?;
        process.send(frames::handshake(spec, wiring, *task, pid_folder.path()));
        let syncs = if wiring.sources.is_empty() { Syncs::of_spout() } else { Syncs::default() };
        Ok(Self {
            recipe,
            process,
            pid_folder: Some(pid_folder),
            syncs,
            last_given: None,
            spacing: 1,
            silent_since: Instant::now(),
            after_error: false,
            has_answered: false,
            restarts: 0,
            has_erred: false,
        })
    }

    pub fn is_greeted(&self) -> bool {
        self.pid_folder.is_none()
    }

    /// Whether it has answered all that it was asked.
    pub fn is_in_step(&self) -> bool {
        self.is_greeted() && self.syncs.is_in_step()
    }

    /// An answer that comes with an error is no sign of health.
    pub fn note_progress(&mut self) {
        if !self.has_erred {
            self.restarts = 0;
        }
    }

    /// Gives a spout a command, which it must answer with one `sync`.
    pub fn ask(&mut self, command: String) {
        self.send(command, 1);
    }

    /// Gives a bolt tuples. Heartbeats go between them, so that a slow bolt is not taken for a dead one.
    pub fn give(&mut self, tuples: &[String]) {
        let heartbeat = frames::heartbeat();
        let groups = Vec::from_iter(tuples.chunks(self.spacing).map(<[String]>::concat));
        self.last_given = (!tuples.is_empty()).then(|| (Instant::now(), tuples.len() as u32));
        self.send(groups.join(&heartbeat) + &heartbeat, groups.len().max(1));
    }

    fn send(&mut self, frames: String, questions: usize) {
        if self.is_in_step() {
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
        if let Some((since, tuples)) = self.last_given.take_if(|_| self.syncs.is_in_step()) {
            let fitting =
                (self.recipe.spec.silence / HEARTBEATS_IN_TIMEOUT).div_duration_f64(since.elapsed() / tuples);
            self.spacing = (fitting as usize).clamp(1, MAX_SPACING.min(2 * self.spacing));
        }
    }

    /// Its next message, if one comes within `wait`.
    pub fn hear(&mut self, wait: Duration) -> std::result::Result<Option<Message>, Trouble> {
        let silence = self.recipe.spec.silence;
        let message = match self.process.messages.recv_timeout(wait) {
            Ok(message) => message?,
            Err(RecvTimeoutError::Disconnected) => return Err(self.inquest()),
            Err(_) if self.is_in_step() || self.silent_since.elapsed() < silence => return Ok(None),
            Err(_) => return Err(format!("has not answered for {}", spell(silence)).into()),
        };
        self.silent_since = Instant::now();
        self.has_erred |= message.command == Verb::Error;
        let is_after_error = std::mem::replace(&mut self.after_error, message.command == Verb::Error);
        match message.command {
            Verb::Pid if self.pid_folder.take().is_some() => self.has_answered = true,
            Verb::Sync if self.is_greeted() => self.on_sync(is_after_error),
            Verb::Error => {
                self.syncs.on_error();
                self.show(&message);
            }
            Verb::Log => self.show(&message),
            _ => {}
        }
        Ok(Some(message))
    }

    pub fn restart(&mut self, Trouble { why, .. }: Trouble) -> Result<()> {
        let (wiring, Self { restarts, has_answered, .. }) = (&self.recipe.wiring, &*self);
        let (restarts, has_answered, why) = (restarts + 1, *has_answered, secrets::mask(&why));
        if restarts > if has_answered { MAX_RESTARTS } else { MAX_FALSE_STARTS } {
            return Err(wiring.failure(format!("{restarts} times in a row, its subprocess {why}")));
        }
        tracing::warn!("Restarting a subprocess of {}, which {why}.", wiring.id);
        self.process.kill();
        std::thread::sleep(backoff(restarts));
        *self = Self { restarts, has_answered, ..Self::start(self.recipe.clone())? };
        Ok(())
    }

    pub fn end(mut self) {
        self.process.end();
    }

    fn inquest(&mut self) -> Trouble {
        let (status, last_words) = self.process.end();
        let how = status.map_or("closed its standard output".into(), |status| format!("ended with {status}"));
        let how = if self.has_erred { format!("reported an error and {how}") } else { how };
        let why = if last_words.is_empty() { how } else { format!("{how}, after saying: {last_words}") };
        // Storm's own `storm.py` exits with 0 after it has reported an exception.
        let is_clean_exit = self.is_greeted() && !self.has_erred && status.is_some_and(|it| it.success());
        Trouble { why, is_clean_exit }
    }

    fn show(&self, Message { command, msg, level, .. }: &Message) {
        let text = msg.as_ref().map(text_of);
        let (id, text) = (&self.recipe.wiring.id, secrets::mask(text.unwrap_or_default().trim_end()));
        match level.unwrap_or(if *command == Verb::Error { 4 } else { 2 }) {
            0 | 1 => {}
            2 => tracing::info!("{id}: {text}"),
            _ => tracing::warn!("{id}: {text}"),
        }
    }
}
