import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx
import numpy as np
import pytest
import scipy.sparse as sp
from fastapi import HTTPException

from hoped.errors import HopedError
from hoped.http.access import Access, Address
from hoped.http.app import QUERY_THREADS
from hoped.http.bodies import MAX_BODY_BYTES
from hoped.http.server import HttpServer
from hoped.query import queries
from hoped.settings import Settings
from hoped.synthetic import social_graph
from hoped_solver import hope
from tests.support.graphs import adjacency
from tests.support.views import ArrayView, serving

ODD_IDS = [
    "a/b",
    "x",
    "x/recommend",
    "x/similar",
    "%2F",
    "/",
    "a//b/",
    "é ü+漢",
    "a?b#c&d=e",
    "<b>",
    "a\nb",
    "007",
    "7",
]
IDS = [*ODD_IDS, ".", "..", "zero", None, *(f"n{number}" for number in range(40))]
SOURCE, TARGET = np.random.default_rng(0).normal(size=(2, len(IDS), 4)).astype(np.float32)
SOURCE[[IDS.index("zero"), IDS.index(None)]] = TARGET[[IDS.index("zero"), IDS.index(None)]] = 0
EDGES = sp.random_array((len(IDS), len(IDS)), density=0.2, format="csr", rng=0)


def make_view(edges=EDGES):
    return ArrayView(IDS, SOURCE, TARGET, edges)


@pytest.fixture(scope="module")
def client():
    view = make_view()
    view.weights, view.slots = np.tile(np.float32([0.36, 0, 0.8, 0.48]), (len(IDS), 1)), ["n1", "n2", "n3", None]
    view.scores[[1, 2]] = 0.5, 2.0
    view.splits[2] = (["n1"], ["n2", "n3"])
    with serving(view) as url, httpx.Client(base_url=url) as client:
        yield client


def best_targets(node, k, left_out):
    scores = TARGET @ SOURCE[IDS.index(node)]
    return [
        (IDS[row], pytest.approx(scores[row], abs=1e-5))
        for row in np.argsort(-scores)
        if IDS[row] not in (None, node, *left_out)
    ][:k]


def results(response):
    assert response.status_code == 200, response.text
    return [(match["id"], match["score"]) for match in response.json()["results"]]


@pytest.mark.parametrize("node", ODD_IDS)
def test_any_id_works_in_a_path(client, node):
    path = f"/v1/nodes/{quote(node, safe='')}"
    body = client.get(path).json()
    assert body["id"] == node
    np.testing.assert_allclose(body["source"], SOURCE[IDS.index(node)], atol=1e-6)
    np.testing.assert_allclose(body["target"], TARGET[IDS.index(node)], atol=1e-6)
    assert client.get(f"{path}/recommend").json()["id"] == client.get(f"{path}/similar").json()["id"] == node


@pytest.mark.parametrize("node", [*ODD_IDS, ".", ".."])
def test_any_id_works_in_a_query(client, node):
    for route in ("", "/recommend", "/similar"):
        assert client.get(f"/v1/node{route}", params={"id": node}).json()["id"] == node


def test_a_slash_need_not_be_escaped(client):
    assert client.get("/v1/nodes/a/b").json()["id"] == client.get("/v1/nodes/a/b/recommend").json()["id"] == "a/b"
    assert client.get("/v1/nodes/x/recommend").json()["id"] == "x"


@pytest.mark.parametrize("path", ["nodes/who", "nodes/who/recommend", "nodes/who/similar", "score?source=x&target=who"])
def test_an_unknown_node_is_a_404_that_names_it(client, path):
    response = client.get(f"/v1/{path}")
    assert (response.status_code, response.json()) == (404, {"detail": "there is no node 'who'"})


@pytest.mark.parametrize("k", [1, 5, 35, 1000])
def test_recommend_is_exact_and_leaves_out_known_edges(client, k):
    for node in ("x", "n0", "n7"):
        known = [IDS[row] for row in EDGES[[IDS.index(node)]].indices]
        response = client.get(f"/v1/nodes/{node}/recommend", params={"k": k})
        assert results(response) == best_targets(node, k, known)
        assert response.json()["known_edges_excluded"] is True


def test_without_edges_recommend_says_so_and_takes_a_list_to_exclude():
    exclude = ["a/b", "7", "nobody", *(node for node, _ in best_targets("x", 3, []))]
    with serving(make_view(edges=None)) as url:
        path = f"{url}/v1/nodes/x/recommend"
        for response in (
            httpx.get(path, params={"k": 50, "exclude": exclude}),
            httpx.post(path, json={"k": 50, "exclude": exclude}),
        ):
            assert results(response) == best_targets("x", 50, exclude)
            assert response.json()["known_edges_excluded"] is False
            assert "not left out" in response.json()["message"]


@pytest.mark.parametrize(
    ("side", "vectors"), [("both", np.hstack([SOURCE, TARGET])), ("source", SOURCE), ("target", TARGET)]
)
def test_similar_ranks_by_cosine(client, side, vectors):
    units = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    cosines = units @ units[IDS.index("x")]
    expected = [(IDS[row], pytest.approx(cosines[row], abs=1e-5)) for row in np.argsort(-cosines)[1:6]]
    assert results(client.get("/v1/nodes/x/similar", params={"k": 5, "side": side})) == expected


def test_every_form_of_a_ranking_takes_a_type():
    ids = [node and f"{'user' if row % 3 else 'item'}:{row}" for row, node in enumerate(IDS)]
    with serving(ArrayView(ids, SOURCE, TARGET)) as url, httpx.Client(base_url=f"{url}/v1") as client:

        def ask(method, path, **values):
            if method == "POST":
                return client.post(path, params={"id": "user:1"}, json=values)
            return client.get(path, params={"id": "user:1", **values})

        for route in ("GET", "recommend"), ("POST", "recommend"), ("GET", "similar"):
            for start in "nodes/user:1", "nodes/user%3A1", "node":
                form = route[0], f"{start}/{route[1]}"
                items = [match for match in results(ask(*form, k=99)) if match[0].startswith("item:")]
                assert results(ask(*form, k=5, type="item")) == items[:5]
                typo = ask(*form, type="items")
                assert typo.status_code == 422 and "the nearest are 'item', 'user'" in typo.json()["detail"]
        assert "type in the body" in client.post("nodes/user:1/recommend?type=item", json={}).json()["detail"]
        bare = client.get("nodes/1/recommend?type=item")
        assert bare.status_code == 404 and "as in 'user:1'" in bare.json()["detail"]


@pytest.mark.parametrize("route", ["recommend", "similar"])
def test_a_zero_vector_gets_a_plain_answer(client, route):
    response = client.get(f"/v1/nodes/zero/{route}")
    assert results(response) == []
    assert "zero" in response.json()["message"]


def test_a_detached_edge_gets_no_ranking_from_the_solvers_noise():
    pairs = np.vstack([social_graph(1000, 10_000).pairs, [[1000, 1001], [1002, 0]]])
    embedding = hope(adjacency(pairs), 8)
    view = ArrayView(list(map(str, range(1003))), embedding.source, embedding.target)
    for query in (queries.recommend, queries.similar):
        assert [len(query(view, node, 5).results) for node in ("1000", "1001", "1002")] == [0, 0, 5]


def test_scores(client):
    def expected(source, target):
        return pytest.approx(SOURCE[IDS.index(source)] @ TARGET[IDS.index(target)], abs=1e-5)

    assert client.get("/v1/score", params={"source": "a/b", "target": "x"}).json()["score"] == expected("a/b", "x")
    pairs = [["x", 7], ["who", "x"], ["007", ".."], [2**64 - 1, "who"]] * 1000
    body = client.post("/v1/score", content=json.dumps({"pairs": pairs})).json()
    assert body["scores"] == [expected("x", "7"), None, expected("007", ".."), None] * 1000
    assert body["unknown"] == ["who", str(2**64 - 1)]
    assert client.post("/v1/score", json={"pairs": []}).json()["scores"] == []


def test_representatives_and_ambiguity(client):
    body = client.get("/v1/nodes/x%2Frecommend").json()
    assert body["rade"] == [0.36, 0, 0.8, 0.48]
    assert body["described_by"] == [{"id": "n3", "slot": 2, "weight": 0.8}, {"id": "n1", "slot": 0, "weight": 0.36}]
    assert (body["ambiguity"], body["split"]) == (2.0, [["n1"], ["n2", "n3"]])
    assert client.get("/v1/representatives").json() == {"representatives": ["n1", "n2", "n3", None]}
    assert client.get("/v1/ambiguous").json()["results"] == [
        {"id": "x/recommend", "score": 2.0, "split": [["n1"], ["n2", "n3"]]},
        {"id": "x", "score": 0.5, "split": None},
    ]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("nodes/x/recommend?k=0", None, "parameter k"),
        ("nodes/x/similar?k=10001", None, "10000"),
        ("nodes/x/similar?side=left", None, "parameter side"),
        ("ambiguous?k=many", None, "parameter k"),
        ("score?source=x", None, "parameter target"),
        ("score", b'{"pairs": [["x"]]}', "pairs[0]"),
        ("score", b'{"pair": []}', "pair"),
        ("score", b"\xff", "body"),
        ("score", b'{"pairs":' + b"[" * 100_000, "pairs[0]"),
        ("score", json.dumps({"pairs": [[1, 2]] * 100_001}), "100000"),
        ("nodes/x/recommend", b'{"k": -1}', "$.k"),
    ],
    ids=range(11),
)
def test_a_bad_request_is_told_the_cause(client, path, body, cause):
    response = client.request("GET" if body is None else "POST", f"/v1/{path}", content=body)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_a_large_body_is_refused_with_or_without_a_length(client):
    assert client.post("/v1/score", content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    assert client.post("/v1/score", content=(b" " * (MAX_BODY_BYTES // 8) for _ in range(9))).status_code == 413


def test_openapi_describes_every_answer(client):
    response = client.get("/openapi.json")
    document = response.json()
    assert {"/v1/nodes/{id}", "/v1/nodes/{id}/recommend", "/v1/score", "/healthz"} <= set(document["paths"])
    references = set(re.findall(r"#/components/schemas/(\w+)", response.text))
    assert {"Node", "Status", "ScoreRequest"} <= references <= set(document["components"]["schemas"])
    assert set(document["components"]["schemas"]["Node"]["properties"]) == set(client.get("/v1/nodes/x").json())
    assert client.get("/docs").status_code == 404


def test_probes_give_their_reasons():
    view = make_view()
    view.not_ready = ["no refresh yet"]
    with serving(view) as url:
        assert httpx.get(f"{url}/healthz").text == "ok\n"
        response = httpx.get(f"{url}/readyz")
        assert (response.status_code, response.text) == (503, "no refresh yet\n")
        view.not_alive = ["stuck"]
        assert httpx.head(f"{url}/healthz").status_code == 503


def test_probes_answer_while_every_query_thread_is_busy():
    view, entered, release = make_view(), threading.Semaphore(0), threading.Event()
    view.out_neighbours = lambda row: (entered.release(), release.wait(), None)[-1]
    with serving(view) as url, httpx.Client(base_url=url, timeout=60) as client, ThreadPoolExecutor(50) as pool:
        try:
            waiting = [pool.submit(client.get, "/v1/nodes/x/recommend") for _ in range(50)]
            assert all(entered.acquire(timeout=60) for _ in range(QUERY_THREADS))
            assert [client.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
        finally:
            release.set()
        assert {future.result().status_code for future in waiting} == {200}


def test_a_token_guards_every_data_route(tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    with serving(make_view(), token_file=tmp_path / "token") as url, httpx.Client(base_url=url) as client:
        for path, methods in client.get("/openapi.json").json()["paths"].items():
            for method in methods:
                for header in ({}, {"Authorization": "Bearer s3cre"}, {"Authorization": "Bearer é".encode()}):
                    status = client.request(method, path.replace("{id}", "x"), headers=header).status_code
                    assert status == (401 if path.startswith("/v1/") else 200), path
        headers = {"Authorization": "bearer s3cret", "Host": "hoped.example"}
        assert client.get("/v1/nodes/x", headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("LOCALHOST", 200),
        ("[::1]:80", 200),
        ("rebound.example", 403),
        ("127.0.0.1.example:80", 403),
        ("localhost.example", 403),
    ],
)
def test_without_a_token_foreign_host_names_get_no_data(client, host, status):
    assert client.get("/v1/nodes/x", headers={"Host": host}).status_code == status
    assert client.get("/healthz", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("listen", ["0.0.0.0:8080", ":8080", "[::]:8080", "192.0.2.1:8080"])
def test_other_addresses_need_a_token_unless_auth_is_off(listen):
    address = Address.resolve(listen)
    with pytest.raises(HopedError, match="HOPED_TOKEN"):
        Access(Settings(), address)
    with pytest.raises(HTTPException):
        Access(Settings(token="s3cret"), address).check("localhost", "")
    Access(Settings(auth=False), address).check("hoped.example", "")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"listen": "8080"}, "HOST:PORT"),
        ({"listen": "::1:8080"}, "HOST:PORT"),
        ({"listen": "127.0.0.1:70000"}, "HOST:PORT"),
        ({"token": " "}, "not empty"),
        ({"token_file": "no-such-file"}, "no-such-file"),
        ({"token": "a", "token_file": "b"}, "keep one"),
    ],
)
def test_bad_settings_stop_the_server_before_it_binds(settings, cause):
    with pytest.raises(HopedError, match=cause):
        HttpServer(make_view(), Settings(**{"listen": "127.0.0.1:0"} | settings))


def test_a_port_is_held_from_construction_until_stop():
    first = HttpServer(make_view(), Settings(listen="127.0.0.1:0"))
    listen = first.url.removeprefix("http://")
    with pytest.raises(HopedError, match="another port"):
        HttpServer(make_view(), Settings(listen=listen))
    first.stop()
    for _ in range(2):
        with httpx.Client() as client, serving(make_view(), listen=listen) as url:
            assert client.get(f"{url}/v1/status").json()["version"] == 3


def test_ipv6_addresses_are_written_in_brackets():
    address = Address.resolve("[::1]:8080")
    assert (address.family, address.is_loopback, str(address)) == (socket.AF_INET6, True, "[::1]:8080")
