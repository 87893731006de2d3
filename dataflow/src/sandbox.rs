//! The files that a submitted job may touch, and the programs that it may start.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// All its paths are absolute and free of links, or are `s3://` URLs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sandbox {
    /// Where relative paths start.
    pub home: PathBuf,
    pub allowed: Vec<PathBuf>,
    /// The server's own files, even if they are in an allowed folder.
    pub private: Vec<PathBuf>,
    /// As a job must write them.
    pub programs: Vec<String>,
}

impl Sandbox {
    /// Where `path` leads, whether or not it exists, once `..` and links are followed.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf, String> {
        // A key in a bucket has no links, and the store refuses one with `..` in it.
        if Self::is_in_bucket(path) {
            return Ok(path.to_owned());
        }
        soft_canonicalize::soft_canonicalize(self.home.join(path))
            .map_err(|error| format!("cannot follow the path {}: {error}", path.display()))
    }

    pub fn is_in_bucket(path: &Path) -> bool {
        path.to_string_lossy().starts_with("s3://")
    }

    pub fn admit_program(&self, program: &str) -> Result<(), String> {
        match self.programs.iter().any(|allowed| allowed == program) {
            true => Ok(()),
            false => {
                Err(format!("the server does not let jobs start '{program}'; start it with --allow-program"))
            }
        }
    }

    pub fn admit(&self, path: &Path) -> Result<(), String> {
        let (real, name) = (self.resolve(path)?, path.display());
        if self.private.iter().any(|private| real.starts_with(private)) {
            return Err(format!("{name} is among the server's own files, which no job may touch"));
        }
        if !self.allowed.iter().any(|allowed| real.starts_with(allowed)) {
            let allowed: Vec<_> = self.allowed.iter().map(|it| it.display().to_string()).collect();
            return Err(format!(
                "{name} is outside the folders that the server allows ({}); move it there, or start the server with --allow-path",
                allowed.join(", ")
            ));
        }
        Ok(())
    }
}
