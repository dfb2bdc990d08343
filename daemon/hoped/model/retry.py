"""Waiting out an outage."""

import logging
import time
from collections.abc import Callable

from hoped.errors import UnavailableError

log = logging.getLogger(__name__)


_RETRY_AFTER = 0.5
_REMIND_AFTER = 30.0


class StoppedError(Exception):
    """Unwinds a job when its owner stops."""


class Retry:
    """`pause` waits for so many seconds, and may raise to give up."""

    def __init__(self, name: str, pause: Callable[[float], None] = time.sleep) -> None:
        self.outage: str | None = None  # why the call under way cannot reach its outside system
        self._name, self._pause = name, pause
        self._reminded_at = 0.0

    def __call__[Result](self, call: Callable[[], Result]) -> Result:
        """Repeat `call` for as long as it raises `UnavailableError`."""
        while True:
            try:
                result = call()
            except UnavailableError as error:
                if self.outage is None or time.monotonic() > self._reminded_at + _REMIND_AFTER:
                    log.warning("%s; trying again", error)
                    self._reminded_at = time.monotonic()
                self.outage = str(error)
                self._pause(_RETRY_AFTER)
            else:
                if self.outage is not None:
                    log.info("%s goes on", self._name)
                self.outage = None
                return result
