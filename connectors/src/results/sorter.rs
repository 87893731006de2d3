//! Sorts more records than fit in memory: runs go to files with no name, and are merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use isobar_dataflow::{Error, Result};

/// Runs are merged into one when there are this many, since each holds a file open.
const MAX_RUNS: usize = 200;

/// Records in their order.
type Run = Box<dyn Iterator<Item = io::Result<Vec<u8>>>>;

/// Orders records by their bytes.
pub struct Sorter {
    records: Vec<Vec<u8>>,
    bytes: usize,
    run_bytes: usize,
    runs: Vec<Run>,
}

impl Sorter {
    /// It holds about `run_bytes` in memory.
    pub fn new(run_bytes: usize) -> Self {
        Self { records: Vec::new(), bytes: 0, run_bytes, runs: Vec::new() }
    }

    pub fn push(&mut self, record: Vec<u8>) -> Result<()> {
        self.bytes += size_of_val(&record) + record.len();
        self.records.push(record);
        if self.bytes >= self.run_bytes {
            let mut run = self.end_run();
            if self.runs.len() >= MAX_RUNS {
                run = merge(self.runs.drain(..).chain([run]).collect()).map_err(failed)?;
            }
            self.runs.push(store(run).map_err(failed)?);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
        let last = self.end_run();
        self.runs.push(last);
        Ok(merge(self.runs).map_err(failed)?.map(|record| record.map_err(failed)))
    }

    fn end_run(&mut self) -> Run {
        self.bytes = 0;
        self.records.sort_unstable();
        Box::new(std::mem::take(&mut self.records).into_iter().map(Ok))
    }
}

/// The same records, from a file.
fn store(run: Run) -> io::Result<Run> {
    let mut file = BufWriter::new(tempfile::tempfile()?);
    for record in run {
        let record = record?;
        file.write_all(&record.len().to_ne_bytes())?;
        file.write_all(&record)?;
    }
    let mut file = BufReader::new(file.into_inner()?);
    file.rewind()?;
    let mut next = move || {
        if file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut length = 0_usize.to_ne_bytes();
        file.read_exact(&mut length)?;
        let mut record = vec![0; usize::from_ne_bytes(length)];
        file.read_exact(&mut record).map(|()| Some(record))
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}

fn merge(mut runs: Vec<Run>) -> io::Result<Run> {
    let head =
        |run: &mut Run, at| io::Result::Ok(run.next().transpose()?.map(|record| Reverse((record, at))));
    let mut heads = BinaryHeap::new();
    for (at, run) in runs.iter_mut().enumerate() {
        heads.extend(head(run, at)?);
    }
    Ok(Box::new(std::iter::from_fn(move || {
        let Reverse((record, at)) = heads.pop()?;
        Some(head(&mut runs[at], at).map(|next| heads.extend(next)).map(|()| record))
    })))
}

fn failed(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    format!("cannot sort the results in {}: {error}; name another folder in TMPDIR", folder.display()).into()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn any_number_of_runs_comes_back_in_order() {
        let random = &mut StdRng::seed_from_u64(1);
        let mut record = |_| Vec::from_iter((0..random.random_range(0..4)).map(|_| random.random::<u8>()));
        let mut records = Vec::from_iter((0..2000).map(&mut record));
        let sorted = [100, 5000, usize::MAX].map(|run_bytes| {
            let mut sorter = Sorter::new(run_bytes);
            for record in &records {
                sorter.push(record.clone()).unwrap();
            }
            sorter.finish().unwrap().collect::<Result<Vec<_>>>().unwrap()
        });
        records.sort();
        assert!(sorted.iter().all(|result| *result == records));
    }
}
