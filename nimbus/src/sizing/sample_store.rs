//! Keeps what the optimizer has learned between jobs: a file for each query, of which there are few.

use std::cmp::Reverse;
use std::time::Duration;

use isobar_dataflow::Role;
use isobar_operator_state::{Key, StateError, Storage};
use isobar_optimizer::{SampleHistory, TrainingData};

use crate::stored::samples::{self, SampleFile};
use crate::{Plan, Samples};

const SUFFIX: &str = ".samples";
const DAMAGED_SUFFIX: &str = ".damaged";
/// Those that were written longest ago make way.
const MAX_FILES: usize = 32;

type Result<T> = std::result::Result<T, StateError>;

/// A folder of samples, as one job sees it: it learns from every file there, and writes only its own.
pub struct SampleStore {
    storage: Storage,
    own_file: String,
    /// A hash of where the job's rows come from. Jobs with the same one share the history of their rate.
    sources: u64,
}

impl SampleStore {
    /// The store that the plan names, or `None` if the job keeps no samples.
    pub fn open(plan: &Plan) -> Result<Option<Self>> {
        let Samples::In(place) = &plan.samples else { return Ok(None) };
        // A query is the same whatever its settings are, and wherever its result goes.
        let components = plan.topology.components.iter();
        let work = components.map(|component| {
            (!matches!(component.role, Role::Sink))
                .then(|| (&component.name, Vec::from_iter(component.steps())))
        });
        let spouts = plan.topology.components.iter().filter(|component| component.is_spout());
        let sources = (Vec::from_iter(spouts.map(|spout| (&spout.name, &spout.identity))), &plan.pace);
        let store = Self::named(place, &format!("{:?}", Vec::from_iter(work)))?;
        Ok(Some(Self { sources: hash(&format!("{sources:?}")), ..store }))
    }

    /// The store at `place`, for the job that `identity` describes. Jobs with the same identity share a file.
    pub fn named(place: &str, identity: &str) -> Result<Self> {
        Ok(Self {
            storage: Storage::open(place)?,
            own_file: format!("{:016x}{SUFFIX}", hash(identity)),
            sources: hash(identity),
        })
    }

    /// Where the job's own file is, whether or not it has been written.
    pub fn url(&self) -> String {
        self.storage.url_of(&self.own_file)
    }

    /// Reads every file, and deletes the oldest if there are too many. One that cannot be read is left out, and
    /// `warn` is told why.
    pub fn load(&self, mut warn: impl FnMut(String)) -> Result<SampleHistory> {
        let mut files = Vec::new();
        for name in self.storage.list("")?.into_iter().filter(|name| name.ends_with(SUFFIX)) {
            // It may be in a folder below, or another job may have just removed it.
            let Ok(bytes) = self.storage.get(&name, None) else { continue };
            match samples::read(&bytes) {
                Ok(stored) => files.push((name, stored)),
                Err(StateError::Damaged(why)) => {
                    let url = self.storage.url_of(&name);
                    let fate = match self.set_aside(&name, bytes) {
                        Ok(new_name) => format!("set aside as {new_name}"),
                        Err(_) => "left out".into(),
                    };
                    warn(format!("The samples in {url} are damaged ({why}), and have been {fate}."));
                }
                Err(error) => {
                    warn(format!("The samples in {} are left out: {error}.", self.storage.url_of(&name)))
                }
            }
        }
        files.sort_by_key(|(name, file)| (*name != self.own_file, Reverse(file.written)));
        for (name, _) in files.drain(files.len().min(MAX_FILES)..) {
            let _ = self.storage.delete(&name);
        }
        let same_sources =
            files.iter().map(|(_, file)| file).filter(|file| file.sources == Some(self.sources));
        let rates = same_sources.max_by_key(|file| file.written).map(|file| file.training_data.rates.clone());
        let mut past = SampleHistory::default();
        for (name, SampleFile { training_data, .. }) in files {
            if name == self.own_file { past.own = training_data } else { past.others.push(training_data) }
        }
        past.own.rates = rates.unwrap_or_default();
        Ok(past)
    }

    /// Renames a damaged file so that it is not read again. Returns its new name.
    fn set_aside(&self, name: &str, bytes: Vec<u8>) -> Result<String> {
        let new_name = format!("{name}{DAMAGED_SUFFIX}");
        self.storage.put(&new_name, bytes)?;
        self.storage.delete(name)?;
        Ok(new_name)
    }

    /// Replaces the job's own file, unless a newer isobar wrote that. `now` counts from the Unix epoch.
    pub fn save(&self, training_data: &TrainingData, now: Duration) -> Result<()> {
        if let Ok(Err(newer @ StateError::Unsupported(_))) =
            self.storage.get(&self.own_file, None).map(|bytes| samples::read(&bytes))
        {
            return Err(newer);
        }
        self.storage.put(&self.own_file, samples::write(training_data, self.sources, now)?)
    }
}

fn hash(text: &str) -> u64 {
    Key::new(text.as_bytes()).hash
}
