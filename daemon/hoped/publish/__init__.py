"""Sending what moved."""
