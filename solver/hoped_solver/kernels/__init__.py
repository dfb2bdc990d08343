"""Compiled loops over flat arrays, kept apart from the logic that calls them."""
