//! A spout that reads standard input, and gives each row as soon as its line is complete.

use std::io::{self, ErrorKind, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};

use isobar_dataflow::{Operator, Reading, Result, SourcePlan, Spout, TableSpec, Wake};

use crate::format::{Cutter, Format, PIECE_BYTES};
use crate::{Options, Planned};

pub const KIND: &str = "stdin";
const READ_BYTES: usize = 64 << 10;

pub fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let format = Format::plan(table, wanted, options)?;
    Ok(SourcePlan {
        operator: Operator::new(KIND, &format),
        description: format!("read standard input as {}", format.name()),
        bounded: false,
        backlogged: false,
        skips_bad_rows: format.skips_bad_rows,
    })
}

/// Each read's bytes. None at all is the end.
type Reads = Receiver<io::Result<Vec<u8>>>;

pub struct Stdin {
    format: Format,
    cutter: Cutter,
    reads: Option<Reads>,
    ended: bool,
}

impl Stdin {
    pub fn new(format: Format) -> Self {
        Self {
            cutter: Cutter::new(&format, "standard input".into(), 0, false),
            format,
            reads: None,
            ended: false,
        }
    }

    /// A read blocks, so it gets a thread of its own and no executor's.
    fn listen(&self, wake: Wake) -> Result<Reads> {
        static TAKEN: AtomicBool = AtomicBool::new(false);
        if TAKEN.swap(true, Ordering::Relaxed) {
            return Err("two tables read standard input; declare one, and use it in both places"
                .to_owned()
                .into());
        }
        let (sender, reads) = mpsc::sync_channel(PIECE_BYTES / READ_BYTES);
        let mut input = self.format.transcode(Box::new(io::stdin()));
        std::thread::spawn(move || {
            let mut buffer = vec![0; READ_BYTES];
            loop {
                let read = match input.read(&mut buffer) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    read => read.map(|length| buffer[..length].to_vec()),
                };
                let more = read.as_ref().is_ok_and(|bytes| !bytes.is_empty());
                let wanted = sender.send(read).is_ok();
                wake();
                if !(more && wanted) {
                    return;
                }
            }
        });
        Ok(reads)
    }
}

impl Spout for Stdin {
    fn read(&mut self, _: usize, wake: &Wake) -> Result<Reading> {
        let reads = match &self.reads {
            Some(reads) => reads,
            None => self.reads.insert(self.listen(wake.clone())?),
        };
        while !self.ended {
            let arrived: Vec<_> = reads.try_iter().take(PIECE_BYTES / READ_BYTES).collect();
            if arrived.is_empty() {
                return Ok(Reading::Waiting);
            }
            for read in arrived {
                let bytes = read.map_err(|error| self.cutter.read_failed(&error))?;
                self.ended = bytes.is_empty();
                self.cutter.buffer.extend(bytes);
            }
            if let Some(decode) = self.cutter.cut(self.ended)? {
                return Ok(Reading::Chunk(decode));
            }
        }
        Ok(Reading::Ended)
    }
}
