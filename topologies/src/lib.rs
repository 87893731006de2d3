//! Topologies of users' own spouts and bolts.
//!
//! Every such topology is a Flux file, which `flux` reads and a [`Builder`] writes. `plan` checks it,
//! and gives each component its `wiring`. A component is Rust, written against the [`api`] and run by
//! an adapter in `native`, or a subprocess that `shell` speaks Storm's multilang protocol with.
//! `builtin` has the components that the YAML files beside this crate are made of.

pub mod api;
mod builtin;
mod fields;
mod flux;
mod library;
mod native;
mod plan;
mod shell;
mod stored;
mod wiring;

pub use flux::builder::{Builder, Grouping, Placed, Table};
pub use library::Library;
pub use native::function::Function;
pub use native::note_panic;
pub use plan::{Planned, Surroundings, plan};
pub use shell::{KIND as SHELL_KIND, TETHER_COMMAND, tether};
