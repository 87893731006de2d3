//! The files that a table's `path` stands for.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// A file, every file under a folder, or the same for each match of a glob. In the order of their names.
pub fn files_at(path: &str) -> Result<Vec<PathBuf>, String> {
    let path = path.strip_suffix("/**").unwrap_or(path);
    let roots = if Path::new(path).exists() { vec![path.into()] } else { matches(path)? };
    if roots.is_empty() {
        return Err(format!(
            "there is no file at '{path}'; check the table's 'path', which starts at the current directory"
        ));
    }
    let mut files = BTreeSet::new();
    for root in roots {
        list(&root, &mut files).map_err(|error| format!("cannot list {}: {error}", root.display()))?;
    }
    Ok(files.into_iter().collect())
}

/// A hidden name counts only if the pattern spells out its first character.
fn matches(pattern: &str) -> Result<Vec<PathBuf>, String> {
    let found =
        glob::glob(pattern).map_err(|error| format!("the path '{pattern}' is not a valid glob: {error}"))?;
    let found: Vec<_> = found.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    let hidden_names = |path: &Path| path.iter().filter(|name| is_hidden(name) && *name != ".").count();
    Ok(found.into_iter().filter(|path| hidden_names(path) <= hidden_names(Path::new(pattern))).collect())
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
