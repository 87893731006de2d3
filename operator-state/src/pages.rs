//! One table's pages, each of which is in memory or on disk.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use crate::page::{Entry, Page, Place, weight};
use crate::snapshot::Frozen;
use crate::spill::{self, Spilled};
use crate::{Result, Stored};

/// A page goes to disk and comes back whole. So it takes entries only up to this weight, and sheds them past twice that.
const FILL_BYTES: usize = 16 << 10;
/// A table tells the process of its size, and perhaps spills, each time that has changed by this much.
const STEP_BYTES: usize = 4 << 10;

/// A page, and what is known of it wherever it is.
struct PageInfo<V> {
    place: Place<V>,
    /// A bit for each slot that holds an entry.
    taken: u64,
    /// The sum of those entries' own.
    heap_bytes: usize,
    /// Whether it has been used since it was last spared.
    used: bool,
    /// Whether it is in [`Pages::open`].
    is_open: bool,
}

#[derive(Default)]
pub(crate) struct Pages<V> {
    infos: Vec<PageInfo<V>>,
    /// Those that may have room for another entry.
    open: Vec<usize>,
    /// Those in memory. The first is the next to go, unless it has been used.
    queue: VecDeque<usize>,
    /// The latest snapshot, for as long as it is being written.
    pub frozen: Weak<Frozen<V>>,
    /// What they hold in memory.
    bytes: usize,
    /// What the process was last told of that.
    counted: usize,
}

impl<V: Stored> Pages<V> {
    pub fn len(&self) -> usize {
        self.infos.len()
    }

    pub fn places(&self) -> impl Iterator<Item = &Place<V>> {
        self.infos.iter().map(|info| &info.place)
    }

    /// A bit for each of the page's slots that holds an entry.
    pub fn taken(&self, at: usize) -> u64 {
        self.infos[at].taken
    }

    pub fn resident(&self, at: usize) -> Option<&Page<V>> {
        let Place::Memory(page) = &self.infos[at].place else { return None };
        Some(page)
    }

    /// A page and an offset in it for a new entry of this weight. It may be past the last page.
    pub fn vacancy(&mut self, heap_bytes: usize) -> (usize, usize) {
        while let Some(&at) = self.open.last() {
            let info = &mut self.infos[at];
            if info.taken == 0 || (info.taken != u64::MAX && info.heap_bytes + heap_bytes <= FILL_BYTES) {
                return (at, info.taken.trailing_ones() as usize);
            }
            info.is_open = false;
            self.open.pop();
        }
        (self.len(), 0)
    }

    #[inline]
    pub fn is_overfull(&self, at: usize) -> bool {
        self.infos[at].heap_bytes > 2 * FILL_BYTES && !self.infos[at].taken.is_power_of_two()
    }

    /// Makes the slot, if it is not there.
    pub fn make(&mut self, at: usize, offset: usize) {
        for new in self.len()..=at {
            let place = Place::Memory(Arc::default());
            self.infos.push(PageInfo { place, taken: 0, heap_bytes: 0, used: true, is_open: true });
            self.open.push(new);
            self.queue.push_back(new);
        }
        let page = self.make_mut(at);
        let more = (offset + 1).saturating_sub(page.len());
        page.resize(page.len() + more, None);
        self.bytes += more * size_of::<Option<Entry<V>>>();
    }

    /// A slot now holds an entry with these `heap_bytes`, or none. Its last one had `before`.
    #[inline]
    pub fn record_change(&mut self, (at, offset): (usize, usize), before: usize, now: Option<usize>) {
        let info = &mut self.infos[at];
        info.taken = info.taken & !(1 << offset) | u64::from(now.is_some()) << offset;
        info.heap_bytes = info.heap_bytes + now.unwrap_or(0) - before;
        self.bytes = self.bytes + now.unwrap_or(0) - before;
        if now.is_none() && !std::mem::replace(&mut info.is_open, true) {
            self.open.push(at);
        }
    }

    #[inline]
    pub fn entry(&mut self, (at, offset): (usize, usize)) -> Option<&Entry<V>> {
        self.infos.get(at).filter(|info| info.taken >> offset & 1 == 1)?;
        self.load(at);
        let Place::Memory(page) = &self.infos[at].place else { unreachable!("invariant: it was brought in") };
        page[offset].as_ref()
    }

    /// A page to change. It is copied only if a snapshot is at work on it, or an older one still has it.
    #[inline]
    pub fn make_mut(&mut self, at: usize) -> &mut Page<V> {
        self.load(at);
        let Place::Memory(page) = &mut self.infos[at].place else {
            unreachable!("invariant: it was brought in")
        };
        if Arc::strong_count(page) > 1
            && let Some(frozen) = self.frozen.upgrade()
        {
            frozen.write_early(at);
        }
        Arc::make_mut(page)
    }

    #[inline]
    fn load(&mut self, at: usize) {
        let PageInfo { place, used, .. } = &mut self.infos[at];
        *used = true;
        if matches!(place, Place::Disk(_)) || self.bytes.abs_diff(self.counted) >= STEP_BYTES {
            // No caller could go on without its state, so the failure unwinds to the task.
            self.load_and_spill(at).unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)));
        }
    }

    /// Reads the page in. Over the budget, others go for twice what the table has gained, so all tables give alike.
    #[cold]
    fn load_and_spill(&mut self, at: usize) -> Result<()> {
        if let place @ Place::Disk(_) = &mut self.infos[at].place {
            let page = place.read()?;
            self.bytes += weight(&page);
            *place = Place::Memory(page);
            self.queue.push_back(at);
        }
        let gained = self.bytes.saturating_sub(self.counted);
        let excess = self.recount();
        let goal = self.bytes.saturating_sub(excess.min(2 * gained));
        while self.bytes > goal && self.queue.len() > 1 {
            let Some(next) = self.queue.pop_front() else { break };
            if std::mem::take(&mut self.infos[next].used) || next == at {
                self.queue.push_back(next);
            } else {
                self.spill(next)?;
            }
        }
        self.recount();
        Ok(())
    }

    fn spill(&mut self, at: usize) -> Result<()> {
        let page = self.infos[at].place.read()?;
        let place = Place::Disk(Spilled::write(&postcard::to_stdvec(&*page)?)?.into());
        if let Some(frozen) = self.frozen.upgrade() {
            frozen.follow(at, &page, &place);
        }
        self.bytes -= weight(&page);
        self.infos[at].place = place;
        Ok(())
    }

    fn recount(&mut self) -> usize {
        spill::recount(std::mem::replace(&mut self.counted, self.bytes), self.bytes)
    }
}

impl<V> Drop for Pages<V> {
    fn drop(&mut self) {
        spill::recount(self.counted, 0);
    }
}
