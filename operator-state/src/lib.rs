//! Where bolts keep what they remember, in a form that the runtime can move and save.
//!
//! A stable hash puts every [`Key`] in one [`KeyGroup`]. Each group has a [`Table`] of its own, and
//! a task's [`KeyedState`] is the tables of the groups that it owns. Moving a group within a worker
//! moves one pointer, and a bolt needs no code for it.
//!
//! A [`TableSnapshot`] turns a table into chunks. They travel to another worker through a [`Transit`]
//! store, or go into a checkpoint's [`files`] in [`Storage`]. A table's cold pages [`spill`] to disk.

mod ages;
mod chunk;
pub mod envelope;
mod error;
pub mod files;
mod key;
mod keyed_state;
mod pages;
pub mod small_bytes;
mod snapshot;
pub mod spill;
mod storage;
mod table;
mod timers;
mod transit;

pub use error::StateError;
pub use key::{GroupSet, Key, KeyGroup};
pub use keyed_state::{KeyedState, MovedTables, State, StateSize};
pub use snapshot::{Chunks, Scope, TableSnapshot};
pub use storage::{Object, Storage};
pub use table::{SPANS_TO_LIVE, Stored, Table, Unsaved};
pub use transit::{InProcess, Redis, RedisAddress, Transit};

type Result<T> = std::result::Result<T, StateError>;
