"""The failures that a benchmark reports without a traceback."""


class BenchError(Exception):
    """A benchmark has no trustworthy result; the message says why."""


class SkippedError(Exception):
    """A benchmark was not given its input; the message says which."""
