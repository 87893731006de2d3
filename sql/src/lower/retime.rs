//! The bolts that give a stream other watermarks.

use std::rc::Rc;

use isobar_dataflow::{Component, Grouping, Operator};
use isobar_relational::Retime;
use isobar_types::Type;

use super::stream::Stream;
use super::{ColumnSet, Lowering, bolt};
use crate::error::Result;
use crate::plan::Plan;

impl Lowering<'_> {
    /// Makes the column `time` the wall clock's, and has watermarks follow it.
    pub(super) fn clock(
        &mut self,
        plan: &Rc<Plan>,
        time: usize,
        needed: &ColumnSet,
        ordered: bool,
    ) -> Result<Stream> {
        let stream = self.stream(&plan.inputs[0], &(needed - &ColumnSet::from([time])), ordered)?;
        Ok(self.retime(stream, &Retime::Clock, Some(time), ordered))
    }

    /// Appends the local time of the column `time`, and has watermarks follow that.
    pub(super) fn local_time(
        &mut self,
        plan: &Rc<Plan>,
        time: usize,
        needed: &ColumnSet,
        ordered: bool,
    ) -> Result<Stream> {
        let input = &plan.inputs[0];
        let local = plan.columns.len() - 1;
        let Type::Zoned(_, zone) = &input.columns[time].kind else {
            unreachable!("invariant: the time has a zone")
        };
        let stream = self.stream(input, &needed.range(..local).copied().chain([time]).collect(), ordered)?;
        let retime = Retime::Local(stream.position(time), zone.clone());
        Ok(self.retime(stream, &retime, Some(local), ordered))
    }

    /// One executor does it, so the rows stay in order and there is one clock.
    pub(super) fn retime(
        &mut self,
        stream: Stream,
        retime: &Retime,
        appended: Option<usize>,
        ordered: bool,
    ) -> Stream {
        let description = match retime {
            Retime::Clock => "follow the wall clock".into(),
            Retime::Local(_, zone) => format!("follow the local time in {zone}"),
            Retime::Untimed => "hold back watermarks until the table ends".into(),
        };
        stream.through(appended, |stream| {
            let inputs = self.connect(stream, &Grouping::Global, ordered);
            let component = bolt(Operator::new(Retime::KIND, retime), vec![description], inputs);
            self.add_numbered("time", Component { max_executors: 1, ..component })
        })
    }
}
