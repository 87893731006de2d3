//! The subcommands. Each file has its arguments, whose comments are the text of `--help`, and an `execute`.
//!
//! - In this process: [`run`], [`check`], [`profile`] and [`demo`].
//! - With a server: [`daemons`] are its processes, and [`remote`] and [`apply`] ask things of it.
//! - Either way: [`shell`] and [`explain`].
//! - Without a job of isobar's: [`steer`] sizes those of Flink and Storm, and [`optimizer`] tries the models.

pub mod apply;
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
pub mod test;
