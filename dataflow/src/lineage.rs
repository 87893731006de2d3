//! The name under which a sink writes, by which it knows its own files and transactions.

use isobar_operator_state::KeyGroup;

use crate::Epoch;

/// Tells one component's output from all others, and from that of its own earlier runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lineage {
    /// The same for as long as the component's state lives in one job.
    pub id: String,
    /// Rises with each recovery.
    pub epoch: Epoch,
}

impl Lineage {
    /// Whether this is its own id, or that of one of its key groups.
    pub fn includes(&self, id: &str) -> bool {
        id.split('_').next() == Some(&self.id)
    }

    /// That of what a sink writes in the name of one key group. It moves with the group, whatever tasks there are.
    pub fn of_group(&self, group: KeyGroup) -> Self {
        match group {
            KeyGroup::FIRST => self.clone(),
            _ => Self { id: format!("{}_{}", self.id, group.index()), epoch: self.epoch },
        }
    }
}
