"""`hoped` as a process of its own."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import wait_for

HOPED = str(Path(sys.executable).with_name("hoped"))


def hoped(*arguments, env=None, timeout=240):
    """Run one command to its end."""
    command = [HOPED, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=timeout)


class Daemon:
    """`hoped run` on a free port, with its state and log in `folder`. `prelude` is Python that runs first in it."""

    def __init__(self, folder, *arguments, env=None, prelude=None):
        self.folder, self.state = Path(folder), Path(folder) / "state"
        self.arguments, self.env, self.prelude = arguments, env or {}, prelude
        self.process = self.url = None
        self._client = httpx.Client(timeout=30, trust_env=False)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self._client.close()

    def start(self, *extra, wait=True):
        """Start, or start again. With `wait`, return once HTTP is up or the process has ended."""
        program = [sys.executable, "-c", f"{self.prelude}\nfrom hoped.cli import main\nmain()"]
        arguments = ["run", "--state", self.state, "--listen", "127.0.0.1:0", *self.arguments, *extra]
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "daemon.log").open("w") as log:
            command = [*(program if self.prelude else [HOPED]), *map(str, arguments)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | self.env)
        if wait:
            wait_for(lambda: "http://" in self.log or self.process.poll() is not None, lambda: f"HTTP\n{self.log}")
            self.url = found[0] if (found := re.search(r"http://[\d.]+:\d+", self.log)) else None
        return self

    @property
    def log(self):
        """Of the latest start."""
        return (self.folder / "daemon.log").read_text()

    def stop(self):
        """SIGTERM. Returns the exit status, which is due within 10 s."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(10)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def ended(self, timeout=120):
        """Wait for the daemon to stop by itself, and return its exit status."""
        return self.process.wait(timeout)

    def get(self, path, **parameters):
        assert self.process.poll() is None, f"the daemon has ended\n{self.log}"
        return self._client.get(self.url + path, params=parameters)

    def status(self):
        return self.get("/v1/status").json()

    def node(self, node):
        """None for an unknown node."""
        answer = self.get(f"/v1/nodes/{quote(node, safe='')}")
        return None if answer.status_code == 404 else answer.raise_for_status().json()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return next(s.value for family in families for s in family.samples if s.name == name and s.labels == labels)

    def wait_until(self, condition, timeout=120):
        """The first status for which `condition` holds."""
        return wait_for(
            lambda: condition(now := self.status()) and now, lambda: f"{self.status()}\n{self.log}", timeout
        )

    def settle(self, events=None, timeout=120):
        """Wait until `events` in all are applied, refreshed, analysed and published."""
        return self.wait_until(
            lambda status: (
                status["ready"]
                and events in (None, status["events"])
                and status["pending_events"] == status["publish_backlog"] == status["input_lag"] == 0
            ),
            timeout,
        )
