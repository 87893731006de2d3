//! Runs a bolt's partial step in its sender, for as long as that saves rows.

use isobar_dataflow::{Batch, Combiner, Result};

/// After each try that saves too little, twice as many batches pass untouched, up to this many.
const MAX_REST: u32 = 64;

pub struct Combining {
    combiner: Box<dyn Combiner>,
    /// How many batches passed after the last try.
    rest: u32,
    /// How many are still to pass.
    resting: u32,
}

impl Combining {
    pub fn new(combiner: Box<dyn Combiner>) -> Self {
        Self { combiner, rest: 0, resting: 0 }
    }

    /// The batch has its keys.
    pub fn apply(&mut self, batch: Batch) -> Result<Batch> {
        if self.resting > 0 {
            self.resting -= 1;
            return Ok(batch);
        }
        let combined = self.combiner.combine(&batch)?;
        self.rest = if combined.is_some() { 0 } else { (2 * self.rest).clamp(1, MAX_REST) };
        self.resting = self.rest;
        Ok(combined.unwrap_or(batch))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};

    use super::*;

    /// Makes one row of many, and tells of each try.
    struct Merge(Sender<()>);

    impl Combiner for Merge {
        fn combine(&self, batch: &Batch) -> Result<Option<Batch>> {
            self.0.send(()).unwrap();
            Ok((batch.rows > 2).then(|| batch.slice(0, 1)))
        }
    }

    #[test]
    fn it_is_seldom_tried_while_it_saves_nothing_and_comes_back_when_it_does() {
        let (tried, tries) = channel();
        let mut combining = Combining::new(Box::new(Merge(tried)));
        let mut rows_out =
            |rows| (0..1000).map(|_| combining.apply(Batch::new(Vec::new(), rows)).unwrap().rows).last();
        assert_eq!(rows_out(2), Some(2));
        assert!(tries.try_iter().count() < 25);
        assert_eq!(rows_out(9), Some(1));
    }
}
