//! A sink that writes a folder of files, exactly once. It keeps no file open, so it can move at any time.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use isobar_dataflow::{Batch, Bolt, Context, Event, Result, Sandbox, Value, Watermark, time};
use isobar_operator_state::Key;

use super::parts::{Parts, Stage, cannot_write, sync};
use super::{Parameters, admit};

pub struct FileSink {
    table: Parameters,
    root: PathBuf,
    sandbox: Option<Sandbox>,
}

impl FileSink {
    pub fn open(table: Parameters, sandbox: Option<Sandbox>) -> Result<Self> {
        Ok(Self { root: table.real_path(sandbox.as_ref())?.into(), table, sandbox })
    }

    /// Writes as many of `rows` as fit in the folder's open part, and returns the others.
    fn append<'a>(
        &self,
        parts: &mut Parts,
        folder: &str,
        batch: &Batch,
        mut rows: &'a [usize],
    ) -> Result<&'a [usize]> {
        let Parameters { format, partitions, file_bytes, .. } = &self.table;
        self.table.success.iter().try_for_each(|success| success.note_rows(folder, &mut parts.unmarked))?;
        let at = parts.open_in(folder, time::now());
        let (path, part) = (parts.hidden_path(&self.root, &parts.list[at]), &mut parts.list[at]);
        let (is_new, mut text) = (part.bytes == 0, String::new());
        if is_new {
            admit(self.sandbox.as_ref(), &path)?;
            fs::create_dir_all(self.root.join(folder)).map_err(cannot_write(&path))?;
            text = format.heading()?;
        }
        let stored: Vec<_> =
            batch.columns.iter().enumerate().filter(|(at, _)| !partitions.has_place(*at)).collect();
        while let (Stage::Open, [row, others @ ..]) = (part.stage, rows) {
            format.encode(stored.iter().map(|(_, column)| Value::at(column, *row)), &mut text)?;
            rows = others;
            if part.bytes + text.len() as u64 >= *file_bytes {
                part.stage = Stage::Full;
            }
        }
        part.bytes += text.len() as u64;
        let file = File::options().append(true).create_new(is_new).open(&path);
        file.and_then(|mut file| file.write_all(text.as_bytes())).map_err(cannot_write(&path))?;
        Ok(rows)
    }

    /// Ends the parts that are old enough, and returns every file and folder that must reach the disk.
    fn prepare(&self, parts: &mut Parts, closing: bool, watermark: Watermark) -> BTreeSet<PathBuf> {
        self.table.success.iter().for_each(|success| success.find_complete(&mut parts.unmarked, watermark));
        let complete = &parts.unmarked.complete;
        let old = time::now() - self.table.file_age.as_micros() as i64;
        let ending = parts.list.iter_mut().filter(|part| {
            closing || part.stage == Stage::Full || part.opened_at <= old || complete.contains(&part.folder)
        });
        ending.for_each(|part| part.stage = Stage::Pending);
        let files: Vec<_> = parts.list.iter().map(|part| parts.hidden_path(&self.root, part)).collect();
        files
            .iter()
            .flat_map(|file| file.ancestors().take_while(|it| it.starts_with(&self.root)))
            .map(Path::to_owned)
            .collect()
    }
}

/// The sink's one entry. Its group is the first, whose owner gets the rows of a global grouping.
fn only_key() -> Key<'static> {
    Key::new(b"")
}

impl Bolt for FileSink {
    type Entry = Parts;

    fn process(&mut self, batch: Batch, context: &mut Context<Parts>) -> Result<()> {
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        (0..batch.rows).for_each(|row| {
            folders.entry(self.table.partitions.folder_of(&batch, row)).or_default().push(row)
        });
        for (folder, rows) in &folders {
            let mut rows = rows.as_slice();
            while !rows.is_empty() {
                rows = context.state.update(only_key(), |parts| self.append(parts, folder, &batch, rows))?;
            }
        }
        context.effects.written_rows += batch.rows as u64;
        Ok(())
    }

    fn on_event(&mut self, event: Event, context: &mut Context<Parts>) -> Result<()> {
        let Context { state, effects, watermark, .. } = context;
        match event {
            Event::Recover(lineage) => {
                state.update(only_key(), |parts| parts.recover(&self.root, lineage, self.table.format.name()))
            }
            Event::Prepare { closing } => {
                let paths = state.update(only_key(), |parts| self.prepare(parts, closing, *watermark));
                effects.flushes.push(Box::new(move || paths.iter().try_for_each(|path| sync(path))));
                Ok(())
            }
            Event::Commit => state.update(only_key(), |parts| {
                parts.commit(&self.root)?;
                self.table
                    .success
                    .iter()
                    .try_for_each(|success| success.write(&self.root, &mut parts.unmarked))
            }),
            Event::Settle | Event::Close => Ok(()),
        }
    }
}
