//! The files that a submitted job may touch, and the programs that it may start.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What a submitted job is confined to. All its paths are absolute and free of links, or are `s3://` URLs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sandbox {
    /// Where relative paths start.
    pub home: PathBuf,
    /// The folders that a job may read and write, at any depth.
    pub allowed: Vec<PathBuf>,
    /// The server's own files, even if they are in an allowed folder.
    pub private: Vec<PathBuf>,
    /// The programs that a job may start, as it must write them.
    pub programs: Vec<String>,
}

/// Why a job may not have a file or a program.
#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    /// Its links cannot be followed.
    #[error("cannot follow the path {}: {}", .0.display(), .1)]
    Unresolved(PathBuf, std::io::Error),
    /// It is one of the server's own.
    #[error("{} is among the server's own files, which no job may touch", .0.display())]
    Private(PathBuf),
    /// It is in none of the allowed folders, which follow it.
    #[error(
        "{} is outside the folders that the server allows ({}); move it there, or start the server with --allow-path",
        .0.display(),
        .1.join(", ")
    )]
    Outside(PathBuf, Vec<String>),
    /// It is not among the allowed programs.
    #[error("the server does not let jobs start '{0}'; start it with --allow-program")]
    Program(String),
}

impl Sandbox {
    /// Where `path` leads, whether or not it exists, once `..` and links are followed.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf, SandboxError> {
        // A key in a bucket has no links, and the store refuses one with `..` in it.
        if Self::is_in_bucket(path) {
            return Ok(path.to_owned());
        }
        soft_canonicalize::soft_canonicalize(self.home.join(path))
            .map_err(|error| SandboxError::Unresolved(path.into(), error))
    }

    /// Whether the path is an `s3://` URL.
    pub fn is_in_bucket(path: &Path) -> bool {
        path.to_string_lossy().starts_with("s3://")
    }

    /// Fails unless a job may start the program.
    pub fn admit_program(&self, program: &str) -> Result<(), SandboxError> {
        if !self.programs.iter().any(|allowed| allowed == program) {
            return Err(SandboxError::Program(program.into()));
        }
        Ok(())
    }

    /// Fails unless a job may read and write the path.
    pub fn admit(&self, path: &Path) -> Result<(), SandboxError> {
        let real = self.resolve(path)?;
        if self.private.iter().any(|private| real.starts_with(private)) {
            return Err(SandboxError::Private(path.into()));
        }
        if !self.allowed.iter().any(|allowed| real.starts_with(allowed)) {
            let allowed = self.allowed.iter().map(|folder| folder.display().to_string());
            return Err(SandboxError::Outside(path.into(), allowed.collect()));
        }
        Ok(())
    }
}
