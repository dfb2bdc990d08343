"""Reading request bodies, within limits on their size, their time and the memory that they hold together."""

import asyncio
import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Annotated

import msgspec
from fastapi import Depends, HTTPException, Request

from hoped.query.answers import MAX_EXCLUDED

MAX_BODY_BYTES = 32 << 20
SMALL_BODY_BYTES = 64 << 10  # these need no room, so large bodies never hold them up
ROOM_BYTES = 2 * MAX_BODY_BYTES
MOST_BODIES = 512
MOST_WAITING = 32
WAIT_SECONDS = 5
SILENCE_SECONDS = 10
BODY_SECONDS = 60

_LONGEST_REASON = 300
_MOST_COMMAS = MAX_EXCLUDED + 100
_TOO_MANY_VALUES = re.compile(rb'(?:(?:[^",]++|"(?:[^"\\]++|\\.)*+")*+,){%d}+' % _MOST_COMMAS)


class BodyReader:
    """One for each server, used only on its event loop."""

    def __init__(self) -> None:
        self._bodies = self._waiting = 0
        self._free = ROOM_BYTES
        self._freed = asyncio.Condition()

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytearray]:
        """The body, which counts against the limits until the context ends."""
        declared = int(request.headers.get("content-length", 0))
        _refuse_too_large(declared)
        if self._bodies >= MOST_BODIES:
            raise _busy(f"{MOST_BODIES} requests with a body are under way")
        self._bodies += 1
        body, chunks = bytearray(), request.stream()
        try:
            async with AsyncExitStack() as held:
                deadline = asyncio.get_running_loop().time() + BODY_SECONDS
                await _receive(chunks, body, SMALL_BODY_BYTES, deadline)
                if len(body) > SMALL_BODY_BYTES:
                    # Room for all of it at once, or bodies that had each got half would refuse one another.
                    chunked = "transfer-encoding" in request.headers
                    await held.enter_async_context(self._room(MAX_BODY_BYTES if chunked else declared))
                    await _receive(chunks, body, MAX_BODY_BYTES, deadline)
                    _refuse_too_large(len(body))
                yield body
        finally:
            self._bodies -= 1
            body.clear()  # an error's traceback may refer to it until the next collection

    @asynccontextmanager
    async def _room(self, size: int) -> AsyncIterator[None]:
        self._waiting += 1
        try:
            async with self._freed, asyncio.timeout(WAIT_SECONDS if self._waiting <= MOST_WAITING else 0):
                await self._freed.wait_for(lambda: self._free >= size)
                self._free -= size
        except TimeoutError:
            raise _busy(f"other requests hold the {ROOM_BYTES >> 20} MiB that large bodies share") from None
        finally:
            self._waiting -= 1
        try:
            yield
        finally:
            self._free += size
            async with self._freed:
                self._freed.notify_all()


async def _body(request: Request) -> AsyncIterator[bytearray]:
    """FastAPI ends this once the answer is sent, so an answer that echoes the body is counted too."""
    async with request.app.state.bodies.read(request) as body:
        yield body


Body = Annotated[bytearray, Depends(_body)]


def decode[Model](body: bytearray, model: type[Model]) -> Model:
    if body.startswith(BOM_UTF8):
        del body[: len(BOM_UTF8)]
    # msgspec checks a list's length only after it has built it, in up to 13 times the body's memory.
    if body.count(b",") >= _MOST_COMMAS and _TOO_MANY_VALUES.match(body):
        raise HTTPException(422, f"the body holds over {MAX_EXCLUDED:,} values; send it in parts")
    try:
        return msgspec.json.decode(body, type=model)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HTTPException(422, f"in the body: {str(error)[:_LONGEST_REASON]}") from None


async def _receive(chunks: AsyncIterator[bytes], body: bytearray, size: int, deadline: float) -> None:
    """Add to `body` until it is whole, or longer than `size`."""
    while len(body) <= size:
        silent_at = asyncio.get_running_loop().time() + SILENCE_SECONDS
        try:
            async with asyncio.timeout_at(min(silent_at, deadline)):
                body += await anext(chunks)
        except StopAsyncIteration:
            return
        except TimeoutError:
            cause = f"stalled for {SILENCE_SECONDS} s" if silent_at < deadline else f"took over {BODY_SECONDS} s"
            raise HTTPException(408, f"the body {cause}, after {len(body):,} bytes") from None


def _refuse_too_large(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"the body is over {MAX_BODY_BYTES >> 20} MiB; send it in parts")


def _busy(cause: str) -> HTTPException:
    return HTTPException(503, f"{cause}; try again", {"Retry-After": "1"})
