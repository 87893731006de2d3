//! The controller on a simulated pipeline, and the declarations that it refuses.

#![cfg(test)]

mod parameters;
mod pipeline;
mod steering;
