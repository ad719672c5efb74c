"""The SDK's two transports, with the limits and the signals that it leaves to its caller."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, TextIO, cast

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from ....vm import limits
from ...remote.errors import CallFailed
from ..network import client_maker
from .specs import HttpServer, StdioServer

REPLY_BYTES = limits.MIB


def too_large() -> CallFailed:
    return CallFailed("too_large", f"the reply is over the limit of {REPLY_BYTES // limits.MIB} MiB")


class RefusedReply(httpx2.RequestError):
    """The SDK fails only the one request on an error of this family, and hands the error back as the cause."""

    def __init__(self, failure: CallFailed) -> None:
        super().__init__(failure.message)
        self.failure = failure


@asynccontextmanager
async def over_stdio(spec: StdioServer, on_exit: Callable[[], None]) -> AsyncIterator[Any]:
    """The SDK says nothing when an idle server exits, so its messages are relayed to see where they end."""
    parameters = StdioServerParameters(command=spec.command, args=spec.args, env=spec.env, cwd=spec.cwd)
    # None inherits the descriptor. `sys.stderr` has none in a notebook.
    async with stdio_client(parameters, errlog=cast(TextIO, None)) as (incoming, outgoing):
        sender, receiver = anyio.create_memory_object_stream[Any]()

        async def relay() -> None:
            with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    await sender.send(message)
            on_exit()

        with sender, receiver:
            async with anyio.create_task_group() as group:
                group.start_soon(relay)
                yield receiver, outgoing
                group.cancel_scope.cancel()


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > REPLY_BYTES:
                raise RefusedReply(too_large())
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _screen(on_lost: Callable[[], None], response: httpx2.Response) -> None:
    request, status = response.request, response.status_code
    if request.method == "POST":
        # The specification has 404 for a session that the server has forgotten, but servers answer 400, 401 or 500 too.
        if status >= 400 and status != 429 and "mcp-session-id" in request.headers:
            on_lost()
        # An older server may answer the version probe with any error, and the SDK then tries the handshake.
        is_probe = request.headers.get("mcp-method") == "server/discover"
        if status == 429 or (not is_probe and (status in (401, 403) or status >= 500)):
            raise RefusedReply(CallFailed("http_status", f"the MCP server answered HTTP {status}"))
    if response.headers.get("content-encoding", "identity").lower() != "identity":
        raise RefusedReply(CallFailed("unreadable", "the reply is compressed, which was not asked for"))
    response.stream = _Bounded(cast(httpx2.AsyncByteStream, response.stream))


def http_clients(spec: HttpServer) -> Callable[..., httpx2.AsyncClient]:
    # The SDK follows a redirect from http to https on the same host.
    return client_maker(httpx2.URL(spec.url), needs_tls=True)


@asynccontextmanager
async def over_http(spec: HttpServer, on_lost: Callable[[], None]) -> AsyncIterator[Any]:
    headers = httpx2.Headers(spec.headers)
    # The size of a compressed reply says nothing of the memory that it takes.
    headers["accept-encoding"] = "identity"
    async with (
        http_clients(spec)(headers=headers, event_hooks={"response": [partial(_screen, on_lost)]}) as http,
        streamable_http_client(
            spec.url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams
