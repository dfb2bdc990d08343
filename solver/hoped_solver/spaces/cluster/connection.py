"""Submits tasks to a Dask scheduler, and waits for them without ever waiting for a cluster that has gone."""

import asyncio
import concurrent.futures
import itertools
import time
import uuid
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import dask.config
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client

from hoped_solver.errors import ClusterError

SCHEDULER_TIMEOUT = 10.0
WORKERS_TIMEOUT = 60.0
POLL_SECONDS = 0.5

_clients: dict[str, Any] = {}
# One name for all solves: the scheduler keeps statistics on each name for ever.
_NAME, _numbers = f"hoped-{uuid.uuid4().hex}", itertools.count()


class _Client(Client):
    def start(self, **options: Any) -> None:
        """Dask's own timeout leaves out the handshake, which a port of another service never answers."""
        try:
            super().start(callback_timeout=SCHEDULER_TIMEOUT + 1, **options)  # type: ignore[no-untyped-call]
        except BaseException:
            with suppress(Exception):
                self.close(timeout=1)  # type: ignore[no-untyped-call]
            raise


class Remote:
    """A task's result. Dask frees it when this object goes."""

    def __init__(self, key: tuple[str, int, int]) -> None:
        self.key = key
        self.future: Any = None

    @property
    def usable(self) -> bool:
        return self.future is not None and self.future.status not in ("cancelled", "error")


class Connection:
    """Collects tasks, and submits them together when a result is needed. Shard i prefers worker i."""

    def __init__(self, address: str, heartbeat: Callable[[], None]) -> None:
        self._address, self._heartbeat = address, heartbeat
        self._tasks: dict[Any, Any] = {}
        self._unsubmitted: weakref.WeakSet[Remote] = weakref.WeakSet()
        self._last_able = time.monotonic()
        self.client = self._connect()
        while not (workers := self._live_workers()):
            time.sleep(POLL_SECONDS)
        self.workers = workers
        self._check_versions()

    def run(self, shard: int, function: Callable[..., Any], *arguments: Any) -> Remote:
        return self._add(shard, lambda key: Task(key, function, *map(_argument, arguments)))

    def send(self, shard: int, value: Any) -> Remote:
        """The scheduler keeps a copy, from which it restores a lost worker's."""
        return self._add(shard, lambda key: DataNode(key, value))

    def fetch(self, remotes: Sequence[Remote]) -> list[Any]:
        self._submit()
        futures = [remote.future for remote in remotes]

        async def gather() -> list[Any]:
            values: list[Any] = await self.client.gather(futures, asynchronous=True)
            return values

        fetching = asyncio.run_coroutine_threadsafe(gather(), self.client.loop.asyncio_loop)
        self._last_able = time.monotonic()
        try:
            while not concurrent.futures.wait([fetching], POLL_SECONDS).done:
                self._live_workers()
        finally:
            fetching.cancel()
        try:
            return fetching.result()
        except Exception as error:
            self._live_workers()
            raise ClusterError(
                f"a task failed on the Dask cluster at {self._address} ({error!r}): check its workers' logs and memory"
            ) from error

    def _add(self, shard: int, node: Callable[[Any], Any]) -> Remote:
        remote = Remote((_NAME, next(_numbers), shard))
        self._tasks[remote.key] = node(remote.key)
        self._unsubmitted.add(remote)
        return remote

    def _submit(self) -> None:
        if not (wanted := list(self._unsubmitted)):
            return
        workers = self.workers
        placement = {"workers": lambda key: [workers[key[2] % len(workers)]], "allow_other_workers": True}
        graph = HighLevelGraph({_NAME: MaterializedLayer(self._tasks, placement)}, {_NAME: set()})
        try:
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
                futures = self.client.get(graph, [remote.key for remote in wanted], sync=False)
        except Exception as error:
            raise self._lost(error) from error
        for remote, future in zip(wanted, futures, strict=True):
            remote.future = future
        self._tasks = {}
        self._unsubmitted.clear()

    def _connect(self) -> Any:
        client = _clients.get(self._address)
        if client is None or client.status != "running":
            try:
                client = _Client(self._address, timeout=SCHEDULER_TIMEOUT, set_as_default=False)  # type: ignore[no-untyped-call]
            except (OSError, ValueError) as error:
                raise ClusterError(
                    f"cannot reach a Dask scheduler at {self._address} ({error}): "
                    "give the scheduler's own port, usually 8786, and not its dashboard's"
                ) from error
            _clients[self._address] = client
        return client

    def _check_versions(self) -> None:
        """Before anything is sent: a worker that cannot unpickle a task shuts down for good."""
        found: dict[str, Any] = {}
        # A machine that does not answer is for Dask to replace.
        with suppress(OSError):
            try:
                found["scheduler"] = self.client.run_on_scheduler(version, "hoped", callback_timeout=SCHEDULER_TIMEOUT)
            except PackageNotFoundError as error:
                found["scheduler"] = error
            answers = self.client.run(version, "hoped", on_error="return", callback_timeout=SCHEDULER_TIMEOUT)
            found |= {f"worker {address}": answer for address, answer in answers.items()}
        own = version("hoped")
        for machine, answer in found.items():
            if isinstance(answer, str | PackageNotFoundError) and answer != own:
                has = f"hoped {answer}" if isinstance(answer, str) else "no hoped"
                raise ClusterError(
                    f"the {machine} of the Dask cluster at {self._address} has {has}: "
                    f"install hoped {own} on the scheduler and on every worker"
                )

    def _live_workers(self) -> list[str]:
        self._heartbeat()
        try:
            identity = self.client.sync(self.client.scheduler.identity, callback_timeout=SCHEDULER_TIMEOUT)
        except Exception as error:
            raise self._lost(error) from error
        if not (obstacle := _obstacle(identity["workers"])):
            self._last_able = time.monotonic()
        elif time.monotonic() - self._last_able > WORKERS_TIMEOUT:
            raise ClusterError(f"for {WORKERS_TIMEOUT:g} s the Dask cluster at {self._address} has had {obstacle}")
        return sorted(identity["workers"])

    def _lost(self, error: Exception) -> ClusterError:
        _clients.pop(self._address, None)
        with suppress(Exception):
            self.client.close(timeout=1)
        return ClusterError(f"lost the Dask scheduler at {self._address} ({error!r})")


def _obstacle(workers: dict[str, Any]) -> str | None:
    """Dask pauses a worker that is short of memory, perhaps for ever, and leaves its tasks with it."""
    if not workers:
        return "no workers"
    paused = {address: worker for address, worker in workers.items() if worker["status"] == "paused"}
    for address, worker in paused.items():
        if len(paused) == len(workers) or worker["metrics"].get("task_counts", {}).keys() & {"ready", "waiting"}:
            return f"its worker {address} paused for lack of memory: give the workers more, or add workers"
    return None


def _argument(value: Any) -> Any:
    if isinstance(value, Remote):
        return TaskRef(value.key) if value.future is None else value.future
    return DataNode(None, value)
