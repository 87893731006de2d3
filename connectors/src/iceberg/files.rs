//! The files of a table, by the locations that its metadata has for them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use isobar_dataflow::{Error, Result};
use isobar_security::Sandbox;

use super::{Parameters, options};
use crate::filesystem::store::Store;

pub struct Files {
    /// As the store for S3 names them.
    settings: Vec<(&'static str, String)>,
    sandbox: Option<Sandbox>,
    /// By the root of each bucket that has been used.
    stores: BTreeMap<PathBuf, Store>,
}

impl Files {
    /// `lent` is what a catalog says of the store. The job's own options go before that.
    pub fn new(
        table: &Parameters,
        lent: &BTreeMap<String, String>,
        sandbox: Option<Sandbox>,
    ) -> Result<Self> {
        let has_own_keys = table.get(&options::KEY)?.is_some();
        let names = [
            (&options::ENDPOINT, "aws_endpoint", true),
            (&options::REGION, "aws_region", true),
            (&options::KEY, "aws_access_key_id", !has_own_keys),
            (&options::SECRET, "aws_secret_access_key", !has_own_keys),
            (&options::SESSION_TOKEN, "aws_session_token", !has_own_keys),
        ];
        let mut settings = Vec::new();
        for (option, name, may_borrow) in names {
            let value = table.get(option)?.or_else(|| lent.get(option.key).filter(|_| may_borrow).cloned());
            if value.as_ref().is_some_and(|value| value.starts_with("http://")) {
                settings.push(("aws_allow_http", "true".into()));
            }
            settings.extend(value.map(|value| (name, value)));
        }
        Ok(Self { settings, sandbox, stores: BTreeMap::new() })
    }

    /// The store of a location, and its path there.
    pub fn reach(&mut self, location: &str) -> Result<(&Store, PathBuf)> {
        let path = match location.split_once(':') {
            Some(("s3" | "s3a" | "s3n", rest)) => format!("s3:{rest}"),
            Some(("file", rest)) => format!("/{}", rest.trim_start_matches('/')),
            _ if location.starts_with('/') => location.to_owned(),
            _ => {
                return Err(Error::Final(format!(
                    "{location} is neither on a disk nor on S3; keep the table in one of those"
                )));
            }
        };
        if let Some(sandbox) = &self.sandbox {
            sandbox.admit(Path::new(&path))?;
        }
        let root = PathBuf::from_iter(Path::new(&path).components().take(2));
        if !self.stores.contains_key(&root) {
            self.stores.insert(root.clone(), Store::with_settings(&path, &self.settings)?);
        }
        Ok((&self.stores[&root], path.into()))
    }

    /// Writes a file with a new name, durably.
    pub fn put(&mut self, location: &str, bytes: Vec<u8>) -> Result<()> {
        let (store, path) = self.reach(location)?;
        store.put(&path, bytes)?;
        path.ancestors().take(2).try_for_each(|file_or_folder| store.sync(file_or_folder))
    }

    /// One that is missing may just have been expired, so that is worth another try.
    pub fn get(&mut self, location: &str) -> Result<Vec<u8>> {
        let (store, path) = self.reach(location)?;
        store.get(&path).map_err(|error| match store.size(&path) {
            Ok(None) => Error::Unavailable(error.to_string()),
            _ => error,
        })
    }
}
