//! From a script and its settings to the plan that nimbus is given.
//!
//! A command's [`arguments`] name a [`source`], which is joined to its `includes` and planned under its [`settings`].
//! [`masking`] keeps secrets out of the messages. A [`prediction`] says what a plan would use, and [`server_planner`]
//! does all this for a server.

pub mod arguments;
mod includes;
pub mod masking;
pub mod prediction;
pub mod server_planner;
pub mod settings;
pub mod source;
pub mod state_flags;

use crate::failure::Failure;

/// Runs `work` with the stack that the deepest script needs.
pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T, Failure> + Send) -> Result<T, Failure> {
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(isobar_sql::STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| Failure::Job(format!("cannot start a thread: {error}")))?;
        thread.join().unwrap_or_else(|panic| Err(isobar_dataflow::Error::from_panic(&*panic).into()))
    })
}
