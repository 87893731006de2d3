//! Input that arrives in its own time. Each row is given as soon as its line is complete.

use std::io::{self, ErrorKind, Read};
use std::sync::mpsc::{self, Receiver, SyncSender};

use isobar_dataflow::{Reading, Result, Spout, Wake};

use crate::format::{Cutter, PIECE_BYTES, Piece};

/// What a pipe holds on Linux.
const READ_BYTES: usize = 64 << 10;

/// Opens the input, which may block.
pub type Open = Box<dyn FnOnce() -> io::Result<Box<dyn Read + Send>> + Send>;
/// One read's bytes. None at all is the end.
type Arrival = io::Result<Vec<u8>>;

/// A spout of text that can be read only once, and has no positions.
pub struct Pipe {
    cutter: Cutter,
    /// Taken by the first read.
    unopened: Option<(Open, SyncSender<Arrival>)>,
    reads: Receiver<Arrival>,
    ended: bool,
}

impl Pipe {
    pub fn new(cutter: Cutter, open: Open) -> Self {
        let (sender, reads) = mpsc::sync_channel(PIECE_BYTES / READ_BYTES);
        Self { cutter, unopened: Some((open, sender)), reads, ended: false }
    }
}

/// Gives `deliver` each read until the end, or until it wants no more.
fn read_to_end(open: Open, deliver: impl Fn(Arrival) -> bool) -> io::Result<()> {
    let mut input = open()?;
    let mut buffer = vec![0; READ_BYTES];
    loop {
        match input.read(&mut buffer) {
            Ok(length) if deliver(Ok(buffer[..length].to_vec())) && length > 0 => {}
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            last => return last.map(drop),
        }
    }
}

fn reading_of(piece: Piece) -> Reading {
    Reading::Chunk(Box::new(|| Ok(piece.decode()?.0)))
}

impl Spout for Pipe {
    fn read(&mut self, _: usize, wake: &Wake) -> Result<Reading> {
        if let Some((open, sender)) = self.unopened.take() {
            let wake = wake.clone();
            let deliver = move |bytes| sender.send(bytes).inspect(|()| wake()).is_ok();
            // Opening and reading block, so they get a thread of their own and no executor's.
            std::thread::spawn(move || read_to_end(open, &deliver).map_err(|error| deliver(Err(error))));
        }
        while !self.ended {
            let arrived: Vec<_> = self.reads.try_iter().take(PIECE_BYTES / READ_BYTES).collect();
            if arrived.is_empty() {
                return Ok(Reading::Waiting);
            }
            for read in arrived {
                let bytes = read.map_err(|error| self.cutter.read_failed(&error))?;
                self.ended = bytes.is_empty();
                self.cutter.buffer.extend(bytes);
            }
            if !self.ended
                && let Some(piece) = self.cutter.cut(false)?
            {
                return Ok(reading_of(piece));
            }
        }
        Ok(self.cutter.cut(true)?.map_or(Reading::Ended, reading_of))
    }

    fn is_live(&self) -> bool {
        true
    }
}
