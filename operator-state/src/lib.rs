//! Where bolts keep what they remember, in a form that the runtime can move and save.
//!
//! A stable hash puts every [`Key`] in one [`KeyGroup`]. Each group has a [`Table`] of its own, and
//! a task's [`KeyedState`] is the tables of the groups that it owns. Moving a group therefore moves
//! one pointer, and a bolt needs no code for it.

mod key;
mod keyed_state;
mod snapshot;
mod table;

pub use key::{GroupSet, Key, KeyGroup};
pub use keyed_state::{KeyedState, Parcel, StateSize};
pub use snapshot::{Snapshot, SnapshotError};
pub use table::{Stored, Table};
