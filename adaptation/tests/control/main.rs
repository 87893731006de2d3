//! The controller on a simulated pipeline, and the declarations that it refuses.

#![cfg(test)]

mod controller;
mod parameters;
mod pipeline;
