//! What becomes of a task's bad and late rows: they go to the job's tables for them, if it has any.

use isobar_dataflow::{BadRowPolicy, Batch, BoltOutput, Due, Fault, FaultKind, Reject, Result, Trace};
use isobar_protocol::RowCounts;

use crate::task::context::TaskContext;

const LATE: &str = "the watermark had passed it";

impl TaskContext {
    /// Blank ones, for a call to the task's bolt.
    pub fn effects(&self) -> BoltOutput {
        BoltOutput { diverts: self.output.has_reader(Reject::BAD), ..BoltOutput::default() }
    }

    /// Fails at a spout's first bad row, unless such rows are skipped or have a table to go to.
    pub fn refuse_bad_rows(&self, faults: &[Fault], policy: &BadRowPolicy) -> Result<()> {
        let BadRowPolicy::Fails(option) = policy else { return Ok(()) };
        let first = faults.iter().find(|fault| fault.kind == FaultKind::BadRow);
        let Some(Fault { trace, problem, .. }) = first.filter(|_| !self.output.has_reader(Reject::BAD))
        else {
            return Ok(());
        };
        let advice = option.as_ref().map(|option| format!(". To skip such rows, set '{option}' = 'true'"));
        Err(format!("{}{problem}{}", trace.position, advice.unwrap_or_default()).into())
    }

    /// Tells the user of a fault that no table will show.
    pub fn warn_of(&self, Fault { kind, trace: Trace { position, .. }, problem, .. }: &Fault) {
        match kind {
            _ if self.output.has_reader(Reject::BAD) => {}
            FaultKind::BadRow => tracing::warn!("Skipping bad rows, such as {position}{problem}."),
            FaultKind::BadField => tracing::warn!("Reading bad fields as NULL, such as {position}{problem}."),
            FaultKind::EmptyRow => tracing::warn!("Skipping rows with no data, such as {position}{problem}."),
        }
    }

    /// Counts a spout's faults as bad rows, and sends them to the table for those.
    pub fn divert_faults(&mut self, faults: Vec<Fault>) -> Result<()> {
        let reject =
            |Fault { trace, problem, .. }| Reject { trace, cause: problem[1..].trim_start().to_owned() };
        self.divert_bad(&Vec::from_iter(faults.into_iter().map(reject)))
    }

    pub fn divert_bad(&mut self, rejects: &[Reject]) -> Result<()> {
        self.count(RowCounts { bad_rows: rejects.len() as u64, ..RowCounts::default() });
        self.divert(rejects, Reject::BAD)
    }

    pub fn divert_late(&mut self, batch: &Batch, rows: &[u32]) -> Result<()> {
        let reject = |row: &u32| Reject { trace: Trace::of(batch, *row as usize, &[]), cause: LATE.into() };
        self.divert(&Vec::from_iter(rows.iter().map(reject)), Reject::LATE)
    }

    fn divert(&mut self, rejects: &[Reject], stream: usize) -> Result<()> {
        if rejects.is_empty() || !self.output.has_reader(stream) {
            return Ok(());
        }
        self.output
            .emit(&Batch { due: Due::at(self.host.now()), ..Reject::batch(rejects, &self.name, stream) })
    }
}
