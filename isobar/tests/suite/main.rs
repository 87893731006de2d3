//! Tests of the whole product, in one binary so that it is linked once.

#![allow(clippy::unwrap_used)]

mod accuracy;
mod avro;
mod bounds;
mod changelogs;
mod chaos;
mod check;
mod checkpoints;
mod cluster;
mod command_line;
mod compatibility;

mod connectors;
mod departures;
mod edits;
mod encodings;
mod expressions;
mod faults;
mod file_sink;
mod files;
mod flux;
mod forms;
mod fuzz;
mod harness;
mod inference;
mod kafka;
mod lake;
mod lifecycle;
mod limits;
mod manual;
mod mining;
mod models;
mod multilang;
mod nexmark;
mod optimizer;
mod parquet;
mod patterns;
mod pipelines;
mod plans;
mod postgres;
mod properties;
#[cfg(feature = "protobuf")]
mod protobuf;
mod queries;
mod refusals;
mod rejects;
mod repository;
mod resuming;
mod sampling;
mod scaling;
mod security;
mod server;
mod shell;
mod spilling;
mod sql_cases;
mod state;
mod status;
mod steering;
mod streaming;
mod test_command;
mod text;
mod time;
mod watching;
mod windows;
