//! What stands between a user's job and the machine that runs it.
//!
//! A [`Sandbox`] limits the files and programs of a submitted job, [`secrets`] stay out of its plan and its
//! messages, and its text stays text on a [`terminal`].

mod sandbox;
pub mod secrets;
pub mod terminal;

pub use sandbox::{Sandbox, SandboxError};
