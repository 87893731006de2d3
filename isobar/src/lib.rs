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

mod access;
mod application;
mod check;
mod client;
mod command;
pub mod connector;
mod daemons;
mod decisions;
mod demo;
mod explain;
mod export;
mod failure;
mod job;
mod machine;
mod masking;
mod optimizer;
mod planner;
mod profile;
mod progress;
mod remote;
mod run;
mod settings;
mod sheet;
mod shell;
mod signals;
mod steer;
mod tables;
mod trace;

pub use application::Application;
/// The version that [`Rows::column`] and [`Output::emit_columns`] use.
pub use arrow;
pub use isobar_topologies::api::*;
pub use isobar_topologies::{Builder, Grouping, Library, Placed, Table};
