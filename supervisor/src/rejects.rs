//! What becomes of a task's bad and late rows: they go to the job's tables for them, if it has any.

use isobar_dataflow::{Batch, Due, Effects, Fault, Leniency, Reject, Result, Trace};
use isobar_protocol::Tally;

use crate::task::TaskContext;

const LATE: &str = "the watermark had passed it";

impl TaskContext {
    /// Blank ones, for a call to the task's bolt.
    pub fn effects(&self) -> Effects {
        Effects { diverts: self.output.has_reader(Reject::BAD), ..Effects::default() }
    }

    /// A spout's bad rows. Those that are only skipped get a warning, if it `warns`.
    pub fn dispose_of(&mut self, faults: Vec<Fault>, leniency: &Leniency, warns: bool) -> Result<()> {
        let Some(Fault { trace: Trace { position, .. }, problem }) = faults.first() else { return Ok(()) };
        match leniency {
            _ if self.output.has_reader(Reject::BAD) => {}
            Leniency::IsSkipped if warns => tracing::warn!("Skipping bad rows, such as {position}{problem}."),
            Leniency::IsSkipped => {}
            Leniency::Fails(None) => return Err(format!("{position}{problem}").into()),
            Leniency::Fails(Some(option)) => {
                return Err(format!("{position}{problem}. To skip such rows, set '{option}' = 'true'").into());
            }
        }
        let reject = |Fault { trace, problem }| Reject { trace, cause: problem[1..].trim_start().to_owned() };
        self.divert_bad(&Vec::from_iter(faults.into_iter().map(reject)))
    }

    pub fn divert_bad(&mut self, rejects: &[Reject]) -> Result<()> {
        self.count(Tally { bad_rows: rejects.len() as u64, ..Tally::default() });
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
