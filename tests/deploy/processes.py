"""Servers that a test starts, waits for and ends."""

import subprocess
import time
from contextlib import contextmanager

import httpx

from tests.support.needs import program


def tool(name):
    return program(name, "run .ci/tools, and put ~/.cache/hoped/tools/bin on PATH")


def run(*command, **options):
    """The command's output. A failure raises with what it said."""
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} ended with {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


class Server:
    def __init__(self, process, log):
        self.process = process
        self.log = log

    def wait_until(self, condition, seconds=180):
        """The first true result of `condition`. A refused connection counts as not yet."""
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if result := condition():
                    return result
            except httpx.TransportError:
                pass
            time.sleep(0.2)
        raise AssertionError(f"waited in vain; exit status {self.process.poll()}:\n{self.log.read_text()[-4000:]}")


@contextmanager
def server(command, log, **options):
    with log.open("w") as output:
        process = subprocess.Popen([str(part) for part in command], stdout=output, stderr=output, **options)
    try:
        yield Server(process, log)
    finally:
        process.kill()
        process.wait()
