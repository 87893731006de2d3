//! A CSV file with a header, as the models read it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use clap::Args;
use isobar_connectors::Sheet;
use isobar_types::nearest;
use ndarray::{Array1, Array2};

use crate::sheet::Dialect;

const MAX_CELLS: usize = 20_000_000;
const MAX_COLUMNS: usize = 1000;

#[derive(Args)]
pub struct Input {
    /// A CSV file with a header
    pub table: PathBuf,
    /// Columns that are not features
    #[arg(long, value_name = "COL,…", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub dialect: Dialect,
}

impl Input {
    /// All columns but the ignored ones and the `others`.
    pub fn features(&self, table: &Table, others: &[usize]) -> Result<Vec<usize>, String> {
        let ignored = self.ignore.iter().filter(|it| !it.trim().is_empty()).map(|name| table.column(name));
        let ignored = ignored.collect::<Result<Vec<_>, _>>()?;
        let is_feature = |at: &usize| {
            !ignored.contains(at) && !others.contains(at) && table.cells(*at).any(|it| it.is_some())
        };
        Ok((0..table.header.len()).filter(is_feature).collect())
    }
}

pub struct Table {
    pub name: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    lines: Vec<usize>,
    sheet: Sheet,
    dialect: Dialect,
}

impl Table {
    /// Reads at most `rows` rows. Its header must have the `known` columns.
    pub fn read(path: &Path, dialect: &Dialect, known: &[&str], rows: usize) -> Result<Self, String> {
        let (name, sheet) = (path.display().to_string(), dialect.read(path, known)?);
        let header = sheet.header.clone();
        if header.iter().skip(1).all(String::is_empty)
            && (header.len() > 1 || header[0].contains([',', ';', '\t', '|', '=', ' ']))
        {
            return Err(format!(
                "{name}, line {}: the header is one field; {}",
                sheet.header_line,
                dialect.header_advice()
            ));
        }
        if header.len() > MAX_COLUMNS {
            return Err(format!("{name} has more than the limit of {MAX_COLUMNS} columns"));
        }
        let most = MAX_CELLS / header.len();
        let numbered = |(line, row): (usize, Result<_, _>)| {
            row.map(|row| (line, row)).map_err(|why| format!("{name}, line {line}: {why}"))
        };
        let (lines, rows) = sheet.rows().take(rows.min(most + 1)).map(numbered).collect::<Result<_, _>>()?;
        let table = Self { name: name.clone(), header, rows, lines, sheet, dialect: dialect.clone() };
        if let Some(row) = table.rows.iter().position(|row| row.len() != table.header.len()) {
            let (found, wanted) = (table.rows[row].len(), table.header.len());
            return Err(format!(
                "{}: the row has {found} fields and the header has {wanted}; quote any field with the delimiter in it, or {}",
                table.place(row),
                dialect.header_advice()
            ));
        }
        match table.rows.len() {
            0 => Err(format!("{name} has no rows under its header")),
            count if count > most => {
                Err(format!("{name} has more than the limit of {MAX_CELLS} cells; give it fewer rows"))
            }
            _ => Ok(table),
        }
    }

    pub fn place(&self, row: usize) -> String {
        format!("{}, line {}", self.name, self.lines[row])
    }

    /// Case matters only between columns that differ by nothing else.
    pub fn column(&self, name: &str) -> Result<usize, String> {
        let matching = |is_same: fn(&str, &str) -> bool| {
            Vec::from_iter((0..self.header.len()).filter(|at| is_same(&self.header[*at], name.trim())))
        };
        match (&matching(|a, b| a == b)[..], &matching(str::eq_ignore_ascii_case)[..]) {
            ([only], _) | (_, [only]) => Ok(*only),
            (_, []) => Err(match nearest(name, self.header.iter().map(String::as_str)) {
                Some((near, true)) => format!("{} has no column '{name}'; did you mean '{near}'?", self.name),
                _ => format!(
                    "{} has no column '{name}'; its header names {:.300?}",
                    self.name,
                    self.header.join(", ")
                ),
            }),
            _ => Err(format!("{} has several columns called '{name}'; rename all but one", self.name)),
        }
    }

    /// `?` and nothing are missing values.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = Option<&str>> + Clone {
        self.rows.iter().map(move |row| Some(row[column].as_str()).filter(|cell| !["", "?"].contains(cell)))
    }

    /// Where a value is missing or not finite, it is NaN.
    pub fn numbers(&self, column: usize) -> Result<Array1<f64>, String> {
        let number = |(row, cell): (usize, Option<&str>)| match cell
            .map_or(Some(f64::NAN), |it| self.sheet.number(it))
        {
            Some(number) => Ok(if number.is_finite() { number } else { f64::NAN }),
            None => Err(format!(
                "{}: {:.80?} in the column '{}' is not a number; {}; leave it empty if it is missing, or --ignore the column",
                self.place(row),
                cell.unwrap_or_default(),
                &self.header[column],
                self.dialect.number_advice()
            )),
        };
        self.cells(column).enumerate().map(number).collect()
    }
}

/// The values of a nominal column, each at the position that stands for it.
#[derive(Default)]
pub struct Values<'a>(HashMap<&'a str, usize>);

impl<'a> FromIterator<&'a str> for Values<'a> {
    fn from_iter<I: IntoIterator<Item = &'a str>>(values: I) -> Self {
        values.into_iter().fold(Self::default(), |mut all, value| {
            let next = all.0.len();
            all.0.entry(value).or_insert(next);
            all
        })
    }
}

impl Values<'_> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn positions(&self, table: &Table, column: usize) -> Result<Array1<f64>, String> {
        let position = |(row, cell): (usize, Option<&str>)| {
            let Some(value) = cell else { return Ok(f64::NAN) };
            let undeclared = || {
                format!(
                    "{}: {value:.80?} is not among the values that --columns gives for '{}'",
                    table.place(row),
                    &table.header[column]
                )
            };
            self.0.get(value).map(|at| *at as f64).ok_or_else(undeclared)
        };
        table.cells(column).enumerate().map(position).collect()
    }
}

pub fn stack(rows: usize, columns: &[Array1<f64>]) -> Array2<f64> {
    Array2::from_shape_fn((rows, columns.len()), |(row, column)| columns[column][row])
}

/// The rows that have a value in this column. The user hears of any that do not.
pub fn labelled(table: &Table, column: usize, values: &Array1<f64>) -> Result<Vec<usize>, String> {
    let (rows, missing): (Vec<_>, Vec<_>) = (0..values.len()).partition(|row| !values[*row].is_nan());
    let name = &table.header[column];
    if let Some(first) = missing.first().filter(|_| !rows.is_empty()) {
        tracing::warn!(
            "{} rows have no '{name}' and are left out; the first is at {}.",
            missing.len(),
            table.place(*first)
        );
    }
    Some(rows)
        .filter(|rows| !rows.is_empty())
        .ok_or_else(|| format!("no row of {} has a value for '{name}'", table.name))
}
