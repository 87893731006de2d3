//! `GROUPING SETS`, `ROLLUP` and `CUBE`. Each row is copied for each set, with NULL for the keys not in it.

use std::collections::BTreeSet;
use std::rc::Rc;

use isobar_relational::{Comparison, Expr, Logic};
use isobar_types::Type;
use sqlparser::ast;

use super::conditional::case_when;
use super::expression::Binder;
use super::syntax::start_of;
use crate::error::{BindError, Checked, Result, wrong};
use crate::plan::{Operation, Plan, Unnesting, position_in};

const MAX_SETS: usize = 256;
/// A `CUBE` of this many keys is already past [`MAX_SETS`], so the sets of any more are not listed.
const MAX_CUBE_KEYS: usize = MAX_SETS.ilog2() as usize + 1;

/// The keys of a `GROUP BY`, and its sets of them. A plain one has one set, with every key.
pub struct GroupingSets {
    keys: Vec<Expr>,
    /// Each holds positions among the keys.
    sets: Vec<BTreeSet<usize>>,
    /// Once rows are copied: the column with the number of the set, from 1.
    number: Option<Expr>,
}

impl Default for GroupingSets {
    fn default() -> Self {
        Self { keys: Vec::new(), sets: vec![BTreeSet::new()], number: None }
    }
}

impl GroupingSets {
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
            ast::Expr::Cube(_) => (0..1_u128 << parts.len().min(MAX_CUBE_KEYS))
                .map(|bits| joined(&|at| at < MAX_CUBE_KEYS && bits >> at & 1 == 0))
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
    pub fn copy_rows(&mut self, input: Rc<Plan>) -> Result<Rc<Plan>, BindError> {
        if self.sets.len() == 1 {
            return Ok(input);
        }
        let (copied, number) = input
            .unnest(Expr::call("$COPIES", vec![Expr::literal(self.sets.len() as i64, Type::Int)])?, false);
        self.number = Some(copied.column(number));
        let unnesting = Unnesting { list: number - 1, outer: false, is_for_grouping_sets: true };
        Ok(Plan::new(Operation::Unnest(unnesting), copied.inputs.clone(), copied.columns.clone()))
    }

    /// Pairs of what the script can use after grouping, and what is grouped by for it.
    pub fn grouped_keys(&self) -> Result<Vec<(Expr, Expr)>, BindError> {
        let mut grouped = Vec::new();
        for (at, key) in self.keys.iter().enumerate() {
            let is_everywhere = self.sets.iter().all(|set| set.contains(&at));
            let is_present = (!is_everywhere).then(|| self.is_among(|set| set.contains(&at))).transpose()?;
            grouped.push((key.clone(), case_when(is_present, key.clone(), Expr::null())?));
        }
        if let Some(number) = &self.number {
            grouped.push((number.clone(), number.clone()));
        }
        Ok(grouped)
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
            Some(number) => {
                let levels = Expr::call("$ARRAY", self.sets.iter().map(level).collect())?;
                Ok(Expr::call("$ITEM", vec![levels, number.clone()])?)
            }
            None => Ok(level(&self.sets[0])),
        }
    }

    fn is_among(&self, chosen: impl Fn(&BTreeSet<usize>) -> bool) -> Checked {
        let numbers = (1..).zip(&self.sets).filter(|(_, set)| chosen(set));
        let is = |(number, _): (i64, _)| {
            Comparison::Equal
                .of(self.number.clone().unwrap_or_else(Expr::null), Expr::literal(number, Type::Int))
        };
        Ok(Logic::Or.of(numbers.map(is).collect::<Result<_, _>>()?)?)
    }
}
