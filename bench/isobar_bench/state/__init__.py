"""What large state costs in one process: checkpoints, rescaling, and spilling to disk."""
