//! Keeps what the optimizer has learned between jobs: a file for each query, of which there are few.

use std::cmp::Reverse;
use std::time::Duration;

use isobar_dataflow::Role;
use isobar_operator_state::{Key, StateError, Storage};
use isobar_optimizer::{Experience, Past};

use crate::stored::samples;
use crate::{Plan, Samples};

const SUFFIX: &str = ".samples";
const SET_ASIDE: &str = ".damaged";
/// Those that were written longest ago make way.
const MAX_FILES: usize = 32;

type Result<T> = std::result::Result<T, StateError>;

pub struct SampleStore {
    storage: Storage,
    own: String,
}

impl SampleStore {
    /// `None` if the job keeps no samples.
    pub fn open(plan: &Plan) -> Result<Option<Self>> {
        let Samples::In(place) = &plan.samples else { return Ok(None) };
        // A query is the same whatever its settings are, and wherever its result goes.
        let components = plan.topology.components.iter();
        let work = components
            .map(|it| (!matches!(it.role, Role::Sink)).then(|| (&it.name, Vec::from_iter(it.steps()))));
        Self::named(place, &format!("{:?}", Vec::from_iter(work))).map(Some)
    }

    /// For the job that `identity` describes.
    pub fn named(place: &str, identity: &str) -> Result<Self> {
        Ok(Self {
            storage: Storage::open(place)?,
            own: format!("{:016x}{SUFFIX}", Key::new(identity.as_bytes()).hash),
        })
    }

    pub fn url(&self) -> String {
        self.storage.url_of(&self.own)
    }

    /// A file that cannot be read is left out, and `warn` hears why.
    pub fn load(&self, mut warn: impl FnMut(String)) -> Result<Past> {
        let mut files = Vec::new();
        for name in self.storage.list("")?.into_iter().filter(|name| name.ends_with(SUFFIX)) {
            // It may be in a folder below, or another job may have just removed it.
            let Ok(bytes) = self.storage.get(&name, None) else { continue };
            match samples::read(&bytes) {
                Ok(stored) => files.push((name, stored)),
                Err(StateError::Damaged(why)) => {
                    let (url, aside) = (self.storage.url_of(&name), format!("{name}{SET_ASIDE}"));
                    let moved = self.storage.put(&aside, bytes).and_then(|()| self.storage.delete(&name));
                    let fate = moved.map_or_else(|_| "left out".into(), |()| format!("set aside as {aside}"));
                    warn(format!("The samples in {url} are damaged ({why}), and have been {fate}."));
                }
                Err(error) => {
                    warn(format!("The samples in {} are left out: {error}.", self.storage.url_of(&name)))
                }
            }
        }
        files.sort_by_key(|(name, (written, _))| (*name != self.own, Reverse(*written)));
        files.drain(files.len().min(MAX_FILES)..).for_each(|(name, _)| drop(self.storage.delete(&name)));
        let mut past = Past::default();
        for (name, (_, experience)) in files {
            if name == self.own { past.own = experience } else { past.others.push(experience) }
        }
        Ok(past)
    }

    /// Never replaces what a newer isobar wrote.
    pub fn save(&self, experience: &Experience, now: Duration) -> Result<()> {
        if let Ok(Err(newer @ StateError::Unsupported(_))) =
            self.storage.get(&self.own, None).map(|it| samples::read(&it))
        {
            return Err(newer);
        }
        self.storage.put(&self.own, samples::write(experience, now)?)
    }
}
