//! Tests of the whole product, in one binary so that it is linked once.

#![allow(clippy::unwrap_used)]

mod chaos;
mod checkpoints;
mod cluster;
mod command_line;
mod conformance;
mod connectors;
mod expressions;
mod faults;
mod file_sink;
mod files;
mod flux;
mod harness;
mod models;
mod multilang;
mod optimizer;
mod properties;
mod refusals;
mod security;
mod server;
mod streaming;
mod windows;
