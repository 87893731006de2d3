//! A job's checkpoints in storage: which one to trust, how a writer is fenced, and what can be removed.
//!
//! Manifests have consecutive numbers, and one is written only if its number is free. Whoever takes a
//! job over first claims it, by writing the state that it starts from under the next number. An older
//! master then finds its own next number taken, so it completes no checkpoint and commits no output.

pub(crate) mod output_log;
pub mod snapshot;

use std::collections::{BTreeMap, BTreeSet};

use isobar_dataflow::{CheckpointId, Error, OutputStatus, Result};
use isobar_operator_state::{StateError, Storage, files};

use crate::checkpoints::output_log::OutputLog;
use crate::checkpoints::snapshot::{JobSnapshot, StateChanges};
use crate::stored::manifest;
use crate::{Plan, Refusal};

const MANIFESTS: &str = "manifests";

pub struct Checkpoints {
    pub storage: Storage,
    /// The last manifest that was written here, and the files that it needs.
    last: (CheckpointId, BTreeSet<String>),
    /// The checkpoints from this one on have state that cannot be read.
    distrusted: Option<CheckpointId>,
    /// Why the newest checkpoint was passed over, until another is taken.
    pub damage: Option<String>,
    output: OutputLog,
}

impl Checkpoints {
    pub fn new(storage: Storage) -> Self {
        Self {
            storage,
            last: Default::default(),
            distrusted: None,
            damage: None,
            output: OutputLog::default(),
        }
    }

    pub fn last_number(&self) -> CheckpointId {
        self.last.0
    }

    pub fn distrust(&mut self, snapshot: &JobSnapshot, why: String) {
        (self.distrusted, self.damage) = (Some(snapshot.taken), Some(why));
    }

    /// The newest that can be read, or `None` if there has never been one.
    pub fn latest(&mut self) -> Result<Option<JobSnapshot>> {
        self.survey().map(|(_, snapshot)| snapshot)
    }

    /// Takes the job over, with what `adapt` makes of the latest checkpoint and the claim's number.
    pub fn claim<E: From<Error>>(
        &mut self,
        nonce: u64,
        mut adapt: impl FnMut(Option<JobSnapshot>, CheckpointId) -> std::result::Result<JobSnapshot, E>,
    ) -> std::result::Result<JobSnapshot, E> {
        loop {
            let (top, found) = self.survey()?;
            let snapshot = adapt(found, top.next())?;
            if self.write(top.next(), &snapshot, nonce)? {
                return Ok(snapshot);
            }
        }
    }

    /// Whether another master is known to have claimed the job since this one did.
    pub fn is_taken_over(&self) -> bool {
        self.numbers().is_ok_and(|numbers| numbers.last() > Some(&self.last.0))
    }

    pub fn taken_over(&self) -> String {
        format!("a newer copy of the job has taken over {}", self.storage.url())
    }

    /// Completes a checkpoint. Returns false if another master has claimed the job.
    pub fn complete(&mut self, snapshot: &JobSnapshot, nonce: u64) -> Result<bool> {
        let previous = self.last.clone();
        self.output.note(snapshot, false, &self.storage)?;
        if !self.write(snapshot.taken, snapshot, nonce)? {
            return Ok(false);
        }
        (self.distrusted, self.damage) = (None, None);
        // What cannot be removed now will be after a later checkpoint.
        let _ = self.prune(&previous);
        Ok(true)
    }

    /// The sinks have committed all that the checkpoint covers. That is stored if the job `ends` with it,
    /// since a service may have forgotten by the time that it is resumed.
    pub fn note_committed(&mut self, snapshot: &mut JobSnapshot, ends: bool) -> Result<()> {
        if ends {
            self.output.note(snapshot, true, &self.storage)?;
        }
        for state in &mut snapshot.components {
            state.output = OutputStatus::Committed;
        }
        Ok(())
    }

    /// Readies the storage for a job with this plan, which goes on from any checkpoint there, or else from `savepoint`.
    pub fn prepare(
        &mut self,
        plan: &Plan,
        savepoint: Option<&Storage>,
        drop_state: bool,
    ) -> std::result::Result<(JobSnapshot, Option<StateChanges>), Refusal> {
        let (nonce, mut changes) = (rand::random::<u64>(), None);
        self.storage.check_exclusive_writes(&format!("probe-{nonce:x}"))?;
        let mut imported = None;
        if let Some(savepoint) = savepoint
            && self.latest()?.is_none()
        {
            let absent = || {
                Refusal::Invalid(format!(
                    "there is no savepoint at {}; give the URL that `stop` printed",
                    savepoint.url()
                ))
            };
            let saved = Self::new(savepoint.clone()).latest()?.ok_or_else(absent)?.proven();
            saved.clone().carried_to(plan.clone(), nonce).1.allow(drop_state)?;
            imported = Some(copy_state(saved.forked(rand::random()), savepoint, &self.storage)?);
        }
        let snapshot = self.claim::<Refusal>(nonce, |found, _| {
            let is_import = found.is_none();
            let Some(found) = found.or_else(|| imported.clone()) else {
                return Ok(JobSnapshot::empty(plan.clone(), nonce));
            };
            let (carried, changed) = found.carried_to(plan.clone(), nonce);
            changes.insert(changed).allow(drop_state)?;
            Ok(JobSnapshot { rollback: carried.rollback.filter(|_| !is_import), ..carried })
        })?;
        Ok((snapshot, changes))
    }

    /// Copies a checkpoint to a place of its own, which no job changes.
    pub fn export(&self, snapshot: &JobSnapshot, to: &Storage) -> Result<()> {
        let copy = copy_state(snapshot.clone().proven(), &self.storage, to)?;
        Self::new(to.clone()).write(CheckpointId(1), &copy, 0).map(drop)
    }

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

    /// The highest number in use, and the snapshot with the newest state that is trusted.
    fn survey(&mut self) -> Result<(CheckpointId, Option<JobSnapshot>)> {
        let numbers = self.numbers()?;
        let (mut readable, mut damage) = (Vec::new(), None);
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
            return self.survey();
        }
        let best = readable.into_iter().max_by_key(|(number, snapshot)| (snapshot.taken, *number));
        let passed_over =
            damage.filter(|(damaged, _)| best.as_ref().is_none_or(|(_, it)| it.taken < *damaged));
        self.damage = self.damage.take().or(passed_over.map(|(_, why)| why));
        match (best, &self.damage) {
            (None, Some(why)) => Err(Error::Final(format!(
                "no checkpoint can be read: {why}; restore it from a backup, or start the job afresh in another place"
            ))),
            (None, None) => Ok((numbers.last().copied().unwrap_or_default(), None)),
            (Some((_, mut snapshot)), damage) => {
                self.output = OutputLog::read(&self.storage)?;
                self.output.update(&mut snapshot, damage.is_some());
                Ok((numbers.last().copied().unwrap_or_default(), Some(snapshot)))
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
            self.last = (number, snapshot.files());
        }
        Ok(is_newest)
    }

    /// Keeps the last two manifests and their files. Files of later numbers are a successor's.
    fn prune(&self, (previous, previous_files): &(CheckpointId, BTreeSet<String>)) -> Result<()> {
        let number = |name: &str| name.split(['-', '#']).next()?.parse().ok().map(CheckpointId);
        self.remove(MANIFESTS, |name| number(name).is_some_and(|it| it < *previous))?;
        let (last, files) = &self.last;
        self.remove(files::FOLDER, |name| {
            number(name).is_some_and(|it| it <= *last)
                && !files.contains(name)
                && !previous_files.contains(name)
        })
    }

    fn remove(&self, folder: &str, unwanted: impl Fn(&str) -> bool) -> Result<()> {
        let names = self.storage.list(folder)?.into_iter().chain(self.storage.list_unfinished(folder));
        Ok(names
            .filter(|name| unwanted(name))
            .try_for_each(|name| self.storage.delete(&format!("{folder}/{name}")))?)
    }
}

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
    for (file, copy) in &copies {
        to.put(&files::path(copy), from.get(&files::path(file), None)?)?;
    }
    let extents = snapshot.components.iter_mut().flat_map(|state| &mut state.extents);
    extents.for_each(|extent| extent.file = copies[&extent.file].clone());
    Ok(snapshot)
}
