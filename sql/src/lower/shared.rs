//! One bolt for a part that is used several times. Each reader's transforms then need a bolt of their own.

use std::rc::Rc;

use isobar_dataflow::{Component, ComponentId, Grouping, Input, Operator};

use super::stream::Stream;
use super::{ColumnSet, Lowering, bolt};
use crate::error::Result;
use crate::plan::{Operation, Plan};

/// All that has been asked of such a part so far.
#[derive(Default)]
pub struct SharedPart {
    columns: ColumnSet,
    ordered: bool,
    /// The rows that meet that, once their bolt is built.
    stream: Option<Stream>,
}

impl SharedPart {
    /// The same, for another pass to build its own bolt.
    pub fn unbuilt(self) -> Self {
        Self { stream: None, ..self }
    }
}

/// What keeps a shared bolt's rows in order on their way to a reader.
#[derive(Clone, Copy)]
pub enum SharedOutput {
    /// Its first columns, so many, are its key.
    Keyed(usize),
    Unkeyed {
        updating: bool,
    },
}

impl Lowering<'_> {
    /// Uses the part's bolt, or adds one if that falls short.
    pub(super) fn shared(&mut self, plan: &Rc<Plan>, needed: &ColumnSet, ordered: bool) -> Result<Stream> {
        let part = self.shared.entry(Rc::as_ptr(plan)).or_default();
        if let Some(stream) =
            part.stream.as_ref().filter(|_| needed.is_subset(&part.columns) && ordered <= part.ordered)
        {
            return Ok(stream.clone());
        }
        let columns = &part.columns | needed;
        let ordered = part.ordered || ordered;
        let mut stream = self.operator(plan, &columns, ordered)?;
        for branch in &mut stream.branches {
            self.topology.components[branch.from.0].description.push("computed once for all its uses".into());
            branch.shared = Some(match plan.operation {
                Operation::Aggregate { keys, .. } => SharedOutput::Keyed(keys),
                _ => SharedOutput::Unkeyed { updating: plan.updating },
            });
        }
        self.shared.insert(Rc::as_ptr(plan), SharedPart { columns, ordered, stream: Some(stream.clone()) });
        Ok(stream)
    }

    /// Adds a bolt for one reader's transforms, if it has any. Gives what that reader reads.
    pub(super) fn relay(
        &mut self,
        from: ComponentId,
        output: SharedOutput,
        mut transforms: Vec<Operator>,
        mut description: Vec<String>,
        ordered: bool,
    ) -> ComponentId {
        if transforms.is_empty() {
            return from;
        }
        let (grouping, most_executors) = match output {
            SharedOutput::Keyed(keys) => (Grouping::Fields((0..keys).collect()), Component::MAX_EXECUTORS),
            SharedOutput::Unkeyed { updating } if updating || ordered => (Grouping::Global, 1),
            SharedOutput::Unkeyed { .. } => (Grouping::Forward, Component::MAX_EXECUTORS),
        };
        if description.is_empty() {
            description.push("choose columns".into());
        }
        let select = bolt(transforms.remove(0), description, vec![Input::new(from, grouping)]);
        let max_executors = most_executors.min(self.topology[from].max_executors);
        self.add_numbered("select", Component { transforms, max_executors, ..select })
    }
}
