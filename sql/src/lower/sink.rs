//! The sink at the end of a query: a table's, or the one that prints the result.

use isobar_dataflow::{
    Component, EventClock, Grouping, Identity, Operator, ResultSpec, Role, SinkPlan, TableSpec,
};
use isobar_relational::NotNull;
use isobar_types::Type;

use super::identity::{self, Lineage, Version, digest};
use super::stream::{Branch, Stream};
use super::{ColumnSet, Lowering, bolt, locate_option_error};
use crate::error::{Result, unsupported, wrong};
use crate::plan::{Operation, Plan, Query, Table};

impl Lowering<'_> {
    /// Adds all the components that the query needs.
    pub(super) fn query(&mut self, query: &Query) -> Result<()> {
        let Query { at, plan, into, .. } = query;
        self.at = *at;
        self.uses_time = query.uses_time();
        let all: ColumnSet = (0..plan.columns.len()).collect();
        let key = into.as_ref().map(|table| table.spec().key).unwrap_or_default();
        // Of two rows with one key, the later must be written last.
        let mut stream = self.stream(plan, &all, !key.is_empty() && !plan.updating)?.in_order(plan, &all);
        let name = into.as_ref().map_or("results", |table| table.name.as_str());
        let mut sink = self.plan_sink(query, stream.bounded)?;
        if plan.unrepeatable && into.is_none() && sink.grouping != Grouping::Global {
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
        let pinned = into.as_ref().map(|table| {
            table
                .spec()
                .parallelism(TableSpec::SINK_PARALLELISM)
                .map_err(|error| locate_option_error(error, table))
        });
        // What one key's executor emits may be sorted, and is seldom more than one task can write.
        let is_from_one_key = |branch: &Branch| {
            self.topology[branch.from].is_keyed() && self.topology[branch.from].max_executors == 1
        };
        if stream.branches.iter().any(is_from_one_key) {
            sink.usual_executors = 1;
        }
        let (max_executors, traits) = sink.scale(pinned.transpose()?.flatten());
        let inputs = self.connect(stream, &sink.grouping, sink.upserts);
        if sink.shows_order {
            self.prefer_order(&inputs);
        }
        let component = Component {
            identity: sink.identity.map(|name| sink_identity(query, name)),
            role: Role::Sink,
            max_executors,
            traits,
            ..bolt(sink.operator, vec![sink.description], inputs)
        };
        self.add(name, component);
        Ok(())
    }

    /// Asks the connectors for the query's sink. `bounded` says that its rows are sure to end.
    fn plan_sink(&self, Query { at, plan, into, order, shown }: &Query, bounded: bool) -> Result<SinkPlan> {
        if let Some(table) = into {
            let spec = TableSpec { updating: plan.updating, event_clock: event_clock(plan), ..table.spec() };
            return self.connectors.sink(&spec).map_err(|error| locate_option_error(error, table));
        }
        if !order.is_empty() && !bounded && !plan.updating {
            return wrong(
                *at,
                "rows that never end cannot be sorted; ORDER BY event time first, or add a LIMIT",
            );
        }
        Ok(self.connectors.results(&ResultSpec {
            table: None,
            columns: plan.fields(),
            hidden: plan.columns.len() - shown,
            order: order.clone(),
            updating: plan.updating,
            bounded,
        }))
    }

    /// `stream` has the table's columns in their order.
    fn keep_out_nulls(&self, stream: Stream, table: &Table) -> Stream {
        let required = ColumnSet::from_iter(table.spec().required);
        if required.is_empty() {
            return stream;
        }
        let columns = required.into_iter().map(|at| (at, table.stored[at].name.clone())).collect();
        let check = NotNull { columns, table: table.name.clone(), drops: self.options.drops_nulls };
        stream.then(Operator::new(NotNull::KIND, &check), None, 0..table.stored.len())
    }
}

/// The identity of a sink's state, which the connector calls `name`.
fn sink_identity(Query { plan, into, .. }: &Query, name: String) -> Identity {
    // What a sink keeps of a changelog, or of a result that it sorts, is these very rows.
    let holds_rows = plan.updating || into.is_none();
    if !holds_rows {
        return Identity::from(name);
    }
    identity::described(Lineage::of(plan, Version::Two).columns, |version| match version {
        Version::One if !plan.updating => name.clone(),
        Version::Two if into.is_none() => digest(("the final table", Lineage::of(plan, version).rows)),
        _ => digest((&name, Lineage::of(plan, version).identity(0..plan.columns.len()))),
    })
}

/// What the watermark counts once it has passed through the plan.
fn event_clock(plan: &Plan) -> EventClock {
    let of = |kind: &Type| {
        if let Type::Zoned(_, zone) = kind { EventClock::Instant(zone.clone()) } else { EventClock::Plain }
    };
    match &plan.operation {
        Operation::Scan(table) => table
            .watermark
            .map(|watermark| of(&table.columns[watermark.column].column.kind))
            .unwrap_or_default(),
        Operation::Clock(time) => of(&plan.columns[*time].kind),
        Operation::LocalTime(_) => EventClock::Local,
        _ => plan
            .inputs
            .iter()
            .map(|input| event_clock(input))
            .find(|clock| *clock != EventClock::Plain)
            .unwrap_or_default(),
    }
}
