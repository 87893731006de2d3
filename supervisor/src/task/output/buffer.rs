//! The rows that wait in a sender until they make a batch for one channel.

use std::sync::Arc;

use isobar_dataflow::{Batch, Due, Result};
use isobar_protocol::{Progress, Signal};

use crate::exchange::channel::Channel;

pub(super) struct OutputBuffer {
    /// The receiver's number among its component's tasks.
    pub task: usize,
    pub channel: Arc<Channel>,
    pub waiting: Vec<Batch>,
    pub waiting_rows: usize,
    /// Whether the last batch is so large that it should leave at once.
    pub holds_large: bool,
    /// All the rows routed here, by which a shuffle takes turns among idle readers.
    pub routed_rows: u64,
    /// Whether the last flush sent rows.
    pub just_sent: bool,
    pub sent_progress: Progress,
}

impl OutputBuffer {
    pub fn new(task: usize, channel: Arc<Channel>) -> Self {
        Self {
            task,
            channel,
            waiting: Vec::new(),
            waiting_rows: 0,
            holds_large: false,
            routed_rows: 0,
            just_sent: false,
            sent_progress: Progress::default(),
        }
    }

    pub fn push(&mut self, batch: Batch) {
        self.waiting_rows += batch.rows;
        self.routed_rows += batch.rows as u64;
        self.waiting.push(batch);
    }

    /// Sends the rows in batches of at most `batch_rows`, and then the progress if that is news.
    pub fn flush(&mut self, batch_rows: usize, progress: Progress, due: Due) -> Result<()> {
        self.just_sent = self.waiting_rows > 0;
        self.waiting_rows = 0;
        self.holds_large = false;
        let mut waiting = std::mem::take(&mut self.waiting);
        while let Some(first) = waiting.first() {
            // A combined batch has one more column than others.
            let alike = waiting.iter().take_while(|batch| batch.columns.len() == first.columns.len()).count();
            let later = waiting.split_off(alike);
            self.send(Batch::concat(std::mem::replace(&mut waiting, later))?, batch_rows);
        }
        if std::mem::replace(&mut self.sent_progress, progress) != progress {
            self.channel.send_signal(Signal::Progress(progress), due);
        }
        Ok(())
    }

    fn send(&self, all: Batch, batch_rows: usize) {
        if (1..=batch_rows).contains(&all.rows) {
            return self.channel.send_rows(all);
        }
        // Equal pieces, where full ones would leave a runt.
        let piece = all.rows.div_ceil(all.rows.div_ceil(batch_rows).max(1)).max(1);
        for start in (0..all.rows).step_by(piece) {
            self.channel.send_rows(all.slice(start, piece.min(all.rows - start)));
        }
    }
}
