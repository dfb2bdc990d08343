"""Ends a request that has a body only when its connection holds no more of the body, nor of the answer."""

import asyncio
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

LINGER_SECONDS = 10


def with_lingering(app: ASGIApp) -> ASGIApp:
    """After an early answer, the rest of the body is read and dropped for a while, and then the connection is closed.

    Closing at once would reset the connection, and a client that is still sending would never see the answer.
    Left open, it would keep its buffers for as long as the client likes.
    """

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        if not (unread := _has_body(scope)):
            await app(scope, receive, send)
            return

        async def receive_and_note() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def send_and_linger(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *([(b"connection", b"close")] if unread else [])]
            elif not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(LINGER_SECONDS):
                        while unread:
                            await receive_and_note()
                message = {"type": "http.response.body"}  # the server sends this once the answer has left its buffer
            await send(message)

        await app(scope, receive_and_note, send_and_linger)

    return wrapped


def _has_body(scope: Scope) -> bool:
    headers = dict(scope.get("headers", ()))
    return b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"
