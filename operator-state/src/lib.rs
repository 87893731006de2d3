//! Where bolts keep what they remember, in a form that the runtime can move and save.
//!
//! 1. **What a bolt sees.** A stable hash puts every [`Key`] in one [`KeyGroup`] (`key`). A bolt keeps a [`Stored`]
//!    value for each key (`value`), in its task's [`KeyedState`] (`keyed_state`): a [`Table`] for each group that the
//!    task owns (`table`). Moving a group within a worker moves one pointer, and a bolt needs no code for it.
//!    A value keeps what may grow long in a [`List`] (`list`).
//! 2. **Inside a table.** An entry has a `slot` on a `page`, and perhaps `timers` and `ages`. The table's `pages`
//!    count their `size`, and the cold ones [`spill`] to disk.
//! 3. **On the way out.** A `snapshot` turns a table into chunks, whose format is in `chunk`, [`envelope`] and
//!    [`small_bytes`]. They travel to another worker through a store (`transit`), or go into a checkpoint's
//!    [`files`] in a folder or a bucket (`storage`), whose `aws_keys` others may use too.
//!
//! Whatever fails gives a [`StateError`] (`error`).

mod ages;
mod aws_keys;
mod chunk;
pub mod envelope;
mod error;
pub mod files;
mod key;
mod keyed_state;
mod list;
mod page;
mod pages;
mod size;
mod slot;
pub mod small_bytes;
mod snapshot;
pub mod spill;
mod storage;
mod table;
mod timers;
mod transit;
mod value;

pub use aws_keys::AwsKeys;
pub use error::StateError;
pub use key::{GroupSet, Key, KeyGroup, KeyGroups};
pub use keyed_state::{KeyedState, MovedTables, State};
pub use list::{List, Runs};
pub use size::StateSize;
pub use snapshot::{Chunks, Scope, TableSnapshot};
pub use storage::{Object, Storage};
pub use table::{SWEEPS_PER_TTL, Table, Unsaved};
pub use transit::{InProcess, Redis, RedisAddress, Transit};
pub use value::Stored;

type Result<T> = std::result::Result<T, StateError>;
