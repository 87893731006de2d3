//! The files that a table's `path` stands for.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use glob::{MatchOptions, Pattern, PatternError};
use isobar_dataflow::Error;

use super::store::{Bucket, Store};

/// A file, every file under a folder, or the same for each match of a glob. In the order of their names.
/// `None` if there is nothing at the path, not even an empty folder.
pub fn files_at(path: &str, store: &Store) -> Result<Option<Vec<PathBuf>>, Error> {
    let path = path.strip_suffix("/**").unwrap_or(path);
    let roots = match store {
        _ if store.size(path.as_ref())?.is_some() => vec![path.into()],
        Store::Disk => matches(path)?,
        Store::Bucket(bucket) => objects(path.trim_end_matches('/'), bucket)?,
    };
    if roots.is_empty() {
        return Ok(None);
    }
    let mut files = BTreeSet::new();
    for root in roots {
        list(&root, &mut files).map_err(|error| format!("cannot list {}: {error}", root.display()))?;
    }
    Ok(Some(files.into_iter().collect()))
}

/// A bucket has no folders, so the pattern is tried on each object and on each folder that its name implies.
fn objects(pattern: &str, bucket: &Bucket) -> Result<Vec<PathBuf>, Error> {
    let plain =
        Vec::from_iter(pattern.split('/').take_while(|name| !name.contains(['*', '?', '[']))).join("/");
    let glob = Pattern::new(pattern).map_err(|error| invalid(pattern, &error))?;
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let is_wanted = |path: &PathBuf| {
        path.ancestors().any(|it| glob.matches_path_with(it, options)) && is_shown(path, pattern)
    };
    Ok(bucket.list(plain.as_ref())?.into_iter().filter(is_wanted).collect())
}

fn invalid(pattern: &str, error: &PatternError) -> String {
    format!("the path '{pattern}' is not a valid glob: {error}")
}

fn matches(pattern: &str) -> Result<Vec<PathBuf>, String> {
    let found = glob::glob(pattern).map_err(|error| invalid(pattern, &error))?;
    let found: Vec<_> = found.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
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
fn list(path: &Path, files: &mut BTreeSet<PathBuf>) -> io::Result<()> {
    if !path.is_dir() {
        files.insert(path.to_owned());
        return Ok(());
    }
    for entry in fs::read_dir(path)? {
        let child = entry?.path();
        if !(child.file_name().is_some_and(is_hidden) || (child.is_symlink() && child.is_dir())) {
            list(&child, files)?;
        }
    }
    Ok(())
}
