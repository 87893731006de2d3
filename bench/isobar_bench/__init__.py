"""Benchmarks that measure the isobar binary from outside. Start them with `bench/run`."""
