//! How many tasks may read each table. Order is a property of the plan: where a result depends on it, one task does.

use isobar_dataflow::{ComponentId, Input, Readers, Role, Splitting};

use super::Lowering;

/// A table's spout, and what the queries need of it.
#[derive(Default)]
pub struct Source {
    pub splitting: Splitting,
    pub bounded: bool,
    /// Its rows change earlier ones.
    pub is_changelog: bool,
    /// Its `scan.parallelism`.
    pub pinned: Option<usize>,
    /// A result may depend on its watermark.
    pub uses_time: bool,
    /// A result depends on the order of its rows.
    needs_order: bool,
    /// A result would be the same in another order, but would be seen in that order.
    shows_order: bool,
    /// The bolts after it that only choose columns.
    choosers: Vec<ComponentId>,
}

impl Source {
    pub fn new(splitting: Splitting, bounded: bool, is_changelog: bool, pinned: Option<usize>) -> Self {
        Self { splitting, bounded, is_changelog, pinned, ..Self::default() }
    }

    /// The way to divide it, or else why it has one reader.
    fn readers(&self, has_watermark: bool, can_idle: bool) -> Result<Readers, &'static str> {
        let is_timed = has_watermark && self.uses_time;
        match self.splitting {
            Splitting::None => Err("this table cannot be divided"),
            Splitting::Unordered => Ok(Readers::BySplit),
            _ if self.is_changelog => Err("its changes must stay in order"),
            _ if self.needs_order => Err("a result depends on the order of its rows"),
            _ if self.shows_order && self.pinned.is_none() => {
                Err("its rows leave the job in the order in which they are read")
            }
            Splitting::Ranges if is_timed => Err("which rows are late depends on their order"),
            _ if is_timed && can_idle && !self.bounded => Err("several would go idle at different times"),
            _ if is_timed && !self.bounded && self.pinned.is_none() => {
                Err("its watermark follows the file that was read last")
            }
            _ if is_timed => Ok(Readers::BySplit),
            _ => Ok(Readers::ByRange),
        }
    }
}

impl Lowering<'_> {
    /// The query reads the spout. Returns whether the rows must stay in order on their way.
    pub(super) fn note_reader(&mut self, spout: ComponentId, ordered: bool) -> bool {
        let Some(source) = self.sources.get_mut(&spout) else { return ordered };
        source.needs_order |= ordered;
        source.uses_time |= self.uses_time;
        ordered || source.is_changelog
    }

    pub(super) fn note_chooser(&mut self, spout: ComponentId, bolt: ComponentId) {
        match self.sources.get_mut(&spout) {
            Some(source) => source.choosers.push(bolt),
            None => self.topology.components[bolt.0].max_executors = 1,
        }
    }

    /// Keeps the order of the spouts whose rows come by these inputs with no key on the way, unless their tables ask for tasks.
    pub(super) fn prefer_order(&mut self, inputs: &[Input]) {
        let mut unvisited = inputs.to_vec();
        while let Some(Input { from, stream, .. }) = unvisited.pop() {
            let component = &self.topology[from];
            if stream != 0 || component.is_keyed() {
                continue;
            }
            unvisited.extend(component.inputs.iter().cloned());
            if let Some(source) = self.sources.get_mut(&from) {
                source.shows_order = true;
            }
        }
    }

    /// Comes once all queries have been lowered.
    pub(super) fn divide_sources(&mut self) {
        for (id, source) in &self.sources {
            let spout = &mut self.topology.components[id.0];
            let Role::Spout { event_time } = &spout.role else { continue };
            let can_idle = event_time.as_ref().is_some_and(|time| time.idle_timeout.is_some());
            let readers = source.readers(event_time.is_some(), can_idle);
            if let Err(why) = readers
                && (source.splitting != Splitting::None || source.pinned.is_some())
            {
                spout.description.push(format!("one reader, since {why}"));
            }
            spout.traits.readers = readers.unwrap_or(Readers::One);
            spout.traits.is_watermark_unused = !source.uses_time;
            spout.traits.parallelism = source.pinned;
            spout.traits.is_pinned = source.pinned.is_some();
            // Choosing columns takes no time, so after one reader more executors would only mix up the rows.
            if readers.is_err() || source.shows_order || source.pinned == Some(1) {
                for chooser in &source.choosers {
                    self.topology.components[chooser.0].max_executors = 1;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{assert_cases, topology};

    #[test]
    fn a_table_has_one_reader_only_where_more_would_change_a_result() {
        let window = "FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR)) GROUP BY window_start, window_end";
        let counted = format!("SELECT COUNT(*) {window}");
        let first = format!("SELECT FIRST_VALUE(id) {window}");
        let cases = [
            ("SELECT id, COUNT(*) FROM t GROUP BY id", "ByRange"),
            (&counted, "One: its watermark follows the file that was read last"),
            ("SELECT COUNT(*) FROM ended JOIN u ON ended.id = u.id", "BySplit"),
            (&first, "One: a result depends on the order of its rows"),
            ("SELECT SUM(CAST(id AS DOUBLE)) FROM t", "One: a result depends on the order of its rows"),
            ("SELECT id FROM t LIMIT 3", "One: a result depends on the order of its rows"),
            ("SELECT COUNT(*) FROM rates", "One: its changes must stay in order"),
            (
                "SELECT id FROM t WHERE id > 1",
                "One: its rows leave the job in the order in which they are read",
            ),
            ("SELECT id FROM t /*+ OPTIONS('scan.parallelism' = '2') */", "ByRange"),
        ];
        assert_cases(&cases, |statements| {
            let ended = "CREATE TABLE ended WITH ('is' = 'bounded') LIKE t;";
            let spout = topology(&format!("{ended} {statements}"))?.components.remove(0);
            let why = spout.description.iter().find_map(|line| line.strip_prefix("one reader, since "));
            Ok(format!("{:?}{}", spout.traits.readers, why.map(|why| format!(": {why}")).unwrap_or_default()))
        });
    }
}
