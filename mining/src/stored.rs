//! The stored form of what a job keeps of each algorithm, as postcard. Versions 1 and 2 of a chunk have the same.

mod clustream;
mod determinization;
mod itemsets;
