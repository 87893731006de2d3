//! A sink that writes a folder of files, exactly once. It keeps no file open, so it can move at any time.
//!
//! A task begins parts in the name of its first key group, and commits those of all its groups.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use arrow::array::ArrayRef;
use isobar_dataflow::{
    Batch, Bolt, Commit, Context, Error, Event, Gauge, Lineage, OutputStatus, Result, TaskInfo, Watermark,
};
use isobar_operator_state::{KeyGroup, KeyedState, State, Stored, spill};
use isobar_security::Sandbox;
use isobar_types::{Value, time};

use super::buffered_file::BufferedFile;
use super::overwrite::STAGED;
use super::partitions::shorten;
use super::parts::{self, Part, PartStatus, Parts};
use super::store::{Store, cannot_write};
use super::{FileFormat, Parameters, admit, compaction};

use crate::format::{OutputForm, TextFormat};

/// Buffered files are ended, the largest first, once they take this much memory together.
const MAX_BUFFER_BYTES: usize = 256 << 20;
/// The same in a process that is short of memory.
const MIN_BUFFER_BYTES: usize = 8 << 20;

/// The bolt. Plain text on a disk is appended to its part at once, and all else is buffered.
pub struct FileSink {
    table: Parameters,
    root: PathBuf,
    sandbox: Option<Sandbox>,
    store: Store,
    lineage: Lineage,
    /// By folder. They are no state, so they are ended before every checkpoint and move.
    buffers: BTreeMap<String, BufferedFile>,
    /// What the process has been told of their memory.
    counted_bytes: usize,
    /// Whether the latest barrier came after all input.
    has_ended: bool,
}

impl FileSink {
    pub fn open(table: Parameters, sandbox: Option<Sandbox>) -> Result<Self> {
        let root = table.real_path(sandbox.as_ref())?;
        Ok(Self {
            store: Store::of(&root)?,
            root: root.into(),
            table,
            sandbox,
            lineage: Lineage::default(),
            buffers: BTreeMap::new(),
            counted_bytes: 0,
            has_ended: false,
        })
    }

    /// Lets `work` edit the parts that this task adds to.
    fn with_own_parts(
        &mut self,
        state: &mut KeyedState<Parts>,
        work: impl FnOnce(&mut Self, &mut Parts) -> Result<()>,
    ) -> Result<()> {
        let group = state.first_group().expect("invariant: a task that gets rows has a key group");
        state.update_group(group, |parts| {
            if parts.is_vacant() {
                *parts = Parts::new(self.lineage.of_group(group), self.table.extension());
            }
            work(self, parts)
        })
    }

    /// Recovers each of its groups that has state or files, and leaves those of other tasks alone.
    fn recover(&self, state: &mut KeyedState<Parts>, output: OutputStatus) -> Result<()> {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for file in self.store.output_in(&self.root)? {
            if let Some(lineage) = parts::lineage_of(&file) {
                files.entry(lineage.to_owned()).or_default().push(file);
            }
        }
        if let Some(overwrite) = &self.table.overwrite {
            overwrite.check(&self.store, &self.root)?;
        }
        let occupied = state.occupied_groups();
        for group in state.groups() {
            let lineage = self.lineage.of_group(group);
            let own = files.remove(&lineage.id).unwrap_or_default();
            if occupied.contains(&group) || !own.is_empty() {
                state.update_group(group, |parts| {
                    if parts.extension.ends_with(STAGED) && parts.lineage.id != lineage.id {
                        return Err(Error::Final(
                            "INSERT OVERWRITE cannot go on from a savepoint; update the stopped job, or start afresh".into(),
                        ));
                    }
                    parts.recover(&self.store, &self.root, &own, &lineage, output, &self.table.extension())
                })?;
            }
        }
        output.check(&self.root.display().to_string())
    }

    /// Writes those `rows` of the batch that belong in one folder.
    fn write(&mut self, parts: &mut Parts, folder: &str, batch: &Batch, mut rows: &[u32]) -> Result<()> {
        let (folder, whole_names) = shorten(folder);
        let folder = folder.as_str();
        for (path, name) in whole_names.into_iter().map(|(path, name)| (self.root.join(path), name)) {
            if self.store.size(&path)? != Some(name.len() as u64) {
                admit(self.sandbox.as_ref(), &path)?;
                self.store.put(&path, name.into())?;
                self.store.sync(&path)?;
            }
        }
        if let Some(success) = &self.table.success {
            success.note_rows(folder, &mut parts.unmarked)?;
        }
        if let FileFormat::Text(format) = &self.table.format
            && !self.table.is_buffered(&self.store)
        {
            while !rows.is_empty() {
                rows = self.append(format, parts, folder, batch, rows)?;
            }
            return Ok(());
        }
        let mut buffer = self.buffers.remove(folder).map_or_else(|| BufferedFile::new(&self.table), Ok)?;
        let rows = batch.take(rows.to_vec())?;
        buffer.add(&self.table, &rows, self.stored(&rows))?;
        if buffer.size() >= self.table.file_bytes {
            return self.end_buffer(parts, folder, buffer);
        }
        self.buffers.insert(folder.to_owned(), buffer);
        Ok(())
    }

    /// The columns that are not partitions.
    fn stored(&self, batch: &Batch) -> Vec<ArrayRef> {
        let columns = batch.columns.iter().enumerate();
        columns
            .filter(|(at, _)| !self.table.partitions.has_place(*at))
            .map(|(_, column)| column.clone())
            .collect()
    }

    fn end_buffer(&self, parts: &mut Parts, folder: &str, buffer: BufferedFile) -> Result<()> {
        let bytes = buffer.finish(&self.table)?;
        let path = parts.add_whole(&self.root, folder, bytes.len(), PartStatus::Full);
        admit(self.sandbox.as_ref(), &path).and_then(|()| self.store.put(&path, bytes))
    }

    /// Ends the largest until the others take no more than `kept` bytes.
    fn end_buffers(&mut self, parts: &mut Parts, kept: usize) -> Result<()> {
        let mut buffers = Vec::from_iter(std::mem::take(&mut self.buffers));
        buffers.sort_by_key(|(_, buffer)| buffer.memory());
        let mut memory = 0;
        for (folder, buffer) in buffers {
            memory += buffer.memory();
            if memory < kept {
                self.buffers.insert(folder, buffer);
            } else {
                self.end_buffer(parts, &folder, buffer)?;
            }
        }
        self.count_buffers();
        Ok(())
    }

    /// Returns by how much the process is over its share of memory for state, which includes the buffers.
    fn count_buffers(&mut self) -> usize {
        let memory = self.buffers.values().map(BufferedFile::memory).sum();
        spill::recount(std::mem::replace(&mut self.counted_bytes, memory), memory)
    }

    /// Writes as many of `rows` as fit in the folder's open part, and returns the others.
    fn append<'a>(
        &self,
        format: &TextFormat,
        parts: &mut Parts,
        folder: &str,
        batch: &Batch,
        mut rows: &'a [u32],
    ) -> Result<&'a [u32]> {
        let at = parts.open_in(folder, time::now());
        let path = parts.hidden_path(&self.root, &parts.list[at]);
        let part = &mut parts.list[at];
        let is_new = part.bytes == 0;
        let mut text = String::new();
        if is_new {
            admit(self.sandbox.as_ref(), &path)?;
            fs::create_dir_all(self.root.join(folder)).map_err(cannot_write(&path))?;
            text = format.heading()?;
        }
        let stored = self.stored(batch);
        while part.stage == PartStatus::Open
            && let [row, others @ ..] = rows
        {
            let row = *row as usize;
            format.encode(
                OutputForm::AsFlink,
                batch.kind(row),
                stored.iter().map(|column| Value::at(column, row)),
                &mut text,
            )?;
            rows = others;
            if part.bytes + text.len() as u64 >= self.table.file_bytes {
                part.stage = PartStatus::Full;
            }
        }
        part.bytes += text.len() as u64;
        let file = File::options().append(true).create_new(is_new).open(&path);
        file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(cannot_write(&path))?;
        Ok(rows)
    }

    /// Ends the parts that are old enough, and returns every file and folder that must reach the disk.
    fn prepare(&self, parts: &mut Parts, closing: bool, watermark: Watermark) -> Result<BTreeSet<PathBuf>> {
        if let Some(success) = &self.table.success {
            success.find_complete(&mut parts.unmarked, watermark);
        }
        let complete = parts.unmarked.complete.clone();
        let old = time::now() - self.table.file_age.as_micros() as i64;
        let is_due = |part: &Part| closing || part.opened_at <= old || complete.contains(&part.folder);
        if self.table.compacts && self.table.is_buffered(&self.store) {
            compaction::merge_due(&self.table, &self.store, &self.root, parts, is_due)?;
        } else {
            for part in parts.list.iter_mut().filter(|part| part.stage == PartStatus::Full || is_due(part)) {
                part.stage = PartStatus::Pending;
            }
        }
        let files: Vec<_> = parts.list.iter().map(|part| parts.hidden_path(&self.root, part)).collect();
        let paths =
            files.iter().flat_map(|file| file.ancestors().take_while(|path| path.starts_with(&self.root)));
        Ok(paths.map(Path::to_owned).collect())
    }

    /// Every task has committed, so the old files can go if the input has ended, and partitions can be marked.
    fn announce(&self, state: &mut KeyedState<Parts>) -> Result<()> {
        match &self.table.overwrite {
            Some(_) if !self.has_ended => return Ok(()),
            Some(overwrite) if state.owns(KeyGroup::FIRST) => {
                overwrite.swap(&self.store, &self.root, &self.lineage, self.sandbox.as_ref())?;
            }
            _ => {}
        }
        let Some(success) = &self.table.success else { return Ok(()) };
        for_each_group(state, |parts| success.write(&self.store, &self.root, &mut parts.unmarked))
    }
}

impl Drop for FileSink {
    fn drop(&mut self) {
        spill::recount(self.counted_bytes, 0);
    }
}

impl Bolt for FileSink {
    type Entry = Parts;

    fn open(&mut self, task_info: TaskInfo) -> Result<Option<Gauge>> {
        self.lineage = task_info.lineage;
        Ok(None)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<Parts>) -> Result<()> {
        let folders = self.table.partitions.folders(&batch);
        context.effects.count_written(batch.rows as u64);
        self.with_own_parts(context.state, |sink, parts| {
            for (folder, rows) in &folders {
                sink.write(parts, folder, &batch, rows)?;
            }
            let most = if sink.count_buffers() > 0 { MIN_BUFFER_BYTES } else { MAX_BUFFER_BYTES };
            if sink.counted_bytes > most { sink.end_buffers(parts, sink.counted_bytes / 2) } else { Ok(()) }
        })
    }

    fn on_event(&mut self, event: Event, context: &mut Context<Parts>) -> Result<()> {
        let Context { state, effects, watermark, .. } = context;
        match event {
            Event::Recover(output) => self.recover(state, output),
            Event::Prepare { closing } => {
                // Whoever marks a partition cannot know whether other groups still have files open in it.
                let is_shared =
                    state.occupied_groups().len() > 1 || state.groups().len() < state.key_groups().count();
                self.has_ended = *watermark == Watermark::END;
                let closing = closing || self.has_ended || (is_shared && self.table.success.is_some());
                let mut paths = BTreeSet::new();
                let mut has_output = false;
                for_each_group(state, |parts| {
                    paths.append(&mut self.prepare(parts, closing, *watermark)?);
                    has_output |= parts.list.iter().any(|part| part.stage == PartStatus::Pending);
                    Ok(())
                })?;
                effects.set_has_output(has_output);
                let store = self.store.clone();
                effects.flush(Box::new(move || paths.iter().try_for_each(|path| store.sync(path))));
                Ok(())
            }
            Event::Commit => for_each_group(state, |parts| parts.commit(&self.store, &self.root)),
            Event::Announce => self.announce(state),
            Event::Settle if !self.buffers.is_empty() => {
                self.with_own_parts(state, |sink, parts| sink.end_buffers(parts, 0))
            }
            Event::Settle | Event::HandOver | Event::Close => Ok(()),
        }
    }
}

fn for_each_group(
    state: &mut KeyedState<Parts>,
    mut work: impl FnMut(&mut Parts) -> Result<()>,
) -> Result<()> {
    state.occupied_groups().into_iter().try_for_each(|group| state.update_group(group, &mut work))
}
