//! The aggregates, window functions and measures of a bolt. Each is kept or lost by itself.

use isobar_relational::{Aggregate, AggregateFunction, Analytic, Pick, Probe};
use isobar_types::Type;

/// One result that a bolt computes over several rows.
pub struct Function {
    /// Equal for two that compute the same from their columns.
    pub label: String,
    /// As a script would call it, with `{}` for its first column.
    pub call: String,
    pub reads: Vec<usize>,
    pub result: Type,
    pub memory: Memory,
    /// Whether it only hands values on, and never compares them.
    pub picks_values: bool,
}

/// What a function needs of the past.
pub enum Memory {
    /// An accumulator, for values of this type.
    Accumulator(Type),
    /// Rows or counts that the bolt keeps only for its sake.
    Rows,
    /// Nothing that the bolt does not keep anyway.
    None,
}

impl Function {
    pub fn of_aggregate(aggregate: &Aggregate) -> Self {
        let Aggregate { function, argument, filter, distinct, result } = aggregate;
        let operand = match (argument, distinct) {
            (None, _) => "*",
            (_, true) => "DISTINCT {}",
            (_, false) => "{}",
        };
        let filtered = if filter.is_some() { " FILTER (…)" } else { "" };
        Self {
            label: format!("{function:?} {operand} {filtered}"),
            call: format!("{}({operand}){filtered}", name_of(function)),
            reads: argument.iter().map(|(at, _)| *at).chain(*filter).collect(),
            result: result.clone(),
            picks_values: !distinct
                && matches!(
                    function,
                    AggregateFunction::First | AggregateFunction::Last | AggregateFunction::Collect
                ),
            memory: Memory::Accumulator(argument.as_ref().map_or(Type::Null, |(_, kind)| kind.clone())),
        }
    }

    pub fn of_analytic(analytic: &Analytic) -> Self {
        let (label, call, reads) = match analytic {
            Analytic::Aggregate(aggregate, frame) => {
                let function = Self::of_aggregate(aggregate);
                return Self { label: format!("{} {frame:?}", function.label), ..function };
            }
            Analytic::Neighbour { column, places, otherwise, .. } => {
                let call = if *places > 0 { "LEAD({})" } else { "LAG({})" };
                (format!("neighbour {places}"), call, vec![*column, *otherwise])
            }
            other => (format!("{other:?}"), "a ranking function", Vec::new()),
        };
        Self {
            label,
            call: call.to_owned(),
            reads,
            result: analytic.kind(),
            memory: Memory::Rows,
            picks_values: true,
        }
    }

    pub fn of_probe(Probe { variable, pick }: &Probe) -> Self {
        let function = match pick {
            Pick::Aggregate(aggregate) => Self::of_aggregate(aggregate),
            Pick::Row { column, kind, from_last, offset } => Self {
                label: format!("row {from_last} {offset}"),
                call: "{}".to_owned(),
                reads: vec![*column],
                result: kind.clone(),
                memory: Memory::None,
                picks_values: true,
            },
        };
        Self { label: format!("{variable:?} {}", function.label), memory: Memory::None, ..function }
    }

    /// The same for one whose columns are positions among these.
    pub fn among(self, columns: &[usize]) -> Self {
        Self { reads: self.reads.iter().map(|at| columns[*at]).collect(), ..self }
    }
}

fn name_of(function: &AggregateFunction) -> &'static str {
    match function {
        AggregateFunction::Count => "COUNT",
        AggregateFunction::Sum => "SUM",
        AggregateFunction::Average => "AVG",
        AggregateFunction::Min => "MIN",
        AggregateFunction::Max => "MAX",
        AggregateFunction::Spread { root: true, .. } => "STDDEV",
        AggregateFunction::Spread { root: false, .. } => "VARIANCE",
        AggregateFunction::First => "FIRST_VALUE",
        AggregateFunction::Last => "LAST_VALUE",
        AggregateFunction::Join { .. } => "LISTAGG",
        AggregateFunction::Collect => "ARRAY_AGG",
        AggregateFunction::Multiset => "COLLECT",
        AggregateFunction::Percentile { .. } => "PERCENTILE",
    }
}
