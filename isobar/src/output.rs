//! What the user sees.
//!
//! Results go to standard output through [`print`]: a plan's [`topology`], a server's answers as [`tables`],
//! and the optimizer's [`decisions`]. [`logging`] and the [`progress`] line go to standard error.

pub mod decisions;
pub mod logging;
pub mod progress;
pub mod tables;
pub mod topology;

use std::io::{self, IsTerminal, Write};

use isobar_security::terminal::printable_lines;
use serde::Serialize;

/// A reader that has gone, as after `| head`, is no failure.
pub fn print(text: &str) {
    let text = if io::stdout().is_terminal() { printable_lines(text) } else { text.into() };
    let _ = io::stdout().write_all(text.as_bytes());
}

/// An answer as `--json` shows it.
pub fn print_json(answer: &impl Serialize) {
    print(&(serde_json::to_string_pretty(answer).expect("invariant: an answer is plain data") + "\n"));
}

/// Logs each as a warning.
pub fn warn_all(warnings: &[String]) {
    for warning in warnings {
        tracing::warn!("{warning}");
    }
}
