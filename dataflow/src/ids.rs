//! The two counters by which a job's history is told apart.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Numbers a job's attempts. It rises with each recovery, and so fences the workers of earlier ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch(pub u64);

/// Numbers a job's checkpoints from 1. The default stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CheckpointId(pub u64);

impl Epoch {
    /// An attempt starts by writing a manifest, whose number becomes its epoch.
    pub fn claimed_as(manifest: CheckpointId) -> Self {
        Self(manifest.0)
    }

    /// The manifest with which the attempt started.
    pub fn claim(self) -> CheckpointId {
        CheckpointId(self.0)
    }
}

impl CheckpointId {
    /// Before the first checkpoint.
    pub const NONE: Self = Self(0);

    /// That of the next checkpoint.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl fmt::Display for CheckpointId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}
