"""A real PostgreSQL, and a real Debezium that sends its changes to the test broker."""

import getpass
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.broker import QUICK_JVM, classpath, free_port
from tests.support.needs import missing, program
from tests.support.waiting import wait_for

POM = Path(__file__).with_name("debezium.pom.xml")


class Postgres:
    """A server on loopback, for the length of a `with` block."""

    def __enter__(self):
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = shutil.which("initdb") or (installed[-1] if installed else missing("install PostgreSQL"))
        self._programs, self.port = Path(initdb).resolve().parent, free_port()
        self._folder = tempfile.TemporaryDirectory(prefix="hoped-postgres-")
        data = self._folder.name
        owner = {"cwd": data}
        if getpass.getuser() == "root":  # as which PostgreSQL does not run
            shutil.chown(data, "postgres")
            owner["user"] = "postgres"
        subprocess.run([initdb, "-NA", "trust", "-U", "postgres", data], check=True, capture_output=True, **owner)
        options = "listen_addresses=127.0.0.1", "unix_socket_directories=", "wal_level=logical", "fsync=off"
        command = [self._programs / "postgres", "-D", data, "-p", str(self.port), *(f"--{one}" for one in options)]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **owner)
        wait_for(lambda: not self._psql("SELECT 1").returncode, "PostgreSQL")
        return self

    def __exit__(self, *_):
        self._process.send_signal(3)  # its immediate shutdown, which takes the child processes along
        self._process.wait()
        self._folder.cleanup()

    def sql(self, statements):
        """The rows of the answers, as text."""
        done = self._psql(statements)
        assert not done.returncode, done.stderr
        return [line.split("|") for line in done.stdout.splitlines()]

    def _psql(self, statements):
        address = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        command = [self._programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", address]
        return subprocess.run(command, input=statements, capture_output=True, text=True)


@contextmanager
def connect(folder, broker, postgres, *connectors):
    """Kafka Connect with these connectors, each a dict of settings. The block starts once all are streaming."""
    converter = "org.apache.kafka.connect.json.JsonConverter"
    worker = {
        "bootstrap.servers": broker.address,
        "key.converter": converter,
        "value.converter": converter,
        "offset.storage.file.filename": folder / "offsets",
        "listeners": f"http://127.0.0.1:{free_port()}",
        "plugin.discovery": "service_load",
    }
    database = {"database.hostname": "127.0.0.1", "database.port": postgres.port, "database.user": "postgres"}
    files = []
    for number, settings in enumerate([worker, *(connector | database for connector in connectors)]):
        files.append(folder / f"connect-{number}.properties")
        files[-1].write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    runtime, main = program("java", "install Java 25"), "org.apache.kafka.connect.cli.ConnectStandalone"
    command = [runtime, *QUICK_JVM, "-Xmx512m", "-cp", f"{classpath()}:{classpath(POM)}", main, *files]
    log = folder / "connect.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            streaming = "SELECT count(*) FROM pg_replication_slots WHERE active"
            wait_for(
                lambda: process.poll() is not None or postgres.sql(streaming) == [[str(len(connectors))]],
                lambda: f"Debezium\n{log.read_text()[-3000:]}",
            )
            assert process.poll() is None, log.read_text()[-3000:]
            yield
        finally:
            process.kill()
