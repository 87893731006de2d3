"""Autoscaling: what its policies save, real and simulated, and how well its models predict."""
