//! How a spout names a place in its input, so that a resumed job can go back to it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Result;

/// Takes an offset in a chunk. Gives a bookmark, and how far past the bookmark that offset is.
pub type Replay = Box<dyn Fn(u64) -> (Bookmark, u64) + Send>;

/// A place in a spout's input, in the spout's own terms, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark(pub String);

impl Bookmark {
    /// Holds any plain data.
    pub fn new(place: &impl Serialize) -> Self {
        Self(serde_json::to_string(place).expect("invariant: a place is plain data"))
    }

    /// The place that it was made from. Fails if that was of another shape, as from another kind of source.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.0)
            .map_err(|error| format!("the saved position is not this source's: {error}"))?)
    }

    /// For a chunk that starts here.
    pub fn into_replay(self) -> Replay {
        Box::new(move |offset| (self.clone(), offset))
    }
}
