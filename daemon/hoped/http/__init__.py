"""The read-only HTTP API and the live page."""
