"""The running daemon: its threads, its schedule and its health."""
