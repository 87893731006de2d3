//! From plans to components.
//!
//! Each operator is asked for only the columns that are used above it, so a spout decodes no others.
//! Projections and filters become transforms: of the bolt before them, which keeps a changelog on one
//! executor, or of a `select` bolt after a spout, which can then be sized by itself.
//!
//! `stream` is what one operator hands to the next. `spout` and `sink` are a query's ends, and `transform`,
//! `aggregate`, `join`, `ordering`, `retime` and `tables` lower the operators between. `grouping_sets` merges rows
//! before they are copied, and `shared` gives one bolt several readers. `readers` decides how many tasks may
//! read each table, and `faults` looks for every error at once.

mod aggregate;
mod faults;
mod grouping_sets;
mod join;
mod ordering;
mod readers;
mod retime;
mod shared;
mod sink;
mod spout;
mod stream;
mod tables;
mod transform;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use isobar_dataflow::{
    Component, ComponentId, ComponentTraits, Connectors, Grouping, Identity, Input, Operator, Role, Topology,
};
use isobar_relational::StateTtl;
use isobar_types::display;

use crate::error::{Result, unsupported};
use crate::optimize::{Sharing, SourceFilters};
use crate::plan::{Operation, Plan, Query, Table};
use crate::{PlanOptions, Planned, Position};
pub use faults::faults;

use readers::Source;
use shared::SharedPart;
use spout::Scan;
use stream::Stream;

/// Columns of a plan, by position.
type ColumnSet = BTreeSet<usize>;

/// Stands for a column that a batch has, and the plan does not.
const EXTRA_COLUMN: usize = usize::MAX;

/// One topology for all the queries.
pub fn lower(
    queries: &[Query],
    sharing: &Sharing,
    options: &PlanOptions,
    connectors: &dyn Connectors,
) -> Result<Planned> {
    let filters = &SourceFilters::find(queries);
    // The first pass learns which columns of each table and each shared part are used anywhere, for the second to
    // give them all at once.
    let mut survey = Lowering::new(options, connectors, sharing, filters);
    for query in queries {
        survey.query(query)?;
    }
    let mut lowering = Lowering {
        scans: survey.scans.into_iter().map(Scan::unbuilt).collect(),
        shared: survey.shared.into_iter().map(|(plan, part)| (plan, part.unbuilt())).collect(),
        ..Lowering::new(options, connectors, sharing, filters)
    };
    for query in queries {
        lowering.query(query)?;
    }
    lowering.align();
    lowering.divide_sources();
    Ok(Planned { topology: lowering.topology, backlogged: lowering.backlogged, alternatives: Vec::new() })
}

/// One pass over the queries, and the topology that it has built so far.
struct Lowering<'a> {
    options: &'a PlanOptions,
    connectors: &'a dyn Connectors,
    sharing: &'a Sharing,
    filters: &'a SourceFilters,
    scans: Vec<Scan>,
    /// By the address of its first use.
    shared: BTreeMap<*const Plan, SharedPart>,
    topology: Topology,
    backlogged: Vec<ComponentId>,
    /// Which table reads each input that only one can.
    exclusive: BTreeMap<String, Rc<Table>>,
    /// What the queries need of each table's spout.
    sources: BTreeMap<ComponentId, Source>,
    /// Whether a result of the query that is being lowered may depend on a watermark.
    uses_time: bool,
    /// How many components there were before the first that gathers rejected rows.
    own_components: Option<usize>,
    /// Of the query that is being lowered.
    at: Position,
}

impl<'a> Lowering<'a> {
    fn new(
        options: &'a PlanOptions,
        connectors: &'a dyn Connectors,
        sharing: &'a Sharing,
        filters: &'a SourceFilters,
    ) -> Self {
        Self {
            options,
            connectors,
            sharing,
            filters,
            scans: Vec::new(),
            shared: BTreeMap::new(),
            topology: Topology::default(),
            backlogged: Vec::new(),
            exclusive: BTreeMap::new(),
            sources: BTreeMap::new(),
            uses_time: false,
            own_components: None,
            at: Position::START,
        }
    }

    /// Lowers the plan, and gives at least its `needed` columns. `ordered` says that the result depends on
    /// the order of a source's rows, which no shuffle may then disturb.
    fn stream(&mut self, plan: &Rc<Plan>, needed: &ColumnSet, ordered: bool) -> Result<Stream> {
        match self.sharing.first_use(plan) {
            Some(first) => self.shared(&first, needed, ordered),
            None => self.operator(plan, needed, ordered),
        }
    }

    /// The same, with bolts of its own for the plan's last operator.
    fn operator(&mut self, plan: &Rc<Plan>, needed: &ColumnSet, ordered: bool) -> Result<Stream> {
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
            Operation::Values(rows) => Ok(self.values(plan, rows)),
            Operation::Project(exprs) => self.project(plan, exprs, needed, ordered),
            Operation::Filter(condition) => self.filter(plan, condition, needed, ordered),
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
            Operation::Join(join) => self.join(plan, join, needed, ordered),
            Operation::Rank(rank) => self.rank(plan, rank, needed),
            Operation::Over(over) => self.over(plan, over, needed),
            Operation::Recognize { keys, order, pattern } => self.recognize(plan, *keys, order, pattern),
            Operation::Unnest(unnesting) => {
                self.unnest(plan, unnesting.list, unnesting.outer, needed, ordered)
            }
        }
    }

    /// The time-to-live of state that no watermark removes.
    fn lifetime(&self) -> StateTtl {
        StateTtl::new(self.options.state_ttl)
    }

    /// What `explain` says of state that nothing but a time-to-live removes.
    fn describe_growth(&self, what: &str, bounded: bool) -> String {
        match (self.options.state_ttl, bounded) {
            (Some(ttl), _) => {
                format!("keep {what}, until {} after its last update", display::exact_duration(ttl))
            }
            (None, true) => {
                format!("warning: state grows without bound until the input ends: it keeps {what}")
            }
            (None, false) => {
                format!("warning: state grows without bound: it keeps {what}; set 'table.exec.state.ttl'")
            }
        }
    }

    /// Adds a bolt whose inputs are grouped by fields. With none there is one key, which one executor holds.
    fn add_keyed(&mut self, stem: &str, component: Component) -> ComponentId {
        let has_one_key = component.inputs.iter().all(|input| input.grouping == Grouping::Fields(Vec::new()));
        let max_executors = if has_one_key { 1 } else { component.max_executors };
        self.add_numbered(stem, Component { max_executors, identity: Some(Identity::Operator), ..component })
    }

    /// Finds a home for the stream's transforms, and gives the inputs for a bolt that reads it.
    fn connect(&mut self, stream: Stream, grouping: &Grouping, ordered: bool) -> Vec<Input> {
        let mut inputs = Vec::new();
        for stream::Branch { mut from, transforms, description, shared } in stream.branches {
            if let Some(shared) = shared {
                from = self.relay(from, shared, transforms, description, ordered);
            } else if !self.topology[from].is_spout() {
                let upstream = &mut self.topology.components[from.0];
                upstream.transforms.extend(transforms);
                upstream.description.extend(description);
            } else {
                let serial = self.note_reader(from, ordered);
                if !transforms.is_empty() {
                    from = self.select(from, transforms, description, serial);
                }
            }
            inputs.push(Input::new(from, grouping.clone()));
        }
        inputs
    }

    /// Adds a bolt for the transforms that follow a spout.
    fn select(
        &mut self,
        spout: ComponentId,
        mut transforms: Vec<Operator>,
        description: Vec<String>,
        serial: bool,
    ) -> ComponentId {
        let only_chooses = description.is_empty();
        let description = if only_chooses { vec!["choose columns".into()] } else { description };
        let select = bolt(transforms.remove(0), description, vec![Input::new(spout, Grouping::Forward)]);
        let max_executors = if serial { 1 } else { select.max_executors };
        let id = self.add_numbered("select", Component { transforms, max_executors, ..select });
        if only_chooses {
            self.note_chooser(spout, id);
        }
        id
    }

    /// As [`Lowering::connect`], for a bolt that is keyed by these of the plan's columns.
    fn connect_by(&mut self, stream: Stream, keys: &[usize], ordered: bool) -> Vec<Input> {
        let columns = keys.iter().map(|at| stream.position(*at)).collect();
        self.connect(stream, &Grouping::Fields(columns), ordered)
    }

    /// Adds the component under `name`, or a numbered form of it if that is taken.
    fn add(&mut self, name: &str, component: Component) -> ComponentId {
        if self.topology.components.iter().any(|other| other.name == name) {
            self.add_numbered(name, component)
        } else {
            self.topology.add(Component { name: name.to_owned(), ..component })
        }
    }

    /// Adds the component as `stem-1`, or under the first such name that is free.
    fn add_numbered(&mut self, stem: &str, component: Component) -> ComponentId {
        let names = BTreeSet::from_iter(self.topology.iter().map(|(_, other)| other.name.as_str()));
        let free = |name: &String| !names.contains(name.as_str());
        let name = (1..).map(|number| format!("{stem}-{number}")).find(free).unwrap_or_default();
        self.topology.add(Component { name, ..component })
    }
}

/// A bolt with no name yet, that can have any number of executors.
fn bolt(operator: Operator, description: Vec<String>, inputs: Vec<Input>) -> Component {
    Component {
        name: String::new(),
        description,
        identity: None,
        table: None,
        role: Role::Bolt,
        operator,
        transforms: Vec::new(),
        inputs,
        max_executors: Component::MAX_EXECUTORS,
        traits: ComponentTraits::default(),
    }
}

/// `key a, b`, unless there are none.
fn describe_key(input: &Plan, keys: &[usize]) -> Option<String> {
    let names: Vec<_> = keys.iter().map(|at| input.columns[*at].name.as_str()).collect();
    (!keys.is_empty()).then(|| format!("key {}", names.join(", ")))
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
