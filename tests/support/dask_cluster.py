"""A Dask scheduler and workers as processes of their own, on loopback and with no dashboard."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
from distributed import Client

# Dask opens an HTTP port even with no dashboard.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class DaskCluster(contextlib.AbstractContextManager):
    def __init__(self, folder, workers, memory_limit=0):
        self._folder, self._memory_limit = Path(folder), memory_limit
        self._processes = []
        try:
            file = self._folder / "scheduler.json"
            self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", str(file))
            self.address = _address_in(file)
            self.workers = [self.add_worker() for _ in range(workers)]
            self.client = Client(self.address, set_as_default=False)
            if workers:
                self.client.wait_for_workers(workers, timeout=60)
        except BaseException:
            self._stop()
            raise

    def add_worker(self):
        options = ["--no-nanny", "--nthreads", "1", "--memory-limit", str(self._memory_limit)]
        return self._start("worker", self.address, *options, "--local-directory", str(self._folder))

    def __exit__(self, *_):
        with contextlib.suppress(Exception):
            self.client.close(timeout=1)
        self._stop()

    def _start(self, role, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *LOOPBACK]
        # Dask's nanny sets the first, so that freed memory goes back to the system.
        environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536", "NUMBA_NUM_THREADS": "1"}
        with (self._folder / f"{role}-{len(self._processes)}.log").open("w") as log:
            self._processes.append(psutil.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT))
        return self._processes[-1]

    def _stop(self):
        for process in self._processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
            process.wait()


def _address_in(file):
    for _ in range(600):
        with contextlib.suppress(OSError, ValueError):
            return json.loads(file.read_text())["address"]
        time.sleep(0.1)
    raise TimeoutError(f"the Dask scheduler did not start: see {file.parent}")
