"""The mutable graph and the rules by which events change it."""
