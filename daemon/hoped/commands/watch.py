"""`hoped watch`: the output topics, one line for each message."""

import json
import logging
import math
from contextlib import closing
from typing import Any

from hoped.kafka.address import KafkaAddress
from hoped.kafka.cluster import OutageError
from hoped.kafka.reader import OutputReader
from hoped.model.records import AMBIGUITY, EMBEDDINGS, RADE, REFRESHES, REJECTED, REPRESENTATIVES, Message, error_text
from hoped.model.retry import Retry
from hoped.settings import Settings

log = logging.getLogger(__name__)


def watch(address: KafkaAddress, settings: Settings, *, from_start: bool, as_json: bool) -> None:
    """Runs until interrupted. It waits for topics that do not exist yet, and sits out an outage."""
    line = json_line if as_json else text_line
    retry = Retry("watching")
    with closing(OutputReader(address, settings.kafka, from_start=from_start)) as reader:
        try:
            messages = reader.poll(0.5)  # brokers that were never reached are an error
        except OutageError:
            messages = retry(lambda: reader.poll(0.5))
        log.info("watching %s%s", address, "" if from_start else " for new messages")
        while True:
            if messages:
                print("\n".join(map(line, messages)), flush=True)
            messages = retry(lambda: reader.poll(0.5))


def json_line(message: Message) -> str:
    """ASCII only, so that no id can steer a terminal."""
    return json.dumps({"topic": message.topic, "key": message.key, "value": _value(message)}, separators=(",", ":"))


def text_line(message: Message) -> str:
    value = _value(message)
    try:
        summary = "removed" if value is None else _SUMMARIES[message.topic](value)
    except KeyError, TypeError, ValueError:
        summary = f"not a record of hoped: {str(value)[:200]}"
    key = "" if message.key is None else f"{json.dumps(message.key, ensure_ascii=False)}  "
    line = f"{message.topic:<16}{key}{summary}"
    return line if line.isprintable() else "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in line)


def _value(message: Message) -> Any:
    if message.value is None:
        return None
    try:
        return json.loads(message.value)
    except ValueError, RecursionError:
        return message.value.decode(errors="replace")


def _vector(entries: list[float]) -> str:
    shown = ", ".join(f"{entry:.3g}" for entry in entries[:3])
    return f"[{shown}{', ...' if len(entries) > 3 else ''}] length {math.hypot(*entries):.3g}"


_SUMMARIES = {
    EMBEDDINGS: lambda value: (
        f"version {value['version']}{' provisional' if value['provisional'] else ''}  "
        f"source {_vector(value['source'])}  target {_vector(value['target'])}"
    ),
    RADE: lambda value: f"version {value['version']}  table {value['table']}  {_vector(value['vector'])}",
    REPRESENTATIVES: lambda value: f"version {value['version']}  {len(value['representatives'])} slots",
    AMBIGUITY: lambda value: f"version {value['version']}  score {value['score']:.3g}",
    REFRESHES: lambda value: (
        f"version {value['version']}  {value['nodes']:,} nodes  {value['edges']:,} edges  {value['moved']:,} moved  "
        f"error {error_text(value['approximation_error'])}  {value['steps']} steps  {value['seconds']:.2f} s"
    ),
    REJECTED: lambda value: f"{json.dumps(value['position'])}  {value['reason']}",
}
