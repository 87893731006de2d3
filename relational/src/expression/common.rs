//! Evaluates several expressions together, and a part that they repeat only once.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use isobar_dataflow::{Batch, Result};

use super::{Expr, Node};

/// Some expressions, ready to run.
pub struct Projection {
    /// How many of the input's columns they read.
    width: usize,
    /// The repeated parts. Each becomes the next column after those, and may read the ones before it.
    shared: Vec<Expr>,
    outputs: Vec<Expr>,
}

/// Gives equal parts one number.
#[derive(Default)]
struct Parts<'a> {
    numbers: HashMap<(String, Vec<usize>), usize>,
    parts: Vec<Part<'a>>,
}

struct Part<'a> {
    expr: &'a Expr,
    arguments: Vec<usize>,
    uses: usize,
    /// Whether some use is evaluated for every row. Otherwise it may fail for a row that would never come to it.
    is_needed: bool,
    /// The column that it has become.
    column: Option<usize>,
}

impl Projection {
    pub fn new(exprs: &[Expr]) -> Self {
        let mut parts = Parts::default();
        let outputs = Vec::from_iter(exprs.iter().map(|expr| parts.add(expr, true)));
        for output in &outputs {
            parts.parts[*output].uses += 1;
        }
        let width = exprs.iter().flat_map(Expr::columns).max().map_or(0, |last| last + 1);
        let mut shared = Vec::new();
        // A part comes after its arguments.
        for number in 0..parts.parts.len() {
            let Part { expr, uses, is_needed, .. } = parts.parts[number];
            if uses > 1 && is_needed && !expr.arguments.is_empty() && !expr.is_impure() {
                shared.push(parts.rewritten(number).prepared());
                parts.parts[number].column = Some(width + shared.len() - 1);
            }
        }
        Self {
            width,
            shared,
            outputs: outputs.iter().map(|output| parts.rewritten(*output).prepared()).collect(),
        }
    }

    /// A column for each expression. Text may be a dictionary.
    pub fn evaluate(&self, batch: &Batch) -> Result<Vec<ArrayRef>> {
        let mut wider = Batch::new(batch.columns[..self.width].to_vec(), batch.rows);
        for part in &self.shared {
            wider.columns.push(part.evaluate_coded(&wider)?);
        }
        self.outputs.iter().map(|output| output.evaluate_coded(&wider)).collect()
    }
}

impl<'a> Parts<'a> {
    fn add(&mut self, expr: &'a Expr, is_needed: bool) -> usize {
        let is_conditional = matches!(expr.node, Node::Logic(_) | Node::Case | Node::Coalesce);
        let add_argument = |(at, argument)| self.add(argument, is_needed && (at == 0 || !is_conditional));
        let arguments = Vec::from_iter(expr.arguments.iter().enumerate().map(add_argument));
        let top =
            serde_json::to_string(&(&expr.kind, &expr.node)).expect("invariant: an expression is plain data");
        let number = *self.numbers.entry((top, arguments.clone())).or_insert(self.parts.len());
        if number == self.parts.len() {
            for argument in &arguments {
                self.parts[*argument].uses += 1;
            }
            self.parts.push(Part { expr, arguments, uses: 0, is_needed, column: None });
        }
        self.parts[number].is_needed |= is_needed;
        number
    }

    /// With a column in place of each part that has become one.
    fn rewritten(&self, number: usize) -> Expr {
        let Part { expr, arguments, column, .. } = &self.parts[number];
        if let Some(column) = column {
            return Expr::column(*column, expr.kind.clone());
        }
        let arguments = arguments.iter().map(|argument| self.rewritten(*argument)).collect();
        Expr { kind: expr.kind.clone(), node: expr.node.clone(), arguments }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::UInt32Array;
    use isobar_types::{Type, Value, column, dictionary};
    use rand::prelude::*;

    use super::*;
    use crate::testing::expressions::{int, text};
    use crate::testing::for_each_seed;
    use crate::{Arithmetic, Comparison, Logic};

    const TEXTS: [&str; 7] = ["1", "22", "0", "x", "", "É", "7"];

    fn any_text(random: &mut SmallRng, depth: u32) -> Expr {
        match random.random_range(0..if depth == 0 { 3 } else { 7 }) {
            at @ (0 | 1) => Ok(Expr::column(at, Type::String)),
            2 => Ok(text(TEXTS.choose(random).unwrap())),
            3 => Expr::call("LOWER", vec![any_text(random, depth - 1)]),
            4 => Expr::coalesce(vec![any_text(random, depth - 1), any_text(random, depth - 1)]),
            5 => any_number(random, depth - 1).cast(&Type::String),
            _ => Expr::case(vec![(any_test(random, depth - 1), any_text(random, depth - 1))], Expr::null()),
        }
        .unwrap()
    }

    /// Some fail for some rows.
    fn any_number(random: &mut SmallRng, depth: u32) -> Expr {
        match random.random_range(0..if depth == 0 { 1 } else { 4 }) {
            0 => Expr::call("CHAR_LENGTH", vec![any_text(random, depth)]),
            1 => any_text(random, depth - 1).cast(&Type::Int),
            2 => Arithmetic::Divide.of(int(6), any_number(random, depth - 1)),
            _ => Expr::case(vec![(any_test(random, depth - 1), any_number(random, depth - 1))], int(0)),
        }
        .unwrap()
    }

    fn any_test(random: &mut SmallRng, depth: u32) -> Expr {
        let is_of_text = random.random();
        let operand = if is_of_text { any_text(random, depth) } else { any_number(random, depth) };
        let constant = |at: usize| if is_of_text { text(TEXTS[at]) } else { int(2 * at as i64) };
        let equals = |at| Comparison::Equal.of(operand.clone(), constant(at)).unwrap();
        Logic::Or.of((0..random.random_range(1..=TEXTS.len())).map(equals).collect()).unwrap()
    }

    #[test]
    fn prepared_expressions_over_dictionaries_give_what_plain_ones_do() {
        let entries = column::build(&Type::String, TEXTS.into_iter().map(Value::from));
        for_each_seed(|random| {
            for _ in 0..20 {
                let exprs = [any_text(random, 2), any_number(random, 2), any_test(random, 1)];
                let exprs = &exprs[random.random_range(0..3)..];
                let projection = Projection::new(exprs);
                let used = random.random_range(1..=TEXTS.len() as u32);
                for rows in [3, 20, 1] {
                    let columns = [0, 1].map(|_| {
                        let codes =
                            (0..rows).map(|_| random.random_bool(0.8).then(|| random.random_range(0..used)));
                        dictionary::gather(&entries, &UInt32Array::from_iter(codes)).unwrap()
                    });
                    let batch = Batch::new(columns.into(), rows);
                    let plain = batch.clone().expanded().unwrap();
                    let expected: Option<Vec<_>> =
                        exprs.iter().map(|expr| expr.evaluate(&plain).ok()).collect();
                    let found =
                        projection.evaluate(&batch).and_then(|columns| Batch::new(columns, rows).expanded());
                    assert_eq!(found.ok().map(|batch| batch.columns), expected, "{exprs:?}");
                }
            }
        });
    }

    #[test]
    fn a_repeated_part_is_shared_unless_only_some_rows_come_to_it() {
        let number = Expr::column(0, Type::String).cast(&Type::Int).unwrap();
        let guarded = Expr::case(vec![(Expr::column(1, Type::Boolean), number.clone())], int(0)).unwrap();
        let chance = Expr::call("RAND", Vec::new()).unwrap().minus().unwrap();
        let shared =
            |exprs: &[&Expr]| Projection::new(&Vec::from_iter(exprs.iter().copied().cloned())).shared.len();
        assert_eq!(shared(&[&number, &guarded]), 1);
        assert_eq!(shared(&[&guarded, &guarded.clone().minus().unwrap()]), 1);
        assert_eq!(shared(&[&chance, &chance]), 0);
    }
}
