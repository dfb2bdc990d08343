"""A real schema registry on loopback, and records written by Apache's Avro library, which hoped does not use.

write = registry.writer(record("View", user_id="long", item_id="string"))
produce(broker, topic, [write({"user_id": 1, "item_id": "a"})])
"""

import io
import json
import signal
import subprocess
import tarfile
from contextlib import contextmanager, suppress
from pathlib import Path

import avro.io
import avro.schema
import httpx
import pytest

from tests.support.broker import QUICK_JVM, classpath, free_port, unique_name
from tests.support.needs import program
from tests.support.waiting import wait_for

POM = Path(__file__).with_name("registry.pom.xml")


def record(name, /, **types):
    """A record's schema, from its fields' types."""
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in types.items()]}


def header(schema_id):
    return b"\0" + schema_id.to_bytes(4)


def writer(schema_id, schema):
    """A function from a value to its bytes in Confluent's wire format."""
    write = avro.io.DatumWriter(avro.schema.parse(json.dumps(schema))).write

    def written(value):
        write(value, avro.io.BinaryEncoder(stream := io.BytesIO()))
        return header(schema_id) + stream.getvalue()

    return written


class Registry:
    """Apicurio Registry, for the length of a `with` block. `url` is that of its Confluent API."""

    def __init__(self, folder):
        self._folder, self._port = Path(folder), free_port()
        self.address = f"http://127.0.0.1:{self._port}"
        self.url = f"{self.address}/apis/ccompat/v7"
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)

    def __enter__(self):
        with tarfile.open(next(Path(classpath(POM)).parent.glob("*.tar.gz"))) as archive:
            archive.extractall(self._folder)
        options = {"http.host": "127.0.0.1", "http.port": self._port, "otel.sdk.disabled": "true"}
        options |= {"management.host": "127.0.0.1", "management.port": free_port()}
        command = [program("java", "install Java 25"), *QUICK_JVM, "-Xmx512m"]
        command += [*(f"-Dquarkus.{name}={value}" for name, value in options.items()), "-jar", "quarkus-run.jar"]
        log = self._folder / "registry.log"
        with log.open("w") as output:
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=output, stderr=output)
        try:
            wait_for(lambda: self._process.poll() is not None or self._serves(), lambda: log.read_text()[-3000:])
            assert self._process.poll() is None, log.read_text()[-3000:]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self.client.close()

    def register(self, schema, subject=None, **more):
        """Returns the id. `more` may give `references`, or a `schemaType` for a schema that is text."""
        body = {"schema": schema if isinstance(schema, str) else json.dumps(schema), **more}
        answer = self.client.post(f"/subjects/{subject or unique_name()}/versions", json=body)
        assert answer.is_success, answer.text
        return answer.json()["id"]

    def writer(self, schema, subject=None):
        """Register the schema, and return a function from a value to its record."""
        return writer(self.register(schema, subject), schema)

    @contextmanager
    def frozen(self):
        """Connections are accepted, and nothing answers."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _serves(self):
        with suppress(httpx.TransportError):
            return self.client.get("/subjects").is_success


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry")) as running:
        yield running
