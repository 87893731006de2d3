//! The files that hold a checkpoint's keyed state: chunks end to end, which an [`Extent`] finds again.

use serde::{Deserialize, Serialize};

use crate::{GroupSet, KeyGroup, Result, State, Storage, TableSnapshot};

/// The folder that the files are in.
pub const FOLDER: &str = "state";
/// A file ends with the chunk that takes it to this size, so writing one takes little memory.
const FILE_BYTES: usize = 8 << 20;
/// A buffer that passes this size gets its whole room at once.
const SMALL_FILE_BYTES: usize = FILE_BYTES / 8;
/// That room, with some for the chunk that goes past the limit.
const BUFFER_BYTES: usize = FILE_BYTES + FILE_BYTES / 4;

/// Where one chunk is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// The key group whose table it belongs to.
    pub group: KeyGroup,
    /// The file's name in [`FOLDER`].
    pub file: String,
    /// The offset of its first byte.
    pub start: u64,
    /// The offset just past its last byte.
    pub end: u64,
}

/// What one task added to a checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Increment {
    /// The groups whose earlier chunks no longer count.
    pub rebased: GroupSet,
    /// The chunks that were written, in order.
    pub extents: Vec<Extent>,
}

impl Increment {
    /// Writes files whose names start with `stem`.
    pub fn write(storage: &Storage, stem: &str, snapshots: Vec<TableSnapshot>) -> Result<Self> {
        let mut increment = Self::default();
        let mut bytes = Vec::new();
        let mut files = 0;
        let name = |number: usize| format!("{stem}-{number}");
        for TableSnapshot { group, is_base, chunks } in snapshots {
            if is_base {
                increment.rebased.insert(group);
            }
            for chunk in chunks {
                let start = bytes.len() as u64;
                let chunk = chunk?;
                // Growing by doubling would hold three times a file's size at once.
                if bytes.len() + chunk.len() > SMALL_FILE_BYTES {
                    bytes.reserve_exact(chunk.len().max(BUFFER_BYTES - bytes.len()));
                }
                bytes.extend(chunk);
                increment.extents.push(Extent { group, file: name(files), start, end: bytes.len() as u64 });
                if bytes.len() >= FILE_BYTES {
                    storage.put(&path(&name(files)), std::mem::take(&mut bytes))?;
                    files += 1;
                }
            }
        }
        if !bytes.is_empty() {
            storage.put(&path(&name(files)), bytes)?;
        }
        Ok(increment)
    }

    /// Adds to a component's chunks, which stay oldest first.
    pub fn extend(self, extents: &mut Vec<Extent>) {
        extents.retain(|extent| !self.rebased.contains(&extent.group));
        extents.extend(self.extents);
    }
}

/// A file's name from the root of the job's storage.
pub fn path(file: &str) -> String {
    format!("{FOLDER}/{file}")
}

/// Loads the chunks of the groups that `state` owns, reading each file once.
pub fn restore(storage: &Storage, extents: &[Extent], state: &mut dyn State) -> Result<()> {
    let owned = state.groups();
    let wanted: Vec<_> = extents.iter().filter(|extent| owned.contains(&extent.group)).collect();
    let mut current_file = String::new();
    let mut chunks = wanted.chunk_by(|a, b| a.file == b.file).flat_map(|run| {
        let file = path(&run[0].file);
        let start = run[0].start;
        match storage.get(&file, Some(start..run[run.len() - 1].end)) {
            Ok(bytes) => {
                current_file = file;
                let chunk = |extent: &Extent| {
                    bytes[(extent.start - start) as usize..(extent.end - start) as usize].to_vec()
                };
                run.iter().map(|extent| Ok((extent.group, chunk(extent)))).collect()
            }
            Err(error) => {
                current_file.clear();
                vec![Err(error)]
            }
        }
    });
    let loaded = state.load(&mut chunks);
    loaded.map_err(|error| {
        if current_file.is_empty() { error } else { error.in_file(&storage.url_of(&current_file)) }
    })
}
