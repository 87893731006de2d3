//! The columns that an expression can name.

use std::ops::Range;

use isobar_relational::Expr;
use sqlparser::ast::Ident;

use crate::error::{At, BindError, Result, invalid, suggest, wrong};
use crate::plan::Column;

/// The columns of a `FROM`, and the names that lead to them.
#[derive(Clone, Default)]
pub struct Scope {
    pub columns: Vec<Column>,
    /// Each table's name or alias, and its columns.
    pub tables: Vec<(String, Range<usize>)>,
    /// The columns that `*` gives and that need no table's name. `USING` hides some.
    pub visible: Vec<usize>,
}

impl Scope {
    /// The columns of one table, which may have no name.
    pub fn new(table: Option<&str>, columns: &[Column]) -> Self {
        let tables = table.iter().map(|name| (name.to_string(), 0..columns.len())).collect();
        Self { columns: columns.to_vec(), tables, visible: (0..columns.len()).collect() }
    }

    /// These columns and then those of `right`.
    pub fn beside(&self, right: &Self) -> Result<Self, BindError> {
        if let Some((name, _)) = right.tables.iter().find(|(name, _)| self.table(name).is_some()) {
            return invalid(format!("two tables are called `{name}`; give one an alias"));
        }
        let mut both = self.clone();
        let width = self.columns.len();
        both.columns.extend_from_slice(&right.columns);
        both.tables.extend(
            right.tables.iter().map(|(name, range)| (name.clone(), range.start + width..range.end + width)),
        );
        both.visible.extend(right.visible.iter().map(|at| at + width));
        Ok(both)
    }

    /// The columns of the table with this name or alias.
    pub fn table(&self, name: &str) -> Option<Range<usize>> {
        self.tables.iter().find(|(known, _)| known == name).map(|(_, columns)| columns.clone())
    }

    /// An expression that reads this column.
    pub fn column(&self, at: usize) -> Expr {
        Expr::column(at, self.columns[at].kind.clone())
    }

    /// Whether a visible column has this name.
    pub fn has(&self, name: &Ident) -> bool {
        self.visible.iter().any(|at| self.columns[*at].name == name.value)
    }

    /// Whether the path starts with a column or a table of this scope.
    pub fn knows(&self, path: &[Ident]) -> bool {
        self.has(&path[0]) || (path.len() > 1 && self.table(&path[0].value).is_some())
    }

    /// The one visible column with this name.
    pub fn find(&self, name: &Ident) -> Result<usize> {
        self.find_among(self.visible.iter().copied(), name)
    }

    fn find_among(&self, columns: impl Iterator<Item = usize> + Clone, name: &Ident) -> Result<usize> {
        let mut matching = columns.clone().filter(|at| self.columns[*at].name == name.value);
        let Some(at) = matching.next() else {
            let advice = suggest(&name.value, columns.map(|at| self.columns[at].name.as_str()));
            return wrong(name.span, format!("there is no column `{}`; {advice}", name.value));
        };
        let Some(other) = matching.next() else { return Ok(at) };
        let advice = match self.tables.iter().find(|(_, range)| range.contains(&at) != range.contains(&other))
        {
            Some((table, _)) => format!("name its table too, as in {table}.{name}"),
            None => "rename one in a subquery".into(),
        };
        wrong(name.span, format!("two columns are called `{}`; {advice}", name.value))
    }

    /// `column`, `table.column`, and either followed by the fields of a row.
    pub fn resolve(&self, path: &[Ident]) -> Result<Expr> {
        let is_column = self.has(&path[0]);
        let (at, fields) = match (self.table(&path[0].value), path) {
            (Some(table), [_, name, fields @ ..])
                if !is_column || table.clone().any(|at| self.columns[at].name == name.value) =>
            {
                (self.find_among(table, name)?, fields)
            }
            (_, [first, _, ..]) if !is_column => {
                let tables = self.tables.iter().map(|(name, _)| name.as_str());
                let advice = suggest(
                    &first.value,
                    tables.chain(self.columns.iter().map(|column| column.name.as_str())),
                );
                return wrong(
                    first.span,
                    format!("there is no table or column `{}` here; {advice}", first.value),
                );
            }
            _ => (self.find(&path[0])?, &path[1..]),
        };
        fields.iter().try_fold(self.column(at), |row, field| row.field(&field.value).at(field.span))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_columns, assert_refused};

    #[test]
    fn names_resolve_to_columns_and_fields() {
        assert_columns(&[
            ("SELECT a.id, u.id FROM t AS a, u", "id INT, id0 INT"),
            ("SELECT place.city, nested.place.zip FROM nested", "city STRING, zip INT"),
            ("SELECT place.* FROM nested", "city STRING, zip INT"),
            ("WITH t (n) AS (SELECT name FROM t) SELECT * FROM t", "n STRING"),
        ]);
    }

    #[test]
    fn unknown_and_ambiguous_names() {
        assert_refused(&[
            ("SELECT 'é', ^nmae FROM t", "did you mean `name`?"),
            ("SELECT ^ID FROM t", "case-sensitive"),
            ("SELECT ^t.id FROM t AS a", "there is no table or column `t`"),
            ("SELECT ^id FROM t, u", "name its table too, as in t.id"),
            ("SELECT * FROM t, ^t", "give one an alias"),
        ]);
    }
}
