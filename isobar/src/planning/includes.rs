//! Joins a script and its `--init` files into one text, which a server can store, and finds a line's file again.

use std::path::Path;

use isobar_sql::pieces;

/// A line that starts so names the file of the lines after it.
const MARK: &str = "-- isobar: from ";

/// Each file's name and text. The last is the script.
pub fn join<'a>(files: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let part = |(name, text): (&str, &str)| {
        let is_unfinished = pieces(text).1.is_some();
        format!("{MARK}{}\n{}\n{}", label(name), text.trim_end(), if is_unfinished { ";\n" } else { "" })
    };
    files.map(part).collect()
}

/// The file that a line of the script called `name` came from, and its number there.
pub fn locate<'a>(name: &'a str, text: &'a str, line: usize) -> (&'a str, usize) {
    let before = text.lines().take(line - 1).zip(1..);
    match before.filter_map(|(text, number)| Some((text.strip_prefix(MARK)?, number))).last() {
        Some((file, mark)) => (if file == label(name) { name } else { file }, line - mark),
        None => (name, line),
    }
}

/// It has no folder, so that a script is the same from wherever it is applied.
fn label(name: &str) -> String {
    Path::new(name).file_name().unwrap_or_default().to_string_lossy().replace('\n', " ")
}
