//! The formats in which nimbus stores things, apart from the types that the code works with.
//!
//! Each module has one format: its types, its version, and the conversion from each older version.

pub mod job_record;
pub mod manifest;
pub mod samples;
