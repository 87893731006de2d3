//! `source.monitor-interval`: which of the files that come to a folder are new.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::{Bookmark, Result, Wake};
use isobar_operator_state::Key;
use serde::{Deserialize, Serialize};

pub struct Watch {
    interval: Duration,
    next_look: Option<Instant>,
    /// The hashes of the names of the files that have been read, and are still there.
    done: Arc<BTreeSet<u64>>,
}

#[derive(Serialize, Deserialize)]
struct Spot {
    done: Arc<BTreeSet<u64>>,
    /// In the file that is being read, if one is.
    within: Option<Bookmark>,
}

impl Watch {
    pub fn new(interval: Duration) -> Self {
        Self { interval, next_look: None, done: Arc::default() }
    }

    /// Whether it is time to look again. If not, `wake` is called when it is.
    pub fn is_due(&mut self, wake: &Wake) -> bool {
        if self.next_look.is_none() {
            let (interval, wake) = (self.interval, wake.clone());
            self.next_look = Some(Instant::now() + interval);
            std::thread::spawn(move || {
                std::thread::sleep(interval);
                wake();
            });
        }
        self.next_look.take_if(|time| *time <= Instant::now()).is_some()
    }

    /// Forgets the files that have gone, so one that comes back is new.
    pub fn unread(&mut self, mut files: Vec<PathBuf>) -> Vec<PathBuf> {
        self.done =
            Arc::new(files.iter().map(|file| hash(file)).filter(|it| self.done.contains(it)).collect());
        files.retain(|file| !self.done.contains(&hash(file)));
        files
    }

    pub fn finish(&mut self, file: &Path) {
        Arc::make_mut(&mut self.done).insert(hash(file));
    }

    /// What makes a bookmark within a file, or none, into the spout's.
    pub fn marker(&self) -> impl FnOnce(Option<Bookmark>) -> Bookmark + Send + use<> {
        let done = self.done.clone();
        |within| Bookmark::new(&Spot { done, within })
    }

    /// The reverse.
    pub fn seek(&mut self, bookmark: &Bookmark) -> Result<Option<Bookmark>> {
        let Spot { done, within } = bookmark.read()?;
        self.done = done;
        Ok(within)
    }
}

fn hash(file: &Path) -> u64 {
    Key::new(file.as_os_str().as_encoded_bytes()).hash
}
