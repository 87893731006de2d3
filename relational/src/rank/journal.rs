//! Makes the changes to one key's rows, and notes as much of them as the changelog needs.

use isobar_dataflow::{RowKind, encode_key};
use isobar_operator_state::{List, Runs};

use super::Rank;
use crate::rows::{Output, Packed, Row, emit_difference};

pub struct Journal<'a> {
    rank: &'a Rank,
    form: Form,
    /// The lowest position that has changed.
    changed_from: Option<usize>,
    /// By place: the old rows from the last within the limit down to that position. As a set: those that have left.
    old: Packed,
    /// As a set: the rows that have entered the result.
    new: Packed,
    /// A row's place, in the encoding of keys.
    place: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// Nothing is emitted until the window closes.
    Silent,
    /// Each place whose row changes is updated.
    ByPlace,
    /// Only the rows that enter or leave are emitted, however many others move.
    AsSet,
}

impl<'a> Journal<'a> {
    pub fn new(rank: &'a Rank) -> Self {
        let form = match rank.window_time {
            Some(_) => Form::Silent,
            None if rank.numbered || rank.limit == 1 => Form::ByPlace,
            None => Form::AsSet,
        };
        Self {
            rank,
            form,
            changed_from: None,
            old: Packed::default(),
            new: Packed::default(),
            place: Vec::new(),
        }
    }

    #[inline]
    pub fn insert(&mut self, list: &mut List, runs: &mut Runs, at: usize, row: Row) {
        self.copy_places(list, runs, at);
        list.insert(runs, at, &[&row.header(), row.key, row.values]);
        if let Some(first) = self.first_moved(at) {
            note(&mut self.new, list.get(runs, first));
            note(&mut self.old, list.get(runs, self.rank.limit));
        }
    }

    pub fn remove(&mut self, list: &mut List, runs: &mut Runs, at: usize) {
        self.copy_places(list, runs, at);
        if let Some(first) = self.first_moved(at) {
            note(&mut self.old, list.get(runs, first));
            note(&mut self.new, list.get(runs, self.rank.limit));
        }
        list.remove(runs, at..at + 1);
    }

    /// The first position in the result that a change at this one moves, if the result is a set.
    fn first_moved(&self, at: usize) -> Option<usize> {
        Some(at.max(self.rank.offset)).filter(|first| self.form == Form::AsSet && *first < self.rank.limit)
    }

    /// Copies the old rows that a change at this position is the first to move.
    #[inline]
    fn copy_places(&mut self, list: &List, runs: &mut Runs, at: usize) {
        if self.form != Form::ByPlace {
            return;
        }
        let copied = self.changed_from.unwrap_or(list.len().min(self.rank.limit));
        for position in (at..copied).rev() {
            note(&mut self.old, list.get(runs, position));
        }
        self.changed_from = Some(at.min(copied));
    }

    /// Emits the changes so far, and is then ready for the next key.
    #[inline]
    pub fn emit(&mut self, list: &List, runs: &mut Runs, output: &mut Output) {
        if let Some(from) = self.changed_from.take() {
            self.emit_places(from, list, runs, output);
        } else if self.old.len() > 0 {
            let [old, new] =
                [&self.old, &self.new].map(|rows| rows.iter().map(|row| Row::read(row).values).collect());
            emit_difference(old, new, output);
        } else if self.new.len() > 0 {
            let mut entered = Vec::from_iter(self.new.iter().map(Row::read));
            entered.sort_by_key(|row| row.key);
            for row in entered {
                output.push(RowKind::Insert, &[row.values]);
            }
        }
        self.old.clear();
        self.new.clear();
    }

    /// Emits the whole result.
    pub fn emit_all(rank: &Rank, list: &List, runs: &mut Runs, output: &mut Output) {
        Journal::new(rank).emit_places(0, list, runs, output);
    }

    #[inline]
    fn emit_places(&mut self, from: usize, list: &List, runs: &mut Runs, output: &mut Output) {
        let Rank { offset, limit, numbered, lifetime, .. } = *self.rank;
        // Under a time-to-live, what follows must hear that a key's one row is alive, even if it is the same.
        let repeats = limit == 1 && lifetime.ttl().is_some();
        let old_end = from + self.old.len();
        // A row past the limit renews its key too.
        let first = if repeats { 0 } else { from };
        for at in first.max(offset)..old_end.max(list.len().min(limit)) {
            self.place.clear();
            if numbered {
                encode_key(&(at as i64 + 1).into(), &mut self.place);
            }
            let new = list.get(runs, at);
            let old = if at < from { new } else { (at < old_end).then(|| self.old.get(old_end - 1 - at)) };
            let [old, new] = [old, new].map(|row| row.map(|row| Row::read(row).values));
            output.push_change(old, new, &self.place, repeats);
        }
    }
}

#[inline]
fn note(rows: &mut Packed, row: Option<&[u8]>) {
    if let Some(row) = row {
        rows.push(row);
    }
}
