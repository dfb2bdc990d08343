"""A daemon with its own input and output, into which a test can plant a fault."""

import json

from tests.support import topics
from tests.support.daemon import Daemon
from tests.support.promises import compacted, lines_of

# Makes a function of the daemon hang, or raise, for as long as a file exists.
FAULT = """
import os, time, {module}
owner, name = {owner}, {name!r}
real = getattr(owner, name)
def faulty(*arguments, **options):
    while os.path.exists({switch!r}):
        {fault}
        time.sleep(0.05)
    return real(*arguments, **options)
setattr(owner, name, faulty)
"""


class _Streaming(Daemon):
    def __init__(self, folder, source, sink, *arguments, fault=None, **options):
        self.switch = folder / "fault"
        if fault:
            parts = dict(zip(("module", "owner", "name", "fault"), fault, strict=True))
            options["prelude"] = FAULT.format(switch=str(self.switch), **parts)
        usual = "--input", source, "--output", sink, "--dim", 8, "--refresh-every", "200ms"
        super().__init__(folder, *usual, *arguments, **options)

    def add(self, pairs, *records):
        self._send([*(json.dumps({"source": source, "target": target}) for source, target in pairs), *records])

    def passes(self, probe):
        return self.get(probe).status_code == 200


class Files(_Streaming):
    def __init__(self, folder, *arguments, **options):
        self.input, self.output = folder / "in.jsonl", folder / "out.jsonl"
        self.input.touch()
        super().__init__(folder, self.input, self.output, *arguments, **options)

    def published(self, topic="embeddings"):
        return compacted(lines_of(self.output), topic)

    def own(self):
        return {node: self.node(node) for node in self.published()}

    def _send(self, records):
        with self.input.open("a") as file:
            file.writelines(record + "\n" for record in records)


class Topics(_Streaming):
    def __init__(self, broker, folder, *arguments, **options):
        self.topic, self._broker = broker.create_topic(), broker
        super().__init__(folder, broker.url(self.topic), broker.url(f"{self.topic}-out"), *arguments, **options)

    def _send(self, records):
        topics.produce(self._broker, self.topic, [record.encode() for record in records])
