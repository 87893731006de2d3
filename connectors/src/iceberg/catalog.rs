//! Where a table's current metadata is found, and replaced in one step: in a `rest` catalog, or in a `hadoop` one.

mod hadoop;
mod rest;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use isobar_dataflow::{Error, Result};
use isobar_security::{Sandbox, secrets};
use serde::Deserialize;

use super::Parameters;
use super::files::Files;
use super::metadata::{Metadata, Update};
use super::options::{CATALOG_CLASS, CATALOG_TYPE, CatalogType, URI, WAREHOUSE};
use super::partition::Spec;
use crate::{Options, Planned};

/// How long a writer waits for the committer to make the table.
const SET_UP_TIME: Duration = Duration::from_secs(10);

/// One table's entry in a catalog.
trait Entry: Send {
    /// `None` if there is no such table.
    fn load(&mut self) -> Result<Option<Loaded>>;

    /// Another writer may have been quicker.
    fn create(&mut self) -> Result<()>;

    /// Makes the updates, unless the table has changed since `base` was last loaded. After an error they may have been made.
    fn commit(&mut self, base: &Metadata, updates: &[Update]) -> Result<bool>;
}

struct Loaded {
    metadata: String,
    /// How to reach its files, perhaps with keys that soon expire.
    config: BTreeMap<String, String>,
}

/// A table as it was at one moment.
pub struct Table {
    pub metadata: Metadata,
    pub files: Files,
}

/// A job's table in its catalog.
pub struct Catalog {
    pub parameters: Parameters,
    sandbox: Option<Sandbox>,
    entry: Option<Box<dyn Entry>>,
    /// That of the table which it first found.
    uuid: Option<String>,
}

/// The catalog's type. A folder's path is made absolute, since the table's files are named by theirs.
pub fn plan(options: &mut Options, properties: &mut BTreeMap<String, String>) -> Planned<CatalogType> {
    let kind = options
        .get(&CATALOG_CLASS)?
        .or(options.get(&CATALOG_TYPE)?)
        .ok_or_else(|| options.missing(&CATALOG_TYPE))?;
    let needed = if kind == CatalogType::Rest { &URI } else { &WAREHOUSE };
    let place = properties.get_mut(needed.key).ok_or_else(|| options.missing(needed))?;
    if kind == CatalogType::Hadoop && !place.contains(':') && !place.contains(secrets::PREFIX) {
        let path = match options.sandbox {
            Some(sandbox) => sandbox.resolve(Path::new(place)).map_err(|why| options.error(needed, why))?,
            None => std::path::absolute(&place).map_err(|why| options.error(needed, why))?,
        };
        *place = path.display().to_string();
    }
    Ok(kind)
}

impl Catalog {
    pub fn new(parameters: Parameters, sandbox: Option<Sandbox>) -> Self {
        Self { parameters, sandbox, entry: None, uuid: None }
    }

    fn entry(&mut self) -> Result<&mut Box<dyn Entry>> {
        let open = || -> Result<Box<dyn Entry>> {
            Ok(match self.parameters.catalog {
                CatalogType::Rest => Box::new(rest::RestEntry::open(&self.parameters)?),
                CatalogType::Hadoop => {
                    Box::new(hadoop::HadoopEntry::open(&self.parameters, self.sandbox.clone())?)
                }
            })
        };
        let entry = self.entry.take().map_or_else(open, Ok)?;
        Ok(self.entry.insert(entry))
    }

    /// The table as it is now, for a writer. That leaves it to the committer to set the table up, since some catalogs make
    /// one twice if they are asked twice at once.
    pub fn load_when_set_up(&mut self) -> Result<Table> {
        let started = Instant::now();
        while started.elapsed() < SET_UP_TIME {
            match self.find()?.filter(|table| !self.lacks_spec(&table.metadata)) {
                Some(table) => return Ok(table),
                None => std::thread::sleep(started.elapsed() / 4 + Duration::from_millis(5)),
            }
        }
        self.load()
    }

    /// The table as it is now. At first it is made if it is not there. One that is upserted gets a spec for deletions.
    pub fn load(&mut self) -> Result<Table> {
        let mut found = self.find()?;
        if found.is_none() {
            self.entry()?.create()?;
            found = self.find()?;
        }
        if let Some(Table { metadata, .. }) = found.take_if(|table| self.lacks_spec(&table.metadata)) {
            let spec_id = metadata.partition_specs.iter().map(|spec| spec.spec_id + 1).max().unwrap_or(0);
            self.commit(&metadata, &[Update::AddSpec { spec: Spec { spec_id, fields: Vec::new() } }])?;
            found = self.find()?.filter(|table| !self.lacks_spec(&table.metadata));
        }
        found.ok_or_else(|| {
            Error::Unavailable(format!("the catalog has not set up {}", self.parameters.name()))
        })
    }

    fn lacks_spec(&self, metadata: &Metadata) -> bool {
        !self.parameters.key.is_empty() && metadata.unpartitioned_spec().is_none()
    }

    /// `None` if it is not there, and never was.
    fn find(&mut self) -> Result<Option<Table>> {
        let Some(Loaded { metadata, config }) = self.entry()?.load()? else {
            return if self.uuid.is_none() { Ok(None) } else { Err(self.replaced()) };
        };
        let metadata = parse(&metadata)
            .map_err(|why| Error::Final(format!("cannot write {}: {why}", self.parameters.name())))?;
        if *self.uuid.get_or_insert_with(|| metadata.table_uuid.clone()) != metadata.table_uuid {
            return Err(self.replaced());
        }
        Ok(Some(Table { metadata, files: Files::new(&self.parameters, &config, self.sandbox.clone())? }))
    }

    /// Gives false if another writer has changed the table since it was last loaded. After an error the updates may have been made.
    pub fn commit(&mut self, base: &Metadata, updates: &[Update]) -> Result<bool> {
        self.entry()?.commit(base, updates)
    }

    pub fn replaced(&self) -> Error {
        Error::Final(format!(
            "{} has been dropped or replaced, and lacks what the job has written; bring it back, or start the job afresh",
            self.parameters.name()
        ))
    }
}

fn parse(json: &str) -> std::result::Result<Metadata, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Version {
        format_version: u8,
    }
    let damaged = |why: serde_json::Error| format!("its metadata cannot be read ({why})");
    match serde_json::from_str::<Version>(json).map_err(damaged)?.format_version {
        2 => Some(serde_json::from_str(json).map_err(damaged)?)
            .filter(Metadata::is_whole)
            .ok_or("its metadata is incomplete".into()),
        other => Err(format!("it has format version {other}; use one whose 'format-version' is 2")),
    }
}
