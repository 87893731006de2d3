//! A server's answers as text for people.

use isobar_connectors::table;
use isobar_nimbus::{JobState, Report};
use isobar_security::terminal::{printable, printable_lines};
use isobar_server::api::{Answer, JobScript, Logs, ScalingReport, ShownScript, SupervisorReport};
use isobar_types::display::{count, megabytes, whole_megabytes};

use super::{decisions, progress};
use crate::planning::source;

pub fn jobs(jobs: &[Report]) -> String {
    let row = |job: &Report| {
        let [rows_in, rows_out] = [job.rows_in, job.rows_out].map(|rows| count(rows as f64));
        [
            job.name.clone(),
            job.state.to_string(),
            job.workers.len().to_string(),
            rows_in,
            rows_out,
            job.restarts.to_string(),
            job.health.verdict.to_string(),
        ]
    };
    table(["job", "state", "workers", "rows in", "rows out", "restarts", "health"], jobs.iter().map(row))
}

pub fn supervisors(supervisors: &[SupervisorReport]) -> String {
    let row = |supervisor: &SupervisorReport| {
        [
            supervisor.name.clone(),
            format!("{:?}", supervisor.status).to_lowercase(),
            format!("{} of {}", supervisor.workers, supervisor.slots),
            format!("{:.1} of {}", supervisor.used_cores, supervisor.cores),
            format!(
                "{} of {}",
                whole_megabytes(supervisor.used_memory_bytes),
                whole_megabytes(supervisor.memory_bytes)
            ),
        ]
    };
    table(["supervisor", "state", "workers", "cores", "memory"], supervisors.iter().map(row))
}

pub fn scaling(scaling: &ScalingReport) -> String {
    let ScalingReport { stateful_set, min_replicas, max_replicas, start_seconds, .. } = scaling;
    let replicas = scaling.replicas.map_or("an unknown number".into(), |replicas| replicas.to_string());
    let trouble = scaling.trouble.as_ref().map(|trouble| format!("It is held up, because {trouble}.\n"));
    format!(
        "\nNimbus scales {stateful_set} from {min_replicas} to {max_replicas} pods, and it has {replicas}. One takes {start_seconds:.0} s to come.\n{}",
        trouble.unwrap_or_default()
    )
}

/// A job's state, progress and last change, over a table of its components.
pub fn status(job: &Report) -> String {
    let mut lines = vec![state(job), health(job), progress::status(job)];
    lines.extend(
        job.last_checkpoint.map(|number| format!("Last checkpoint: {number}. Restarts: {}.", job.restarts)),
    );
    lines.extend(job.savepoint.iter().map(|url| format!("Last savepoint: {url}")));
    lines.extend(job.components.iter().filter_map(|component| {
        let held = megabytes(component.held_log_bytes? as f64);
        Some(format!("{} holds back {held} of its database's log.", printable(&component.id)))
    }));
    lines.extend(decisions::status(job));
    lines.extend(job.reconfigurations.last().map(|last| format!("Last change: {}", printable(&last.reason))));
    let components = job.components.iter().map(|component| {
        let is_used = |id: &str| component.tasks.iter().any(|task| task.worker.as_deref() == Some(id));
        let workers = job.workers.iter().filter(|worker| is_used(&worker.id));
        [
            component.id.clone(),
            if component.fused { "fused".into() } else { component.executors.to_string() },
            count(component.rows_in as f64),
            count(component.tasks.iter().map(|task| task.state_keys).sum::<u64>() as f64),
            Vec::from_iter(workers.map(|worker| format!("{} on {}", worker.id, worker.supervisor)))
                .join(", "),
        ]
    });
    format!(
        "{}\n\n{}",
        lines.join("\n"),
        table(["component", "executors", "rows in", "keys", "workers"], components)
    )
}

/// What a request changed, and the job's state afterwards.
pub fn answer(answer: &Answer) -> String {
    format!("{}{}\n", changes(answer), state(&answer.job))
}

/// What an update would do, with a sentence for each component.
pub fn trial(answer: &Answer) -> String {
    let sentences = answer.changes.iter().flat_map(|changes| changes.details.iter().chain(&changes.losses));
    changes(answer) + &String::from_iter(sentences.map(|sentence| format!("- {}\n", printable(sentence))))
}

/// Which operator state an update keeps, adds and drops, and which settings it keeps.
pub fn changes(answer: &Answer) -> String {
    let kinds = answer
        .changes
        .iter()
        .flat_map(|changes| [("kept", &changes.kept), ("new", &changes.new), ("dropped", &changes.dropped)]);
    let line = |(kind, names): (&str, &Vec<String>)| {
        format!(
            "State {kind}: {}\n",
            if names.is_empty() { "none".into() } else { printable(&names.join(", ")).into_owned() }
        )
    };
    let kept = Vec::from_iter(answer.kept_settings.iter().map(|(key, value)| format!("{key}={value}")));
    let settings = (!kept.is_empty()).then(|| format!("Settings kept: {}\n", printable(&kept.join(", "))));
    kinds.map(line).chain(settings).collect()
}

pub fn forgotten(answer: &Answer) -> String {
    format!("{} is forgotten, and its checkpoints are deleted.\n", answer.job.name)
}

pub fn savepoint(answer: &Answer) -> String {
    answer.job.savepoint.iter().map(|url| format!("{url}\n")).collect()
}

/// The script, and after it the other settings as comments, so that all of it can be saved and edited.
pub fn script(JobScript { current: ShownScript { file, text, settings }, .. }: &JobScript) -> String {
    let is_flux = file.as_ref().is_some_and(|file| source::is_flux(file));
    let comment = if is_flux { "#" } else { "--" };
    let text = match text {
        Some(text) => printable_lines(text.replace("\r\n", "\n").trim_end()).to_string(),
        None => {
            format!("{comment} The first release kept no script. It is here after the job's next update.")
        }
    };
    let lines = settings.iter().map(|(key, value)| {
        format!("{comment} Set outside the script: {}={}\n", printable(key), printable(value))
    });
    format!("{text}\n{}", String::from_iter(lines))
}

fn health(job: &Report) -> String {
    let cause = job.health.cause.as_ref().map(|cause| format!(" {}", printable(cause))).unwrap_or_default();
    format!("Health: {}.{cause}", job.health.verdict)
}

fn state(job: &Report) -> String {
    let verb = if matches!(job.state, JobState::Running | JobState::Recovering) { "is" } else { "has" };
    let why = job.error.as_ref().map(|error| format!(": {}", printable(error))).unwrap_or_default();
    format!("{} {verb} {}{why}.", job.name, job.state)
}

pub fn log_lines(logs: &Logs) -> String {
    logs.lines.iter().map(|line| format!("{}\n", printable(line))).collect()
}
