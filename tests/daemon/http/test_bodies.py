"""Large, slow and stalled bodies, sent over real sockets."""

import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPResponse
from pathlib import Path

import httpx
import pytest

from hoped.http import bodies
from hoped.query.answers import MAX_EXCLUDED
from tests.daemon.http.test_http import make_view
from tests.support.daemon import Daemon
from tests.support.views import serving
from tests.support.waiting import wait_for

LIMIT = 32 << 20
PAIR = b'{"pairs": [["x", "7"]]}'
LARGEST = PAIR.ljust(LIMIT)
SMALL_LIMIT = 64 << 10


@pytest.fixture
def begin():
    """Sends the start of a request, and leaves the connection open."""
    with ExitStack() as stack:

        def begin(url, length, sent, path="/v1/score"):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=60))
            connection.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode())
            with suppress(ConnectionError):
                connection.sendall(sent)
            return connection

        yield begin


def answer(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read()), response.headers


def post(url, content):
    return httpx.post(f"{url}/v1/score", content=content, timeout=60)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in /proc")
def test_stalled_and_swollen_bodies_leave_a_daemon_its_memory_and_its_input(tmp_path, begin):
    events = tmp_path / "events.jsonl"
    events.write_text('{"source": "x", "target": "7"}\n')
    arguments = "--input", events, "--memory-limit", "900MB", "--no-rade", "--no-ambiguity", "--dim", 2
    with Daemon(tmp_path, *arguments) as daemon, ThreadPoolExecutor(36) as pool:
        daemon.settle(1)
        process = Path(f"/proc/{daemon.process.pid}")

        def peak():
            return int((process / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024

        before, part = peak(), b" " * 29_000_000
        stalled = list(pool.map(lambda _: begin(daemon.url, 30_000_000, part), range(36)))
        assert peak() < before + 150e6
        assert post(daemon.url, PAIR).status_code == 200
        assert daemon.status()["problems"] == []
        for connection in stalled:
            connection.close()
        assert post(daemon.url, b'{"pairs": [' + b'["ab","cd"],' * 2_700_000 + b"[1,2]]}").status_code == 422
        assert peak() < before + 150e6


def test_clients_at_the_limit_take_turns(monkeypatch):
    monkeypatch.setattr(bodies, "WAIT_SECONDS", 60)
    with serving(make_view()) as url, ThreadPoolExecutor(6) as pool:
        contents = [LARGEST] * 4 + [iter([LARGEST]), iter([PAIR])]  # the last two do not tell their length
        answers = list(pool.map(lambda content: post(url, content).json(), contents))
        assert answers == [post(url, PAIR).json()] * 6


@pytest.mark.parametrize("limit", [{"WAIT_SECONDS": 0.1}, {"WAIT_SECONDS": 600, "MOST_WAITING": 0}], ids=str)
def test_without_room_a_large_body_is_told_to_come_back(monkeypatch, begin, limit):
    for name, value in (limit | {"SILENCE_SECONDS": 600}).items():
        monkeypatch.setattr(bodies, name, value)
    with serving(make_view()) as url:
        stalled = [begin(url, LIMIT, LARGEST[:-1]) for _ in range(2)]
        refused = post(url, LARGEST)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert "64 MiB" in refused.json()["detail"]
        assert post(url, PAIR.ljust(SMALL_LIMIT)).status_code == 200
        stalled[0].close()
        wait_for(lambda: post(url, LARGEST).status_code == 200)
        stalled[1].sendall(b" ")
        assert answer(stalled[1])[0] == 200


def test_small_bodies_are_limited_in_number(monkeypatch, begin):
    monkeypatch.setattr(bodies, "MOST_BODIES", 3)
    monkeypatch.setattr(bodies, "SILENCE_SECONDS", 600)
    with serving(make_view()) as url:
        stalled = []
        wait_for(lambda: stalled.append(begin(url, 100, b"{")) or post(url, PAIR).status_code == 503)
        assert httpx.get(f"{url}/v1/nodes/x").status_code == 200
        for connection in stalled:
            connection.close()
        wait_for(lambda: post(url, PAIR).status_code == 200)


@pytest.mark.parametrize("limit", ["SILENCE_SECONDS", "BODY_SECONDS"])
def test_a_late_body_is_refused_and_its_connection_closed(monkeypatch, begin, limit):
    monkeypatch.setattr(bodies, limit, 0.2)
    monkeypatch.setattr("hoped.http.lingering.LINGER_SECONDS", 0.2)
    with serving(make_view()) as url:
        connection = begin(url, 100, b"{")
        status, body, _ = answer(connection)
        assert (status, "0.2 s" in body["detail"]) == (408, True)
        assert connection.recv(1) == b""


@pytest.mark.parametrize(("path", "length", "status"), [("/v1/score", LIMIT + 1, 413), ("/nowhere", LIMIT, 404)])
def test_an_early_answer_reaches_a_client_that_sends_first_and_reads_afterwards(begin, path, length, status):
    with serving(make_view()) as url:
        connection = begin(url, length, b"", path)
        connection.sendall(b" " * length)
        found, _, headers = answer(connection)
        assert (found, headers["connection"]) == (status, "close")


def test_an_answer_that_is_not_read_keeps_its_room(monkeypatch, begin):
    monkeypatch.setattr(bodies, "WAIT_SECONDS", 0.1)
    echoed = json.dumps({"pairs": [["x", "y" * (LIMIT - 100)]]}).encode()
    with serving(make_view()) as url:
        unread = [begin(url, len(echoed), echoed) for _ in range(2)]
        assert all(connection.recv(1, socket.MSG_PEEK) for connection in unread)
        assert post(url, LARGEST).status_code == 503
        assert answer(unread[0])[1]["unknown"] == ["y" * (LIMIT - 100)]
        wait_for(lambda: post(url, LARGEST).status_code == 200)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the socket option")
def test_a_client_that_never_reads_is_dropped(monkeypatch, begin):
    monkeypatch.setattr("hoped.http.server.UNREAD_SECONDS", 1)
    echoed = json.dumps({"pairs": [["x", "y" * (LIMIT - 100)]]}).encode()
    with serving(make_view()) as url:
        for _ in range(2):
            begin(url, len(echoed), echoed)
        wait_for(lambda: post(url, LARGEST).status_code == 200)


def test_the_longest_list_is_served_even_with_commas_in_its_ids():
    with serving(make_view()) as url:
        for count, status in ((MAX_EXCLUDED, 200), (MAX_EXCLUDED + 1, 422)):
            content = b"\xef\xbb\xbf" + json.dumps({"k": 1, "exclude": ['a,"b",\\'] * count}).encode()
            assert httpx.post(f"{url}/v1/nodes/x/recommend", content=content, timeout=60).status_code == status
