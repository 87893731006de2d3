//! A running job in one line, and the summary when it ends.

use std::io::{self, IsTerminal, Write};

use isobar_nimbus::{JobState, Report};
use isobar_security::terminal::printable;
use isobar_types::display::{count, counted};

use super::logging::ERASE;

/// Columns, if the terminal will not say.
const DEFAULT_WIDTH: usize = 80;

/// One line that is redrawn in place, if standard error is a terminal.
#[derive(Default)]
pub struct ProgressLine {
    shown: bool,
}

impl ProgressLine {
    pub fn show(&mut self, report: &Report) {
        if io::stderr().is_terminal() {
            let width = terminal_size::terminal_size_of(io::stderr())
                .map_or(DEFAULT_WIDTH, |(width, _)| usize::from(width.0));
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

/// The job's rate, backlog, size and latency, or what it waits for.
pub fn status(report: &Report) -> String {
    let executors: usize = report
        .components
        .iter()
        .filter(|component| !component.fused)
        .map(|component| component.executors)
        .sum();
    if let Some((id, trouble)) =
        report.components.iter().find_map(|component| Some((&component.id, component.trouble.as_ref()?)))
    {
        return format!("{:.0} s | {id} waits: {trouble}", report.elapsed_seconds);
    }
    let flow = match &report.watermark_held_by {
        Some(source) if report.rows_per_second == 0.0 => format!("{source} holds the watermark"),
        _ => format!("{} rows/s", count(report.rows_per_second)),
    };
    let seconds = report.elapsed_seconds;
    let latency = report.recent_latency_ms.p99;
    let executors = counted(executors, "executor");
    let backlog = match (count(report.backlog_rows as f64), report.catch_up_seconds) {
        _ if report.backlog_rows == 0 || report.state.is_over() => String::new(),
        (rows, Some(seconds)) => format!(" | {rows} overdue, gone in {:.0} s", seconds.ceil()),
        (rows, None) => format!(" | {rows} overdue, not catching up"),
    };
    let accuracy = String::from_iter(report.accuracy.iter().map(|parameter| format!(" | {parameter}")));
    format!(
        "{seconds:.0} s | {flow}{backlog}{accuracy} | {executors} | p99 {latency:.0} ms | {}",
        rows(report)
    )
}

/// The rows in and out, and any that were left out, by the reason.
fn rows(report: &Report) -> String {
    let always = [(report.rows_in, "in"), (report.rows_out, "out")];
    let if_any = [
        (report.late_rows, "late"),
        (report.bad_rows, "bad"),
        (report.future_rows, "from the future"),
        (report.lost_rows, "lost by their source"),
    ];
    let shown = always.into_iter().chain(if_any.into_iter().filter(|(rows, _)| *rows > 0));
    shown.map(|(rows, what)| format!("{} {what}", count(rows as f64))).collect::<Vec<_>>().join(", ")
}

pub fn summarise(report: &Report) {
    let outcome = if report.state == JobState::Stopped { "Stopped" } else { "Finished" };
    let seconds = report.elapsed_seconds;
    let cpu = report.cpu_seconds;
    tracing::info!("{outcome} after {seconds:.1} s and {cpu:.1} CPU seconds. Rows: {}.", rows(report));
    for lowered in report
        .accuracy
        .iter()
        .filter(|parameter| parameter.steps > 0 || parameter.value != parameter.most_accurate)
    {
        tracing::info!("Not all of it ran at full accuracy; {} ended with {lowered}.", lowered.component);
    }
    if report.late_rows > 0 {
        tracing::warn!(
            "Late rows came after their windows had closed, and were left out; a longer watermark delay keeps them."
        );
    }
}
