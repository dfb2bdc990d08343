"""`hoped run`: the daemon as a process."""

import logging
import signal
import sys
import threading
from pathlib import Path

from hoped.checkpoint.folder import StateFolder
from hoped.errors import HopedError
from hoped.http.server import HttpServer
from hoped.kafka.address import KafkaAddress
from hoped.kafka.erase_order import EraseOrder
from hoped.model.sink import Sink
from hoped.model.source import Source
from hoped.service.daemon import Daemon
from hoped.service.view import DaemonView
from hoped.settings import Settings
from hoped.settings.inputs import kinds_in

log = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    if (no_input := not (settings.input or settings.inputs)) or settings.state is None:
        missing = "input" if no_input else "state"
        raise HopedError(f"give --{missing}, or set HOPED_{missing.upper()}: hoped run --input SOURCE --state DIR")
    entries = settings.all_inputs
    for entry in entries:
        _check_output_is_not_input(entry.input, settings.output)
    files = [Path(entry.input).resolve() for entry in entries if "://" not in entry.input and not entry.name]
    if twice := [path for path in files if files.count(path) > 1]:
        raise HopedError(f"two inputs are the file {twice[0]}; to read it twice, give each a name in [[inputs]]")
    if any(entry.types is None for entry in entries) and any(kinds_in(entry.types) for entry in entries):
        log.warning("only some inputs have types: an id like 7 in the others is another node than user:7")
    adds_up_topics = settings.repeats == "sum" and sum("://" in entry.input for entry in entries) > 1
    order = EraseOrder() if adds_up_topics else None
    sources = [_source(entry.input, settings.for_input(entry), order) for entry in entries]
    sink = _sink(settings.output, settings) if settings.output else None
    serve(Daemon(settings, sources, sink, StateFolder(settings.state)))


def serve(daemon: Daemon, duration: float | None = None) -> None:
    """Run with HTTP beside it, until a signal comes or `duration` has passed."""
    # A Kafka round trip and a return from a kernel each wait for the GIL, by default 5 ms while another thread is busy.
    sys.setswitchinterval(0.0005)
    server = HttpServer(DaemonView(daemon), daemon.settings)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: daemon.request_stop())
    if duration is not None:
        threading.Timer(duration, daemon.request_stop).start()
    server.start()
    log.info("the live page is at %s", server.url)
    daemon.run()


def _source(address: str, settings: Settings, order: EraseOrder | None) -> Source:
    if "://" in address:
        from hoped.kafka.source import KafkaSource

        return KafkaSource(KafkaAddress.parse(address), settings, order)
    from hoped.files.source import FileSource

    return FileSource(Path(address), settings)


def _sink(address: str, settings: Settings) -> Sink:
    if "://" in address:
        from hoped.kafka.sink import KafkaSink

        return KafkaSink(KafkaAddress.parse(address), settings.kafka)
    from hoped.files.sink import FileSink

    if Path(address).suffix.lower() != ".jsonl":
        raise HopedError(f"the output {address} is neither kafka://HOST:PORT/PREFIX nor a .jsonl file")
    return FileSink(Path(address))


def _check_output_is_not_input(source: str, sink: str | None) -> None:
    if sink and "://" not in source + sink and Path(source).resolve() == Path(sink).resolve():
        raise HopedError(f"{source} cannot be both the input and the output")
