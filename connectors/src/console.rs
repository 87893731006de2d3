//! Writing whole lines to the standard streams.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::LazyLock;

use isobar_dataflow::{Error, Result};
use isobar_security::terminal::printable_lines;

/// Whether results share a screen with the progress line, which they must then erase first.
static SHARES_SCREEN: LazyLock<bool> =
    LazyLock::new(|| io::stdout().is_terminal() && io::stderr().is_terminal());

/// A file or a pipe gets every character as it is.
pub fn write(mut stream: impl Write + IsTerminal, lines: &str) -> Result<()> {
    let erase = if *SHARES_SCREEN { "\x1b[K" } else { "" };
    let lines = if stream.is_terminal() { printable_lines(lines) } else { lines.into() };
    write!(stream, "{erase}{lines}").and_then(|()| stream.flush()).map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Error::OutputClosed,
        _ => format!("cannot write the results: {error}").into(),
    })
}
