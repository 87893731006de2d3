//! `evaluate` and `search`, which run the regressors.

use clap::Args;
use isobar_connectors::table;
use isobar_optimizer::models::{Evaluation, MEMBERS, Prequential, search};
use ndarray::{Array2, Axis};
use serde_json::{Map, json};

use super::Answer;
use super::table::{NominalValues, Table, TableArguments, labelled, stack};
use crate::input::InputError;

#[derive(Args)]
pub struct Evaluate {
    #[command(flatten)]
    pub input: TableArguments,
    /// The column to predict
    #[arg(long, value_name = "COL")]
    target: String,
    /// Use only the first rows
    #[arg(long, value_name = "N")]
    rows: Option<usize>,
    /// Only learn the rows before this one, counted from 0
    #[arg(long, value_name = "N", default_value_t = 20)]
    score_from: usize,
    /// Keep outliers from the models, as the control loop does, and list them
    #[arg(long)]
    screen: bool,
    /// Score against this column, while learning from the target
    #[arg(long, value_name = "COL")]
    truth: Option<String>,
}

#[derive(Args)]
pub struct Search {
    #[command(flatten)]
    pub input: TableArguments,
    /// The column whose least value is sought
    #[arg(long, value_name = "COL")]
    minimize: String,
    /// How many rows may be tried
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    trials: u32,
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// A column of words is a feature too. One with anything like a number in it must be all numbers.
fn features(input: &TableArguments, table: &Table, others: &[usize]) -> Result<Array2<f64>, InputError> {
    let read = |column: usize| {
        let is_word = |cell: &str| {
            !cell.trim_start_matches(['-', '+', '.', '$']).starts_with(|first: char| first.is_ascii_digit())
        };
        table.numbers(column).or_else(|why| match table.cells(column).flatten().all(is_word) {
            true => NominalValues::from_iter(table.cells(column).flatten()).positions(table, column),
            false => Err(why),
        })
    };
    let columns = input.features(table, others)?.into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
    Ok(stack(table.rows.len(), &columns))
}

impl Evaluate {
    pub(super) fn execute(self) -> Result<Answer, InputError> {
        let data = Table::read(
            &self.input.table,
            &self.input.dialect,
            &[&self.target],
            self.rows.unwrap_or(usize::MAX).max(1),
        )?;
        let target = data.column(&self.target)?;
        let truth = data.column(self.truth.as_ref().unwrap_or(&self.target))?;
        let targets = data.numbers(target)?;
        let truths = data.numbers(truth)?;
        let rows = labelled(&data, truth, &truths)?;
        if rows.len() <= self.score_from {
            let name = &data.name;
            let count = rows.len();
            let first = self.score_from;
            return Err(InputError(format!(
                "{name} gives {count} rows, and the first {first} are only learned; give more, or lower --score-from"
            )));
        }
        let Evaluation { members, ensemble, outliers } =
            Prequential { score_from: self.score_from, screen: self.screen }.evaluate(
                features(&self.input, &data, &[target, truth])?.select(Axis(0), &rows).view(),
                targets.select(Axis(0), &rows).view(),
                truths.select(Axis(0), &rows).view(),
            );
        if ensemble.is_none() {
            tracing::warn!(
                "'{}' never varies, so no error can be relative to that of its mean.",
                &data.header[truth]
            );
        }

        let errors = || MEMBERS.into_iter().zip(members).chain([("edk", ensemble)]);
        let mut json =
            json!({ "rae": Map::from_iter(errors().map(|(name, rae)| (name.into(), json!(rae)))) });
        let row = |(name, rae): (&str, Option<f64>)| {
            [name.into(), rae.map_or("undefined".into(), |rae| format!("{rae:.4}"))]
        };
        let mut text = table(["model", "relative absolute error"], errors().map(row));
        if self.screen {
            json["outliers"] = outliers.iter().map(|at| rows[*at]).collect();
            text += &format!("Outliers, counted from 0: {}\n", json["outliers"]);
        }
        Ok(Answer { json, text })
    }
}

impl Search {
    pub(super) fn execute(self) -> Result<Answer, InputError> {
        let table = Table::read(&self.input.table, &self.input.dialect, &[&self.minimize], usize::MAX)?;
        let target = table.column(&self.minimize)?;
        let values = table.numbers(target)?;
        let rows = labelled(&table, target, &values)?;
        let features = features(&self.input, &table, &[target])?.select(Axis(0), &rows);
        let tried = search(features.view(), self.trials as usize, self.seed, |at| values[rows[at]]);
        let tried: Vec<_> = tried.into_iter().map(|at| rows[at]).collect();
        let best = tried
            .iter()
            .copied()
            .fold(tried[0], |best, row| if values[row] < values[best] { row } else { best });
        let text =
            format!("The least of {} trials is {}, at {}.\n", tried.len(), values[best], table.place(best));
        Ok(Answer { json: json!({ "tried": tried, "best": values[best] }), text })
    }
}
