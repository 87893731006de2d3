//! From plans to components.
//!
//! Each operator is asked for only the columns that are used above it, so a spout decodes no others.
//! Projections and filters become transforms: of the bolt before them, which keeps a changelog on one
//! executor, or of a `select` bolt after a spout, which can then be sized by itself.

mod aggregate;
mod faults;
mod identity;
mod join;
mod ordering;
mod retime;
mod spout;
mod stream;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use isobar_dataflow::{
    Component, ComponentId, ComponentTraits, Connectors, EventClock, Grouping, Identity, Input, Operator,
    OptionError, ResultSpec, Role, TableSpec, Topology,
};
use isobar_relational::{Filter, Lifetime, NotNull, Unnest, Values};
use isobar_types::{Type, units};

use crate::error::{Result, unsupported, wrong};
use crate::plan::{Operation, Plan, Query, Table};
use crate::{PlanOptions, Planned, Position, SqlError};
pub use faults::faults;
use identity::{Origin, Version, digest};
use spout::Scan;
use stream::Stream;

/// Columns of a plan, by position.
type Needed = BTreeSet<usize>;

/// Stands for a column that is none of the plan's.
const UNUSED: usize = usize::MAX;

pub fn lower(queries: &[Query], options: &PlanOptions, connectors: &dyn Connectors) -> Result<Planned> {
    // The first pass learns which columns of each table are used anywhere, for the second to read them all once.
    let mut lowering = Lowering::new(options, connectors, Vec::new());
    queries.iter().try_for_each(|query| lowering.query(query))?;
    let mut lowering =
        Lowering::new(options, connectors, lowering.scans.into_iter().map(Scan::unbuilt).collect());
    queries.iter().try_for_each(|query| lowering.query(query))?;
    lowering.align();
    identity::link_changelogs(&mut lowering.topology, &lowering.unwindowed);
    Ok(Planned { topology: lowering.topology, in_micros: None, backlogged: lowering.backlogged })
}

struct Lowering<'a> {
    options: &'a PlanOptions,
    connectors: &'a dyn Connectors,
    scans: Vec<Scan>,
    topology: Topology,
    backlogged: Vec<ComponentId>,
    /// Which table reads each input that only one can.
    exclusive: BTreeMap<&'static str, Rc<Table>>,
    /// The bolts whose output depends on all that they have emitted before.
    unwindowed: BTreeSet<ComponentId>,
    /// The spouts whose rows change earlier ones, and must stay in order.
    changelogs: BTreeSet<ComponentId>,
    /// How many components there were before the first that gathers rejected rows.
    own_components: Option<usize>,
    /// Of the query that is being lowered.
    at: Position,
}

impl<'a> Lowering<'a> {
    fn new(options: &'a PlanOptions, connectors: &'a dyn Connectors, scans: Vec<Scan>) -> Self {
        let at = Position::START;
        Self {
            options,
            connectors,
            scans,
            topology: Topology::default(),
            backlogged: Vec::new(),
            exclusive: BTreeMap::new(),
            unwindowed: BTreeSet::new(),
            changelogs: BTreeSet::new(),
            own_components: None,
            at,
        }
    }

    fn query(&mut self, Query { at, plan, into, order, shown }: &Query) -> Result<()> {
        self.at = *at;
        let all: Needed = (0..plan.columns.len()).collect();
        let key = into.as_ref().map(|table| table.spec().key).unwrap_or_default();
        // Of two rows with one key, the later must be written last.
        let mut stream = self.stream(plan, &all, !key.is_empty() && !plan.updating)?.in_order(plan, &all);
        let (name, sink) = match into {
            Some(table) => (
                table.name.as_str(),
                self.connectors
                    .sink(&TableSpec {
                        updating: plan.updating,
                        event_clock: event_clock(plan),
                        ..table.spec()
                    })
                    .map_err(|error| place(error, table))?,
            ),
            None if !order.is_empty() && !stream.bounded && !plan.updating => {
                return wrong(
                    *at,
                    "rows that never end cannot be sorted; ORDER BY event time first, or add a LIMIT",
                );
            }
            None => {
                let result = ResultSpec {
                    columns: plan.fields(),
                    hidden: plan.columns.len() - shown,
                    order: order.clone(),
                    updating: plan.updating,
                    bounded: stream.bounded,
                };
                ("results", self.connectors.results(&result))
            }
        };
        if plan.unrepeatable && sink.grouping != Grouping::Global {
            return unsupported(
                *at,
                "the final table of an updating result that uses a function such as NOW() or RAND()",
            );
        }
        if plan.updating && sink.append_only {
            return wrong(
                *at,
                format!(
                    "the query updates its rows, and `{name}` can only add them; GROUP BY a window, so that each row is final"
                ),
            );
        }
        if let Some(table) = into {
            stream = self.keep_out_nulls(stream, table);
        }
        if plan.updating && sink.upserts && !plan.is_keyed_by(&key) {
            if plan.unrepeatable {
                let feature = "a PRIMARY KEY other than the query's own key, for updates that use a lookup or a function such as NOW(),";
                return unsupported(*at, feature);
            }
            stream = self.latest(plan, stream, &all, &key, false);
        }
        let inputs = self.connect(stream, &sink.grouping, sink.upserts);
        // What a sink keeps of a changelog, or of a result that it sorts, is these very rows.
        let holds_rows = plan.updating || into.is_none();
        let identity = sink.identity.map(|name| match holds_rows {
            false => Identity::from(name),
            true => identity::described(Origin::of(plan, Version::Two).columns, |version| match version {
                Version::One if !plan.updating => name.clone(),
                Version::Two if into.is_none() => digest(("the final table", Origin::of(plan, version).rows)),
                _ => digest((&name, Origin::of(plan, version).identity(all.clone()))),
            }),
        });
        let component = Component {
            identity,
            role: Role::Sink,
            max_executors: 1,
            traits: ComponentTraits { waits: sink.waits, ..ComponentTraits::default() },
            ..bolt(sink.operator, vec![sink.description], inputs)
        };
        self.add(name, component);
        Ok(())
    }

    /// `stream` has the table's columns in their order.
    fn keep_out_nulls(&self, stream: Stream, table: &Table) -> Stream {
        let required = Needed::from_iter(table.spec().required);
        if required.is_empty() {
            return stream;
        }
        let columns = required.into_iter().map(|at| (at, table.stored[at].name.clone())).collect();
        let check = NotNull { columns, table: table.name.clone(), drops: self.options.drops_nulls };
        stream.then(Operator::new(NotNull::KIND, &check), None, 0..table.stored.len())
    }

    /// `ordered` says that the result depends on the order of a source's rows, which no shuffle may then disturb.
    fn stream(&mut self, plan: &Rc<Plan>, needed: &Needed, ordered: bool) -> Result<Stream> {
        let keeps_rows =
            matches!(plan.operation, Operation::Join(_) | Operation::Rank(_) | Operation::Over(_));
        if keeps_rows && plan.unrepeatable {
            return unsupported(
                self.at,
                "joining or ranking an updating result that uses a function such as NOW() or RAND()",
            );
        }
        match &plan.operation {
            Operation::Scan(table) => self.scan(plan, table, needed),
            Operation::Lookup(lookup) => self.lookup(plan, lookup, needed, ordered),
            Operation::Sample(sampling) => self.sample(plan, sampling, needed, ordered),
            Operation::Rejects(stream) => Ok(self.rejects(plan, *stream)),
            Operation::Values(rows) => {
                let values = Values {
                    types: plan.columns.iter().map(|it| it.kind.clone()).collect(),
                    rows: rows.clone(),
                };
                let spout = bolt(
                    Operator::new(Values::KIND, &values),
                    vec![format!("give {} rows", rows.len())],
                    Vec::new(),
                );
                let id = self.add(
                    "values",
                    Component {
                        role: Role::Spout { event_time: None },
                        max_executors: 1,
                        identity: Some(digest(rows).into()),
                        ..spout
                    },
                );
                Ok(Stream::new(id, 0..plan.columns.len(), true))
            }
            Operation::Project(exprs) => {
                let used = needed.iter().flat_map(|at| exprs[*at].columns()).collect();
                let input = self.stream(&plan.inputs[0], &used, ordered)?;
                Ok(input
                    .project(&plan.inputs[0], needed.iter().map(|at| (*at, exprs[*at].clone())).collect()))
            }
            Operation::Filter(condition) => {
                let used = needed.iter().copied().chain(condition.columns()).collect();
                let input = self.stream(&plan.inputs[0], &used, ordered)?;
                let filter = Filter {
                    condition: input.place(condition),
                    keep: needed.iter().map(|at| input.position(*at)).collect(),
                };
                let description = format!("where {}", plan.describe(condition));
                Ok(input.then(
                    Operator::new(Filter::KIND, &filter),
                    Some(description),
                    needed.iter().copied(),
                ))
            }
            Operation::Union => {
                let sides = plan
                    .inputs
                    .iter()
                    .map(|side| Ok(self.stream(side, needed, ordered)?.in_order(side, needed)));
                Ok(Stream::union(sides.collect::<Result<_>>()?))
            }
            Operation::Window { time, windows } => self.window(plan, *time, windows, needed, ordered),
            Operation::Aggregate { keys, aggregates, window } => {
                self.aggregate(plan, *keys, aggregates, window.as_ref(), needed)
            }
            Operation::Clock(time) => self.clock(plan, *time, needed, ordered),
            Operation::LocalTime(time) => self.local_time(plan, *time, needed, ordered),
            Operation::Join(join) => self.join(plan, join, needed),
            Operation::Rank(rank) => self.rank(plan, rank, needed),
            Operation::Over(over) => self.over(plan, over, needed),
            Operation::Recognize { keys, order, pattern } => self.recognize(plan, *keys, order, pattern),
            Operation::Unnest { list, outer } => {
                let (input, width) = (&plan.inputs[0], plan.inputs[0].columns.len());
                let passed = needed.range(..width).copied();
                let stream = self.stream(input, &passed.clone().chain([*list]).collect(), ordered)?;
                let keep = passed.clone().map(|at| stream.position(at)).collect();
                let unnest = Operator::new(
                    Unnest::KIND,
                    &Unnest { list: stream.position(*list), keep, outer: *outer },
                );
                let description = format!("a row for each of {}", input.columns[*list].name);
                Ok(stream.then(unnest, Some(description), passed.chain(width..plan.columns.len())))
            }
        }
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::new(self.options.state_ttl)
    }

    /// What `explain` says of state that nothing but a time-to-live removes.
    fn growth(&self, what: &str, bounded: bool) -> String {
        match (self.options.state_ttl, bounded) {
            (Some(ttl), _) => format!("keep {what}, until {} after its last update", units::spell(ttl)),
            (None, true) => {
                format!("warning: state grows without bound until the input ends: it keeps {what}")
            }
            (None, false) => {
                format!("warning: state grows without bound: it keeps {what}; set 'table.exec.state.ttl'")
            }
        }
    }

    /// Adds a bolt whose inputs are grouped by fields. With none there is one key, which one executor holds.
    fn add_keyed(&mut self, stem: &str, component: Component, identity: Identity) -> ComponentId {
        let has_one_key = component.inputs.iter().all(|input| input.grouping == Grouping::Fields(Vec::new()));
        let max_executors = if has_one_key { 1 } else { component.max_executors };
        self.add_numbered(stem, Component { max_executors, identity: Some(identity), ..component })
    }

    /// Finds a home for the stream's transforms, and gives the inputs for a bolt that reads it.
    fn connect(&mut self, stream: Stream, grouping: &Grouping, ordered: bool) -> Vec<Input> {
        let mut inputs = Vec::new();
        for stream::Part { mut from, mut transforms, description } in stream.parts {
            if !self.topology[from].is_spout() {
                let upstream = &mut self.topology.components[from.0];
                upstream.transforms.extend(transforms);
                upstream.description.extend(description);
            } else if !transforms.is_empty() {
                // Choosing columns takes no time, so more executors would only mix up the rows.
                let serial = ordered || self.changelogs.contains(&from) || description.is_empty();
                let description =
                    if description.is_empty() { vec!["choose columns".into()] } else { description };
                let select =
                    bolt(transforms.remove(0), description, vec![Input::new(from, Grouping::Shuffle)]);
                let max_executors = if serial { 1 } else { select.max_executors };
                from = self.add_numbered("select", Component { transforms, max_executors, ..select });
            }
            inputs.push(Input::new(from, grouping.clone()));
        }
        inputs
    }

    /// The same for a bolt that is keyed by these of the plan's columns.
    fn connect_by(&mut self, stream: Stream, keys: &[usize], ordered: bool) -> Vec<Input> {
        let columns = keys.iter().map(|at| stream.position(*at)).collect();
        self.connect(stream, &Grouping::Fields(columns), ordered)
    }

    /// Adds the component under `name`, or a numbered form of it if that is taken.
    fn add(&mut self, name: &str, component: Component) -> ComponentId {
        match self.topology.components.iter().any(|other| other.name == name) {
            true => self.add_numbered(name, component),
            false => self.topology.add(Component { name: name.to_owned(), ..component }),
        }
    }

    fn add_numbered(&mut self, stem: &str, component: Component) -> ComponentId {
        let free = |name: &String| self.topology.iter().all(|(_, other)| other.name != *name);
        let name = (1..).map(|number| format!("{stem}-{number}")).find(free).unwrap_or_default();
        self.topology.add(Component { name, ..component })
    }
}

/// A bolt with no name yet, that can have any number of executors.
fn bolt(operator: Operator, description: Vec<String>, inputs: Vec<Input>) -> Component {
    let (name, transforms, max_executors) = (String::new(), Vec::new(), Component::MAX_EXECUTORS);
    Component {
        name,
        description,
        identity: None,
        role: Role::Bolt,
        operator,
        transforms,
        inputs,
        max_executors,
        traits: Default::default(),
    }
}

/// What the watermark counts once it has passed through the plan.
fn event_clock(plan: &Plan) -> EventClock {
    let of = |kind: &Type| {
        if let Type::Zoned(_, zone) = kind { EventClock::Instant(zone.clone()) } else { EventClock::Plain }
    };
    match &plan.operation {
        Operation::Scan(table) => {
            table.watermark.map(|(time, _)| of(&table.columns[time].0.kind)).unwrap_or_default()
        }
        Operation::Clock(time) => of(&plan.columns[*time].kind),
        Operation::LocalTime(_) => EventClock::Local,
        _ => plan
            .inputs
            .iter()
            .map(|input| event_clock(input))
            .find(|it| *it != EventClock::Plain)
            .unwrap_or_default(),
    }
}

/// `key a, b`, unless there are none.
fn describe_key(input: &Plan, keys: &[usize]) -> Option<String> {
    let names: Vec<_> = keys.iter().map(|at| input.columns[*at].name.as_str()).collect();
    (!keys.is_empty()).then(|| format!("key {}", names.join(", ")))
}

/// Points at the option, or at the table if the option is missing.
fn place(error: OptionError, table: &Table) -> SqlError {
    SqlError { at: table.option(&error.option).map_or(table.at, |option| option.at), message: error.message }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_components, assert_refused};

    #[test]
    fn plans_become_components() {
        assert_components(&[
            ("SELECT id FROM u", "u select-1 results"),
            ("SELECT id, COUNT(*) FROM t WHERE name = 'a' GROUP BY id", "t select-1 group-1 results"),
            ("SELECT rate FROM rates", "rates latest-1 results"),
            ("SELECT a.name FROM t AS a JOIN t AS b ON a.id = b.id", "t join-1 results"),
            (
                "SELECT a.id FROM t AS a JOIN u ON a.id = u.id AND u.ts BETWEEN a.ts AND a.ts + \
                 INTERVAL '1' HOUR",
                "t u join-1 results",
            ),
            (
                "INSERT INTO log SELECT id, name FROM t; SELECT COUNT(*) FROM t",
                "t select-1 log group-1 results",
            ),
            ("INSERT INTO rates SELECT id, COUNT(*), MAX(ts) FROM t GROUP BY id", "t group-1 rates"),
            ("INSERT INTO rates SELECT MAX(id), COUNT(*), ts FROM t GROUP BY ts", "t group-1 latest-1 rates"),
        ]);
    }

    #[test]
    fn a_connectors_error_points_at_its_option() {
        assert_refused(&[
            ("CREATE TABLE a (n INT) WITH (^'x' = '1'); SELECT * FROM a", "no option 'x'"),
            ("SELECT id FROM t ^/*+ OPTIONS('x' = '1') */", "no option 'x'"),
        ]);
    }
}
