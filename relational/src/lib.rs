//! What SQL needs at run time: expressions with Flink's semantics, and the bolts built from them.
//!
//! Each public type with a `KIND` is plain data that describes one operator, and [`register`] adds the code. That data
//! is stored as JSON with a job, so the names of its fields and variants are fixed.
//!
//! In the order in which to read them:
//!
//! | Module | What it holds |
//! | --- | --- |
//! | `expression`, `functions`, `error` | [`Expr`], the scalar functions that it calls, and what either refuses |
//! | `values`, `reshape` | The operators without state: literal rows, projection, filters and `UNNEST` |
//! | `aggregate`, `window` | Aggregate functions, `GROUP BY`, and tumbling, hopping, cumulative and session windows |
//! | `rows`, `lifetime`, `mini_batch` | How the remaining bolts keep whole rows, the time-to-live of state, and fewer updates |
//! | `latest`, `rank`, `join`, `over`, `pattern` | Upserts, Top-N, joins, `OVER` and `MATCH_RECOGNIZE` |
//! | `retime`, `sample` | Processing time and local time as event time, and sampling |
//! | `stored` | The layout of each bolt's state in a checkpoint |
//! | `testing` | The harness with which each operator is tested against a naive model |

mod aggregate;
mod error;
mod expression;
mod functions;
mod join;
mod latest;
mod lifetime;
mod mini_batch;
mod over;
mod pattern;
mod rank;
mod reshape;
mod retime;
mod rows;
mod sample;
mod stored;
#[cfg(test)]
mod testing;
mod values;
mod window;

use isobar_dataflow::{Operator, Registry};

pub use aggregate::{
    Aggregate, AggregateFunction, Aggregation, GroupAggregate, PartialAggregate, Precombine, WhenEmpty,
};
pub use error::{CallError, ExprError};
pub use expression::{Arithmetic, Comparison, Expr, Logic, Node, Prepared, can_assign, common_type};
pub use functions::{UserFunction, function_names, is_function};
pub use join::{Join, JoinKind, JoinRetention, JoinSide, TemporalJoin};
pub use latest::Latest;
pub use lifetime::StateTtl;
use mini_batch::MiniBatch;
pub use over::{Analytic, Frame, Over, Sequence};
pub use pattern::{Pattern, Pick, Probe, Recognize, Repeat, Skip, Variable};
pub use rank::{Rank, Ties};
pub use reshape::{Filter, FilterElements, NotNull, Project, Reshape, Unnest};
pub use retime::Retime;
pub use rows::RowLayout;
pub use sample::Sample;
pub use values::Values;
pub use window::{AssignWindows, FixedWindows, PaneAggregate, SessionAggregate};

/// Makes every operator of this crate known by its `KIND`.
pub fn register(registry: &mut Registry) {
    registry.add_spout(Values::KIND, Ok::<Values, _>);
    registry.add_prepared_transform(Project::KIND, Project::prepared);
    registry.add_prepared_transform(Filter::KIND, Filter::prepared);
    registry.add_transform::<Reshape>(Reshape::KIND);
    registry.add_transform::<Unnest>(Unnest::KIND);
    registry.add_transform::<FilterElements>(FilterElements::KIND);
    registry.add_transform::<NotNull>(NotNull::KIND);
    registry.add_transform::<AssignWindows>(AssignWindows::KIND);
    registry.add_combiner::<PartialAggregate>(PartialAggregate::KIND);
    registry.add_transform::<Precombine>(Precombine::KIND);
    registry.add_bolt(GroupAggregate::KIND, |group: GroupAggregate| Ok(MiniBatch::new(true, group)));
    registry.add_bolt(PaneAggregate::KIND, Ok::<PaneAggregate, _>);
    registry.add_bolt(SessionAggregate::KIND, Ok::<SessionAggregate, _>);
    registry.add_bolt(Join::KIND, join::Joiner::new);
    registry.add_bolt(TemporalJoin::KIND, Ok::<TemporalJoin, _>);
    registry.add_bolt(Latest::KIND, |latest: Latest| Ok(MiniBatch::new(true, latest)));
    registry.add_bolt(Rank::KIND, |rank: Rank| Ok(MiniBatch::new(rank.can_wait(), rank)));
    registry.add_bolt(Over::KIND, |over: Over| Ok(MiniBatch::new(over.can_wait(), over)));
    registry.add_bolt(Recognize::KIND, Ok::<Recognize, _>);
    registry.add_bolt(Sample::KIND, sample::Sampler::new);
    registry.add_bolt(Retime::KIND, retime::Retimer::new);
}

/// Whether an operator holds its results until a window closes.
pub fn is_windowed(operator: &Operator) -> bool {
    match operator.kind.as_str() {
        Rank::KIND => {
            serde_json::from_str::<Rank>(&operator.parameters).is_ok_and(|rank| rank.window_time.is_some())
        }
        kind => [PaneAggregate::KIND, SessionAggregate::KIND].contains(&kind),
    }
}
