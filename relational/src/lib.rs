//! What SQL needs at run time: expressions with Flink's semantics, and the bolts built from them.
//!
//! Each public type here is plain data that describes one operator, and [`register`] adds the code.

mod aggregate;
mod expression;
mod functions;
mod reshape;
mod values;
mod window;

use isobar_dataflow::Registry;

pub use aggregate::{Aggregate, AggregateFunction, Aggregation, GroupAggregate};
pub use expression::{Arithmetic, Comparison, Expr, Logic, Node, can_assign, common_type};
pub use functions::function_names;
pub use reshape::{Filter, Project, Unnest};
pub use values::Values;
pub use window::{AssignWindows, FixedWindows, PaneAggregate, SessionAggregate};

pub fn register(registry: &mut Registry) {
    registry.add_spout(Values::KIND, Ok::<Values, _>);
    registry.add_transform::<Project>(Project::KIND);
    registry.add_transform::<Filter>(Filter::KIND);
    registry.add_transform::<Unnest>(Unnest::KIND);
    registry.add_transform::<AssignWindows>(AssignWindows::KIND);
    registry.add_bolt(GroupAggregate::KIND, Ok::<GroupAggregate, _>);
    registry.add_bolt(PaneAggregate::KIND, Ok::<PaneAggregate, _>);
    registry.add_bolt(SessionAggregate::KIND, Ok::<SessionAggregate, _>);
}

/// Whether an operator of this kind holds its results until a window closes.
pub fn is_windowed(kind: &str) -> bool {
    [PaneAggregate::KIND, SessionAggregate::KIND].contains(&kind)
}
