//! Typed expressions, and their evaluation a column at a time.
//!
//! The constructors check types, insert casts and fold constants, so every `Expr` can be evaluated.
//!
//! Each kind of node is built and evaluated in a file of its own: `arithmetic`, `comparison`, `conditional` and `cast`.
//! `coercion` says which types meet, and `display` writes an expression as SQL again. Before a task runs
//! expressions, they are `prepared`, and what they have in `common` is set apart.

mod arithmetic;
mod cast;
mod coercion;
mod common;
mod comparison;
mod conditional;
mod display;
mod prepared;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{is_null, not};
use isobar_dataflow::{Batch, Result};
use isobar_types::{Type, Value, column, dictionary};
use serde::{Deserialize, Serialize};

pub use arithmetic::Arithmetic;
pub(crate) use cast::to_text;
pub use coercion::{can_assign, common_type};
pub(crate) use common::Projection;
pub use comparison::Comparison;
pub use conditional::Logic;
pub(crate) use conditional::rows_where;
pub use prepared::Prepared;

use crate::{ExprError, functions};

/// Times are in microseconds, but those of a type with more than six fraction digits are in nanoseconds.
pub(crate) const NANOS_PER_MICRO: i128 = 1000;

/// The largest constants that are computed while a script is planned.
const FOLDED_BYTES: usize = 4 << 10;
const FOLDED_LIST_BYTES: usize = 1 << 20;

/// An expression, or why it cannot be built.
pub(crate) type Checked = std::result::Result<Expr, ExprError>;

/// A tree that computes one value from the columns of a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expr {
    /// The type of its value.
    pub kind: Type,
    /// What it does with its arguments.
    pub node: Node,
    /// Its operands, already cast to the types that the node needs.
    pub arguments: Vec<Expr>,
}

/// The operation at the top of an [`Expr`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    /// The input's column at this position.
    Column(usize),
    /// A constant.
    Literal(Value<'static>),
    /// Over two arguments.
    Arithmetic(Arithmetic),
    /// Of two arguments.
    Comparison(Comparison),
    /// Over any number of arguments.
    Logic(Logic),
    /// The opposite of its argument, or NULL for NULL.
    Not,
    /// Whether its argument is NULL.
    IsNull,
    /// Pairs of a condition and its result, then the result otherwise.
    Case,
    /// The first argument that is not NULL.
    Coalesce,
    /// Its argument as a value of the expression's type.
    Cast {
        /// Whether it gives NULL where it would otherwise fail.
        lenient: bool,
        /// Whether a local time that happens twice is the earlier instant, as in a script's own casts.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        takes_earlier: bool,
    },
    /// The field at this position of a row.
    Field(usize),
    /// A function by its name in `functions`.
    Call(String),
    /// A quicker way to the value of a part. No plan has one.
    #[serde(skip)]
    Prepared(Prepared),
}

impl Expr {
    /// The input's column at position `at`, which must have that type.
    pub fn column(at: usize, kind: Type) -> Self {
        Self { kind, node: Node::Column(at), arguments: Vec::new() }
    }

    /// A constant. The value must have the layout of the type.
    pub fn literal(value: impl Into<Value<'static>>, kind: Type) -> Self {
        Self { kind, node: Node::Literal(value.into()), arguments: Vec::new() }
    }

    /// A `NULL` that has no type yet, and so can be cast to any.
    pub fn null() -> Self {
        Self::literal(Value::Null, Type::Null)
    }

    /// A constant of type `STRING`.
    pub fn text(text: impl Into<String>) -> Self {
        Self::literal(text.into(), Type::String)
    }

    /// `NOT self`.
    pub fn negated(self) -> Checked {
        Ok(Self::new(Type::Boolean, Node::Not, vec![self.into_condition()?]))
    }

    /// `self IS NULL`.
    pub fn is_null_test(self) -> Self {
        Self::new(Type::Boolean, Node::IsNull, vec![self])
    }

    /// `self.name`, of a row.
    pub fn field(self, name: &str) -> Checked {
        let Type::Row(fields) = &self.kind else {
            return Err(ExprError::NotARow(name.to_owned(), self.kind));
        };
        let at = fields.iter().position(|field| field.name == name);
        let at = at.ok_or_else(|| ExprError::UnknownField(name.to_owned(), self.kind.clone()))?;
        Ok(Self::new(fields[at].kind.clone(), Node::Field(at), vec![self]))
    }

    /// Folds constants, unless that fails: the failure may lie in a branch that no row takes.
    pub(crate) fn new(kind: Type, node: Node, arguments: Vec<Self>) -> Self {
        let expr = Self { kind, node, arguments };
        if !expr.arguments.iter().all(|argument| argument.as_literal().is_some()) || expr.is_volatile() {
            return expr;
        }
        match expr.evaluate_constant() {
            Ok(value) if expr.is_worth_folding(&value) => Self::literal(value, expr.kind),
            _ => expr,
        }
    }

    /// A short script must not make a large plan, so only an array or a row of what it spells out may be large.
    fn is_worth_folding(&self, value: &Value) -> bool {
        let mut limit = FOLDED_BYTES;
        if matches!(value, Value::List(_)) {
            let literals = self.arguments.iter().filter_map(Self::as_literal);
            let written_bytes: usize =
                literals.map(|literal| size_of::<Value>() + literal.heap_bytes()).sum();
            limit = written_bytes.clamp(FOLDED_BYTES, FOLDED_LIST_BYTES);
        }
        value.heap_bytes() <= limit
    }

    /// Its value, if it is a constant or has been folded to one.
    pub fn as_literal(&self) -> Option<&Value<'static>> {
        if let Node::Literal(value) = &self.node { Some(value) } else { None }
    }

    /// Its position in the input, if it is a bare column.
    pub fn as_column(&self) -> Option<usize> {
        if let Node::Column(at) = self.node { Some(at) } else { None }
    }

    /// This expression and all those inside it.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut unvisited = vec![self];
        std::iter::from_fn(move || unvisited.pop().inspect(|expr| unvisited.extend(&expr.arguments)))
    }

    /// The position of each column that it reads, as often as it reads it.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.parts().filter_map(Self::as_column)
    }

    /// Whether the same row may give different values, as with `RAND()`.
    pub fn is_volatile(&self) -> bool {
        self.parts().any(|part| match &part.node {
            Node::Call(name) => functions::is_volatile(name, part.arguments.len()),
            _ => false,
        })
    }

    /// The same expression over columns that have moved.
    pub fn with_columns(&self, position: &impl Fn(usize) -> usize) -> Self {
        Self {
            kind: self.kind.clone(),
            node: self.as_column().map_or_else(|| self.node.clone(), |at| Node::Column(position(at))),
            arguments: self.arguments.iter().map(|argument| argument.with_columns(position)).collect(),
        }
    }

    /// With each part replaced for which `replacement` gives something. Constants are folded again.
    pub fn replace(&self, replacement: &impl Fn(&Self) -> Option<Self>) -> Self {
        replacement(self).unwrap_or_else(|| {
            let arguments: Vec<_> =
                self.arguments.iter().map(|argument| argument.replace(replacement)).collect();
            match arguments.is_empty() {
                true => self.clone(),
                false => Self::new(self.kind.clone(), self.node.clone(), arguments),
            }
        })
    }

    /// With each column replaced by the expression at its position.
    pub fn substitute(&self, columns: &[Self]) -> Self {
        self.replace(&|part| part.as_column().map(|at| columns[at].clone()))
    }

    /// The conditions that must all hold for this one to.
    pub fn conjuncts(self) -> Vec<Self> {
        match self.node {
            Node::Logic(Logic::And) => self.arguments.into_iter().flat_map(Self::conjuncts).collect(),
            Node::Literal(Value::Boolean(true)) => Vec::new(),
            _ => vec![self],
        }
    }

    /// The `AND` of the conditions, or `None` if there are none.
    pub fn all(conditions: Vec<Self>) -> Option<Self> {
        (!conditions.is_empty())
            .then(|| Logic::And.of(conditions).expect("invariant: conditions are boolean"))
    }

    pub(crate) fn evaluate(&self, batch: &Batch) -> Result<ArrayRef> {
        Ok(dictionary::expand(self.evaluate_coded(batch)?)?)
    }

    /// The same, but text may be a dictionary.
    pub(crate) fn evaluate_coded(&self, batch: &Batch) -> Result<ArrayRef> {
        let argument = |at: usize| self.arguments[at].evaluate(batch);
        Ok(match &self.node {
            Node::Column(at) => batch.columns[*at].clone(),
            Node::Literal(value) => column::repeat(&self.kind, value, batch.rows),
            Node::Arithmetic(operator) => operator.evaluate(self, &argument(0)?, &argument(1)?)?,
            Node::Comparison(operator) => operator.evaluate(&self.arguments[0], &self.arguments[1], batch)?,
            Node::Logic(operator) => operator.evaluate(&self.arguments, batch)?,
            Node::Not => Arc::new(not(argument(0)?.as_boolean())?),
            Node::IsNull => Arc::new(is_null(&self.arguments[0].evaluate_coded(batch)?)?),
            Node::Case => conditional::evaluate_case(&self.arguments, batch)?,
            Node::Coalesce => conditional::evaluate_coalesce(&self.arguments, batch)?,
            &Node::Cast { lenient, takes_earlier } => {
                let mode = cast::Mode { lenient, takes_earlier };
                cast::evaluate(&argument(0)?, &self.arguments[0].kind, &self.kind, mode)?
            }
            // A NULL row is always built with NULL fields.
            Node::Field(at) => argument(0)?.as_struct().column(*at).clone(),
            Node::Call(name) => functions::evaluate(name, self, batch)?,
            Node::Prepared(prepared) => prepared.evaluate(&self.arguments, batch)?,
        })
    }

    /// The value of an expression that uses no column.
    pub(crate) fn evaluate_constant(&self) -> Result<Value<'static>> {
        Ok(Value::at(&self.evaluate(&Batch::new(Vec::new(), 1))?, 0).into_owned())
    }
}

#[cfg(test)]
mod tests;
