//! Directed tests: each moves a real worker through one schedule by hand.

mod bench;
mod flow;
mod migration;
