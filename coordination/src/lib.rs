//! How nimbus, supervisors and workers find and reach each other.
//!
//! Nimbus sends a worker an [`Order`] and hears a [`Notice`]. Its supervisor carries them, inside an
//! [`Instruction`] and a [`SupervisorEvent`]. All four are plain data, which crosses a thread or the [`wire`].
//!
//! What must outlive nimbus is in a [`Directory`]: a folder on one machine, [`ZooKeeper`] on a cluster.

mod directory;
mod measurement;
mod message;
mod security;
mod supervision;
pub mod wire;
mod zookeeper;

pub use directory::{Directory, FolderDirectory, RecordKind};
pub use measurement::{Counters, Gauges, Latencies, Measurement, TaskMeasurement, Usage};
pub use message::{JobAssignment, Notice, Order, WorkerAssignment};
pub use security::{Identity, Security};
pub use supervision::{Instruction, Launch, Offer, SupervisorEvent, WorkerKey, store_prefix};
pub use zookeeper::{Contact, Leadership, ZooKeeper};
