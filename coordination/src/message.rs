//! What nimbus and a supervisor say to each other.

use isobar_dataflow::{Configuration, Error, Pace, Topology};
use isobar_protocol::{Ownership, Report, Step, TaskId};

use crate::Measurement;

/// All that a worker needs to start a job.
pub struct Assignment {
    pub topology: Topology,
    pub configuration: Configuration,
    /// One for each component.
    pub ownerships: Vec<Ownership>,
    /// Paces every spout, in place of its own options.
    pub pace: Option<Pace>,
    /// The size of the worker's thread pool.
    pub threads: usize,
}

pub enum Order {
    Start(Box<Assignment>),
    /// Change what needs no migration: batching, fusion, and how many chunks a spout decodes at once.
    Tune(Configuration),
    Prepare(Step),
    Mark(Step),
    End(Step),
    Measure,
    /// Stop the spouts, and let the rows already read drain.
    Halt,
}

pub enum Notice {
    Step(TaskId, Report),
    /// The task has passed on its last row. It still takes part in steps.
    Finished(TaskId),
    Measured(Box<Measurement>),
    Failed(Error),
    /// The user asked the job to stop.
    StopRequested,
}
