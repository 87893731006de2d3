//! Rows as a table for people, or as CSV or JSON lines for programs.

use isobar_security::terminal::{defuse, printable};
use isobar_types::{Field, Type, Value, json, text};
use unicode_width::UnicodeWidthStr;

use super::ResultFormat;

/// One long value does not widen its column past this. It is still shown whole.
const MAX_COLUMN_WIDTH: usize = 60;
const PREVIEW_ROWS: usize = 100;
/// A supervisor passes on no longer line than this.
const PREVIEW_CHARACTERS: usize = 4000;

/// Writes one result, some rows at a time.
pub struct Renderer {
    name: String,
    format: ResultFormat,
    columns: Vec<Field>,
    /// Of the table's columns, which only ever widen.
    widths: Vec<usize>,
    has_heading: bool,
    previewed_rows: usize,
}

impl Renderer {
    pub fn new(name: String, format: ResultFormat, columns: Vec<Field>) -> Self {
        Self { name, format, widths: vec![0; columns.len()], columns, has_heading: false, previewed_rows: 0 }
    }

    /// The first call also gives the heading.
    pub fn render(&mut self, rows: &[Vec<Value>]) -> String {
        let mut out = String::new();
        if let ResultFormat::JsonLines = self.format {
            for row in rows {
                self.write_object(row, &mut out);
            }
            return out;
        }
        let with_heading = !std::mem::replace(&mut self.has_heading, true);
        let heading = with_heading
            .then(|| self.columns.iter().map(|column| Some(self.as_text(column.name.clone()))).collect());
        if let ResultFormat::Preview = self.format {
            return self.preview(heading, rows);
        }
        let lines: Vec<Vec<_>> = heading.into_iter().chain(rows.iter().map(|row| self.cells(row))).collect();
        match self.format {
            ResultFormat::Csv | ResultFormat::DefusedCsv => {
                for line in lines {
                    write_csv(line, &mut out);
                }
            }
            _ => self.write_table(lines, with_heading, &mut out),
        }
        out
    }

    fn write_object(&self, row: &[Value], out: &mut String) {
        json::write_object(&self.columns, row.iter().map(Value::borrowed), out);
        out.push('\n');
    }

    fn preview(&mut self, heading: Option<Vec<Option<String>>>, rows: &[Vec<Value>]) -> String {
        let mut out = heading.map(|cells| self.preview_line(true, cells)).unwrap_or_default();
        for row in rows.iter().take(PREVIEW_ROWS - self.previewed_rows) {
            self.previewed_rows += 1;
            self.write_object(row, &mut out);
            out += &self.preview_line(false, self.cells(row));
        }
        out
    }

    /// Halves the longest cell until the line fits.
    fn preview_line(&self, is_heading: bool, mut cells: Vec<Option<String>>) -> String {
        loop {
            let line = serde_json::json!([self.name, is_heading, cells]).to_string();
            let longest = cells
                .iter_mut()
                .flatten()
                .filter(|cell| cell.len() > MAX_COLUMN_WIDTH / 4)
                .max_by_key(|cell| cell.len());
            match longest.filter(|_| line.len() > PREVIEW_CHARACTERS) {
                Some(cell) => cell.replace_range(cell.floor_char_boundary(cell.len() / 2).., "…"),
                None => return line + "\n",
            }
        }
    }

    /// `None` is NULL.
    fn cells(&self, row: &[Value]) -> Vec<Option<String>> {
        let cell = |(column, value): (&Field, &Value)| {
            let mut cell = String::new();
            text::write_result(&column.kind, value, &mut cell);
            (!value.is_null()).then(|| if column.kind.is_numeric() { cell } else { self.as_text(cell) })
        };
        self.columns.iter().zip(row).map(cell).collect()
    }

    fn as_text(&self, mut cell: String) -> String {
        if let ResultFormat::DefusedCsv = self.format {
            defuse(&mut cell, 0);
        }
        cell
    }

    fn write_table(&mut self, lines: Vec<Vec<Option<String>>>, with_heading: bool, out: &mut String) {
        let shown = |cell: Option<String>| printable(cell.as_deref().unwrap_or("NULL")).into_owned();
        let mut lines: Vec<Vec<_>> =
            lines.into_iter().map(|line| line.into_iter().map(shown).collect()).collect();
        for (at, cell) in lines.iter().flat_map(|line| line.iter().enumerate()) {
            self.widths[at] = self.widths[at].max(cell.width().min(MAX_COLUMN_WIDTH));
        }
        if with_heading {
            lines.insert(1, self.widths.iter().map(|width| "-".repeat(*width)).collect());
        }
        for line in lines {
            for (at, cell) in line.iter().enumerate() {
                let padding = " ".repeat(self.widths[at].saturating_sub(cell.width()));
                out.push_str(if at > 0 { "  " } else { "" });
                match self.columns[at].kind.is_numeric() {
                    true => out.extend([&padding, cell].map(String::as_str)),
                    false if at + 1 == line.len() => out.push_str(cell),
                    false => out.extend([cell, &padding].map(String::as_str)),
                }
            }
            out.push('\n');
        }
    }
}

/// Text in aligned columns, under a heading.
pub fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut renderer = Renderer::new(
        String::new(),
        ResultFormat::Table,
        heading.map(|name| Field::new(name, Type::String)).into(),
    );
    renderer.render(&Vec::from_iter(rows.map(|row| row.map(Value::from).into())))
}

/// NULL is an empty field, and empty text is `""`.
fn write_csv(line: Vec<Option<String>>, out: &mut String) {
    let quoted = |cell: String| match cell.is_empty() || cell.contains([',', '"', '\n', '\r']) {
        true => format!("\"{}\"", cell.replace('"', "\"\"")),
        false => cell,
    };
    out.push_str(
        &line.into_iter().map(|cell| cell.map(quoted).unwrap_or_default()).collect::<Vec<_>>().join(","),
    );
    out.push('\n');
}
