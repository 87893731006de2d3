"""The `samples` benchmark: its jobs, and the sizes and loads that each is walked through."""
