//! The bolts that stand between a query and the tables outside: lookups, upserts, samples and rejected rows.

use std::rc::Rc;

use isobar_dataflow::{Component, ComponentTraits, Grouping, Input, Operator, TableUse};
use isobar_relational::{Expr, FilterElements, Latest, Project, Sample};

use super::stream::Stream;
use super::{ColumnSet, Lowering, bolt, describe_key};
use crate::error::Result;
use crate::plan::{Lookup, Plan, Sampling, rejected_rows};

impl Lowering<'_> {
    /// Appends to each row an array of the table's rows that match it.
    pub(super) fn lookup(
        &mut self,
        plan: &Rc<Plan>,
        lookup: &Lookup,
        needed: &ColumnSet,
        ordered: bool,
    ) -> Result<Stream> {
        let Lookup { table, keys, condition } = lookup;
        let input = &plan.inputs[0];
        let list = input.columns.len();
        let probes = keys.iter().map(|key| key.probe);
        let read = needed.iter().copied().chain(condition.iter().flat_map(Expr::columns)).chain(probes);
        let passed: ColumnSet = read.filter(|at| *at < list).collect();
        let stream = self.stream(input, &passed, ordered)?.in_order(input, &passed);
        let keys = Vec::from_iter(keys.iter().map(|key| (stream.position(key.probe), key.stored)));
        let found = self.connectors.lookup(&table.spec(), &keys).map_err(|error| table.locate(error))?;
        let max_executors = if ordered || input.updating { 1 } else { found.max_executors };
        let probes = keys.iter().map(|(probe, _)| *probe).collect();
        let table = Some(TableUse::Lookup { subject: found.subject, columns: table.stored.clone(), probes });
        let stream = stream.through(Some(list), |stream| {
            let inputs = self.connect(stream, &Grouping::Shuffle, ordered);
            let traits = ComponentTraits { waits: true, ..ComponentTraits::default() };
            self.add_numbered(
                "lookup",
                Component {
                    table,
                    max_executors,
                    traits,
                    ..bolt(found.operator, vec![found.description], inputs)
                },
            )
        });
        let Some(condition) = condition else { return Ok(stream) };
        let position = |at: usize| if at < list { stream.position(at) } else { passed.len() + at - list };
        let narrow = Operator::new(
            FilterElements::KIND,
            &FilterElements { condition: condition.with_columns(&position) },
        );
        let description = "keep the rows that meet the rest of the condition".to_owned();
        Ok(stream.then(narrow, Some(description), passed.iter().copied().chain([list])))
    }

    /// Leaves out some rows, and appends a weight to the others.
    pub(super) fn sample(
        &mut self,
        plan: &Plan,
        Sampling { rate, seed }: &Sampling,
        needed: &ColumnSet,
        ordered: bool,
    ) -> Result<Stream> {
        let weight = plan.columns.len() - 1;
        let stream = self.stream(&plan.inputs[0], &needed.range(..weight).copied().collect(), ordered)?;
        let description =
            format!("keep from {} down to {} of the rows", rate.most_accurate(), rate.least_accurate());
        Ok(stream.through(Some(weight), |stream| {
            let inputs = self.connect(stream, &Grouping::Forward, ordered);
            // Which rows a seed keeps depends on their order.
            if seed.is_some() {
                self.prefer_order(&inputs);
            }

            let sample =
                bolt(Operator::new(Sample::KIND, &Sample { seed: *seed }), vec![description], inputs);
            let traits = ComponentTraits { adaptation: Some(rate.clone()), ..ComponentTraits::default() };
            let max_executors = if ordered { 1 } else { sample.max_executors };
            self.add_numbered("sample", Component { traits, max_executors, ..sample })
        }))
    }

    /// The `kept` columns of each key's latest row.
    pub(super) fn latest(
        &mut self,
        plan: &Plan,
        stream: Stream,
        kept: &ColumnSet,
        key: &[usize],
        upserts: bool,
    ) -> Stream {
        let columns = Vec::from_iter(kept.iter().copied());
        let bounded = stream.bounded;
        let latest =
            Latest { keeping: stream.row_layout(plan, &columns, &[]), upserts, lifetime: self.lifetime() };

        let description = describe_key(plan, key)
            .into_iter()
            .chain([self.describe_growth("the latest row of each key", bounded)]);
        let component = bolt(
            Operator::new(Latest::KIND, &latest),
            description.collect(),
            self.connect_by(stream, key, true),
        );
        let id = self.add_keyed("latest", component);
        Stream::new(id, columns.into_iter(), bounded)
    }

    /// Gathers a side stream from all the components of the script's own queries.
    pub(super) fn rejects(&mut self, plan: &Plan, stream: usize) -> Stream {
        let own = *self.own_components.get_or_insert(self.topology.components.len());
        let inputs = self
            .topology
            .iter()
            .take(own)
            .map(|(from, _)| Input { stream, ..Input::new(from, Grouping::Global) });
        let all = Project { columns: plan.all_columns().collect() };
        let rows = rejected_rows(stream);
        let gather = bolt(
            Operator::new(Project::KIND, &all),
            vec![format!("gather the {rows} rows")],
            inputs.collect(),
        );
        let id = self.add(&format!("{rows}-rows"), Component { max_executors: 1, ..gather });
        Stream::new(id, 0..plan.columns.len(), false)
    }
}
