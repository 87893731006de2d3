//! The keyed bolts: aggregates with and without a window, and window functions with no aggregate.

use std::rc::Rc;
use std::time::Duration;

use isobar_dataflow::{ComponentId, Operator};
use isobar_relational::{
    Aggregate, AggregateFunction, Aggregation, AssignWindows, Expr, GroupAggregate, PaneAggregate,
    PartialAggregate, SessionAggregate, Unnest, WhenEmpty,
};
use isobar_types::{Type, display};

use super::stream::Stream;
use super::{ColumnSet, EXTRA_COLUMN, Lowering, bolt, describe_key};
use crate::error::{At, Result, wrong};
use crate::plan::{Plan, Windowing, Windows, last_millisecond};

/// Without an aggregate a row is copied for each of its windows, a whole batch at a time.
const MAX_COPIES: i64 = 1000;

impl Lowering<'_> {
    /// Computes only those of `all` the aggregates whose results are needed.
    pub(super) fn aggregate(
        &mut self,
        plan: &Rc<Plan>,
        keys: usize,
        all: &[Aggregate],
        window: Option<&Windowing>,
        needed: &ColumnSet,
    ) -> Result<Stream> {
        let input = &plan.inputs[0];
        let start = keys + all.len();
        let results: Vec<_> = needed.range(keys..start).copied().collect();
        let aggregates: Vec<_> = results.iter().map(|column| all[column - keys].clone()).collect();
        let read = aggregates
            .iter()
            .flat_map(|aggregate| aggregate.argument.iter().map(|(at, _)| *at).chain(aggregate.filter));
        let used = (0..keys).chain(read).chain(window.map(|window| window.time)).collect();
        let ordered = (aggregates.iter().any(Aggregate::needs_order) && !input.is_sample())
            || matches!(window, Some(Windowing { windows: Windows::Session { .. }, .. }));
        let merged = match window {
            None => self.merged_grouping_sets(input, keys, &aggregates, &used)?,
            Some(_) => None,
        };
        let is_merged = merged.is_some();
        let stream = merged.map_or_else(|| self.stream(input, &used, ordered), Ok)?;

        let names: Vec<_> = results.iter().map(|column| plan.columns[*column].name.as_str()).collect();
        let description = (!names.is_empty()).then(|| format!("aggregate {}", names.join(", ")));
        let bounded = stream.bounded;
        let key_columns = Vec::from_iter(0..keys);
        let id = self.keyed_bolt(
            KeyedAggregate { input, stream, keys: &key_columns, aggregates, window, ordered, is_merged },
            description,
        );
        let output = Stream::new(
            id,
            (0..keys).chain(results).chain(window.iter().flat_map(|_| [start, start + 1])),
            bounded,
        );
        Ok(if window.is_some() { with_window_time(output, plan, needed) } else { output })
    }

    /// A window function that no aggregate has taken over.
    pub(super) fn window(
        &mut self,
        plan: &Rc<Plan>,
        time: usize,
        windows: &Windows,
        needed: &ColumnSet,
        ordered: bool,
    ) -> Result<Stream> {
        let input = &plan.inputs[0];
        let start = input.columns.len();
        let passed = ColumnSet::from_iter(needed.range(..input.columns.len()).copied());
        let used = &passed | &ColumnSet::from([time]);
        let output = match windows {
            Windows::Fixed(fixed) if fixed.overlap() > MAX_COPIES => {
                let message = format!(
                    "each row would be copied for {} windows, and the limit is {MAX_COPIES}",
                    fixed.overlap()
                );
                return wrong(
                    self.at,
                    format!("{message}; GROUP BY window_start and window_end, and use them nowhere else"),
                );
            }
            Windows::Fixed(fixed) => {
                let stream = self.stream(input, &used, ordered)?;
                let assign = Operator::new(
                    AssignWindows::KIND,
                    &AssignWindows { time: stream.position(time), windows: *fixed },
                );
                stream.then_append(
                    assign,
                    describe_windows(windows, &input.columns[time].name),
                    start..start + 2,
                )
            }

            Windows::Session { partition, .. } => self.sessions(plan, time, windows, partition, used)?,
        };
        Ok(with_window_time(output, plan, needed))
    }

    /// Each session gathers the `used` columns of its rows into a list, which is spread out again when it
    /// closes.
    fn sessions(
        &mut self,
        plan: &Plan,
        time: usize,
        windows: &Windows,
        partition: &[usize],
        used: ColumnSet,
    ) -> Result<Stream> {
        let input = &plan.inputs[0];
        let row = Expr::call("ROW", used.iter().map(|at| input.column(*at)).collect()).at(self.at)?;
        let collect = Aggregate {
            function: AggregateFunction::Collect,
            argument: Some((EXTRA_COLUMN, row.kind.clone())),
            filter: None,
            distinct: false,
            result: Type::Array(row.kind.clone().into()),
        };
        let keys = partition.iter().chain([&time]);
        let stream = self.stream(input, &keys.clone().chain(&used).copied().collect(), true)?;
        let stream = stream
            .project(input, keys.map(|at| (*at, input.column(*at))).chain([(EXTRA_COLUMN, row)]).collect());
        let bounded = stream.bounded;
        let window = Windowing { time, windows: windows.clone() };
        let keyed = KeyedAggregate {
            input,
            stream,
            keys: partition,
            aggregates: vec![collect],
            window: Some(&window),
            ordered: true,
            is_merged: false,
        };
        let id = self.keyed_bolt(keyed, None);

        // The bolt emits the keys, the list, and the window's start and end.
        let list = partition.len();
        let unnest =
            Operator::new(Unnest::KIND, &Unnest { list, keep: vec![list + 1, list + 2], outer: false });
        let start = input.columns.len();
        let columns = [start, start + 1, EXTRA_COLUMN].into_iter().chain(used);
        Ok(Stream::new(id, std::iter::empty(), bounded).then(unnest, None, columns))
    }

    /// `aggregating` is the line of its description that names the aggregates.
    fn keyed_bolt(&mut self, keyed: KeyedAggregate, aggregating: Option<String>) -> ComponentId {
        let KeyedAggregate { input, stream, keys, aggregates, window, ordered, is_merged } = keyed;
        let place = |aggregate: Aggregate| aggregate.with_columns(&mut |at| stream.position(at));
        let kept = match (aggregates.iter().any(Aggregate::keeps_values), keys.is_empty()) {
            (true, _) => Some("the values of each group"),
            (false, false) => Some("each group"),
            (false, true) => None,
        };
        let mut aggregation = Aggregation {
            keys: keys.iter().map(|at| input.columns[*at].kind.clone()).collect(),
            aggregates: aggregates.into_iter().map(place).collect(),
            retracting: input.updating,
            input_width: None,
        };
        let partial = match window {
            None => PartialAggregate::new(&aggregation, None),
            Some(Windowing { time, windows: Windows::Fixed(fixed) }) => {
                PartialAggregate::new(&aggregation, Some((stream.position(*time), *fixed)))
            }
            Some(_) => None,
        };
        aggregation.input_width = partial.as_ref().map(|_| stream.width());
        let (stem, operator) = match window.map(|window| (stream.position(window.time), &window.windows)) {
            None => {
                let when_empty = if self.options.is_batch && keys.is_empty() {
                    WhenEmpty::OneRow
                } else {
                    WhenEmpty::Nothing
                };
                (
                    "group",
                    Operator::new(
                        GroupAggregate::KIND,
                        &GroupAggregate(aggregation, self.lifetime(), when_empty),
                    ),
                )
            }
            Some((time, &Windows::Fixed(windows))) => {
                ("window", Operator::new(PaneAggregate::KIND, &PaneAggregate { aggregation, time, windows }))
            }
            Some((time, &Windows::Session { gap, .. })) => (
                "session",
                Operator::new(SessionAggregate::KIND, &SessionAggregate { aggregation, time, gap }),
            ),
        };

        let description = [
            window.map(|window| describe_windows(&window.windows, &input.columns[window.time].name)),
            describe_key(input, keys),
            aggregating,
            window.is_none().then(|| "emit a changelog".into()),
            kept.filter(|_| window.is_none()).map(|kept| self.describe_growth(kept, stream.bounded)),
        ];
        let mut inputs = self.connect_by(stream, keys, ordered);
        for input in inputs.iter_mut().filter(|_| !is_merged) {
            input.combiner = partial.as_ref().map(|partial| Operator::new(PartialAggregate::KIND, partial));
        }
        let component = bolt(operator, description.into_iter().flatten().collect(), inputs);
        self.add_keyed(stem, component)
    }
}

/// What a keyed bolt reads and does. Columns are numbered as in `input`.
struct KeyedAggregate<'a> {
    input: &'a Plan,
    stream: Stream,
    keys: &'a [usize],
    aggregates: Vec<Aggregate>,
    window: Option<&'a Windowing>,
    ordered: bool,
    /// Whether the stream has a column of partial groups already.
    is_merged: bool,
}

/// Computes the plan's last column, `window_time`, if it is needed.
fn with_window_time(stream: Stream, plan: &Plan, needed: &ColumnSet) -> Stream {
    let time = plan.columns.len() - 1;
    let value = |at| if at == time { last_millisecond(plan.column(time - 1)) } else { plan.column(at) };
    stream.project(plan, needed.iter().map(|at| (*at, value(*at))).collect())
}

fn describe_windows(windows: &Windows, time: &str) -> String {
    let spell = |micros: i64| display::exact_duration(Duration::from_micros(micros.unsigned_abs()));
    match windows {
        Windows::Session { gap, .. } => format!("sessions of {time} with a gap of {}", spell(*gap)),
        Windows::Fixed(fixed) if fixed.step == fixed.size => {
            format!("windows of {time}, {} long", spell(fixed.size))
        }
        Windows::Fixed(fixed) if fixed.cumulative => {
            format!("windows of {time}, growing by {} up to {}", spell(fixed.step), spell(fixed.size))
        }
        Windows::Fixed(fixed) => {
            format!("windows of {time}, {} long, every {}", spell(fixed.size), spell(fixed.step))
        }
    }
}
