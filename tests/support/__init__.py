"""Fixtures and helpers that the tests and the benchmarks share."""
