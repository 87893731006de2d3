"""Approximate answers: how right the miners are, and how accuracy adapts to overload."""
