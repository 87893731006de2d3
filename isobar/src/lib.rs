//! A stream engine that sizes itself, as a library for programs with spouts and bolts of their own.
//!
//! Such a program is an [`Application`]: the whole `isobar` command, and some topologies besides.
//!
//! ```no_run
//! use isobar::{Application, Bolt, Component, Context, Declaration, Grouping, Result, Row, Table};
//!
//! /// Passes on the first row of each key.
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct FirstSeen;
//!
//! impl Component for FirstSeen {
//!     const CLASS: &str = "example.FirstSeen";
//!
//!     fn declare(&self, declaration: &mut Declaration) {
//!         declaration.reads(["line STRING"]).emits(["line STRING"]);
//!     }
//! }
//!
//! impl Bolt for FirstSeen {
//!     type State = bool;
//!
//!     fn process(&mut self, row: Row, context: &mut Context<bool>) -> Result {
//!         if !std::mem::replace(context.state(), true) {
//!             context.emit((row.get::<&str>("line")?,));
//!         }
//!         Ok(())
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     Application::default()
//!         .topology("unique", |topology| {
//!             topology.source("lines", Table::new("stdin").option("format", "raw").columns(["line STRING"]));
//!             topology.bolt("first", FirstSeen).input("lines", Grouping::Fields(&["line"]));
//!             topology.results("print").input("first", Grouping::Global);
//!         })
//!         .main()
//! }
//! ```
//!
//! # The source, in reading order
//!
//! - `application`, and [`connector`]: what a program adds to isobar.
//! - `cli`: the command line, which hands each subcommand to its file in `commands`.
//! - `planning`: from a script and its settings to a plan.
//! - `local_run`: runs a plan in this process. `client` asks a server instead.
//! - `output`: what the user sees. `failure` is how a command ends badly.
//! - `input`: the CSV files that the command itself reads, such as load traces.
//! - `access`, `machine` and `signals`: the process's credentials, resources and Ctrl-C.

mod access;
mod application;
mod cli;
mod client;
mod commands;
pub mod connector;
mod failure;
mod input;
mod local_run;
mod machine;
mod output;
mod planning;
mod signals;

pub use application::Application;
/// The version that [`Rows::column`] and [`Output::emit_columns`] use.
pub use arrow;
pub use isobar_topologies::api::*;
pub use isobar_topologies::{Builder, Grouping, Library, Placed, Table};

/// Workers keep to their memory limits by having it give back what is free.
#[cfg(feature = "global-allocator")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
