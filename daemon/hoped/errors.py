"""Errors that are meant for the user."""


class HopedError(Exception):
    """Stops the command. The message names the place, the cause and what to do; it is shown without a traceback."""


class UnavailableError(HopedError):
    """An outside system cannot be reached now. The daemon tries again; a one-off command stops."""
