"""Progress of long work, on standard error: a live bar on a terminal, and otherwise a line now and then."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn

_LINE_EVERY = 3.0


class Update(Protocol):
    def __call__(self, text: str | None = None, fraction: float | None = None) -> None: ...


@contextmanager
def activity(text: str) -> Iterator[Update]:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    description = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), description, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(text, total=None)
    started, done = time.monotonic(), threading.Event()

    def update(text: str | None = None, fraction: float | None = None) -> None:
        bar.update(task, description=text, completed=fraction, total=None if fraction is None else 1)

    def print_lines() -> None:
        while not done.wait(_LINE_EVERY):
            state = bar.tasks[0]
            share = f", {state.percentage:.0f}%" if state.total else ""
            console.print(f"{state.description}{share} ({time.monotonic() - started:.0f} s)")

    if console.is_terminal:
        bar.start()
    else:
        threading.Thread(target=print_lines, name="hoped-progress", daemon=True).start()
    try:
        yield update
    finally:
        done.set()
        if console.is_terminal:
            bar.stop()
