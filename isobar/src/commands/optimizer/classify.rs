//! `classify`, which runs a classifier.

use std::path::PathBuf;

use clap::Args;
use isobar_optimizer::models::{Classifier, ClassifierError};
use isobar_security::terminal::printable;
use ndarray::{Array1, Array2, Axis};
use serde_json::json;

use super::Answer;
use super::table::{NominalValues, Table, TableArguments, labelled, stack};
use crate::input::InputError;
use crate::planning::settings::values::choice;

const MAX_CLASSES: usize = 1000;

#[derive(Args)]
pub struct Classify {
    #[command(flatten)]
    pub input: TableArguments,
    /// The rows to test on, under the same column names
    #[arg(long, value_name = "TABLE")]
    test: PathBuf,
    /// The column with the class
    #[arg(long, value_name = "COL")]
    target: String,
    /// A table of column,type,values, where a type is numeric or nominal, and values are separated by |
    #[arg(long, value_name = "FILE")]
    columns: Option<PathBuf>,
    /// j48, cart or forest
    #[arg(long, default_value = "j48", value_parser = |name: &str| choice(name, &Classifier::NAMES))]
    classifier: Classifier,
}

/// One column of both tables, with the number of its values if it is nominal.
struct Column {
    nominal: Option<usize>,
    values: [Array1<f64>; 2],
}

impl Classify {
    pub(super) fn execute(self) -> Result<Answer, InputError> {
        let open = |path: &PathBuf, known| Table::read(path, &self.input.dialect, &[known], usize::MAX);
        let tables = [open(&self.input.table, &self.target)?, open(&self.test, &self.target)?];
        let declared = self.columns.as_ref().map(|path| open(path, "column")).transpose()?;
        let train = &tables[0];
        let target = tables[0].column(&self.target)?;
        let read = |at: usize| column(&tables, &train.header[at], declared.as_ref(), at == target);
        let classes = read(target)?;
        let features = self.input.features(train, &[target])?;
        if classes.nominal.is_none_or(|count| count > MAX_CLASSES) {
            return Err(InputError(format!(
                "'{}' is not a class of up to {MAX_CLASSES} values; `isobar optimizer evaluate` predicts numbers",
                self.target
            )));
        }
        let columns = features.iter().map(|at| read(*at)).collect::<Result<Vec<_>, _>>()?;
        let part = |which: usize| -> Result<(Array2<f64>, Array1<usize>), InputError> {
            let table = &tables[which];
            let labels = &classes.values[which];
            let rows = labelled(table, table.column(&self.target)?, labels)?;
            let records = stack(
                labels.len(),
                &Vec::from_iter(columns.iter().map(|column| column.values[which].clone())),
            );
            Ok((records.select(Axis(0), &rows), labels.select(Axis(0), &rows).mapv(|class| class as usize)))
        };
        let (records, labels) = part(0)?;
        let (unseen, truth) = part(1)?;
        let fitted = self
            .classifier
            .fit(records, labels, columns.iter().map(|column| column.nominal).collect())
            .map_err(model_failed)?;
        let predicted = fitted.classify(unseen).map_err(model_failed)?;
        let right = predicted.iter().zip(&truth).filter(|(said, truth)| said == truth).count();

        let accuracy = right as f64 / truth.len() as f64;
        let outline = fitted.outline();
        let leaves = outline.map(|outline| outline.leaves);
        let root = outline.and_then(|outline| outline.root_column).map(|at| &train.header[features[at]]);
        let tree = leaves.zip(root).map(|(leaves, root)| {
            format!(" The tree has {leaves} leaves, and tests {} first.", printable(root))
        });
        let text = format!(
            "{right} of {} rows are right ({:.2}%).{}\n",
            truth.len(),
            accuracy * 100.0,
            tree.unwrap_or_default()
        );
        Ok(Answer { json: json!({ "accuracy": accuracy, "leaves": leaves, "root": root }), text })
    }
}

fn column(
    tables: &[Table; 2],
    name: &str,
    declared: Option<&Table>,
    is_class: bool,
) -> Result<Column, InputError> {
    let [train, test] = tables;
    let places = [train.column(name)?, test.column(name)?];
    let numeric =
        || Ok(Column { nominal: None, values: [train.numbers(places[0])?, test.numbers(places[1])?] });
    let nominal = |values: NominalValues| {
        Ok(Column {
            nominal: Some(values.len()),
            values: [values.positions(train, places[0])?, values.positions(test, places[1])?],
        })
    };
    let seen = train.cells(places[0]).chain(test.cells(places[1])).flatten();
    match declared.map(|table| declaration(table, name)).transpose()?.flatten() {
        Some(Declared::Numeric) => numeric(),
        Some(Declared::Nominal(values)) if !values.is_empty() => {
            nominal(values.split('|').map(str::trim).collect())
        }
        None if !is_class => numeric().or_else(|why: InputError| {
            let numbers = seen.clone().filter(|cell| cell.replace(',', ".").parse::<f64>().is_ok()).count();
            if numbers * 2 > seen.clone().count() {
                tracing::warn!("'{name}' is taken as nominal, though it is mostly numbers. {why}.");
            }
            nominal(seen.collect())
        }),
        _ => nominal(seen.collect()),
    }
}

fn model_failed(error: ClassifierError) -> InputError {
    InputError(error.to_string())
}

/// What `--columns` says of a column.
enum Declared<'a> {
    Numeric,
    /// With its values, separated by `|`. If there are none, they are those that occur.
    Nominal(&'a str),
}

/// `None` if the table of `--columns` does not mention it.
fn declaration<'a>(table: &'a Table, name: &str) -> Result<Option<Declared<'a>>, InputError> {
    let column = table.column("column")?;
    let kind = table.column("type")?;
    let values = table.column("values")?;
    let mut rows = (0..table.rows.len()).filter(|row| table.rows[*row][column].eq_ignore_ascii_case(name));
    let Some(row) = rows.next() else { return Ok(None) };
    let is_nominal = choice(&table.rows[row][kind], &[("numeric", false), ("nominal", true)]);
    let is_nominal = is_nominal.map_err(|why| InputError(format!("{}: {why}", table.place(row))))?;
    match rows.find(|other| table.rows[*other][values] != table.rows[row][values]) {
        Some(other) => Err(InputError(format!(
            "{}: '{name}' is declared a second time; keep only the rows for this table",
            table.place(other)
        ))),
        None if is_nominal => Ok(Some(Declared::Nominal(&table.rows[row][values]))),
        None => Ok(Some(Declared::Numeric)),
    }
}
