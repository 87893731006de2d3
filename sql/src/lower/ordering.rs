//! The bolts that keep a key's rows in order: ranks, `OVER` and `MATCH_RECOGNIZE`.

use std::rc::Rc;

use isobar_dataflow::{Operator, Watermark};
use isobar_relational::{self as relational, Expr, Pattern, Recognize, Sequence, StateTtl, Ties};
use isobar_types::{SortKey, Type};

use super::stream::Stream;
use super::{ColumnSet, EXTRA_COLUMN, Lowering, bolt, describe_key};
use crate::error::{Result, unsupported};
use crate::plan::{Over, Plan, Rank, last_millisecond, position_in};

impl Lowering<'_> {
    /// The bolt keeps only the needed columns, and numbers its rows only if that is needed too.
    pub(super) fn rank(&mut self, plan: &Rc<Plan>, rank: &Rank, needed: &ColumnSet) -> Result<Stream> {
        let Rank { partition, order, ties, offset, limit, window_end } = rank;
        let input = &plan.inputs[0];
        let place = plan.columns.len() - 1;
        let ordered = *ties != Ties::ByValue;
        let kept = Vec::from_iter(needed.range(..place).copied());
        let numbered = needed.contains(&place);
        let used = read_by(&kept, partition, order);
        let mut stream = self.stream(input, &used, ordered)?;
        if let Some(end) = window_end {
            let passed = used.iter().map(|at| (*at, input.column(*at)));
            stream = stream.project(
                input,
                passed.chain([(EXTRA_COLUMN, last_millisecond(input.column(*end)))]).collect(),
            );
        }
        let operator = relational::Rank {
            keeping: stream.row_layout(input, &kept, order),
            offset: *offset,
            limit: *limit,
            numbered,
            ties: *ties,
            window_time: window_end.map(|_| stream.position(EXTRA_COLUMN)),
            lifetime: if window_end.is_some() { StateTtl::default() } else { self.lifetime() },
            ends_job: !stream.bounded
                && partition.is_empty()
                && order.is_empty()
                && window_end.is_none()
                && *ties == Ties::Earlier,
        };
        let bounded = stream.bounded;
        let held = match ties {
            _ if window_end.is_some() => Some("emit when the window closes".into()),
            Ties::ByValue => Some(self.describe_growth("every row, since any may move up", bounded)),
            _ => (!partition.is_empty()).then(|| self.describe_growth("the first rows of each key", bounded)),
        };
        let places = if *limit == usize::MAX { "on".into() } else { format!("to {limit}") };
        let rows = format!("rows {} {places} by {}", offset + 1, describe_order(input, order));
        let description = [describe_key(input, partition), Some(rows), held].into_iter().flatten().collect();
        let inputs = self.connect_by(stream, partition, ordered);
        let component = bolt(Operator::new(relational::Rank::KIND, &operator), description, inputs);
        let id = self.add_keyed("rank", component);
        Ok(Stream::new(id, needed.iter().copied(), bounded))
    }

    /// Folds a changelog that has all of the plan's columns in order, and emits the rows that are left at its end.
    pub(super) fn final_rows(&mut self, plan: &Plan, stream: Stream) -> Result<Stream> {
        if plan.unrepeatable {
            return unsupported(
                self.at,
                "the final rows of an updating result that uses a function such as NOW() or RAND()",
            );
        }
        let all = Vec::from_iter(0..plan.columns.len());
        let end = (EXTRA_COLUMN, Expr::literal(Watermark::END.0, Type::BigInt));
        let stream = stream.compute(plan, plan.all_columns().enumerate().chain([end]).collect());
        // Each row is its own key, in a window that closes with the input.
        let operator = relational::Rank {
            keeping: stream.row_layout(plan, &all, &[]),
            offset: 0,
            limit: usize::MAX,
            numbered: false,
            ties: Ties::ByValue,
            window_time: Some(stream.position(EXTRA_COLUMN)),
            lifetime: StateTtl::default(),
            ends_job: false,
        };
        let description = vec!["emit the final rows when the input ends".into()];
        let inputs = self.connect_by(stream, &all, false);
        let id = self
            .add_keyed("final", bolt(Operator::new(relational::Rank::KIND, &operator), description, inputs));
        Ok(Stream::new(id, all.into_iter(), true))
    }

    /// Computes only the functions whose results are needed.
    pub(super) fn over(&mut self, plan: &Rc<Plan>, over: &Over, needed: &ColumnSet) -> Result<Stream> {
        let input = &plan.inputs[0];
        let width = plan.inputs[0].columns.len();
        let order = if over.sequence == Sequence::Arrival { &[] } else { &over.order[..] };
        let results = Vec::from_iter(needed.range(width..).copied());
        let mut kept = Vec::new();
        let place = |at: &usize| {
            over.functions[at - width].with_columns(&mut |column| position_in(&mut kept, &column))
        };
        let functions = results.iter().map(place).collect();
        for at in needed.range(..width) {
            position_in(&mut kept, at);
        }
        let ordered = !matches!(over.sequence, Sequence::Revised { .. });
        let stream = self.stream(input, &read_by(&kept, &over.partition, order), ordered)?;
        let output = [&kept[..], &results].concat();
        let mut operator = relational::Over {
            keeping: stream.row_layout(input, &kept, order),
            functions,
            sequence: match over.sequence {
                Sequence::EventTime(time) => Sequence::EventTime(stream.position(time)),
                other => other,
            },
            wanted: output.iter().map(|at| needed.contains(at)).collect(),
            lifetime: StateTtl::default(),
        };
        let bounded = stream.bounded;
        let grows = operator.memory().is_none() && !(ordered && over.partition.is_empty());
        if grows {
            operator.lifetime = self.lifetime();
        }
        let names: Vec<_> = results.iter().map(|at| plan.columns[*at].name.as_str()).collect();
        let description = [
            describe_key(input, &over.partition),
            Some(format!("order by {}", describe_order(input, order))),
            (!names.is_empty()).then(|| format!("compute {}", names.join(", "))),
            grows.then(|| {
                self.describe_growth(if ordered { "the last rows of each key" } else { "every row" }, bounded)
            }),
        ];
        let inputs = self.connect_by(stream, &over.partition, ordered);
        let component = bolt(
            Operator::new(relational::Over::KIND, &operator),
            description.into_iter().flatten().collect(),
            inputs,
        );
        let id = self.add_keyed("over", component);
        Ok(Stream::new(id, output.into_iter().filter(|at| needed.contains(at)), bounded))
    }

    /// The first `keys` columns of the input are the partition.
    pub(super) fn recognize(
        &mut self,
        plan: &Rc<Plan>,
        keys: usize,
        order: &[SortKey],
        pattern: &Pattern,
    ) -> Result<Stream> {
        let input = &plan.inputs[0];
        let all = Vec::from_iter(0..input.columns.len());
        let stream = self.stream(input, &all.iter().copied().collect(), true)?;
        let operator = Recognize {
            keys: input.columns[..keys].iter().map(|column| column.kind.clone()).collect(),
            keeping: stream.row_layout(input, &all, order),
            time: stream.position(order[0].column),
            pattern: pattern.clone(),
        };
        let names: Vec<_> = pattern.variables.iter().map(|variable| variable.name.as_str()).collect();
        let endless = "warning: state grows without bound: it keeps each unfinished match; add WITHIN";
        let description = [
            describe_key(input, &all[..keys]),
            Some(format!("match {} in order of {}", names.join(" "), describe_order(input, order))),
            pattern.within.is_none().then(|| endless.into()),
        ];
        let bounded = stream.bounded;
        let inputs = self.connect_by(stream, &all[..keys], true);
        let component = bolt(
            Operator::new(Recognize::KIND, &operator),
            description.into_iter().flatten().collect(),
            inputs,
        );
        let id = self.add_keyed("match", component);
        Ok(Stream::new(id, 0..plan.columns.len(), bounded))
    }
}

/// The columns that a bolt needs to keep these, in partitions and in order.
fn read_by(kept: &[usize], partition: &[usize], order: &[SortKey]) -> ColumnSet {
    kept.iter().chain(partition).copied().chain(order.iter().map(|key| key.column)).collect()
}

fn describe_order(input: &Plan, order: &[SortKey]) -> String {
    let key = |key: &SortKey| {
        format!("{}{}", input.columns[key.column].name, if key.descending { " DESC" } else { "" })
    };
    if order.is_empty() { "arrival".into() } else { order.iter().map(key).collect::<Vec<_>>().join(", ") }
}
