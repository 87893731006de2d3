"""The `sizing` benchmark: its workloads, one measured trial, and the tables of savings."""
