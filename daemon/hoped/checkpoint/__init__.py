"""Saving the whole state, and opening it again. docs/checkpoints.md has the format."""
