//! The columns that an expression can name.

use isobar_relational::Expr;
use sqlparser::ast::Ident;

use crate::error::{At, Result, suggest, wrong};
use crate::plan::Column;

pub struct Scope<'a> {
    /// The table's name or alias.
    pub qualifier: Option<&'a str>,
    pub columns: &'a [Column],
}

impl<'a> Scope<'a> {
    pub fn new(qualifier: Option<&'a str>, columns: &'a [Column]) -> Self {
        Self { qualifier, columns }
    }

    pub fn has(&self, name: &Ident) -> bool {
        self.columns.iter().any(|column| column.name == name.value)
    }

    pub fn find(&self, name: &Ident) -> Result<usize> {
        let mut matching = self.columns.iter().enumerate().filter(|(_, column)| column.name == name.value);
        match (matching.next(), matching.next()) {
            (Some((at, _)), None) => Ok(at),
            (Some(_), _) => {
                wrong(name.span, format!("two columns are called `{}`; rename one in a subquery", name.value))
            }
            (None, _) => {
                let advice = suggest(&name.value, self.columns.iter().map(|column| column.name.as_str()));
                wrong(name.span, format!("there is no column `{}`; {advice}", name.value))
            }
        }
    }

    /// `column`, `table.column`, and either followed by the fields of a row.
    pub fn resolve(&self, path: &[Ident]) -> Result<Expr> {
        let path = match path {
            [table, rest @ ..]
                if self.qualifier == Some(&table.value)
                    && !rest.is_empty()
                    && (self.has(&rest[0]) || !self.has(table)) =>
            {
                rest
            }
            [table, _, ..] if !self.has(table) => {
                let advice = suggest(
                    &table.value,
                    self.qualifier.into_iter().chain(self.columns.iter().map(|it| it.name.as_str())),
                );
                return wrong(
                    table.span,
                    format!("there is no table or column `{}` here; {advice}", table.value),
                );
            }
            _ => path,
        };
        let at = self.find(&path[0])?;
        path[1..].iter().try_fold(Expr::column(at, self.columns[at].kind.clone()), |row, field| {
            row.field(&field.value).at(field.span)
        })
    }
}
