"""Benchmarks that measure the isobar binary from outside. Start them with `bench/run`.

The benchmark NAME is `NAME.py` or `NAME/` in the package of its subject, and `catalog.py` lists
them all. They share `harness`, `engines` and `inputs`.
"""
