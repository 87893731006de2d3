//! `GROUPING SETS`, `ROLLUP` and `CUBE`. Each row is copied for each set, with NULL for the keys not in it.

use std::collections::BTreeSet;
use std::rc::Rc;

use isobar_relational::{Comparison, Expr, Logic};
use isobar_types::Type;
use sqlparser::ast;

use super::expression::{Binder, Checked, start_of};
use crate::error::{Result, wrong};
use crate::plan::{Plan, position_in};

const MAX_SETS: usize = 256;

pub struct Sets {
    keys: Vec<Expr>,
    /// Each holds positions among the keys.
    sets: Vec<BTreeSet<usize>>,
    /// Once rows are copied: the column with the number of the set, from 1.
    number: Option<Expr>,
}

impl Default for Sets {
    fn default() -> Self {
        Self { keys: Vec::new(), sets: vec![BTreeSet::new()], number: None }
    }
}

impl Sets {
    /// Adds one item of `GROUP BY`.
    pub fn add(&mut self, item: &ast::Expr, binder: &mut Binder) -> Result<()> {
        let mut set = |exprs: &[ast::Expr]| -> Result<BTreeSet<usize>> {
            Ok(binder.bind_all(exprs)?.iter().map(|key| position_in(&mut self.keys, key)).collect())
        };
        let parts: Vec<_> = match item {
            ast::Expr::GroupingSets(parts) | ast::Expr::Rollup(parts) | ast::Expr::Cube(parts) => {
                parts.iter().map(|part| set(part)).collect::<Result<_>>()?
            }
            key => vec![set(std::slice::from_ref(key))?],
        };
        let joined = |chosen: &dyn Fn(usize) -> bool| {
            (0..parts.len()).filter(|at| chosen(*at)).flat_map(|at| &parts[at]).copied().collect()
        };
        let own: Vec<BTreeSet<_>> = match item {
            ast::Expr::Rollup(_) => {
                (0..=parts.len()).rev().take(MAX_SETS + 1).map(|count| joined(&|at| at < count)).collect()
            }
            ast::Expr::Cube(_) => (0..1_u128 << parts.len().min(9))
                .map(|bits| joined(&|at| at < 9 && bits >> at & 1 == 0))
                .collect(),
            _ => parts,
        };
        if own.len() * self.sets.len() > MAX_SETS {
            return wrong(
                start_of(item),
                format!("GROUP BY has more grouping sets than the limit of {MAX_SETS}"),
            );
        }
        self.sets = self.sets.iter().flat_map(|earlier| own.iter().map(move |set| earlier | set)).collect();
        Ok(())
    }

    /// The input with a copy of each row for each set.
    pub fn copy_rows(&mut self, input: Rc<Plan>) -> Result<Rc<Plan>, String> {
        if self.sets.len() == 1 {
            return Ok(input);
        }
        let (copied, number) = input
            .unnest(Expr::call("$COPIES", vec![Expr::literal(self.sets.len() as i64, Type::Int)])?, false);
        self.number = Some(copied.column(number));
        Ok(copied)
    }

    /// Pairs of what the script can use after grouping, and what is grouped by for it.
    pub fn grouped_keys(&self) -> Result<Vec<(Expr, Expr)>, String> {
        let masked = |(at, key): (usize, &Expr)| match self.sets.iter().all(|set| set.contains(&at)) {
            true => Ok((key.clone(), key.clone())),
            false => Ok((
                key.clone(),
                Expr::case(vec![(self.is_among(|set| set.contains(&at))?, key.clone())], Expr::null())?,
            )),
        };
        self.keys
            .iter()
            .enumerate()
            .map(masked)
            .chain(self.number.iter().map(|it| Ok((it.clone(), it.clone()))))
            .collect()
    }

    /// `GROUPING(a, b)`: a bit for each key, which is set where the row's set leaves that key out.
    pub fn level(&self, keys: &[Expr]) -> Checked {
        let position = |key| {
            self.keys.iter().position(|known| known == key).ok_or("GROUPING takes keys of the GROUP BY")
        };
        let positions: Vec<_> = keys.iter().map(position).collect::<Result<_, _>>()?;
        let level = |set: &BTreeSet<usize>| {
            Expr::literal(
                positions.iter().fold(0_i64, |bits, at| bits << 1 | i64::from(!set.contains(at))),
                Type::BigInt,
            )
        };
        match &self.number {
            Some(number) => Expr::call(
                "$ITEM",
                vec![Expr::call("$ARRAY", self.sets.iter().map(level).collect())?, number.clone()],
            ),
            None => Ok(level(&self.sets[0])),
        }
    }

    fn is_among(&self, chosen: impl Fn(&BTreeSet<usize>) -> bool) -> Checked {
        let numbers = (1..).zip(&self.sets).filter(|(_, set)| chosen(set));
        let is = |(number, _): (i64, _)| {
            Comparison::Equal
                .of(self.number.clone().unwrap_or_else(Expr::null), Expr::literal(number, Type::Int))
        };
        Logic::Or.of(numbers.map(is).collect::<Result<_, _>>()?)
    }
}
