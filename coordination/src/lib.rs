//! How nimbus, supervisors and workers find and reach each other.
//!
//! Nimbus sends a worker an [`Order`] and receives a [`Notice`]. Its supervisor carries them, inside an
//! [`Instruction`] and a [`SupervisorEvent`]. All four are plain data, which crosses a thread or the network.
//!
//! 1. `message`: what a job's master and its workers say to each other.
//! 2. `measurement`: the metrics that a worker reports.
//! 3. `supervision`: what nimbus and a supervisor say to each other.
//! 4. [`wire`]: the connections that carry messages, and `security`: their token and certificates.
//! 5. `directory`: the records that must outlive nimbus, and a folder that holds them on one machine.
//! 6. `zookeeper`: leader election, membership and those records, on a cluster.

mod directory;
mod measurement;
mod message;
mod security;
mod supervision;
pub mod wire;
mod zookeeper;

pub use directory::{Directory, FolderDirectory, RecordKind};
pub use measurement::{Counters, Gauges, GroupLoads, Latencies, Measurement, TaskMeasurement, Usage};
pub use message::{JobAssignment, Notice, Order, StateOrigin, WorkerAssignment};
pub use security::{Security, SecurityError, TlsIdentity};
pub use supervision::{Instruction, Launch, SupervisorEvent, SupervisorResources, WorkerKey, store_prefix};
pub use zookeeper::{Leadership, NimbusAddress, ZooKeeper};
