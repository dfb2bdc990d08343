"""The live page in headless Chromium, and the routes behind it."""

import re
import subprocess
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from hoped.http.history import History
from hoped.model.status import NextEdges
from hoped.query import node_map
from hoped.query.node_map import Mapper
from tests.support.daemon import HOPED
from tests.support.needs import program
from tests.support.views import ArrayView, serving

MARKUP = '<img src=x onerror="document.title=1">&amp;/é'
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SETTLED = """async () => {
    const { dots } = await import("./page/map.js");
    const places = () => JSON.stringify([...dots.values()].map((dot) => [dot.id, [dot.x, dot.y]]));
    const frames = async () => { for (let i = 0; i < 30; i++) await new Promise(requestAnimationFrame); };
    for (let before; before !== places(); await frames()) before = places();
    return Object.fromEntries(JSON.parse(places()));
}"""
expect.set_options(timeout=30_000)


def communities(nodes=300):
    """Node i is in community i % 3. The first is named MARKUP, leads its community and is the most ambiguous."""
    community = np.eye(8, dtype=np.float32)[np.arange(nodes) % 3]
    source, target = community + np.random.default_rng(0).normal(0, 0.1, (2, nodes, 8)).astype(np.float32)
    view = ArrayView([MARKUP, "..", *(f"n{row}" for row in range(2, nodes))], source, target)
    view.weights, view.slots = community[:, :3], view.names[:3]
    view.scores[:2] = 3, 1
    view.splits = {0: (["n3", "n6"], [".."]), 1: ([MARKUP], ["n2"])}
    view.state.edges, view.state.singular_values, view.state.approximation_error = 12345, [3.0, 2.0, 1.0], 0.75
    view.state.drift, view.state.update_latency_seconds = 0.02, 0.012
    view.state.next_edges = NextEdges(500, 0.4, 0.1)
    return view


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "install Chromium, which the tests of the live page drive")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@contextmanager
def opened(browser, url):
    """Fails on a script error, on a breach of the content security policy, and on a request to anywhere else."""
    faults = []
    with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda entry: "Failed to load resource" in entry.text or faults.append(entry.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url)
        yield page
    assert faults == []


def search(page, node):
    page.get_by_label("Node id").fill(node)
    page.get_by_role("button", name="Find").click()


def test_the_page_shows_every_part_and_keeps_markup_as_text(browser):
    view = communities()
    with serving(view) as url, opened(browser, url) as page:
        expect(page.locator("#state")).to_have_text("live")
        expect(page.locator(".trend output")).to_have_text(
            ["40%in the top 100", "12,345edges", "0to read", "12 ms", "75%", "2%", "3largest"]
        )
        expect(page.locator(".trend circle")).to_have_count(7)
        expect(page.locator(".trend").first).to_contain_text("10% by popularity")
        expect(page.locator("#node h2")).to_have_text(MARKUP)
        expect(page.locator("#node .group .chips")).to_have_text(["n3n6", ".."])
        expect(page.locator("#ambiguous .id")).to_have_text([MARKUP, "n3", "n6", "..", "..", MARKUP, "n2"])
        expect(page.locator("#legend")).to_contain_text(MARKUP)

        search(page, "..")
        best = httpx.get(f"{url}/v1/node/recommend", params={"id": "..", "k": 6}).json()["results"]
        expect(page.locator("[data-part=recommended] .id")).to_have_text([match["id"] for match in best])
        search(page, f"{MARKUP}!")
        expect(page.locator("#node")).to_contain_text(f"no node “{MARKUP}!”")

        x, y = page.evaluate(SETTLED)[MARKUP]
        page.locator("canvas").click(position={"x": x, "y": y})
        expect(page.locator("#map-tip")).to_contain_text(f"representative: {MARKUP}")
        expect(page.locator("[data-part=described] .id")).to_have_text([MARKUP])
        assert (page.title(), page.locator("img").count()) == ("hoped", 1)

        view.state.ready, view.state.problems = False, ["the input cannot be reached"]
        expect(page.get_by_role("alert")).to_have_text("the input cannot be reached")


def test_the_page_follows_ids_that_have_a_type(browser):
    vectors = communities().table.read(np.arange(300))
    view = ArrayView([f"{'user' if row % 2 else 'item'}:{row}" for row in range(300)], *vectors)
    with serving(view) as url, opened(browser, url) as page:
        expect(page.locator("#map-count")).to_have_text("300 of 300 nodes")
        search(page, "7")
        expect(page.locator("#node")).to_contain_text("with its type")
        search(page, "user:7")
        expect(page.locator("#node h2")).to_have_text("user:7")
        best = httpx.get(f"{url}/v1/nodes/user:7/recommend").json()["results"][0]["id"]
        page.locator("[data-part=recommended] .id").first.click()
        expect(page.locator("#node h2")).to_have_text(best)


def test_the_map_separates_communities_and_moves_only_what_changed(browser):
    view = communities()
    with serving(view) as url, opened(browser, url) as page:
        expect(page.locator("#map-count")).to_have_text("300 of 300 nodes")
        places = page.evaluate(SETTLED)
        before = np.array([places[node] for node in view.names])
        centres = np.array([before[start::3].mean(axis=0) for start in range(3)])
        assert (np.linalg.norm(before[:, None] - centres, axis=2).argmin(axis=1) == np.arange(300) % 3).all()

        view.table.write([3, 299], *(vectors * [[1], [0]] for vectors in view.table.read([4, 4])))
        expect(page.locator("#map-count")).to_have_text("299 of 300 nodes")
        places = page.evaluate(SETTLED)
        after = np.array([places[node] for node in view.names[:299]])
        assert np.median(np.linalg.norm(after - before[:299], axis=1)) < 10
        assert np.linalg.norm(after[3] - centres, axis=1).argmin() == 1


def test_the_page_asks_for_the_token(browser):
    with serving(communities(), token="s3cret") as url, opened(browser, url) as page:
        for token, shown, text in (("wrong", "#refusal", "That token is wrong."), ("s3cret", "#node h2", MARKUP)):
            page.get_by_label("Token").fill(token)
            page.get_by_label("Token").press("Enter")
            expect(page.locator(shown)).to_have_text(text)
        assert "s3cret" not in page.url


def test_an_empty_graph_and_a_stopped_server_are_said_plainly(browser):
    with ExitStack() as server:
        url = server.enter_context(serving(ArrayView([], *np.zeros((2, 0, 4), np.float32))))
        with opened(browser, url) as page:
            expect(page.locator("#ambiguous")).to_contain_text("None yet")
            expect(page.locator("#map-empty")).to_be_visible()
            server.close()
            expect(page.locator("#state")).to_have_text("offline")


def test_the_demo_fills_the_page(browser):
    with subprocess.Popen([HOPED, "demo", "--listen", "127.0.0.1:0"], stderr=subprocess.PIPE, text=True) as demo:
        try:
            url = next(found[0] for line in demo.stderr if (found := re.search(r"http://[\d.]+:\d+", line)))
            with opened(browser, url) as page:
                expect(page.locator("#ambiguous .group")).to_have_count(20, timeout=200_000)
                expect(page.locator("#legend .id").first).to_contain_text("user-")
                expect(page.locator("[data-part=recommended] .id")).to_have_count(6)
                expect(page.locator(".trend circle")).to_have_count(7)
        finally:
            demo.terminate()


def test_the_sample_keeps_its_nodes_as_the_graph_grows_and_holds_the_longest(monkeypatch):
    monkeypatch.setattr(node_map, "_CACHE_SECONDS", 0)
    view = communities(11_000)
    view.table.write([5], *np.full((2, 1, 8), 9, np.float32))
    mapper, view.held[10_000:] = Mapper(view), False
    before = {node.id for node in mapper.map().nodes}
    view.held[:] = True
    after = mapper.map().nodes
    assert "n5" in before and len(before & {node.id for node in after}) > 0.85 * len(before)
    assert all(after[j].representative == node.representative for node in after if node.id != "n5" for j in node.near)
    nearest, unknown = mapper.nearest(["n3001", "who"]).nearest
    assert (view.row(nearest) % 3, unknown) == (1, None)


def test_history_gives_each_sample_and_refresh_once():
    history, status = History(), communities().state
    for version in (3, 3, 4):
        status.version = version
        history.record(status)
    recent = history.since(0, status)
    assert (len(recent.samples), [refresh.version for refresh in recent.refreshes]) == (3, [3, 4])
    later = history.since(recent.samples[-1].time, status)
    assert later.samples == later.refreshes == []
