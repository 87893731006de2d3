//! Typed expressions, and their evaluation a column at a time.
//!
//! The constructors check types, insert casts and fold constants, so every `Expr` can be evaluated.
//! They fail with a message that lacks only the place in the script.

mod arithmetic;
mod cast;
mod coercion;
mod comparison;
mod conditional;
mod display;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{is_null, not};
use isobar_dataflow::{Batch, Result};
use isobar_types::{Type, Value, column};
use serde::{Deserialize, Serialize};

pub use arithmetic::Arithmetic;
pub(crate) use cast::to_text;
pub use coercion::{can_assign, common_type};
pub use comparison::Comparison;
pub use conditional::Logic;

use crate::functions;

/// The largest constants that are computed while a script is planned.
const FOLDED_BYTES: usize = 4 << 10;
const FOLDED_LIST_BYTES: usize = 1 << 20;

/// An expression, or why it cannot be built.
pub(crate) type Checked = std::result::Result<Expr, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expr {
    pub kind: Type,
    pub node: Node,
    pub arguments: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    Column(usize),
    Literal(Value<'static>),
    Arithmetic(Arithmetic),
    Comparison(Comparison),
    /// Over any number of arguments.
    Logic(Logic),
    Not,
    IsNull,
    /// Pairs of a condition and its result, then the result otherwise.
    Case,
    /// The first argument that is not NULL.
    Coalesce,
    /// A lenient cast gives NULL where a strict one fails.
    Cast {
        lenient: bool,
        /// Whether a local time that happens twice is the earlier instant, as in a script's own casts.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        takes_earlier: bool,
    },
    /// The field at this position of a row.
    Field(usize),
    /// A function by its name in `functions`.
    Call(String),
}

impl Expr {
    pub fn column(at: usize, kind: Type) -> Self {
        Self { kind, node: Node::Column(at), arguments: Vec::new() }
    }

    pub fn literal(value: impl Into<Value<'static>>, kind: Type) -> Self {
        Self { kind, node: Node::Literal(value.into()), arguments: Vec::new() }
    }

    pub fn null() -> Self {
        Self::literal(Value::Null, Type::Null)
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::literal(text.into(), Type::String)
    }

    pub fn negated(self) -> Checked {
        Ok(Self::new(Type::Boolean, Node::Not, vec![self.into_condition()?]))
    }

    pub fn test_null(self) -> Self {
        Self::new(Type::Boolean, Node::IsNull, vec![self])
    }

    pub fn field(self, name: &str) -> Checked {
        let Type::Row(fields) = &self.kind else {
            return Err(format!(
                "a value of type {} has no fields, so `.{name}` cannot follow it",
                self.kind
            ));
        };
        let at = fields.iter().position(|field| field.name == name);
        let at = at.ok_or_else(|| format!("there is no field `{name}` in {}", self.kind))?;
        Ok(Self::new(fields[at].kind.clone(), Node::Field(at), vec![self]))
    }

    /// Folds constants, unless that fails: the failure may lie in a branch that no row takes.
    pub(crate) fn new(kind: Type, node: Node, arguments: Vec<Self>) -> Self {
        let expr = Self { kind, node, arguments };
        if !expr.arguments.iter().all(|argument| argument.as_literal().is_some()) || expr.is_volatile() {
            return expr;
        }
        match expr.evaluate_alone() {
            Ok(value) if expr.is_worth_folding(&value) => Self::literal(value, expr.kind),
            _ => expr,
        }
    }

    /// A short script must not make a large plan, so only an array or a row of what it spells out may be large.
    fn is_worth_folding(&self, value: &Value) -> bool {
        let spelt =
            self.arguments.iter().filter_map(Self::as_literal).map(|it| size_of::<Value>() + it.heap_bytes());
        let most =
            if matches!(value, Value::List(_)) { spelt.sum::<usize>().min(FOLDED_LIST_BYTES) } else { 0 };
        value.heap_bytes() <= most.max(FOLDED_BYTES)
    }

    pub fn as_literal(&self) -> Option<&Value<'static>> {
        if let Node::Literal(value) = &self.node { Some(value) } else { None }
    }

    pub fn as_column(&self) -> Option<usize> {
        if let Node::Column(at) = self.node { Some(at) } else { None }
    }

    /// This expression and all those inside it.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut unvisited = vec![self];
        std::iter::from_fn(move || unvisited.pop().inspect(|expr| unvisited.extend(&expr.arguments)))
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.parts().filter_map(Self::as_column)
    }

    /// Whether the same row may give different values, as with `RAND()`.
    pub fn is_volatile(&self) -> bool {
        self.parts().any(|expr| matches!(&expr.node, Node::Call(name) if functions::is_volatile(name, expr.arguments.len())))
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

    /// `None` if there are no conditions.
    pub fn all(conditions: Vec<Self>) -> Option<Self> {
        (!conditions.is_empty())
            .then(|| Logic::And.of(conditions).expect("invariant: conditions are boolean"))
    }

    pub(crate) fn evaluate(&self, batch: &Batch) -> Result<ArrayRef> {
        let argument = |at: usize| self.arguments[at].evaluate(batch);
        Ok(match &self.node {
            Node::Column(at) => batch.columns[*at].clone(),
            Node::Literal(value) => column::repeat(&self.kind, value, batch.rows),
            Node::Arithmetic(operator) => operator.evaluate(self, &argument(0)?, &argument(1)?)?,
            Node::Comparison(operator) => operator.evaluate(&self.arguments[0], &self.arguments[1], batch)?,
            Node::Logic(operator) => operator.evaluate(&self.arguments, batch)?,
            Node::Not => std::sync::Arc::new(not(argument(0)?.as_boolean())?),
            Node::IsNull => std::sync::Arc::new(is_null(&argument(0)?)?),
            Node::Case => conditional::evaluate_case(&self.arguments, batch)?,
            Node::Coalesce => conditional::evaluate_coalesce(&self.arguments, batch)?,
            &Node::Cast { lenient, takes_earlier } => cast::evaluate(
                &argument(0)?,
                &self.arguments[0].kind,
                &self.kind,
                cast::Mode { lenient, takes_earlier },
            )?,
            // A NULL row is always built with NULL fields.
            Node::Field(at) => argument(0)?.as_struct().column(*at).clone(),
            Node::Call(name) => functions::evaluate(name, self, batch)?,
        })
    }

    /// The value of an expression that uses no column.
    pub(crate) fn evaluate_alone(&self) -> Result<Value<'static>> {
        Ok(Value::at(&self.evaluate(&Batch::new(Vec::new(), 1))?, 0).into_owned())
    }
}

#[cfg(test)]
mod tests;
