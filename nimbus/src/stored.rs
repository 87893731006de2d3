//! The formats in which nimbus stores things, apart from the types that the code works with.
//!
//! Each module has one format: its types, its version, and the conversion from each older version.
//! They are a checkpoint's `manifest`, a server's `job_record`, and the optimizer's `samples`.

pub(crate) mod job_record;
pub(crate) mod manifest;
pub(crate) mod samples;
pub mod start_times;
