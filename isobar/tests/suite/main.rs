//! Tests of the whole product, in one binary so that it is linked once.

#![allow(clippy::unwrap_used)]

mod accuracy;
mod avro;
mod changelogs;
mod chaos;
mod check;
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
mod kafka;
mod mining;
mod models;
mod multilang;
mod nexmark;
mod optimizer;
mod parquet;
mod patterns;
mod pipelines;
mod postgres;
mod properties;
mod queries;
mod refusals;
mod rejects;
mod sampling;
mod security;
mod server;
mod shell;
mod state;
mod steering;
mod streaming;
mod time;
mod watching;
mod windows;
