//! A job's checkpoints in storage: which one to trust, how a writer is fenced, and what can be removed.
//!
//! Manifests have consecutive numbers, and one is written only if its number is free. Whoever takes a
//! job over first claims it, by writing the state that it starts from under the next number. An older
//! master then finds its own next number taken, so it completes no checkpoint and commits no output.
//!
//! 1. `snapshot`: what a manifest holds.
//! 2. `inheritance`: how a changed job takes over the state of the old one.
//! 3. `output_log`: which of the sinks' output has been committed.

mod inheritance;
mod output_log;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet};

use isobar_dataflow::{CheckpointId, Error, OutputStatus, Result};
use isobar_operator_state::{StateError, Storage, files};

use crate::stored::manifest;
use crate::{Plan, Refusal};
pub use inheritance::StateChanges;
use output_log::OutputLog;
pub use snapshot::JobSnapshot;

const MANIFESTS: &str = "manifests";

/// A manifest that was written here, and the state files that it needs.
#[derive(Clone, Default)]
struct WrittenManifest {
    number: CheckpointId,
    files: BTreeSet<String>,
}

/// What the storage holds.
struct Scan {
    /// The highest number that a manifest has, whether or not it can be read.
    highest_number: CheckpointId,
    /// The one with the newest state that is trusted.
    latest: Option<JobSnapshot>,
}

/// One job's checkpoints, as one master or one request sees them.
pub struct Checkpoints {
    storage: Storage,
    last: WrittenManifest,
    /// The checkpoints from this one on have state that cannot be read.
    distrusted: Option<CheckpointId>,
    /// Why the newest checkpoint was passed over, until another is taken.
    pub(crate) damage: Option<String>,
    output: OutputLog,
}

impl Checkpoints {
    /// Reads nothing yet.
    pub fn new(storage: Storage) -> Self {
        Self {
            storage,
            last: Default::default(),
            distrusted: None,
            damage: None,
            output: OutputLog::default(),
        }
    }

    /// Where they are.
    pub fn url(&self) -> &str {
        self.storage.url()
    }

    /// The number of the last manifest that was written here.
    pub(crate) fn last_number(&self) -> CheckpointId {
        self.last.number
    }

    /// Passes over this checkpoint from now on, since its state cannot be read.
    pub(crate) fn distrust(&mut self, snapshot: &JobSnapshot, why: String) {
        self.distrusted = Some(snapshot.taken);
        self.damage = Some(why);
    }

    /// The newest that can be read, or `None` if there has never been one.
    pub fn latest(&mut self) -> Result<Option<JobSnapshot>> {
        Ok(self.scan()?.latest)
    }

    /// Takes the job over, with what `adapt` makes of the latest checkpoint and the claim's number.
    pub(crate) fn claim<E: From<Error>>(
        &mut self,
        nonce: u64,
        mut adapt: impl FnMut(Option<JobSnapshot>, CheckpointId) -> std::result::Result<JobSnapshot, E>,
    ) -> std::result::Result<JobSnapshot, E> {
        loop {
            let Scan { highest_number, latest } = self.scan()?;
            let number = highest_number.next();
            let snapshot = adapt(latest, number)?;
            if self.write(number, &snapshot, nonce)? {
                return Ok(snapshot);
            }
        }
    }

    /// Whether another master is known to have claimed the job since this one did.
    pub(crate) fn is_taken_over(&self) -> bool {
        self.numbers().is_ok_and(|numbers| numbers.last() > Some(&self.last.number))
    }

    pub(crate) fn takeover_message(&self) -> String {
        format!("a newer copy of the job has taken over {}", self.storage.url())
    }

    /// Completes a checkpoint. Returns false if another master has claimed the job.
    pub(crate) fn complete(&mut self, snapshot: &JobSnapshot, nonce: u64) -> Result<bool> {
        let previous = self.last.clone();
        self.output.note(snapshot, false, &self.storage)?;
        if !self.write(snapshot.taken, snapshot, nonce)? {
            return Ok(false);
        }
        self.distrusted = None;
        self.damage = None;
        // What cannot be removed now will be after a later checkpoint.
        let _ = self.prune(&previous);
        Ok(true)
    }

    /// The sinks have committed all that the checkpoint covers. That is stored if the job `ends` with it,
    /// since a service may have forgotten by the time that it is resumed.
    pub(crate) fn note_committed(&mut self, snapshot: &mut JobSnapshot, ends: bool) -> Result<()> {
        if ends {
            self.output.note(snapshot, true, &self.storage)?;
        }
        for state in &mut snapshot.components {
            state.output = OutputStatus::Committed;
        }
        Ok(())
    }

    /// Readies the storage for a job with this plan, which goes on from any checkpoint there, or else from
    /// `savepoint`. If it takes over earlier state, this also says what becomes of that.
    pub fn prepare(
        &mut self,
        plan: &Plan,
        savepoint: Option<&Storage>,
        drop_state: bool,
    ) -> std::result::Result<(JobSnapshot, Option<StateChanges>), Refusal> {
        let nonce = rand::random::<u64>();
        self.storage.check_exclusive_writes(&format!("probe-{nonce:x}"))?;
        let imported = match savepoint {
            Some(savepoint) if self.latest()?.is_none() => Some(self.import(savepoint, plan, drop_state)?),
            _ => None,
        };
        let mut changes = None;
        let snapshot = self.claim::<Refusal>(nonce, |found, _| {
            let is_import = found.is_none();
            let Some(found) = found.or_else(|| imported.clone()) else {
                return Ok(JobSnapshot::empty(plan.clone(), nonce));
            };
            if let Some(warning) = plan.key_groups_warning(&found.plan) {
                tracing::warn!("{warning}");
            }
            let (carried, changed) = found.carried_to(plan.clone(), nonce)?;
            changes.insert(changed).allow(drop_state)?;
            Ok(JobSnapshot { rollback: carried.rollback.filter(|_| !is_import), ..carried })
        })?;
        Ok((snapshot, changes))
    }

    /// Copies a savepoint's state here, unless the plan would lose some of it without leave.
    fn import(
        &self,
        savepoint: &Storage,
        plan: &Plan,
        drop_state: bool,
    ) -> std::result::Result<JobSnapshot, Refusal> {
        let Some(saved) = Self::new(savepoint.clone()).latest()? else {
            let url = savepoint.url();
            return Err(Refusal::Invalid(format!(
                "there is no savepoint at {url}; give the URL that `stop` printed"
            )));
        };
        let saved = saved.proven();
        saved.clone().changes_under(plan.clone())?.allow(drop_state)?;
        Ok(copy_state(saved.forked(rand::random()), savepoint, &self.storage)?)
    }

    /// Copies a checkpoint to a place of its own, which no job changes.
    pub(crate) fn export(&self, snapshot: &JobSnapshot, to: &Storage) -> Result<()> {
        let copy = copy_state(snapshot.clone().proven(), &self.storage, to)?;
        Self::new(to.clone()).write(CheckpointId(1), &copy, 0).map(drop)
    }

    /// Deletes every manifest and all state, and the folder too if it is a local one.
    pub fn remove_all(&self) -> Result<()> {
        self.remove(MANIFESTS, |_| true)?;
        self.remove(files::FOLDER, |_| true)?;
        self.storage.delete(output_log::FILE)?;
        if let Some(folder) = self.storage.local_path() {
            let _ = std::fs::remove_dir_all(folder);
        }
        Ok(())
    }

    fn numbers(&self) -> Result<Vec<CheckpointId>> {
        Ok(self
            .storage
            .list(MANIFESTS)?
            .iter()
            .filter_map(|name| name.parse().ok().map(CheckpointId))
            .collect())
    }

    /// Reads every manifest. Fails if there are some, and none can be trusted.
    fn scan(&mut self) -> Result<Scan> {
        let numbers = self.numbers()?;
        let mut readable = Vec::new();
        let mut damage = None;
        for &number in &numbers {
            match self.read(number) {
                Ok(snapshot) if self.distrusted.is_some_and(|from| snapshot.taken >= from) => {}
                Ok(snapshot) => readable.push((number, snapshot)),
                Err(Error::Damaged(why)) => damage = Some((number, why)),
                Err(error) => return Err(error),
            }
        }
        // A master that is still running removes its old manifests.
        if damage.is_some() && numbers != self.numbers()? {
            return self.scan();
        }
        let best = readable.into_iter().max_by_key(|(number, snapshot)| (snapshot.taken, *number));
        let passed_over =
            damage.filter(|(damaged, _)| best.as_ref().is_none_or(|(_, snapshot)| snapshot.taken < *damaged));
        self.damage = self.damage.take().or(passed_over.map(|(_, why)| why));
        let highest_number = numbers.last().copied().unwrap_or_default();
        match (best, &self.damage) {
            (None, Some(why)) => Err(Error::Final(format!(
                "no checkpoint can be read: {why}; restore it from a backup, or start the job afresh in another place"
            ))),
            (None, None) => Ok(Scan { highest_number, latest: None }),
            (Some((_, mut snapshot)), damage) => {
                self.output = OutputLog::read(&self.storage)?;
                self.output.update(&mut snapshot, damage.is_some());
                Ok(Scan { highest_number, latest: Some(snapshot) })
            }
        }
    }

    fn read(&self, number: CheckpointId) -> Result<JobSnapshot> {
        let name = manifest_name(number);
        manifest::read(&self.storage.get(&name, None)?, &self.storage.url_of(&name))
    }

    /// Returns false if the number was not the next free one.
    fn write(&mut self, number: CheckpointId, snapshot: &JobSnapshot, nonce: u64) -> Result<bool> {
        if !self.storage.put_new(&manifest_name(number), manifest::write(snapshot, nonce))? {
            return Ok(false);
        }
        // The number is also free if it was used so long ago that it has been pruned. Such a manifest has
        // older state than any that is kept, so it is never chosen.
        let is_newest = self.numbers()?.last() == Some(&number);
        if is_newest {
            self.last = WrittenManifest { number, files: snapshot.files() };
        }
        Ok(is_newest)
    }

    /// Keeps the last two manifests and their files. Files of later numbers are a successor's.
    fn prune(&self, previous: &WrittenManifest) -> Result<()> {
        let number_of = |name: &str| name.split(['-', '#']).next()?.parse().ok().map(CheckpointId);
        self.remove(MANIFESTS, |name| number_of(name).is_some_and(|number| number < previous.number))?;
        self.remove(files::FOLDER, |name| {
            number_of(name).is_some_and(|number| number <= self.last.number)
                && !self.last.files.contains(name)
                && !previous.files.contains(name)
        })
    }

    fn remove(&self, folder: &str, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
        let names = self.storage.list(folder)?.into_iter().chain(self.storage.list_unfinished(folder));
        for name in names.filter(|name| is_unwanted(name)) {
            self.storage.delete(&format!("{folder}/{name}"))?;
        }
        Ok(())
    }
}

/// The zeros make names sort as their numbers do.
fn manifest_name(number: CheckpointId) -> String {
    format!("{MANIFESTS}/{number:020}")
}

/// The copies count as those of checkpoint 0.
fn copy_state(
    mut snapshot: JobSnapshot,
    from: &Storage,
    to: &Storage,
) -> std::result::Result<JobSnapshot, StateError> {
    let copies: BTreeMap<_, _> =
        snapshot.files().into_iter().zip((0..).map(|number| format!("0-{number}"))).collect();
    from.copy_all(
        &Vec::from_iter(copies.iter().map(|(file, copy)| (files::path(file), files::path(copy)))),
        to,
    )?;
    for extent in snapshot.components.iter_mut().flat_map(|state| &mut state.extents) {
        extent.file = copies[&extent.file].clone();
    }
    Ok(snapshot)
}
