//! The columns that an expression can name.

use std::ops::Range;

use isobar_relational::Expr;
use sqlparser::ast::Ident;

use crate::error::{At, Result, suggest, wrong};
use crate::plan::Column;

#[derive(Clone, Default)]
pub struct Scope {
    pub columns: Vec<Column>,
    /// Each table's name or alias, and its columns.
    pub tables: Vec<(String, Range<usize>)>,
    /// The columns that `*` gives and that need no table's name. `USING` hides some.
    pub visible: Vec<usize>,
}

impl Scope {
    pub fn new(table: Option<&str>, columns: &[Column]) -> Self {
        let tables = table.iter().map(|name| (name.to_string(), 0..columns.len())).collect();
        Self { columns: columns.to_vec(), tables, visible: (0..columns.len()).collect() }
    }

    /// These columns and then those of `right`.
    pub fn beside(&self, right: &Self) -> Result<Self, String> {
        if let Some((name, _)) = right.tables.iter().find(|(name, _)| self.table(name).is_some()) {
            return Err(format!("two tables are called `{name}`; give one an alias"));
        }
        let (mut both, width) = (self.clone(), self.columns.len());
        both.columns.extend_from_slice(&right.columns);
        both.tables
            .extend(right.tables.iter().map(|(name, it)| (name.clone(), it.start + width..it.end + width)));
        both.visible.extend(right.visible.iter().map(|at| at + width));
        Ok(both)
    }

    pub fn table(&self, name: &str) -> Option<Range<usize>> {
        self.tables.iter().find(|(known, _)| known == name).map(|(_, columns)| columns.clone())
    }

    pub fn column(&self, at: usize) -> Expr {
        Expr::column(at, self.columns[at].kind.clone())
    }

    pub fn has(&self, name: &Ident) -> bool {
        self.visible.iter().any(|at| self.columns[*at].name == name.value)
    }

    /// Whether the path starts with a column or a table of this scope.
    pub fn knows(&self, path: &[Ident]) -> bool {
        self.has(&path[0]) || (path.len() > 1 && self.table(&path[0].value).is_some())
    }

    pub fn find(&self, name: &Ident) -> Result<usize> {
        self.find_among(self.visible.iter().copied(), name)
    }

    fn find_among(&self, columns: impl Iterator<Item = usize> + Clone, name: &Ident) -> Result<usize> {
        let mut matching = columns.clone().filter(|at| self.columns[*at].name == name.value);
        let (Some(at), other) = (matching.next(), matching.next()) else {
            let advice = suggest(&name.value, columns.map(|at| self.columns[at].name.as_str()));
            return wrong(name.span, format!("there is no column `{}`; {advice}", name.value));
        };
        let Some(other) = other else { return Ok(at) };
        let advice = match self.tables.iter().find(|(_, it)| it.contains(&at) != it.contains(&other)) {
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
                let advice =
                    suggest(&first.value, tables.chain(self.columns.iter().map(|it| it.name.as_str())));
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
