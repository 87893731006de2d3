//! What the user sees on standard error: log lines, the progress line, and the closing summary.

use std::fmt;
use std::io::{self, IsTerminal, Write};

use isobar_nimbus::{JobState, Report};
use isobar_optimizer::{count, counted};
use isobar_security::terminal::{printable, printable_lines};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

/// Erases from the cursor, which the progress line leaves at the start of its line.
const ERASE: &str = "\x1b[K";

pub fn start_logging() {
    let format = Plain { erase: if io::stderr().is_terminal() { ERASE } else { "" } };
    tracing_subscriber::fmt().log_internal_errors(false).event_format(format).with_writer(io::stderr).init();
}

struct Plain {
    erase: &'static str,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Plain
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

/// One line that is redrawn in place, if standard error is a terminal.
#[derive(Default)]
pub struct ProgressLine {
    shown: bool,
}

impl ProgressLine {
    pub fn show(&mut self, report: &Report) {
        if io::stderr().is_terminal() {
            let width =
                terminal_size::terminal_size_of(io::stderr()).map_or(80, |(width, _)| usize::from(width.0));
            let _ = io::stderr().write_all(
                format!("{ERASE}{:.width$}\r", printable(&status(report)), width = width - 1).as_bytes(),
            );
            self.shown = true;
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.shown {
            let _ = io::stderr().write_all(ERASE.as_bytes());
        }
    }
}

pub fn status(report: &Report) -> String {
    let executors: usize = report.components.iter().filter(|it| !it.fused).map(|it| it.executors).sum();
    if let Some((id, trouble)) = report.components.iter().find_map(|it| Some((&it.id, it.trouble.as_ref()?)))
    {
        return format!("{:.0} s | {id} waits: {trouble}", report.elapsed_seconds);
    }
    let flow = match &report.watermark_held_by {
        Some(source) if report.rows_per_second == 0.0 => format!("{source} holds the watermark"),
        _ => format!("{} rows/s", count(report.rows_per_second)),
    };
    let (seconds, latency, executors) =
        (report.elapsed_seconds, report.recent_latency_ms.p99, counted(executors, "executor"));
    let backlog = match (count(report.backlog_rows as f64), report.catch_up_seconds) {
        _ if report.backlog_rows == 0 || report.state.is_over() => String::new(),
        (rows, Some(seconds)) => format!(" | {rows} overdue, gone in {:.0} s", seconds.ceil()),
        (rows, None) => format!(" | {rows} overdue, not catching up"),
    };
    let accuracy = String::from_iter(report.accuracy.iter().map(|it| format!(" | {it}")));
    format!(
        "{seconds:.0} s | {flow}{backlog}{accuracy} | {executors} | p99 {latency:.0} ms | {}",
        rows(report)
    )
}

fn rows(report: &Report) -> String {
    let counts = [
        (report.rows_in, "in"),
        (report.rows_out, "out"),
        (report.late_rows, "late"),
        (report.bad_rows, "bad"),
        (report.future_rows, "from the future"),
        (report.lost_rows, "lost by their source"),
    ];
    let shown = counts.iter().enumerate().filter(|(at, (rows, _))| *at < 2 || *rows > 0);
    shown.map(|(_, (rows, what))| format!("{} {what}", count(*rows as f64))).collect::<Vec<_>>().join(", ")
}

pub fn summarise(report: &Report) {
    let outcome = if report.state == JobState::Stopped { "Stopped" } else { "Finished" };
    let (seconds, cpu) = (report.elapsed_seconds, report.cpu_seconds);
    tracing::info!("{outcome} after {seconds:.1} s and {cpu:.1} CPU seconds. Rows: {}.", rows(report));
    for lowered in report.accuracy.iter().filter(|it| it.steps > 0 || it.value != it.most_accurate) {
        tracing::info!("Not all of it ran at full accuracy; {} ended with {lowered}.", lowered.component);
    }
    if report.late_rows > 0 {
        tracing::warn!(
            "Late rows came after their windows had closed, and were left out; a longer watermark delay keeps them."
        );
    }
}
