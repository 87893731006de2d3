//! How nimbus and a supervisor reach each other: orders one way, notices the other.
//!
//! Both are plain data, and neither side holds anything else of the other. The link here joins two
//! threads of one process.

mod link;
mod measurement;
mod message;

pub use link::{NimbusEnd, Notifier, SupervisorEnd, in_process};
pub use measurement::{Counters, Gauges, Latencies, Measurement, TaskMeasurement};
pub use message::{Assignment, Notice, Order};
