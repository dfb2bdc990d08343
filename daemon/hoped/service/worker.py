"""A thread that does one job whenever it is woken, and whose progress can be watched."""

import os
import sys
import threading
import time
from collections.abc import Callable

from hoped.model.retry import Retry, StoppedError

_BACKGROUND_NICENESS = 5  # a third of an ordinary thread's share, where cores are short


class Worker:
    """A call that comes while the job runs is not lost: the job runs once more. An exception goes to `on_crash`."""

    def __init__(
        self, name: str, job: Callable[[], None], on_crash: Callable[[BaseException], None], background: bool = False
    ) -> None:
        self.name = name
        self.beat_at = time.monotonic()
        self._job, self._on_crash, self._background = job, on_crash, background
        self._called, self._stopped = threading.Event(), threading.Event()
        self._busy = False
        self._retry = Retry(name, self.pause)
        self._thread = threading.Thread(target=self._run, name=f"hoped-{name}", daemon=True)

    @property
    def outage(self) -> str | None:
        """Why the job cannot reach its outside system."""
        return self._retry.outage

    @property
    def idle(self) -> bool:
        return not (self._busy or self._called.is_set())

    @property
    def stalled_for(self) -> float:
        return time.monotonic() - self.beat_at if self._busy else 0.0

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._called.set()

    def stop(self) -> None:
        self._stopped.set()
        self._called.set()

    def join(self, deadline: float) -> bool:
        """Whether the thread has ended by `deadline`, on the monotonic clock."""
        if self._thread.is_alive():
            self._thread.join(max(0.0, deadline - time.monotonic()))
        return not self._thread.is_alive()

    def beat(self) -> None:
        """Called by the job to show progress. It ends the job if the worker was stopped."""
        self.beat_at = time.monotonic()
        if self._stopped.is_set():
            raise StoppedError

    def pause(self, seconds: float) -> None:
        self._stopped.wait(seconds)
        self.beat()

    def retry[Result](self, call: Callable[[], Result]) -> Result:
        """Repeat `call` through an outage. Waiting one out counts as progress, since a restart would not help."""
        result = self._retry(call)
        self.beat_at = time.monotonic()
        return result

    def _run(self) -> None:
        try:
            if self._background and sys.platform == "linux":
                os.nice(_BACKGROUND_NICENESS)  # there it holds for this thread alone, and for those that it starts
            while self._called.wait():
                self.beat()
                self._busy = True
                self._called.clear()
                self._job()
                self._busy = False
                self.beat()
        except StoppedError:
            pass
        except BaseException as error:
            self._on_crash(error)
