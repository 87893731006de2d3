//! The subcommands. Each file has its arguments, whose comments are the text of `--help`, and an `execute`.
//!
//! - In this process: [`run`], [`check`], [`explain`], [`profile`] and [`demo`].
//! - With a server: [`daemons`] are its processes, and [`remote`] asks things of it. [`shell`] works either way.
//! - Without a job of isobar's: [`steer`] sizes those of Flink and Storm, and [`optimizer`] tries the models.

pub mod check;
pub mod daemons;
pub mod demo;
pub mod explain;
pub mod optimizer;
pub mod profile;
pub mod remote;
pub mod run;
pub mod shell;
pub mod steer;
