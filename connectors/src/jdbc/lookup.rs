//! Appends to each row the table's rows with its key. One statement asks for all the keys of a batch.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ListArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::Field;
use isobar_dataflow::{
    Batch, Bolt, Context, Emit, Event, Gauge, Keys, Result, ServiceStatus, TaskInfo, Wait,
};
use isobar_security::Sandbox;
use isobar_types::column;
use lru::LruCache;
use serde::{Deserialize, Serialize};

use super::Parameters;
use super::database::Reader;
use super::options::{AFTER_ACCESS, AFTER_WRITE, CACHE, CACHE_KEYS, CACHE_MISSES, OLDER_CACHE_KEYS};
use crate::format::{MessageFormat, Payloads};
use crate::{Options, Planned};

/// How long the older options keep a key, unless they say.
const OLDER_TTL: Duration = Duration::from_secs(10);

/// How many keys each executor remembers, and for how long.
#[derive(Clone, Serialize, Deserialize)]
pub struct Caching {
    pub keys: NonZeroUsize,
    after_write: Option<Duration>,
    after_access: Option<Duration>,
    keeps_misses: bool,
}

impl Caching {
    /// Flink's older options turn the cache on by themselves.
    pub fn plan(options: &mut Options) -> Planned<Option<Self>> {
        let is_on = options.get(&CACHE)?;
        let older_keys = options
            .get(&OLDER_CACHE_KEYS)?
            .and_then(|keys| usize::try_from(keys).ok())
            .filter(|keys| *keys > 0);
        let keys = match (options.given(&CACHE_KEYS), older_keys) {
            (None, Some(keys)) => keys,
            _ => options.value(&CACHE_KEYS)?,
        };
        let after_write = options.get(&AFTER_WRITE)?.or(older_keys.map(|_| OLDER_TTL));
        let after_access = options.get(&AFTER_ACCESS)?;
        let keeps_misses = options.value(&CACHE_MISSES)?;
        let keys = NonZeroUsize::new(keys).filter(|_| is_on.unwrap_or(older_keys.is_some()));
        Ok(keys.map(|keys| Self { keys, after_write, after_access, keeps_misses }))
    }
}

/// Each as JSON.
type Rows = Arc<[String]>;

struct Cached {
    rows: Rows,
    written: Instant,
    accessed: Instant,
}

/// The bolt. Its cache is no state, so it starts empty after a move.
pub struct Lookup {
    table: Parameters,
    /// The positions of the key in a batch, and in the table.
    probes: Vec<usize>,
    key: Vec<usize>,
    format: MessageFormat,
    sandbox: Option<Sandbox>,
    service_status: Arc<ServiceStatus>,
    reader: Option<Box<dyn Reader>>,
    /// By the encoding of keys.
    cache: LruCache<Vec<u8>, Cached>,
}

impl Lookup {
    pub fn new((table, keys): (Parameters, Vec<(usize, usize)>), sandbox: Option<Sandbox>) -> Self {
        let (probes, key) = keys.into_iter().unzip();
        let format = MessageFormat::json(table.columns.clone(), (0..table.columns.len()).collect());
        Self {
            table,
            probes,
            key,
            format,
            sandbox,
            service_status: Arc::default(),
            reader: None,
            cache: LruCache::unbounded(),
        }
    }

    /// The rows of each key, from the cache or else from the database. Each key comes with a row that has it.
    fn rows_of(&mut self, batch: &Batch, keys: &[(&[u8], usize)]) -> Result<Vec<Rows>> {
        let now = Instant::now();
        let mut known = Vec::from_iter(keys.iter().map(|(key, _)| self.cached(key, now)));
        let missing = Vec::from_iter((0..keys.len()).filter(|at| known[*at].is_none()));
        if !missing.is_empty() {
            let rows = Vec::from_iter(missing.iter().map(|at| keys[*at].1));
            let fetched = self.service_status.clone().retry_while_unavailable(|| self.fetch(batch, &rows))?;
            for (at, rows) in missing.into_iter().zip(fetched) {
                self.remember(keys[at].0, known[at].insert(rows.into()), now);
            }
        }
        Ok(known.into_iter().flatten().collect())
    }

    /// A connection that fails is dropped.
    fn fetch(&mut self, batch: &Batch, keys: &[usize]) -> Result<Vec<Vec<String>>> {
        let open = || self.table.database.reader(&self.table, self.sandbox.as_ref());
        let mut reader = self.reader.take().map_or_else(open, Ok)?;
        let probes = Vec::from_iter(self.probes.iter().map(|at| batch.columns[*at].clone()));
        let found = reader.look_up(&self.table, &self.key, &probes, keys)?;
        self.reader = Some(reader);
        Ok(found)
    }

    /// `None` unless the key is in the cache and has not expired.
    fn cached(&mut self, key: &[u8], now: Instant) -> Option<Rows> {
        let (caching, cached) = self.table.caching.as_ref().zip(self.cache.get_mut(key))?;
        let lasts = |since: Instant, limit: Option<Duration>| limit.is_none_or(|limit| now - since < limit);
        let is_fresh =
            lasts(cached.written, caching.after_write) && lasts(cached.accessed, caching.after_access);
        is_fresh.then(|| {
            cached.accessed = now;
            cached.rows.clone()
        })
    }

    fn remember(&mut self, key: &[u8], rows: &Rows, now: Instant) {
        if let Some(caching) =
            self.table.caching.as_ref().filter(|caching| caching.keeps_misses || !rows.is_empty())
        {
            self.cache.put(key.to_vec(), Cached { rows: rows.clone(), written: now, accessed: now });
            if self.cache.len() > caching.keys.get() {
                self.cache.pop_lru();
            }
        }
    }
}

impl Bolt for Lookup {
    type Entry = ();
    const TAKES_DICTIONARIES: bool = true;

    fn open(&mut self, task_info: TaskInfo) -> Result<Option<Gauge>> {
        self.service_status = task_info.service_status;
        Ok(None)
    }

    fn process(&mut self, mut batch: Batch, context: &mut Context<()>) -> Result<()> {
        let keys = Keys::encode(self.probes.iter().map(|at| &batch.columns[*at]), batch.rows);
        let by_key = keys.rows_by_key();
        let distinct = Vec::from_iter(by_key.iter().map(|(key, rows)| (key.bytes, rows[0] as usize)));
        // Each key's rows are decoded once, and then copied for each row that has it.
        let mut payloads = Payloads::default();
        let mut matches = vec![0..0; batch.rows];
        let mut count = 0;
        for (found, (_, rows)) in self.rows_of(&batch, &distinct)?.iter().zip(by_key.iter()) {
            for row in found.iter() {
                payloads.push(Some(row.as_bytes()));
            }
            for row in rows {
                matches[*row as usize] = count..count + found.len() as u32;
            }
            count += found.len() as u32;
        }
        let found = self.format.decode(&payloads, &self.service_status)?;
        if let Some(problem) = found.problems.values().next() {
            return Err(format!("{}{problem}", self.table.name()).into());
        }
        let rows = column::from_fields(
            &self.table.columns,
            found.batch.columns,
            NullBuffer::new_valid(found.batch.rows),
        );
        let rows = arrow::compute::take(
            &rows,
            &UInt32Array::from_iter_values(matches.iter().cloned().flatten()),
            None,
        )?;
        let element = Field::new_list_field(rows.data_type().clone(), true).into();
        let offsets = OffsetBuffer::from_lengths(matches.iter().map(ExactSizeIterator::len));
        batch.columns.push(Arc::new(ListArray::new(element, offsets, rows, None)));
        context.effects.add_idle(self.service_status.take_outage());
        context.effects.emit(batch);
        Ok(())
    }

    fn on_event(&mut self, event: Event, _: &mut Context<()>) -> Result<()> {
        if matches!(event, Event::Close) {
            self.reader = None;
        }
        Ok(())
    }
}
