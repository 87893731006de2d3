//! The `.proto` text that a table gives or names, with all that it imports.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path};

use isobar_security::Sandbox;
use serde::{Deserialize, Serialize};

use super::{options, schema};
use crate::format::registry::Reference;
use crate::{Options, Planned};

/// Of one file.
const MAX_BYTES: u64 = 4 << 20;

/// A schema's files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sources {
    /// Of the main one, for messages.
    pub name: String,
    pub text: String,
    /// Each after those that it imports itself.
    pub imports: Vec<Reference>,
}

impl Sources {
    /// `None` if the table has no schema.
    pub fn plan(options: &mut Options) -> Planned<Option<Self>> {
        match (options.get(&options::SCHEMA)?, options.get(&options::SCHEMA_FILE)?) {
            (None, None) => Ok(None),
            (Some(text), None) => Ok(Some(Self::of_text(text))),
            (None, Some(path)) => Self::load(Path::new(&path), options.sandbox)
                .map(Some)
                .map_err(|why| options.error(&options::SCHEMA_FILE, why)),
            (Some(_), Some(_)) => {
                Err(options.error(&options::SCHEMA, "give the schema's text or its file, and not both"))
            }
        }
    }

    /// It can import only what is built in.
    pub fn of_text(text: String) -> Self {
        Self { name: schema::UNNAMED.into(), text, imports: Vec::new() }
    }

    fn load(path: &Path, sandbox: Option<&Sandbox>) -> Result<Self, String> {
        let text = read(path, sandbox)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut loader = Loader { main: path, sandbox, seen: HashSet::new(), imports: Vec::new() };
        loader.add_imports_of(&text)?;
        Ok(Self { name, text, imports: loader.imports })
    }
}

struct Loader<'a> {
    main: &'a Path,
    sandbox: Option<&'a Sandbox>,
    seen: HashSet<String>,
    imports: Vec<Reference>,
}

impl Loader<'_> {
    /// Each is looked for in the main file's folder, and then in those above it. The compiler tells of one that is missing.
    fn add_imports_of(&mut self, text: &str) -> Result<(), String> {
        for name in schema::imports_of(text) {
            let is_relative = Path::new(&name).components().all(|part| matches!(part, Component::Normal(_)));
            if !is_relative || schema::is_built_in(&name) || !self.seen.insert(name.clone()) {
                continue;
            }
            let is_admitted = |path: &Path| self.sandbox.is_none_or(|sandbox| sandbox.admit(path).is_ok());
            let mut paths = self.main.ancestors().skip(1).map(|folder| folder.join(&name));
            if let Some(path) = paths.find(|path| is_admitted(path) && path.is_file()) {
                let text = read(&path, self.sandbox)?;
                self.add_imports_of(&text)?;
                self.imports.push(Reference { name, text });
            }
        }
        Ok(())
    }
}

fn read(path: &Path, sandbox: Option<&Sandbox>) -> Result<String, String> {
    if let Some(sandbox) = sandbox {
        sandbox.admit(path).map_err(|refusal| refusal.to_string())?;
    }
    let unreadable = |error| format!("cannot read {}: {error}", path.display());
    let file = fs::metadata(path).map_err(unreadable)?;
    if !file.is_file() || file.len() > MAX_BYTES {
        return Err(format!("{} must be a .proto file of at most {} MiB", path.display(), MAX_BYTES >> 20));
    }
    Ok(encoding_rs::UTF_8.decode(&fs::read(path).map_err(unreadable)?).0.into_owned())
}
