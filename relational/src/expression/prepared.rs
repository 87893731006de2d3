//! Quicker ways to the same values, which a task puts into its expressions as it starts.
//!
//! A part that reads one column of text is computed once for each entry of that column's dictionary, and a long `IN`
//! becomes a set.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use hashbrown::HashSet;
use isobar_dataflow::{Batch, Result};
use isobar_types::column::{ColumnReader, ColumnValues};
use isobar_types::dictionary::{self, DictionaryCache};
use isobar_types::{Layout, Type, Value};
use parking_lot::Mutex;

use super::{Comparison, Expr, Logic, Node};
use crate::UserFunction;

/// Fewer comparisons are quicker than a search in a set.
const FEWEST_IN_SET: usize = 6;

/// See [`Node::Prepared`].
#[derive(Clone)]
pub struct Prepared(Arc<Way>);

enum Way {
    /// Its one argument is a column of text.
    PerEntry {
        /// Over a batch of that column alone.
        inner: Expr,
        /// The value for each entry, unless one of them fails.
        results: Mutex<DictionaryCache<Option<ArrayRef>>>,
    },
    /// Whether its one argument is among these.
    AmongDigits(HashSet<i128>),
    AmongTexts(HashSet<Box<str>>),
}

impl fmt::Debug for Prepared {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Prepared")
    }
}

impl PartialEq for Prepared {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Expr {
    /// An expression with the same values, which is quicker over many batches.
    pub(crate) fn prepared(&self) -> Self {
        self.with_sets().per_entry()
    }

    /// Whether computing it for fewer or more rows than there are could be noticed.
    pub(super) fn is_impure(&self) -> bool {
        let calls_user =
            |part: &Self| matches!(&part.node, Node::Call(name) if UserFunction::is_registered(name));
        self.is_volatile() || self.parts().any(calls_user)
    }

    fn by_way(kind: Type, way: Way, argument: Self) -> Self {
        Self { kind, node: Node::Prepared(Prepared(way.into())), arguments: vec![argument] }
    }

    fn with_arguments(&self, arguments: impl Iterator<Item = Self>) -> Self {
        Self { kind: self.kind.clone(), node: self.node.clone(), arguments: arguments.collect() }
    }

    fn per_entry(&self) -> Self {
        let mut columns = self.parts().filter(|part| part.as_column().is_some());
        let Some(first) = columns.next().filter(|_| !self.arguments.is_empty()) else { return self.clone() };
        if first.kind.layout() != Layout::Text || columns.any(|other| other != first) || self.is_impure() {
            return self.with_arguments(self.arguments.iter().map(Self::per_entry));
        }
        let way = Way::PerEntry { inner: self.with_columns(&|_| 0), results: Mutex::default() };
        Self::by_way(self.kind.clone(), way, first.clone())
    }

    fn with_sets(&self) -> Self {
        if self.node != Node::Logic(Logic::Or) {
            return self.with_arguments(self.arguments.iter().map(Self::with_sets));
        }
        let test_the_same = |one: &Self, other: &Self| {
            one.as_equality().zip(other.as_equality()).is_some_and(|((one, _), (other, _))| one == other)
        };
        let tests = self.arguments.chunk_by(test_the_same).flat_map(|tests| match tests[0].as_equality() {
            Some((operand, _)) if tests.len() >= FEWEST_IN_SET && !operand.is_impure() => {
                let values = tests.iter().filter_map(|test| Some(test.as_equality()?.1));
                let way = match operand.kind.layout() {
                    Layout::Text => Way::AmongTexts(values.filter_map(Value::text).map(Box::from).collect()),
                    _ => Way::AmongDigits(values.filter_map(Value::digits).collect()),
                };
                vec![Self::by_way(Type::Boolean, way, operand.with_sets())]
            }
            _ => tests.iter().map(Self::with_sets).collect(),
        });
        self.with_arguments(tests)
    }

    /// What it compares with a constant that a set can hold, and that constant.
    fn as_equality(&self) -> Option<(&Self, &Value<'static>)> {
        let (Node::Comparison(Comparison::Equal), [operand, constant]) = (&self.node, &self.arguments[..])
        else {
            return None;
        };
        let value = constant.as_literal()?;
        matches!(value, Value::Integer(_) | Value::Decimal(_) | Value::Text(_)).then_some((operand, value))
    }
}

impl Prepared {
    pub(super) fn evaluate(&self, arguments: &[Expr], batch: &Batch) -> Result<ArrayRef> {
        let operand = arguments[0].evaluate_coded(batch)?;
        let column = ColumnReader::new(&operand);
        let rows = batch.rows;
        let found = match (&*self.0, column.values) {
            (Way::PerEntry { inner, .. }, _) => {
                return self
                    .look_up(&operand)
                    .unwrap_or_else(|| inner.evaluate_coded(&Batch::new(vec![operand], rows)));
            }
            (Way::AmongDigits(set), ColumnValues::Integers(numbers)) => {
                BooleanBuffer::collect_bool(rows, |row| set.contains(&i128::from(numbers[row])))
            }
            (Way::AmongDigits(set), _) => BooleanBuffer::collect_bool(rows, |row| {
                column.get(row).digits().is_some_and(|digits| set.contains(&digits))
            }),
            (Way::AmongTexts(set), _) => BooleanBuffer::collect_bool(rows, |row| {
                !column.is_null(row) && set.contains(column.text(row))
            }),
        };
        Ok(Arc::new(BooleanArray::new(found, operand.nulls().cloned())))
    }

    /// The values for a dictionary's rows, if those for its entries are worth computing and none fails.
    pub(super) fn look_up(&self, column: &ArrayRef) -> Option<Result<ArrayRef>> {
        let Way::PerEntry { inner, results } = &*self.0 else { return None };
        let column = dictionary::of(column)?;
        let compute = || {
            let entries = dictionary::entries(column).ok()?;
            inner.evaluate(&Batch::new(vec![entries], column.values().len() + 1)).ok()
        };
        let results = results.lock().get(&[column], column.values().len(), compute)?.clone()?;
        Some(
            dictionary::gather(&results, &UInt32Array::new(dictionary::codes(column), None))
                .map_err(Into::into),
        )
    }

    /// Whether it can refuse a row, besides what its argument does.
    pub(super) fn can_fail(&self) -> bool {
        matches!(&*self.0, Way::PerEntry { inner, .. } if inner.can_fail())
    }
}
