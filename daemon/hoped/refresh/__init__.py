"""Refreshing the embedding, and keeping it current in between."""
