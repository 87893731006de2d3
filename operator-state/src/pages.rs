//! One table's pages, each of which is in memory or on disk.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::snapshot::Frozen;
use crate::spill::{self, Spilled};
use crate::{Result, Stored};

pub(crate) const PAGE_SLOTS: usize = u64::BITS as usize;
/// A page goes to disk and comes back whole. So it takes entries only up to this weight, and sheds them past twice that.
const FILL_BYTES: usize = 16 << 10;
/// A table tells the process of its size, and perhaps spills, each time that has changed by this much.
const STEP_BYTES: usize = 4 << 10;

pub(crate) type Page<V> = Vec<Option<Entry<V>>>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entry<V> {
    #[serde(with = "crate::small_bytes")]
    pub key: SmallVec<[u8; 16]>,
    pub value: V,
    pub heap_bytes: usize,
}

#[derive(Clone)]
pub(crate) enum Place<V> {
    Memory(Arc<Page<V>>),
    Disk(Arc<Spilled>),
}

impl<V: Stored> Place<V> {
    pub fn read(&self) -> Result<Arc<Page<V>>> {
        match self {
            Self::Memory(page) => Ok(page.clone()),
            Self::Disk(spilled) => Ok(Arc::new(postcard::from_bytes(&spilled.read()?)?)),
        }
    }
}

/// A page, and what is known of it wherever it is.
struct Sheet<V> {
    place: Place<V>,
    /// A bit for each slot that holds an entry, and the `heap_bytes` of those.
    taken: u64,
    heap_bytes: usize,
    /// Whether it has been used since it was last spared.
    used: bool,
    is_open: bool,
}

#[derive(Default)]
pub(crate) struct Pages<V> {
    sheets: Vec<Sheet<V>>,
    /// Those that may have room for another entry.
    open: Vec<usize>,
    /// Those in memory. The first is the next to go, unless it has been used.
    queue: VecDeque<usize>,
    /// The latest snapshot, for as long as it is being written.
    pub frozen: Weak<Frozen<V>>,
    /// What they hold in memory, and what the process was last told of that.
    bytes: usize,
    counted: usize,
}

impl<V: Stored> Pages<V> {
    pub fn len(&self) -> usize {
        self.sheets.len()
    }

    pub fn places(&self) -> impl Iterator<Item = &Place<V>> {
        self.sheets.iter().map(|sheet| &sheet.place)
    }

    /// A bit for each of the page's slots that holds an entry.
    pub fn taken(&self, at: usize) -> u64 {
        self.sheets[at].taken
    }

    pub fn resident(&self, at: usize) -> Option<&Page<V>> {
        let Place::Memory(page) = &self.sheets[at].place else { return None };
        Some(page)
    }

    /// A page and an offset in it for a new entry of this weight. It may be past the last page.
    pub fn vacancy(&mut self, heap_bytes: usize) -> (usize, usize) {
        while let Some(&at) = self.open.last() {
            let sheet = &mut self.sheets[at];
            if sheet.taken == 0 || (sheet.taken != u64::MAX && sheet.heap_bytes + heap_bytes <= FILL_BYTES) {
                return (at, sheet.taken.trailing_ones() as usize);
            }
            sheet.is_open = false;
            self.open.pop();
        }
        (self.len(), 0)
    }

    #[inline]
    pub fn is_overfull(&self, at: usize) -> bool {
        self.sheets[at].heap_bytes > 2 * FILL_BYTES && !self.sheets[at].taken.is_power_of_two()
    }

    /// Makes the slot, if it is not there.
    pub fn make(&mut self, at: usize, offset: usize) {
        for new in self.len()..=at {
            let place = Place::Memory(Arc::default());
            self.sheets.push(Sheet { place, taken: 0, heap_bytes: 0, used: true, is_open: true });
            self.open.push(new);
            self.queue.push_back(new);
        }
        let page = self.thaw(at);
        let more = (offset + 1).saturating_sub(page.len());
        page.resize(page.len() + more, None);
        self.bytes += more * size_of::<Option<Entry<V>>>();
    }

    /// A slot now holds an entry with these `heap_bytes`, or none. Its last one had `before`.
    #[inline]
    pub fn note(&mut self, (at, offset): (usize, usize), before: usize, now: Option<usize>) {
        let sheet = &mut self.sheets[at];
        sheet.taken = sheet.taken & !(1 << offset) | u64::from(now.is_some()) << offset;
        sheet.heap_bytes = sheet.heap_bytes + now.unwrap_or(0) - before;
        self.bytes = self.bytes + now.unwrap_or(0) - before;
        if now.is_none() && !std::mem::replace(&mut sheet.is_open, true) {
            self.open.push(at);
        }
    }

    #[inline]
    pub fn entry(&mut self, (at, offset): (usize, usize)) -> Option<&Entry<V>> {
        self.sheets.get(at).filter(|sheet| sheet.taken >> offset & 1 == 1)?;
        self.bring_in(at);
        let Place::Memory(page) = &self.sheets[at].place else {
            unreachable!("invariant: it was brought in")
        };
        page[offset].as_ref()
    }

    /// A page to change. It is copied only if a snapshot is at work on it, or an older one still has it.
    #[inline]
    pub fn thaw(&mut self, at: usize) -> &mut Page<V> {
        self.bring_in(at);
        let Place::Memory(page) = &mut self.sheets[at].place else {
            unreachable!("invariant: it was brought in")
        };
        if Arc::strong_count(page) > 1
            && let Some(frozen) = self.frozen.upgrade()
        {
            frozen.let_go(at);
        }
        Arc::make_mut(page)
    }

    #[inline]
    fn bring_in(&mut self, at: usize) {
        let Sheet { place, used, .. } = &mut self.sheets[at];
        *used = true;
        if matches!(place, Place::Disk(_)) || self.bytes.abs_diff(self.counted) >= STEP_BYTES {
            // No caller could go on without its state, so the failure unwinds to the task.
            self.exchange(at).unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)));
        }
    }

    /// Reads the page in. Over the ration, others go for twice what the table has gained, so all tables give alike.
    #[cold]
    fn exchange(&mut self, at: usize) -> Result<()> {
        if let place @ Place::Disk(_) = &mut self.sheets[at].place {
            let page = place.read()?;
            self.bytes += weight(&page);
            *place = Place::Memory(page);
            self.queue.push_back(at);
        }
        let (gained, excess) = (self.bytes.saturating_sub(self.counted), self.recount());
        let goal = self.bytes.saturating_sub(excess.min(2 * gained));
        while self.bytes > goal && self.queue.len() > 1 {
            let Some(next) = self.queue.pop_front() else { break };
            if std::mem::take(&mut self.sheets[next].used) || next == at {
                self.queue.push_back(next);
            } else {
                self.spill(next)?;
            }
        }
        self.recount();
        Ok(())
    }

    fn spill(&mut self, at: usize) -> Result<()> {
        let page = self.sheets[at].place.read()?;
        let place = Place::Disk(Spilled::write(&postcard::to_stdvec(&*page)?)?.into());
        self.frozen.upgrade().iter().for_each(|frozen| frozen.follow(at, &page, &place));
        self.bytes -= weight(&page);
        self.sheets[at].place = place;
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

fn weight<V>(page: &Page<V>) -> usize {
    size_of_val(&page[..]) + page.iter().flatten().map(|entry| entry.heap_bytes).sum::<usize>()
}
