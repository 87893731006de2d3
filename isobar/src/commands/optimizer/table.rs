//! A CSV file with a header, as the models read it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use clap::Args;
use isobar_connectors::Sheet;
use isobar_types::nearest;
use ndarray::{Array1, Array2};

use crate::input::InputError;
use crate::input::dialect::Dialect;

const MAX_CELLS: usize = 20_000_000;
const MAX_COLUMNS: usize = 1000;

#[derive(Args)]
pub struct TableArguments {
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

impl TableArguments {
    /// All columns but the ignored ones and the `others`.
    pub fn features(&self, table: &Table, others: &[usize]) -> Result<Vec<usize>, InputError> {
        let ignored =
            self.ignore.iter().filter(|name| !name.trim().is_empty()).map(|name| table.column(name));
        let ignored = ignored.collect::<Result<Vec<_>, _>>()?;
        let is_feature = |at: &usize| {
            !ignored.contains(at) && !others.contains(at) && table.cells(*at).any(|cell| cell.is_some())
        };
        Ok((0..table.header.len()).filter(is_feature).collect())
    }
}

/// Every row has as many cells as the header, and there is at least one.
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
    pub fn read(path: &Path, dialect: &Dialect, known: &[&str], rows: usize) -> Result<Self, InputError> {
        let name = path.display().to_string();
        let sheet = dialect.read(path, known)?;
        let header = sheet.header.clone();
        if header.iter().skip(1).all(String::is_empty)
            && (header.len() > 1 || header[0].contains([',', ';', '\t', '|', '=', ' ']))
        {
            return Err(InputError(format!(
                "{name}, line {}: the header is one field; {}",
                sheet.header_line,
                dialect.header_advice()
            )));
        }
        if header.len() > MAX_COLUMNS {
            return Err(InputError(format!("{name} has more than the limit of {MAX_COLUMNS} columns")));
        }
        let most = MAX_CELLS / header.len();
        let numbered = |(line, row): (usize, Result<_, _>)| {
            row.map(|row| (line, row)).map_err(|why| InputError(format!("{name}, line {line}: {why}")))
        };
        let (lines, rows) = sheet.rows().take(rows.min(most + 1)).map(numbered).collect::<Result<_, _>>()?;
        let table = Self { name: name.clone(), header, rows, lines, sheet, dialect: dialect.clone() };
        if let Some(row) = table.rows.iter().position(|row| row.len() != table.header.len()) {
            let found = table.rows[row].len();
            let wanted = table.header.len();
            return Err(InputError(format!(
                "{}: the row has {found} fields and the header has {wanted}; quote any field with the delimiter in it, or {}",
                table.place(row),
                dialect.header_advice()
            )));
        }
        match table.rows.len() {
            0 => Err(InputError(format!("{name} has no rows under its header"))),
            count if count > most => Err(InputError(format!(
                "{name} has more than the limit of {MAX_CELLS} cells; give it fewer rows"
            ))),
            _ => Ok(table),
        }
    }

    /// The file and line of a row, for a message.
    pub fn place(&self, row: usize) -> String {
        format!("{}, line {}", self.name, self.lines[row])
    }

    /// Case matters only between columns that differ by nothing else.
    pub fn column(&self, name: &str) -> Result<usize, InputError> {
        let matching = |is_same: fn(&str, &str) -> bool| {
            Vec::from_iter((0..self.header.len()).filter(|at| is_same(&self.header[*at], name.trim())))
        };
        match (&matching(|a, b| a == b)[..], &matching(str::eq_ignore_ascii_case)[..]) {
            ([only], _) | (_, [only]) => Ok(*only),
            (_, []) => Err(self.no_such_column(name)),
            _ => Err(InputError(format!(
                "{} has several columns called '{name}'; rename all but one",
                self.name
            ))),
        }
    }

    fn no_such_column(&self, name: &str) -> InputError {
        let advice = match nearest(name, self.header.iter().map(String::as_str)) {
            Some((near, true)) => format!("did you mean '{near}'?"),
            _ => format!("its header names {:.300?}", self.header.join(", ")),
        };
        InputError(format!("{} has no column '{name}'; {advice}", self.name))
    }

    /// `?` and nothing are missing values.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = Option<&str>> + Clone {
        self.rows.iter().map(move |row| Some(row[column].as_str()).filter(|cell| !["", "?"].contains(cell)))
    }

    /// Where a value is missing or not finite, it is NaN.
    pub fn numbers(&self, column: usize) -> Result<Array1<f64>, InputError> {
        let number = |(row, cell): (usize, Option<&str>)| match cell
            .map_or(Some(f64::NAN), |text| self.sheet.number(text))
        {
            Some(number) => Ok(if number.is_finite() { number } else { f64::NAN }),
            None => Err(InputError(format!(
                "{}: {:.80?} in the column '{}' is not a number; {}; leave it empty if it is missing, or --ignore the column",
                self.place(row),
                cell.unwrap_or_default(),
                &self.header[column],
                self.dialect.number_advice()
            ))),
        };
        self.cells(column).enumerate().map(number).collect()
    }
}

/// The values of a nominal column, each at the position that stands for it.
#[derive(Default)]
pub struct NominalValues<'a>(HashMap<&'a str, usize>);

impl<'a> FromIterator<&'a str> for NominalValues<'a> {
    fn from_iter<I: IntoIterator<Item = &'a str>>(values: I) -> Self {
        let mut positions = HashMap::new();
        for value in values {
            let next = positions.len();
            positions.entry(value).or_insert(next);
        }
        Self(positions)
    }
}

impl NominalValues<'_> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// A column with each value as its position, and NaN where it is missing.
    pub fn positions(&self, table: &Table, column: usize) -> Result<Array1<f64>, InputError> {
        let position = |(row, cell): (usize, Option<&str>)| {
            let Some(value) = cell else { return Ok(f64::NAN) };
            let undeclared = || {
                format!(
                    "{}: {value:.80?} is not among the values that --columns gives for '{}'",
                    table.place(row),
                    &table.header[column]
                )
            };
            self.0.get(value).map(|at| *at as f64).ok_or_else(undeclared).map_err(InputError)
        };
        table.cells(column).enumerate().map(position).collect()
    }
}

/// The columns side by side.
pub fn stack(rows: usize, columns: &[Array1<f64>]) -> Array2<f64> {
    Array2::from_shape_fn((rows, columns.len()), |(row, column)| columns[column][row])
}

/// The rows that have a value in this column. The user hears of any that do not.
pub fn labelled(table: &Table, column: usize, values: &Array1<f64>) -> Result<Vec<usize>, InputError> {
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
        .ok_or_else(|| InputError(format!("no row of {} has a value for '{name}'", table.name)))
}
