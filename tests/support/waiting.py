"""Waiting for another process or thread."""

import time


def wait_for(condition, what="a condition", timeout=120):
    """The first true value of `condition`. `what` is a text for the failure, or a function that gives one."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(0.05)
    return result
