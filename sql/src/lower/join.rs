//! The bolt of a join. Each side sends it the keys, the time and the columns that are still needed.

use std::rc::Rc;
use std::time::Duration;

use isobar_dataflow::Operator;
use isobar_relational::{
    self as relational, Expr, JoinKind, JoinRetention, JoinSide, Retime, StateTtl, TemporalJoin,
};
use isobar_types::display;
use isobar_types::time::MILLISECOND;

use super::stream::Stream;
use super::{ColumnSet, EXTRA_COLUMN, Lowering, bolt};
use crate::error::{Result, wrong};
use crate::plan::{AsOf, Join, Plan, TimeAttribute};

impl Lowering<'_> {
    /// Adds a join bolt, or a temporal join for `AS OF` event time.
    pub(super) fn join(
        &mut self,
        plan: &Rc<Plan>,
        join: &Join,
        needed: &ColumnSet,
        ordered: bool,
    ) -> Result<Stream> {
        let width = plan.inputs[0].columns.len();
        let residual = Expr::all(join.residual.clone());
        let read: ColumnSet = residual.iter().flat_map(Expr::columns).collect();
        let can_emit = |at: &usize| *at < width || join.kind.gives_pairs();
        let emitted: ColumnSet = needed.iter().copied().filter(can_emit).collect();
        let kept = &emitted | &read;
        let inputs = [
            self.side_input(plan, join, 0, kept.range(..width).copied()),
            self.side_input(plan, join, 1, kept.range(width..).map(|at| at - width)),
        ];
        let ([left, right], retention) = self.streams(plan, join, &inputs, ordered)?;
        let bounded = left.bounded && right.bounded;
        let keys = join.keys.len();
        let sides = [join_side(join, &left, &inputs[0]), join_side(join, &right, &inputs[1])];
        let key_columns = Vec::from_iter(0..keys);
        let is_temporal = join.as_of.is_some() && join.times.is_some();
        // A join that only looks its left rows up gives them on in their order.
        let keeps_order = ordered && (join.as_of.is_some() || retention == JoinRetention::Lookup);
        let mut from = self.connect_by(left, &key_columns, is_temporal || keeps_order);
        let right = self.connect_by(right, &key_columns, is_temporal);
        let left_inputs = from.len();
        from.extend(right);

        let mut output = Vec::from_iter(kept.iter().copied().filter(can_emit));
        let mut wanted = Vec::from_iter(output.iter().map(|at| emitted.contains(at)));
        if join.kind == JoinKind::Mark {
            output.push(width);
            wanted.push(true);
        }
        let lifetime =
            if retention == JoinRetention::Forever { self.lifetime() } else { StateTtl::default() };
        let operator = if let Some(AsOf::EventTime(_)) = join.as_of {
            let outer = join.kind == JoinKind::Left;
            Operator::new(TemporalJoin::KIND, &TemporalJoin { outer, sides, left_inputs, lifetime })
        } else {
            let mask = || kept.iter().map(|at| read.contains(at)).collect();
            let residual =
                residual.map(|condition| (mask(), condition.with_columns(&|at| read.range(..at).count())));

            let join = relational::Join {
                kind: join.kind,
                retention,
                sides,
                left_inputs,
                residual,
                wanted: wanted.clone(),
                lifetime,
            };
            Operator::new(relational::Join::KIND, &join)
        };
        let description = self.describe_join(plan, join, retention, bounded);
        let id = self.add_keyed("join", bolt(operator, description, from));
        let columns = output.into_iter().zip(wanted).filter_map(|(at, is_wanted)| is_wanted.then_some(at));
        Ok(Stream::new(id, columns, bounded))
    }

    /// The side's keys, its time if the join has one, and the `kept` columns.
    fn side_input(
        &self,
        plan: &Plan,
        join: &Join,
        side: usize,
        kept: impl Iterator<Item = usize>,
    ) -> Rc<Plan> {
        let input = &plan.inputs[side];
        let computed =
            join.keys.iter().map(|key| &key.sides).chain(&join.times).map(|both| both[side].clone());
        let input = input.compute(computed.chain(kept.map(|at| input.column(at))));
        // Only whether a right row is there counts. With a time-to-live, each copy renews that.
        let ignores_copies = side == 1 && !join.kind.gives_pairs() && join.times.is_none();
        if ignores_copies && self.options.state_ttl.is_none() { input.deduplicate() } else { input }
    }

    /// Whether a side ends is known only now, and a join with a table that ends need not keep the other side.
    fn streams(
        &mut self,
        plan: &Plan,
        join: &Join,
        inputs: &[Rc<Plan>; 2],
        ordered: bool,
    ) -> Result<([Stream; 2], JoinRetention)> {
        let all = |side: usize| (0..inputs[side].columns.len()).collect();
        let ordered = ordered && join.as_of.is_some();
        let mut left = self.stream(&inputs[0], &all(0), ordered)?;
        let mut right = self.stream(&inputs[1], &all(1), matches!(join.as_of, Some(AsOf::EventTime(_))))?;
        if join.as_of == Some(AsOf::Now) {
            if !right.bounded {
                let message =
                    "a join AS OF processing time looks up a table that ends, and this one does not";
                return wrong(
                    self.at,
                    format!("{message}; join AS OF event time, or leave out FOR SYSTEM_TIME"),
                );
            }
            if inputs[1].has_watermarks() {
                right = self.retime(right, &Retime::Untimed, None, false);
            }
            if plan.inputs[0].columns.iter().all(|column| {
                matches!(column.attribute, TimeAttribute::Plain | TimeAttribute::ProcessingTime)
            }) {
                left = self.retime(left, &Retime::Clock, Some(EXTRA_COLUMN), ordered);
            }
        }
        let is_regular = join.retention == JoinRetention::Forever && join.as_of.is_none() && !join.retracts();
        let looks_up =
            right.bounded && !inputs[1].has_watermarks() && inputs[0].has_watermarks() && !inputs[0].updating;
        Ok(([left, right], if is_regular && looks_up { JoinRetention::Lookup } else { join.retention }))
    }

    fn describe_join(
        &self,
        plan: &Plan,
        join: &Join,
        retention: JoinRetention,
        bounded: bool,
    ) -> Vec<String> {
        let name = |at: usize| {
            plan.inputs
                .iter()
                .flat_map(|side| &side.columns)
                .nth(at)
                .map_or("", |column| &column.name)
                .to_owned()
        };
        let condition =
            Expr::all(join.conditions.clone()).map_or("TRUE".into(), |condition| condition.to_sql(&name));
        let kept = match retention {
            JoinRetention::Forever if join.as_of.is_some() => {
                self.describe_growth("the latest version of each key", bounded)
            }
            JoinRetention::Forever => self.describe_growth("every row of both sides", bounded),
            JoinRetention::Lookup => "keep the right side, which ends".into(),
            JoinRetention::Interval { lower: 0, upper: 0 } => {
                "keep rows until the watermark passes them".into()
            }
            JoinRetention::Interval { lower, upper } => {
                let longest = lower.unsigned_abs().max(upper.unsigned_abs()).div_ceil(MILLISECOND as u64);
                format!(
                    "keep rows for up to {} of event time",
                    display::exact_duration(Duration::from_millis(longest))
                )
            }
        };
        vec![format!("{} join on {condition}", format!("{:?}", join.kind).to_lowercase()), kept]
    }
}

/// Where the bolt finds things in one side's rows, whose columns are as [`Lowering::side_input`] gives them.
fn join_side(join: &Join, stream: &Stream, input: &Plan) -> JoinSide {
    let keys = join.keys.len();
    let first_kept = keys + usize::from(join.times.is_some());
    JoinSide {
        keeping: stream.row_layout(input, &Vec::from_iter(first_kept..input.columns.len()), &[]),
        strict: (0..keys).filter(|at| join.keys[*at].strict).map(|at| stream.position(at)).collect(),
        time: join.times.as_ref().map(|_| stream.position(keys)),
        updating: input.updating,
    }
}
