//! Ctrl-C and SIGTERM.

use parking_lot::Mutex;

use crate::failure::Failure;

/// Calls `handler` at each, in place of any earlier handler.
pub fn on_signal(handler: impl Fn() + Send + 'static) -> Result<(), Failure> {
    static CURRENT: Mutex<Option<Box<dyn Fn() + Send>>> = Mutex::new(None);
    if CURRENT.lock().replace(Box::new(handler)).is_some() {
        return Ok(());
    }
    let call_current = || {
        if let Some(handler) = &*CURRENT.lock() {
            handler();
        }
    };
    ctrlc::set_handler(call_current)
        .map_err(|error| Failure::Job(format!("cannot listen for Ctrl-C: {error}")))
}
