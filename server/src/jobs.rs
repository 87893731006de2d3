//! What users can ask of the leader. Each call waits until it is done.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use isobar_coordination::RecordKind;
use isobar_nimbus::master::Request;
use isobar_nimbus::master::driver::{Event, unix_time};
use isobar_nimbus::scheduling::packing::FreeCapacity;
use isobar_nimbus::{JobState, Refusal};
use isobar_operator_state::Storage;

use crate::Config;
use crate::api::{Answer, Rescaling, Script, Submission, SupervisorReport, Update, Workers};
use crate::hosted::Hosted;
use crate::term::Term;

type Result<T> = std::result::Result<T, Refusal>;

const MAX_NAME_CHARACTERS: usize = 64;

/// A name goes into paths, URLs and the store's keys as it is.
pub fn check_name(name: &str) -> std::result::Result<(), String> {
    let plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
    match plain
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= MAX_NAME_CHARACTERS
    {
        true => Ok(()),
        false => Err(format!(
            "{name:.80?} cannot be a name; use up to {MAX_NAME_CHARACTERS} letters, digits, '.', '_' and '-', starting with a letter or digit"
        )),
    }
}

impl Term {
    pub fn job(&self, name: &str) -> Result<Arc<Hosted>> {
        let unknown = || {
            Refusal::Unknown(format!("there is no job {name:?}; `isobar list` shows those that there are"))
        };
        self.jobs.lock().get(name).cloned().ok_or_else(unknown)
    }

    /// It takes the place of a finished job of the same name. One that could go on must be replaced on purpose.
    pub fn submit(
        self: &Arc<Self>,
        Submission { name, script, from_savepoint, drop_state, replace }: Submission,
    ) -> Result<Answer> {
        check_name(&name).map_err(Refusal::Invalid)?;
        let (plan, warnings) = self.config.planner.plan(&script).map_err(Refusal::Invalid)?;
        let savepoint = from_savepoint.map(|url| self.open_savepoint(&url)).transpose()?;

        let admission = self.admission.lock();
        let earlier = self.job(&name).ok();
        match earlier.as_ref().map(|job| job.report.lock().state) {
            Some(state) if !state.is_over() => {
                return Err(Refusal::Conflict(format!(
                    "a job called {name} is running; update or stop it, or choose another name"
                )));
            }
            Some(state @ (JobState::Stopped | JobState::Failed)) if !replace && savepoint.is_none() => {
                return Err(Refusal::Conflict(format!(
                    "a job called {name} has {state}, and its checkpoints are kept; `isobar update` goes on from them, and \
 `isobar submit --replace` deletes them and starts again"
                )));
            }
            _ => {}
        }
        let job = Hosted::new(&name, format!("{name}-{:08x}", rand::random::<u32>()));
        let mut checkpoints = job.checkpoints(&self.config);
        let (_, changes) = checkpoints.prepare(&plan, savepoint.as_ref(), drop_state)?;
        job.record(self, None)?;
        let (reply, answer) = mpsc::channel();
        self.jobs.lock().insert(name, job.clone());
        job.start(self, Some(Event::Ask(Request::Watch, reply)));
        drop(admission);

        if let Some(earlier) = earlier {
            let _ = earlier.checkpoints(&self.config).remove_all();
        }
        // Whatever has become of it since, it was taken.
        let _ = job.wait_for(&answer);
        Ok(Answer { changes, warnings, ..Answer::about(&job) })
    }

    /// A job that has ended starts again, from its last checkpoint.
    pub fn update(
        self: &Arc<Self>,
        name: &str,
        Update { script, dry_run, drop_state, reset }: Update,
    ) -> Result<Answer> {
        let job = self.job(name)?;
        let stored = job.latest(&self.config)?;
        let replan = |settings| self.config.planner.plan(&Script { settings, ..script.clone() });
        let (plan, mut warnings, kept_settings) =
            stored.plan.updated(&script.settings, &reset, replan).map_err(Refusal::Invalid)?;
        let (_, changes) = stored.carried_to(plan.clone(), 0);
        let admission = self.admission.lock();
        if !Arc::ptr_eq(&job, &self.job(name)?) {
            return Err(Refusal::Conflict(format!("the job {name} has been replaced meanwhile")));
        }
        if !dry_run {
            changes.allow(drop_state)?;
            let asked_at = unix_time();
            let (reply, answer) = mpsc::channel();
            let (request, has_ended) =
                (Event::Ask(Request::Update(plan.into()), reply), job.report.lock().state.is_over());
            if has_ended {
                job.start(self, Some(request))
            } else {
                job.send(request)
            }
            drop(admission);
            job.wait_for(&answer)?;
            warnings.extend(job.failures_since(asked_at));
        }
        Ok(Answer { changes: Some(changes), kept_settings, warnings, ..Answer::about(&job) })
    }

    /// Ends a job at once, unless it has ended. Its checkpoints stay.
    pub fn kill(&self, name: &str) -> Result<Answer> {
        let job = self.job(name)?;
        let has_ended = job.report.lock().state.is_over();
        if has_ended { Ok(Answer::about(&job)) } else { job.answer(Request::Kill) }
    }

    /// Deletes an ended job and its checkpoints.
    pub fn forget(&self, name: &str) -> Result<Answer> {
        let _admission = self.admission.lock();
        let job = self.job(name)?;
        if !job.report.lock().state.is_over() {
            return Err(Refusal::Conflict(format!("the job {name} is running; stop or kill it first")));
        }
        self.directory.remove(RecordKind::Jobs, name)?;
        self.jobs.lock().remove(name);
        job.checkpoints(&self.config).remove_all()?;
        Ok(Answer::about(&job))
    }

    pub fn supervisors(&self) -> Vec<SupervisorReport> {
        let mut reports: Vec<_> = self.machines.lock().rooms.values().map(describe).collect();
        reports.sort_by(|a, b| a.name.cmp(&b.name));
        reports
    }

    /// Draining waits until the supervisor is empty, or what is left on it has nowhere to go.
    pub fn drain(&self, name: &str, drained: bool) -> Result<Vec<SupervisorReport>> {
        let known = self.supervisors().iter().any(|it| it.name == name)
            || self.machines.lock().drained.contains(name);
        match (known, drained) {
            (false, _) => {
                return Err(Refusal::Unknown(format!(
                    "there is no supervisor {name:?}; `isobar supervisors` lists them"
                )));
            }
            (_, true) => self.directory.put(RecordKind::Drained, name, &[])?,
            (_, false) => self.directory.remove(RecordKind::Drained, name)?,
        }
        self.machines.lock().set_drained(name, drained);
        loop {
            let pinned: Vec<_> = self
                .jobs
                .lock()
                .values()
                .filter(|job| job.is_pinned_to(name))
                .map(|job| job.id.clone())
                .collect();
            let mut machines = self.machines.lock();
            let left = machines
                .rooms
                .values()
                .filter(|room| room.offer.name == name && room.drained)
                .flat_map(|room| room.workers.keys());
            let has_refuge = |job: &String| {
                let is_refuge = |room: &FreeCapacity| room.has_slot() || (!room.drained && room.has(job));
                !pinned.contains(job) && machines.rooms.values().any(is_refuge)
            };
            let (moving, stuck): (Vec<_>, Vec<_>) = left.map(|key| key.job.clone()).partition(has_refuge);
            match (moving.is_empty(), stuck.is_empty()) {
                (true, true) => break,
                (true, false) => {
                    return Err(Refusal::Conflict(format!(
                        "{name} takes no new work, but {} must stay there until there is a free slot elsewhere and no pin holds it",
                        stuck.join(", ")
                    )));
                }
                (false, _) => _ = self.machines_changed.wait_for(&mut machines, Duration::from_secs(1)),
            }
        }
        Ok(self.supervisors())
    }

    /// A savepoint is the server's own, or in a folder that jobs may read.
    fn open_savepoint(&self, url: &str) -> Result<Storage> {
        let savepoints = self.config.storage.folder(Config::SAVEPOINTS);
        let own =
            url.trim_end_matches('/').strip_prefix(&savepoints.url_of("")).filter(|name| !name.contains('/'));
        if let Some(name) = own {
            return Ok(savepoints.folder(name));
        }
        let path = url.strip_prefix("file://").unwrap_or(url);
        if path.contains("://") {
            return Err(Refusal::Invalid(format!(
                "this server reads savepoints only from {}; copy it there",
                savepoints.url()
            )));
        }
        let path = self.config.sandbox.resolve(path.as_ref())?;
        if savepoints.local_path().is_none_or(|folder| path.parent() != Some(&folder)) {
            self.config.sandbox.admit(&path)?;
        }
        Storage::open(&path.to_string_lossy()).map_err(|error| Refusal::Invalid(error.to_string()))
    }
}

impl Hosted {
    pub fn answer(&self, request: Request) -> Result<Answer> {
        let asked_at = unix_time();
        self.ask(request)?;
        Ok(Answer { warnings: self.failures_since(asked_at), ..Answer::about(self) })
    }

    /// What went wrong while a request was carried out.
    fn failures_since(&self, time: Duration) -> Vec<String> {
        let report = self.report.lock();
        let recent = report.failures.iter().filter(|failure| failure.at_unix_s >= time.as_secs_f64());
        recent.map(|failure| format!("{}.", failure.error)).collect()
    }

    pub fn rescale(&self, Rescaling { executors, workers }: Rescaling) -> Result<Answer> {
        let workers =
            workers.map(|workers| if let Workers::Count(count) = workers { Some(count) } else { None });
        let mut answer = self.answer(Request::Rescale { executors, workers })?;
        let found = answer.job.workers.len();
        if let Some(wanted) = workers.flatten().filter(|wanted| found < *wanted) {
            answer.warnings.push(format!(
                "There are slots for {found} of the {wanted} workers; the job takes more as they come free."
            ));
        }
        Ok(answer)
    }
}

impl Answer {
    fn about(job: &Hosted) -> Self {
        Self {
            job: job.report.lock().clone(),
            changes: None,
            kept_settings: Default::default(),
            warnings: Vec::new(),
        }
    }
}

fn describe(room: &FreeCapacity) -> SupervisorReport {
    SupervisorReport {
        drained: room.drained,
        ..SupervisorReport::new(&room.offer, room.workers.len(), room.load())
    }
}
