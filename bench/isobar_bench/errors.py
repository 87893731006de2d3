"""The failure that a benchmark reports without a traceback."""


class BenchError(Exception):
    """A benchmark has no trustworthy result; the message says why."""
