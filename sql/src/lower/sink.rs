//! The sink at the end of a query: a table's, or the one that prints the result.

use isobar_dataflow::{
    Component, EventClock, Grouping, Identity, Operator, ResultSpec, Role, SinkPlan, TableSpec, TableUse,
};
use isobar_relational::NotNull;
use isobar_types::Type;

use super::spout::digest;
use super::stream::{Branch, Stream};
use super::{ColumnSet, Lowering, bolt};
use crate::error::{Result, unsupported, wrong};
use crate::plan::{Operation, Plan, Query, Table};

/// They say which database or which brokers a table is on.
const ADDRESS_OPTIONS: [&str; 2] = ["url", "properties.bootstrap.servers"];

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
        if query.overwrites && !stream.bounded {
            return wrong(
                *at,
                "INSERT OVERWRITE replaces a table when its input ends, and this input may never; use INSERT INTO",
            );
        }
        // The printed result folds its changes by itself, if they end.
        let is_folded = plan.updating && into.is_some() && (query.overwrites || self.options.is_batch);
        let is_changelog = plan.updating && !is_folded;
        if is_folded {
            stream = self.final_rows(plan, stream)?;
        }
        let mut sink = self.plan_sink(query, stream.bounded, is_changelog)?;
        if query.overwrites && !sink.overwrites {
            return wrong(
                *at,
                format!("INSERT OVERWRITE replaces files, and `{name}` has none; use INSERT INTO"),
            );
        }
        if plan.unrepeatable && into.is_none() && sink.grouping != Grouping::Global {
            return unsupported(
                *at,
                "the final table of an updating result that uses a function such as NOW() or RAND()",
            );
        }
        if is_changelog && sink.append_only {
            let or_batch = if stream.bounded { ", or SET 'execution.runtime-mode' = 'batch'" } else { "" };
            return wrong(
                *at,
                format!(
                    "the query updates its rows, and `{name}` can only add them; GROUP BY a window, so that each row is final{or_batch}"
                ),
            );
        }
        if let Some(table) = into {
            stream = self.keep_out_nulls(stream, table);
        }
        if is_changelog && sink.upserts && !plan.is_keyed_by(&key) {
            if plan.unrepeatable {
                let feature = "a PRIMARY KEY other than the query's own key, for updates that use a lookup or a function such as NOW(),";
                return unsupported(*at, feature);
            }
            stream = self.latest(plan, stream, &all, &key, false);
        }
        let pinned = into.as_ref().map(|table| {
            table.spec().parallelism(TableSpec::SINK_PARALLELISM).map_err(|error| table.locate(error))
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
        let (identity, table) = match (into, sink.identity) {
            (None, Some(_)) => {
                (Some(Identity::Operator), TableUse::FinalTable { columns: plan.fields(), is_changelog })
            }
            (_, place) => {
                let address = into.as_ref().map(|table| {
                    digest(ADDRESS_OPTIONS.map(|key| table.option(key).map(|option| &option.value)))
                });
                let columns = into.as_ref().map_or_else(|| plan.fields(), |table| table.stored.clone());
                (
                    place.map(Identity::from),
                    TableUse::Sink { columns, key, address, overwrites: query.overwrites, is_changelog },
                )
            }
        };
        let component = Component {
            identity,
            table: Some(table),
            role: Role::Sink,
            max_executors,
            traits,
            ..bolt(sink.operator, vec![sink.description], inputs)
        };
        let id = self.add(name, component);
        sink.committer.into_iter().for_each(|committer| committer.add_after(id, &mut self.topology));
        Ok(())
    }

    /// Asks the connectors for the query's sink. `bounded` says that its rows are sure to end.
    fn plan_sink(&self, query: &Query, bounded: bool, updating: bool) -> Result<SinkPlan> {
        let Query { at, plan, into, order, shown, overwrites, static_partition } = query;
        if let Some(table) = into {
            let spec = TableSpec {
                updating,
                overwrites: *overwrites,
                static_partition: static_partition.clone(),
                event_clock: event_clock(plan),
                ..table.spec()
            };
            return self.connectors.sink(&spec).map_err(|error| table.locate(error));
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
            updating,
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
