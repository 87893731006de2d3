//! Tests of the whole product, in one binary so that it is linked once.

#![allow(clippy::unwrap_used)]

mod command_line;
mod conformance;
mod connectors;
mod expressions;
mod files;
mod harness;
mod properties;
mod refusals;
mod streaming;
mod windows;
