"""Starts and drives isobar, its peers, and the servers that they need."""
