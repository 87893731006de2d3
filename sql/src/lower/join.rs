//! The bolt of a join. Each side sends it the keys, the time and the columns that are still needed.

use std::rc::Rc;
use std::time::Duration;

use isobar_dataflow::Operator;
use isobar_relational::{
    self as relational, Expr, JoinKind, JoinSide, Lifetime, Retention, Retime, TemporalJoin,
};
use isobar_types::units;

use super::identity::{self, Origin, Version, digest};
use super::stream::Stream;
use super::{Lowering, Needed, UNUSED, bolt};
use crate::error::{Result, wrong};
use crate::plan::{AsOf, Join, Meaning, Plan};

impl Lowering<'_> {
    pub(super) fn join(&mut self, plan: &Rc<Plan>, join: &Join, needed: &Needed) -> Result<Stream> {
        let (width, residual) = (plan.inputs[0].columns.len(), Expr::all(join.residual.clone()));
        let read: Needed = residual.iter().flat_map(Expr::columns).collect();
        let can_emit = |at: &usize| *at < width || join.kind.gives_pairs();
        let emitted: Needed = needed.iter().copied().filter(can_emit).collect();
        let kept = &emitted | &read;
        let inputs = [
            self.side_input(plan, join, 0, kept.range(..width).copied()),
            self.side_input(plan, join, 1, kept.range(width..).map(|at| at - width)),
        ];
        let ([left, right], retention) = self.streams(plan, join, &inputs)?;
        let (bounded, keys) = (left.bounded && right.bounded, join.keys.len());
        let sides = [(&left, &inputs[0]), (&right, &inputs[1])].map(|(stream, input)| JoinSide {
            keeping: stream.keeping(
                input,
                &Vec::from_iter(keys + usize::from(join.times.is_some())..input.columns.len()),
                &[],
            ),
            strict: (0..keys).filter(|at| join.keys[*at].strict).map(|at| stream.position(at)).collect(),
            time: join.times.as_ref().map(|_| stream.position(keys)),
            updating: input.updating,
        });
        let (key_columns, ordered) = (Vec::from_iter(0..keys), join.as_of.is_some() && join.times.is_some());
        let [mut from, right] = [left, right].map(|stream| self.connect_by(stream, &key_columns, ordered));
        let left_inputs = from.len();
        from.extend(right);

        let mut output: Vec<_> =
            kept.iter().copied().filter(can_emit).map(|at| (at, emitted.contains(&at))).collect();
        output.extend((join.kind == JoinKind::Mark).then_some((width, true)));
        let lifetime = if retention == Retention::Forever { self.lifetime() } else { Lifetime::default() };
        let operator = if let Some(AsOf::EventTime(_)) = join.as_of {
            let outer = join.kind == JoinKind::Left;
            Operator::new(TemporalJoin::KIND, &TemporalJoin { outer, sides, left_inputs, lifetime })
        } else {
            let mask = || kept.iter().map(|at| read.contains(at)).collect();
            let residual = residual.map(|it| (mask(), it.with_columns(&|at| read.range(..at).count())));
            let wanted = output.iter().map(|(_, is_wanted)| *is_wanted).collect();
            let join = relational::Join {
                kind: join.kind,
                retention,
                sides,
                left_inputs,
                residual,
                wanted,
                lifetime,
            };
            Operator::new(relational::Join::KIND, &join)
        };
        let columns = |version| inputs.each_ref().map(|input| Origin::of(input, version).columns);
        let identity = identity::described(columns(Version::Two).concat(), |version| {
            digest((Origin::of(plan, version).rows, retention, columns(version)))
        });
        let description = self.describe_join(plan, join, retention, bounded);
        let id = self.add_keyed("join", bolt(operator, description, from), identity);
        self.unwindowed.extend(plan.updating.then_some(id));
        Ok(Stream::new(id, output.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(at, _)| at), bounded))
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
        if ignores_copies && self.options.state_ttl.is_none() { input.unique() } else { input }
    }

    /// Whether a side ends is known only now, and a join with a table that ends need not keep the other side.
    fn streams(
        &mut self,
        plan: &Plan,
        join: &Join,
        inputs: &[Rc<Plan>; 2],
    ) -> Result<([Stream; 2], Retention)> {
        let all = |side: usize| (0..inputs[side].columns.len()).collect();
        let mut left = self.stream(&inputs[0], &all(0), false)?;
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
            if plan.inputs[0]
                .columns
                .iter()
                .all(|it| matches!(it.meaning, Meaning::Plain | Meaning::ProcessingTime))
            {
                left = self.retime(left, &Retime::Clock, Some(UNUSED), false);
            }
        }
        let is_regular = join.retention == Retention::Forever && join.as_of.is_none() && !join.retracts();
        let looks_up =
            right.bounded && !inputs[1].has_watermarks() && inputs[0].has_watermarks() && !inputs[0].updating;
        Ok(([left, right], if is_regular && looks_up { Retention::Lookup } else { join.retention }))
    }

    fn describe_join(&self, plan: &Plan, join: &Join, retention: Retention, bounded: bool) -> Vec<String> {
        let name = |at: usize| {
            plan.inputs.iter().flat_map(|side| &side.columns).nth(at).map_or("", |it| &it.name).to_owned()
        };
        let condition = Expr::all(join.conditions.clone()).map_or("TRUE".into(), |it| it.to_sql(&name));
        let kept = match retention {
            Retention::Forever if join.as_of.is_some() => {
                self.growth("the latest version of each key", bounded)
            }
            Retention::Forever => self.growth("every row of both sides", bounded),
            Retention::Lookup => "keep the right side, which ends".into(),
            Retention::Interval { lower: 0, upper: 0 } => "keep rows until the watermark passes them".into(),
            Retention::Interval { lower, upper } => {
                let longest = lower.unsigned_abs().max(upper.unsigned_abs()).div_ceil(1000);
                format!("keep rows for up to {} of event time", units::spell(Duration::from_millis(longest)))
            }
        };
        vec![format!("{} join on {condition}", format!("{:?}", join.kind).to_lowercase()), kept]
    }
}
