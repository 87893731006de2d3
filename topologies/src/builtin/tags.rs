//! Determinization: chooses the plain tags to store for objects whose tags are uncertain.

use std::collections::BTreeMap;

use isobar_mining::determinization::{Object, Query, Workload, best_f_measure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::deal::Line;
use crate::api::{Bolt, Component, Context, Declaration, Parameter, Result, Row};

/// The search's memory grows with its cap.
const MAX_EXPANSIONS: u32 = 1_000_000;

/// Reads an object from each line, and emits the tags that serve a workload of queries best.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Determinize {
    /// One JSON object after another, each an [`Entry`].
    workload: String,
    objective: Objective,
    /// How many objects share an F-measure.
    window: usize,
    min_expansions: u32,
    max_expansions: u32,
    #[serde(skip)]
    parsed_workload: Option<Workload>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Objective {
    Cost,
    FMeasure,
}

/// A query, or some tags of which at most one is true.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    query: Option<Vec<String>>,
    weight: Option<f64>,
    false_positive: Option<f64>,
    false_negative: Option<f64>,
    exclusive: Option<Vec<String>>,
}

/// One line of the input: an object with the probability of each of its tags.
#[derive(Deserialize)]
struct Uncertain<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    tags: BTreeMap<String, f64>,
}

impl Determinize {
    fn workload(&self) -> Result<Workload> {
        let mut queries = Vec::new();
        let mut groups = Vec::new();
        for entry in serde_json::Deserializer::from_str(&self.workload).into_iter::<Entry>() {
            let entry = entry.map_err(|why| format!("the workload is wrong: {why}"))?;
            let [weight, false_positive, false_negative] =
                [entry.weight, entry.false_positive, entry.false_negative]
                    .map(|amount| amount.unwrap_or(1.0));
            queries.extend(entry.query.map(|tags| Query { tags, weight, false_positive, false_negative }));
            groups.extend(entry.exclusive);
        }
        Ok(Workload::new(queries, groups)?)
    }
}

impl Component for Determinize {
    const CLASS: &'static str = "isobar.mining.Determinize";

    fn declare(&self, declaration: &mut Declaration) {
        let range = Parameter::higher_is_accurate(
            "expansions",
            self.min_expansions.into(),
            self.max_expansions.into(),
        );
        declaration.reads(Line::FIELDS).adapts(range.and_then(|range| range.with_increment(1.0)));
        declaration.emits(["id JSON", "tags JSON", "cost DOUBLE", "optimal BOOLEAN", "expansions BIGINT"]);
        if let Err(why) = self.workload() {
            declaration.refuse(why.to_string());
        } else if self.max_expansions > MAX_EXPANSIONS {
            declaration.refuse("it can make at most 1,000,000 expansions");
        }
    }
}

impl Bolt for Determinize {
    /// The objects of a window so far, each with its id as JSON.
    type State = (Vec<String>, Vec<Object>);

    fn process(&mut self, row: Row, context: &mut Context<Self::State>) -> Result {
        let line = Line::of(row)?;
        let example = r#"{"id": 7, "tags": {"smoke": 0.3, "forest": 0.8}}"#;
        let Uncertain { id, tags } = serde_json::from_str(line.text)
            .map_err(|why| line.error(format!("it is not an object such as {example}: {why}")))?;
        let workload = self.parsed_workload.take().map_or_else(|| self.workload(), Ok)?;
        let object = self
            .parsed_workload
            .insert(workload)
            .object(tags.iter().map(|(tag, chance)| (tag.as_str(), *chance)));
        let (ids, objects) = context.state();
        objects.push(object.map_err(|why| line.error(why))?);
        ids.push(id.map_or_else(|| line.number.to_string(), |id| id.get().to_owned()));
        if self.objective == Objective::Cost || objects.len() >= self.window {
            self.finish(context)
        } else {
            Ok(())
        }
    }

    fn finish(&mut self, context: &mut Context<Self::State>) -> Result {
        let (ids, objects) = context.take_state();
        let cap = context.parameter() as u32;
        let choices = match self.objective {
            Objective::Cost => objects.iter().map(|object| object.cheapest(cap)).collect(),
            Objective::FMeasure => best_f_measure(&objects, cap).choices,
        };
        for (id, choice) in ids.into_iter().zip(choices) {
            context.emit((id, serde_json::to_string(&choice.tags)?, choice.cost, choice.optimal, cap));
        }
        Ok(())
    }
}
