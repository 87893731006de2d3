//! The keyed bolts: aggregates with and without a window, and window functions with no aggregate.

use std::rc::Rc;
use std::time::Duration;

use isobar_dataflow::{ComponentId, Identity, Operator};
use isobar_relational::{
    Aggregate, AggregateFunction, Aggregation, AssignWindows, Expr, GroupAggregate, PaneAggregate,
    SessionAggregate, Unnest,
};
use isobar_types::{Type, units};

use super::stream::Stream;
use super::{Lowering, Needed, UNUSED, bolt, describe_key, identity};
use crate::error::{At, Result, wrong};
use crate::plan::{Plan, Windows, last_millisecond};

/// Without an aggregate a row is copied for each of its windows, a whole batch at a time.
const MAX_COPIES: i64 = 1000;

impl Lowering<'_> {
    pub(super) fn aggregate(
        &mut self,
        plan: &Rc<Plan>,
        keys: usize,
        all: &[Aggregate],
        window: Option<&(usize, Windows)>,
        needed: &Needed,
    ) -> Result<Stream> {
        let (input, start) = (&plan.inputs[0], keys + all.len());
        let results: Vec<_> = needed.range(keys..start).copied().collect();
        let aggregates: Vec<_> = results.iter().map(|column| all[column - keys].clone()).collect();
        let read = aggregates.iter().flat_map(|it| it.argument.iter().map(|(at, _)| *at).chain(it.filter));
        let used = (0..keys).chain(read).chain(window.map(|(time, _)| *time)).collect();
        let ordered = (aggregates.iter().any(Aggregate::needs_order) && !input.is_sample())
            || matches!(window, Some((_, Windows::Session { .. })));
        let stream = self.stream(input, &used, ordered)?;

        let names: Vec<_> = results.iter().map(|column| plan.columns[*column].name.as_str()).collect();
        let description = (!names.is_empty()).then(|| format!("aggregate {}", names.join(", ")));
        let (bounded, key_columns) = (stream.bounded, Vec::from_iter(0..keys));
        let identity = identity::of_columns(plan, results.iter().copied());
        let id = self.keyed_bolt(
            Keyed { input, stream, keys: &key_columns, aggregates, window, ordered, identity },
            description,
        );
        let output = Stream::new(
            id,
            (0..keys).chain(results).chain(window.iter().flat_map(|_| [start, start + 1])),
            bounded,
        );
        Ok(if window.is_some() { with_window_time(output, plan, needed) } else { output })
    }

    pub(super) fn window(
        &mut self,
        plan: &Rc<Plan>,
        time: usize,
        windows: &Windows,
        needed: &Needed,
        ordered: bool,
    ) -> Result<Stream> {
        let input = &plan.inputs[0];
        let (start, passed) =
            (input.columns.len(), Needed::from_iter(needed.range(..input.columns.len()).copied()));
        let used = &passed | &Needed::from([time]);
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
            // Each session gathers its rows into a list, which is spread out again when it closes.
            Windows::Session { partition, .. } => {
                let row = Expr::call("ROW", used.iter().map(|at| input.column(*at)).collect()).at(self.at)?;
                let (kind, keys) = (row.kind.clone(), partition.iter().chain([&time]));
                let stream = self.stream(input, &keys.clone().chain(&used).copied().collect(), true)?;
                let stream = stream
                    .project(input, keys.map(|at| (*at, input.column(*at))).chain([(UNUSED, row)]).collect());
                let (function, result) = (AggregateFunction::Collect, Type::Array(kind.clone().into()));
                let aggregates = vec![Aggregate {
                    function,
                    argument: Some((UNUSED, kind)),
                    filter: None,
                    distinct: false,
                    result,
                }];
                let (bounded, window) = (stream.bounded, Some(&(time, windows.clone())));
                let identity = identity::of_columns(plan, used.iter().copied());
                let id = self.keyed_bolt(
                    Keyed { input, stream, keys: partition, aggregates, window, ordered: true, identity },
                    None,
                );
                let list = partition.len();
                let unnest = Operator::new(
                    Unnest::KIND,
                    &Unnest { list, keep: vec![list + 1, list + 2], outer: false },
                );
                Stream::new(id, std::iter::empty(), bounded).then(
                    unnest,
                    None,
                    [start, start + 1, UNUSED].into_iter().chain(used),
                )
            }
        };
        Ok(with_window_time(output, plan, needed))
    }

    fn keyed_bolt(&mut self, keyed: Keyed, aggregating: Option<String>) -> ComponentId {
        let Keyed { input, stream, keys, aggregates, window, ordered, identity } = keyed;
        let place = |aggregate: Aggregate| aggregate.with_columns(&mut |at| stream.position(at));
        let keeps_values = |it: &Aggregate| {
            it.distinct || matches!(it.function, AggregateFunction::Collect | AggregateFunction::Join { .. })
        };
        let kept = match (aggregates.iter().any(keeps_values), keys.is_empty()) {
            (true, _) => Some("the values of each group"),
            (false, false) => Some("each group"),
            (false, true) => None,
        };
        let aggregation = Aggregation {
            keys: keys.iter().map(|at| input.columns[*at].kind.clone()).collect(),
            aggregates: aggregates.into_iter().map(place).collect(),
            retracting: input.updating,
        };
        let (stem, operator) = match window.map(|(time, windows)| (stream.position(*time), windows)) {
            None => {
                ("group", Operator::new(GroupAggregate::KIND, &GroupAggregate(aggregation, self.lifetime())))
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
            window.map(|(time, windows)| describe_windows(windows, &input.columns[*time].name)),
            describe_key(input, keys),
            aggregating,
            window.is_none().then(|| "emit a changelog".into()),
            kept.filter(|_| window.is_none()).map(|kept| self.growth(kept, stream.bounded)),
        ];
        let component = bolt(
            operator,
            description.into_iter().flatten().collect(),
            self.connect_by(stream, keys, ordered),
        );
        let id = self.add_keyed(stem, component, identity);
        self.unwindowed.extend(window.is_none().then_some(id));
        id
    }
}

/// What a keyed bolt reads and does. Columns are numbered as in `input`.
struct Keyed<'a> {
    input: &'a Plan,
    stream: Stream,
    keys: &'a [usize],
    aggregates: Vec<Aggregate>,
    window: Option<&'a (usize, Windows)>,
    ordered: bool,
    identity: Identity,
}

/// Computes the plan's last column, `window_time`, if it is needed.
fn with_window_time(stream: Stream, plan: &Plan, needed: &Needed) -> Stream {
    let time = plan.columns.len() - 1;
    let value = |at| if at == time { last_millisecond(plan.column(time - 1)) } else { plan.column(at) };
    stream.project(plan, needed.iter().map(|at| (*at, value(*at))).collect())
}

fn describe_windows(windows: &Windows, time: &str) -> String {
    let spell = |micros: i64| units::spell(Duration::from_micros(micros.unsigned_abs()));
    match windows {
        Windows::Session { gap, .. } => format!("sessions of {time} with a gap of {}", spell(*gap)),
        Windows::Fixed(it) if it.step == it.size => format!("windows of {time}, {} long", spell(it.size)),
        Windows::Fixed(it) if it.cumulative => {
            format!("windows of {time}, growing by {} up to {}", spell(it.step), spell(it.size))
        }
        Windows::Fixed(it) => format!("windows of {time}, {} long, every {}", spell(it.size), spell(it.step)),
    }
}
