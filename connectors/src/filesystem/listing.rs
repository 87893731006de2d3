//! The files that a table's `path` stands for.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use glob::{MatchOptions, Pattern, PatternError};
use isobar_dataflow::Error;

use super::file::FileEntry;
use super::store::{Bucket, Store};

/// A file, every file under a folder, or the same for each match of a glob. In the order of their names.
/// `None` if there is nothing at the path, not even an empty folder.
pub fn files_at(path: &str, store: &Store) -> Result<Option<Vec<FileEntry>>, Error> {
    let path = path.strip_suffix("/**").unwrap_or(path);
    let mut files = BTreeMap::new();
    if let Store::Bucket(bucket) = store {
        let objects = objects(path.trim_end_matches('/'), bucket)?;
        let is_there = !objects.is_empty();
        // An object with nothing in it has no rows, and is mostly the marker of a folder.
        files.extend(
            objects.into_iter().filter(|object| object.size > 0).map(|object| (object.path.clone(), object)),
        );
        return Ok(is_there.then(|| files.into_values().collect()));
    }
    let roots = if Path::new(path).exists() { vec![path.into()] } else { matches(path)? };
    for root in &roots {
        list(root, &mut files).map_err(|error| format!("cannot list {}: {error}", root.display()))?;
    }
    Ok((!roots.is_empty()).then(|| files.into_values().collect()))
}

/// What a reader of this folder would take. Its name is never a glob.
pub fn files_in(folder: &Path, store: &Store) -> Result<Vec<PathBuf>, Error> {
    if let Store::Bucket(bucket) = store {
        let is_shown =
            |path: &PathBuf| path.strip_prefix(folder).is_ok_and(|below| !below.iter().any(is_hidden));
        return Ok(bucket.list(folder)?.into_iter().map(|object| object.path).filter(is_shown).collect());
    }
    let mut files = BTreeMap::new();
    list(folder, &mut files).map_err(|error| format!("cannot list {}: {error}", folder.display()))?;
    Ok(files.into_keys().collect())
}

/// Whether the path is a glob, and the folder that it starts from is there.
pub fn is_glob_in_folder(path: &str) -> bool {
    let plain = plain_start(path);
    plain != path && Path::new(".").join(plain).is_dir()
}

/// The files in a folder on a disk, hidden ones too.
pub fn neighbours(folder: &Path) -> Vec<FileEntry> {
    let entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| {
            Some(FileEntry::on_disk(&folder.join(entry.file_name()), &entry.metadata().ok()?))
        })
        .collect()
}

/// The folders before the first that has a wildcard.
fn plain_start(pattern: &str) -> String {
    Vec::from_iter(pattern.split('/').take_while(|name| !name.contains(['*', '?', '[']))).join("/")
}

/// A bucket has no folders, so the pattern is tried on each object and on each folder that its name implies.
fn objects(pattern: &str, bucket: &Bucket) -> Result<Vec<FileEntry>, Error> {
    if let Some(object) = bucket.find(pattern.as_ref())?.filter(|object| object.size > 0) {
        return Ok(vec![object]);
    }
    let glob = Pattern::new(pattern).map_err(|error| invalid(pattern, &error))?;
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let is_wanted = |FileEntry { path, .. }: &FileEntry| {
        path.ancestors().any(|ancestor| glob.matches_path_with(ancestor, options)) && is_shown(path, pattern)
    };
    Ok(bucket.list(plain_start(pattern).as_ref())?.into_iter().filter(is_wanted).collect())
}

fn invalid(pattern: &str, error: &PatternError) -> Error {
    Error::Failed(format!("the path '{pattern}' is not a valid glob: {error}"))
}

fn matches(pattern: &str) -> Result<Vec<PathBuf>, Error> {
    let found = glob::glob(pattern).map_err(|error| invalid(pattern, &error))?;
    let found: Vec<_> = found.collect::<Result<_, _>>().map_err(|error| Error::Failed(error.to_string()))?;
    Ok(found.into_iter().filter(|path| is_shown(path, pattern)).collect())
}

/// A hidden name counts only if the pattern spells out its first character.
fn is_shown(path: &Path, pattern: &str) -> bool {
    let hidden_names = |path: &Path| path.iter().filter(|name| is_hidden(name) && *name != ".").count();
    hidden_names(path) <= hidden_names(Path::new(pattern))
}

/// As in Flink, these are other programs' notes and unfinished files.
fn is_hidden(name: &OsStr) -> bool {
    name.to_string_lossy().starts_with(['.', '_'])
}

/// Does not follow a link to a folder below `path`, since it could lead in a circle.
fn list(path: &Path, files: &mut BTreeMap<PathBuf, FileEntry>) -> io::Result<()> {
    let mut add = || {
        let file = path.metadata()?;
        if !file.is_dir() {
            files.insert(path.to_owned(), FileEntry::on_disk(path, &file));
            return Ok(());
        }
        for entry in fs::read_dir(path)? {
            let child = entry?.path();
            if !(child.file_name().is_some_and(is_hidden) || (child.is_symlink() && child.is_dir())) {
                list(&child, files)?;
            }
        }
        io::Result::Ok(())
    };
    match add() {
        // It has gone since its folder was listed.
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(()),
        outcome => outcome,
    }
}
