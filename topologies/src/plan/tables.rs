//! The components that are connectors: `isobar.Table` as a spout or a sink, and `isobar.Results`.

use isobar_dataflow::{
    Changes, Component, ComponentTraits, Grouping, Readers, ResultSpec, SinkPlan, Splitting, TableSpec,
};
use isobar_types::units::parse_duration;
use isobar_types::{Field, Type};

use super::PlanContext;
use super::edges::Edges;
use super::resolved::{Code, Resolved, Scaling};
use crate::api::Declaration;
use crate::flux::{TableProperties, text_of};
use crate::{DefinitionError, fields};

fn table_spec(table: &TableProperties, columns: Vec<Field>) -> Result<TableSpec, DefinitionError> {
    let position = |name: &String| {
        let unknown =
            || format!("it is partitioned by `{name}`, and its columns are {}", fields::names(&columns));
        columns.iter().position(|column| column.name == *name).ok_or_else(unknown)
    };
    let partition = table.partitioned_by.iter().map(position).collect::<Result<_, _>>()?;
    let options = table.options.iter().map(|(key, value)| (key.clone(), text_of(value))).collect();
    Ok(TableSpec { columns, partition, options, ..TableSpec::default() })
}

pub fn source(table: TableProperties, context: &PlanContext) -> Result<Resolved, DefinitionError> {
    let spec = table_spec(&table, fields::parse(&table.columns, false)?)?;
    if spec.columns.is_empty() || spec.columns.iter().any(|column| column.kind == Type::Json) {
        return Err("list its `columns` under `properties`, such as [line STRING]; none can be JSON".into());
    }
    if context.connectors.changes(&spec) != Changes::Appends {
        return Err("a topology's tuples cannot be taken back, so it cannot read a changelog; use SQL".into());
    }
    let plan = context
        .connectors
        .source(&spec, &Vec::from_iter(0..spec.columns.len()))
        .map_err(|error| error.message)?;
    let mut declaration = Declaration::default();
    if let Some(watermark) = &table.watermark {
        declaration.watermark(&watermark.field, parse_duration(&watermark.delay)?);
    }
    declaration.emits(table.columns);
    let pinned = spec.parallelism(TableSpec::SCAN_PARALLELISM).map_err(|error| error.message)?;
    // Nothing tells whether a bolt depends on the order of its rows, so only the user can give that up.
    let readers = match plan.splitting {
        Splitting::Unordered => Readers::BySplit,
        Splitting::Ordered | Splitting::Ranges if pinned.is_some() && table.watermark.is_none() => {
            Readers::ByRange
        }
        Splitting::Ordered if pinned.is_some() => Readers::BySplit,
        _ => Readers::One,
    };
    let traits = ComponentTraits {
        readers,
        parallelism: pinned,
        is_pinned: pinned.is_some(),
        ..ComponentTraits::default()
    };
    Ok(Resolved {
        code: Code::Connector(plan.operator),
        declaration,
        description: plan.description,
        identity: Some(plan.identity),
        table: None,
        committer: None,
        backlogged: plan.backlogged,
        scaling: Some(Scaling { max_executors: Component::MAX_EXECUTORS, traits }),
    })
}

pub fn sink(
    table: &TableProperties,
    edges: &mut Edges,
    context: &PlanContext,
) -> Result<Resolved, DefinitionError> {
    let spec = table_spec(table, sink_columns(edges)?.to_vec())?;
    let pinned = spec.parallelism(TableSpec::SINK_PARALLELISM).map_err(|error| error.message)?;
    let plan = context.connectors.sink(&spec).map_err(|error| error.message)?;
    let table = isobar_dataflow::TableUse::Sink {
        columns: spec.columns,
        key: spec.key,
        address: None,
        overwrites: false,
        is_changelog: false,
    };
    Ok(Resolved { table: Some(table), ..planned_sink(plan, pinned, edges) })
}

pub fn results(edges: &mut Edges, context: &PlanContext) -> Result<Resolved, DefinitionError> {
    let spec = ResultSpec { columns: sink_columns(edges)?.to_vec(), ..Default::default() };
    Ok(planned_sink(context.connectors.results(&spec), None, edges))
}

fn sink_columns(edges: &Edges) -> Result<&[Field], DefinitionError> {
    let first = &edges.sources[0];
    match edges.sources.iter().find(|source| source.fields != first.fields) {
        None if first.fields.is_empty() => {
            Err(format!("`{}` emits no fields for it to write", first.component).into())
        }
        None => Ok(&first.fields),
        Some(other) => Err(format!(
            "`{}` and `{}` emit different fields; give each a sink of its own",
            first.component, other.component
        )
        .into()),
    }
}

/// `pinned` is the table's `sink.parallelism`.
fn planned_sink(mut plan: SinkPlan, pinned: Option<usize>, edges: &mut Edges) -> Resolved {
    if edges.has(|grouping| *grouping == Grouping::Global) {
        plan.usual_executors = 1;
    }
    if edges.has(|grouping| matches!(grouping, Grouping::Direct(_))) {
        plan.max_executors = 1;
        plan.usual_executors = 1;
    }
    let (max_executors, traits) = plan.scale(pinned);
    let SinkPlan { operator, description, identity, grouping, waits, committer, .. } = plan;
    for input in &mut edges.inputs {
        if !matches!(input.grouping, Grouping::Direct(_)) {
            input.grouping = grouping.clone();
        }
    }
    Resolved {
        identity: identity.map(Into::into),
        committer,
        scaling: Some(Scaling { max_executors, traits }),
        ..Resolved::new(
            Code::Connector(operator),
            Declaration { waits, ..Declaration::default() },
            description,
        )
    }
}
