"""A job that is not at full speed: its latency, its start-up, and its cost while idle."""
