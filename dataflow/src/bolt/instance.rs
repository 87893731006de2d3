//! How the runtime holds a bolt together with its state.

use std::time::Duration;

use isobar_operator_state::{KeyGroup, KeyedState, State};

use super::{Bolt, Context, Event, Transform};
use crate::effects::{BoltOutput, Divert, Effects, Emit};
use crate::{Batch, Converter, Gauge, Result, TaskInfo, Watermark};

/// A bolt and its state, with the entry type erased.
pub trait BoltInstance: Send {
    /// Calls [`Bolt::open`].
    fn open(&mut self, task_info: TaskInfo) -> Result<Option<Gauge>>;
    /// Calls [`Bolt::poll`] at this watermark. Like the calls below, it adds the bolt's effects to `output`.
    fn poll(&mut self, watermark: Watermark, output: &mut BoltOutput) -> Result<Option<Duration>>;
    /// Calls [`Bolt::process`].
    fn process(&mut self, batch: Batch, watermark: Watermark, output: &mut BoltOutput) -> Result<()>;
    /// Calls [`Bolt::advance`].
    fn advance(&mut self, watermark: Watermark, output: &mut BoltOutput) -> Result<()>;
    /// Calls [`Bolt::output_watermark`].
    fn output_watermark(&self, input: Watermark) -> Watermark;
    /// Calls [`Bolt::on_event`].
    fn on_event(&mut self, event: Event, watermark: Watermark, output: &mut BoltOutput) -> Result<()>;
    /// Calls [`Bolt::convert`].
    fn convert(&mut self, converter: &Converter, group: KeyGroup) -> Result<()>;
    /// Calls [`Bolt::list_rows`].
    fn list_rows(&mut self, group: KeyGroup) -> Result<Vec<Batch>>;
    /// The bolt's keyed state, for the runtime to move and save.
    fn state(&mut self) -> &mut dyn State;
}

pub(crate) struct Instance<B: Bolt> {
    pub bolt: B,
    pub state: KeyedState<B::Entry>,
}

impl<B: Bolt> Instance<B> {
    fn call<T>(
        &mut self,
        watermark: Watermark,
        output: &mut BoltOutput,
        call: impl FnOnce(&mut B, &mut Context<B::Entry>) -> T,
    ) -> T {
        let mut effects = Effects(std::mem::take(output));
        let result =
            call(&mut self.bolt, &mut Context { state: &mut self.state, watermark, effects: &mut effects });
        *output = effects.0;
        result
    }
}

impl<B: Bolt> BoltInstance for Instance<B> {
    fn open(&mut self, task_info: TaskInfo) -> Result<Option<Gauge>> {
        self.bolt.open(task_info)
    }

    fn poll(&mut self, watermark: Watermark, output: &mut BoltOutput) -> Result<Option<Duration>> {
        self.call(watermark, output, |bolt, context| bolt.poll(context))
    }

    fn process(&mut self, batch: Batch, watermark: Watermark, output: &mut BoltOutput) -> Result<()> {
        let batch = if B::TAKES_DICTIONARIES { batch } else { batch.expanded()? };
        self.call(watermark, output, |bolt, context| bolt.process(batch, context))
    }

    fn advance(&mut self, watermark: Watermark, output: &mut BoltOutput) -> Result<()> {
        self.call(watermark, output, |bolt, context| bolt.advance(context))
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        self.bolt.output_watermark(input)
    }

    fn on_event(&mut self, event: Event, watermark: Watermark, output: &mut BoltOutput) -> Result<()> {
        self.call(watermark, output, |bolt, context| bolt.on_event(event, context))
    }

    fn convert(&mut self, converter: &Converter, group: KeyGroup) -> Result<()> {
        self.bolt.convert(converter, group, &mut self.state)
    }

    fn list_rows(&mut self, group: KeyGroup) -> Result<Vec<Batch>> {
        self.bolt.list_rows(self.state.table(group))
    }

    fn state(&mut self) -> &mut dyn State {
        &mut self.state
    }
}

/// A transform as a bolt of its own, so that it can have its own executors.
pub(crate) struct Stateless<T>(pub T);

impl<T: Transform> Bolt for Stateless<T> {
    type Entry = ();
    const TAKES_DICTIONARIES: bool = true;

    fn process(&mut self, batch: Batch, context: &mut Context<()>) -> Result<()> {
        let output = context.effects.transform(batch, |rows| self.0.apply(rows))?;
        context.effects.emit(output);
        Ok(())
    }
}
