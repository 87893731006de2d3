//! Log lines on standard error, with no time or target: only `error: ` or `warning: ` before the message.

use std::fmt;
use std::io::{self, IsTerminal};

use isobar_security::terminal::printable_lines;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

/// Erases from the cursor, which the progress line leaves at the start of its line.
pub(super) const ERASE: &str = "\x1b[K";

pub fn start() {
    let format = PlainFormat { erase: if io::stderr().is_terminal() { ERASE } else { "" } };
    tracing_subscriber::fmt().log_internal_errors(false).event_format(format).with_writer(io::stderr).init();
}

struct PlainFormat {
    erase: &'static str,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for PlainFormat
{
    fn format_event(&self, context: &FmtContext<S, N>, mut out: Writer, event: &Event) -> fmt::Result {
        // What a library has to say reaches the user in one of our messages.
        if !event.metadata().target().starts_with("isobar") {
            return Ok(());
        }
        let level = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        writeln!(out, "{}{level}{}", self.erase, printable_lines(&message))
    }
}
