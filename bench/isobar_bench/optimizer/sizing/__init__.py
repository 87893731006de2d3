"""The `sizing` and `step` benchmarks: workloads, policies, and what a run is scored by."""
