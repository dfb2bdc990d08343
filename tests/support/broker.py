"""A real Apache Kafka on loopback, run from its Maven jars.

`python -m tests.support.broker [--port 9092]` runs one in the foreground.
"""

import argparse
import hashlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from filelock import FileLock
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from tests.support.needs import missing, program
from tests.support.waiting import wait_for

POM = Path(__file__).with_name("kafka.pom.xml")
CLUSTER_ID = "aG9wZWQtdGVzdC1icm9rZQ"
# These processes are short-lived and share few cores with the daemon, so the optimising compiler never pays.
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true"]
SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.index.size.max.bytes": 1 << 20,
    "num.network.threads": 2,
    "num.io.threads": 2,
    "background.threads": 2,
}
REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,  # longer than the daemon waits for an answer
}

# Below the ports that the system hands out, so that none is taken before its server starts, or while it is away.
PORTS = range(15_000, 32_000)
_claims = []


def free_port(wanted=0):
    """A port that no other test has, in any process; or `wanted`, which raises OSError if it is taken."""
    if wanted:
        socket.create_server(("127.0.0.1", wanted)).close()
        return wanted
    # The UDP port of the same number serves as a lock that ends with this process.
    claim = socket.socket(type=socket.SOCK_DGRAM)
    try:
        claim.bind(("127.0.0.1", port := free_port(secrets.choice(PORTS))))
    except OSError:
        claim.close()
        return free_port()
    _claims.append(claim)
    return port


def classpath(wanted=POM):
    """The jars that a POM names, by default Kafka's with its command-line tools. Maven fetches them on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hoped"
    name = wanted.name.partition(".")[0]
    jars = cache / f"{name}-{hashlib.sha256(wanted.read_bytes()).hexdigest()[:12]}"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "fetch.lock"):
        if not jars.exists():
            maven = program("mvn", "install Maven, which fetches the jars of Apache Kafka")
            print(f"Fetching {name} into {jars}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=cache) as work:
                pom = shutil.copy(wanted, Path(work) / "pom.xml")
                command = [maven, "-B", "-q", "-f", pom, "dependency:copy-dependencies", "-DoutputDirectory=jars"]
                fetch = subprocess.run(command, capture_output=True, text=True)
                if fetch.returncode:
                    missing(f"Maven could not fetch {name} from Maven Central:\n{fetch.stdout[-1000:]}")
                (Path(work) / "jars").rename(jars)
    return str(jars / "*")


def java(main_class, *arguments, options=(), classes=()):
    """The command that runs one of Kafka's classes, such as `org.apache.kafka.tools.consumer.ConsoleConsumer`."""
    runtime = program("java", "install Java 25, which runs Apache Kafka")
    path = os.pathsep.join([classpath(), *map(str, classes)])
    return [runtime, *QUICK_JVM, "-Xmx512m", *options, "-cp", path, main_class, *map(str, arguments)]


class _Reachable:
    """What a test can ask of the brokers at `address`."""

    def url(self, name):
        return f"kafka://{self.address}/{name}"

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def create_topic(self, name=None, partitions=1, configs=None):
        """Return the topic's name, which is a new one by default."""
        name = name or unique_name()
        with self.admin() as admin:
            topic = {"num_partitions": partitions, "replication_factor": -1, "configs": configs or {}}
            admin.create_topics({name: topic}, wait_for_metadata=True)
        return name

    def delete_topic(self, name):
        with self.admin() as admin:
            admin.delete_topics([name])
            while name in admin.list_topics():
                time.sleep(0.05)


class Broker(_Reachable):
    """One KRaft node with its data in `folder`. As a context manager it starts and stops.

    `listeners` maps the names of further listeners to their security protocols; `ports` has each one's port.
    `jvm` has further `options` and `classes` for `java`.
    """

    def __init__(self, folder, port=0, listeners=None, settings=None, jvm=None):
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.folder = Path(folder)
        self.ports = {name: free_port() for name in protocols} | {"PLAINTEXT": free_port(port)}
        self.address = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self._process, self._jvm = None, jvm or {}
        self._properties = self.folder / "server.properties"
        endpoints = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items())
        properties = SETTINGS | {
            "listeners": endpoints,
            "advertised.listeners": endpoints,
            "listener.security.protocol.map": ",".join(f"{name}:{protocol}" for name, protocol in protocols.items()),
            "controller.quorum.voters": f"1@127.0.0.1:{self.ports['CONTROLLER']}",
            "log.dirs": self.folder / "data",
            **(settings or {}),
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        self._settings = {}
        self.reconfigure(properties)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def reconfigure(self, settings):
        """For the next start."""
        self._settings |= settings
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in self._settings.items()))

    def start(self):
        """Return once clients are served. After `stop` it comes back on the same ports, with its data."""
        if not (self.folder / "data").exists():
            command = java("kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", self._properties)
            formatted = subprocess.run(command, capture_output=True, text=True)
            if formatted.returncode:
                missing(f"Apache Kafka does not run; it needs Java 25:\n{formatted.stderr[-1000:]}")
        log = self.folder / "broker.log"
        with log.open("w") as output:
            command = java("kafka.Kafka", self._properties, **self._jvm)
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + 180
        while not self._serves():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the broker did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)

    def stop(self):
        self._process.terminate()
        self._process.wait(60)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def freeze(self):
        """Connections stay open and nothing answers, as in a long pause of the garbage collector."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    @contextmanager
    def outage(self, kind):
        """Away for the length of the block. `kind` is "stop", "kill" or "freeze"."""
        {"stop": self.stop, "kill": self.kill, "freeze": self.freeze}[kind]()
        try:
            yield
        finally:
            self.thaw() if kind == "freeze" else self.start()

    def wait(self):
        return self._process.wait()

    def _serves(self):
        try:
            socket.create_connection(("127.0.0.1", self.ports["PLAINTEXT"]), timeout=1).close()
            with self.admin() as admin:
                return bool(admin.describe_cluster()["brokers"])
        except OSError, KafkaError:
            return False


class ThreeBrokers(_Reachable):
    """A cluster that keeps three replicas of everything, and needs two. Each node is also a controller.

    `url` names all three, and `address` those that are not away, since plain clients would wait for the third.
    """

    def __init__(self, folder):
        self.nodes = {node: Broker(Path(folder) / str(node), settings={"node.id": node}) for node in (1, 2, 3)}
        self._away = None
        voters = ",".join(f"{node}@127.0.0.1:{one.ports['CONTROLLER']}" for node, one in self.nodes.items())
        for one in self.nodes.values():
            one.reconfigure(REPLICATED | {"controller.quorum.voters": voters})

    def __enter__(self):
        try:
            with ThreadPoolExecutor() as pool:  # none serves until two have started
                list(pool.map(Broker.start, self.nodes.values()))
            self.wait_until_whole()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for one in self.nodes.values():
            one.kill()

    @property
    def address(self):
        return ",".join(one.address for node, one in self.nodes.items() if node != self._away)

    def url(self, name):
        return f"kafka://{','.join(one.address for one in self.nodes.values())}/{name}"

    def leader(self, topic):
        """The node that leads the topic's first partition."""
        with self.admin() as admin:
            return admin.describe_topics([topic])[0]["partitions"][0]["leader_id"]

    @contextmanager
    def outage(self, kind, node):
        """Ends once the node is back and in sync."""
        with self.nodes[node].outage(kind):
            self._away = node
            yield
        self._away = None
        self.wait_until_whole()

    def wait_until_whole(self):
        def whole(one):
            with one.admin() as admin:
                in_sync = [len(part["isr_nodes"]) for topic in admin.describe_topics() for part in topic["partitions"]]
                return {len(admin.describe_cluster()["brokers"]), *in_sync} == {3}

        wait_for(lambda: all(map(whole, self.nodes.values())), "three brokers in sync")


def unique_name():
    """A topic name or prefix that no other test uses."""
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """Shared by all tests. One that stops or freezes it must bring it back."""
    with Broker(tmp_path_factory.mktemp("broker")) as running:
        yield running


def main():
    parser = argparse.ArgumentParser(description="Run Apache Kafka on loopback. Its topics go when it stops.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="hoped-kafka-") as folder, Broker(folder, port) as running:
            print(f"Kafka is listening on {running.address}. Ctrl-C stops it and deletes its topics.", flush=True)
            sys.exit(running.wait())
    except KeyboardInterrupt:
        pass
    except (pytest.skip.Exception, pytest.fail.Exception, OSError, RuntimeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
