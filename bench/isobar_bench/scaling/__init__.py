"""How speed and CPU change with more cores, more workers and more work."""
