//! Directed tests: each moves a real worker through one schedule by hand.
//!
//! The `harness` is the job that they all run. `flow` tests how rows travel, and `migration` each rule of a step.

mod flow;
mod harness;
mod migration;
