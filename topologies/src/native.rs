//! Runs the components of the [`api`](crate::api) as the runtime's own.
//!
//! There is an adapter for each trait, in `spout`, `bolt` and `asynchronous`, and one for a SQL `function`.

mod asynchronous;
mod bolt;
pub mod function;
pub(crate) mod spout;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, PanicHookInfo, catch_unwind, resume_unwind};
use std::sync::LazyLock;

use isobar_operator_state::StateError;
use tokio::runtime::{Builder, Runtime};

use crate::api::{self};
use crate::error::ComponentError;
pub use asynchronous::NativeAsync;
pub use bolt::NativeBolt;
pub use spout::NativeSpout;

/// Runs the calls of async bolts, and wakes idle spouts.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().thread_name("async bolt").enable_all().build();
    runtime.expect("the system has a thread to spare")
});

thread_local! {
    static PANIC_LOCATION: Cell<Option<String>> = const { Cell::new(None) };
}

/// A panic hook that prints nothing, and lets the job's failure say where the panic was.
pub fn note_panic(panic: &PanicHookInfo) {
    PANIC_LOCATION.set(panic.location().map(|location| format!(" at {location}")));
}

fn describe_panic(panic: &(dyn std::any::Any + Send)) -> ComponentError {
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
    format!("it panicked{}: {}", PANIC_LOCATION.take().unwrap_or_default(), text.unwrap_or("no detail"))
        .into()
}

/// Runs a user's code, whose panic is no fault of isobar's.
pub fn guarded<T>(work: impl FnOnce() -> api::Result<T>) -> Result<T, ComponentError> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).map_err(|panic| match panic.is::<StateError>() {
        true => resume_unwind(panic),
        false => describe_panic(&*panic),
    })?;
    outcome.map_err(|error| error.to_string().into())
}
