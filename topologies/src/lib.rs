//! Topologies of users' own spouts and bolts.
//!
//! Every such topology is a Flux file. In the order of reading:
//!
//! - [`api`]: the traits that a component in Rust implements. `builtin` has those that the YAML files beside this
//!   crate are made of, and `library` finds each by its class name.
//! - `flux`: the file as data, and the [`Builder`] that writes one. `fields` reads its `name TYPE` fields.
//! - `plan`: checks the file, and gives each component its `wiring`.
//! - `native`: runs a component in Rust as one of the runtime's.
//! - `shell`: runs a subprocess, over Storm's multilang protocol.
//! - `stored` has the layout of what checkpoints hold, and `error` the errors.

pub mod api;
mod builtin;
mod error;
mod fields;
mod flux;
mod library;
mod native;
mod plan;
mod shell;
mod stored;
mod wiring;

pub use error::DefinitionError;
pub use flux::builder::{Builder, Grouping, Placed, Table};
pub use library::Library;
pub use native::function::Function;
pub use native::note_panic;
pub use plan::{PlanContext, Planned, plan};
pub use shell::{KIND as SHELL_KIND, TETHER_COMMAND, tether};
