"""The ASGI application: probes, metrics, the data routes and the live page."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hoped.errors import UnavailableError
from hoped.http.access import Access
from hoped.http.api import Schemas, data_routes, page_routes
from hoped.http.bodies import BodyReader
from hoped.http.history import SAMPLE_SECONDS, History
from hoped.http.lingering import with_lingering
from hoped.query.unknown import UnknownNodeError, UnknownTypeError
from hoped.query.view import View

log = logging.getLogger(__name__)

QUERY_THREADS = 4  # more would only take the GIL from ingest and the probes

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]


def create_app(view: View, access: Access) -> ASGIApp:
    history = History()

    async def keep_history() -> None:
        own_thread = CapacityLimiter(1)
        while True:
            try:
                history.record(await to_thread.run_sync(view.status, limiter=own_thread))
            except Exception:
                log.exception("could not sample the status")
            await asyncio.sleep(SAMPLE_SECONDS)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        to_thread.current_default_thread_limiter().total_tokens = QUERY_THREADS
        sampling = asyncio.create_task(keep_history())
        yield
        sampling.cancel()

    # The scheme is here for the OpenAPI document.
    async def guard(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> None:
        access.check(request.headers.get("host", ""), request.headers.get("authorization", ""))

    app = FastAPI(
        title="hoped",
        summary="Live HOPE embeddings of a changing directed graph",
        version=version("hoped"),
        docs_url=None,  # both viewers load scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
    )
    app.state.bodies = BodyReader()
    schemas = Schemas()
    _add_probes(app, view)
    _add_error_answers(app)
    _add_page(app)
    for routes in (data_routes(view, schemas), page_routes(view, history, schemas)):
        app.include_router(routes, prefix="/v1", dependencies=[Depends(guard)])
    app.openapi()["components"].setdefault("schemas", {}).update(schemas.components)
    return with_lingering(_with_raw_paths_and_headers(app))


def _add_probes(app: FastAPI, view: View) -> None:
    """Each has threads of its own, so that it never waits behind queries or another probe."""

    def add_probe(path: str, summary: str, reasons: Callable[[], list[str]]) -> None:
        threads = CapacityLimiter(2)

        @app.head(path, include_in_schema=False)
        @app.get(path, summary=summary, response_class=PlainTextResponse, responses={503: {"description": "Why not"}})
        async def probe() -> Response:
            problems = await to_thread.run_sync(reasons, limiter=threads)
            return PlainTextResponse("\n".join(problems or ["ok"]) + "\n", 503 if problems else 200)

    add_probe("/healthz", "Whether the process makes progress", view.why_not_alive)
    add_probe("/readyz", "Whether the vectors are fit to serve", view.why_not_ready)
    scrape_threads = CapacityLimiter(2)

    @app.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        text = await to_thread.run_sync(view.metrics, limiter=scrape_threads)
        return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")


def _add_page(app: FastAPI) -> None:
    """The files hold no data, so they need no token."""
    folder = Path(__file__).with_name("page")
    app.mount("/page", StaticFiles(directory=folder))

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> Response:
        return FileResponse(folder / "index.html")


def _add_error_answers(app: FastAPI) -> None:
    @app.exception_handler(UnknownNodeError)
    async def unknown_node(_: Request, error: UnknownNodeError) -> Response:
        return JSONResponse({"detail": str(error)}, 404)

    # Not 404, which a client takes for a new node.
    @app.exception_handler(UnknownTypeError)
    async def unknown_type(_: Request, error: UnknownTypeError) -> Response:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(UnavailableError)
    async def not_loaded(_: Request, error: UnavailableError) -> Response:
        return JSONResponse({"detail": str(error)}, 503)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        reasons = (f"parameter {problem['loc'][1]}: {problem['msg']}" for problem in error.errors())
        return JSONResponse({"detail": "; ".join(reasons)}, 422)

    @app.exception_handler(ClientDisconnect)
    async def client_left(_: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=400)


def _with_raw_paths_and_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        if scope["type"] == "http":
            scope["path"] = scope["raw_path"].decode(errors="replace")
        await app(scope, receive, send_with_headers)

    return wrapped
