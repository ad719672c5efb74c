"""One connection to an MCP server, from its opening to its end. Everything here runs on the worker's loop."""

import asyncio
import json
import math
import os
from contextlib import suppress

import anyio
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import CallToolResult, EmbeddedResource, TextContent, TextResourceContents

from ...remote.errors import CallFailed
from ...remote.protocol import JsonObject
from ..network import CONNECTION_ERRORS, cause_of
from ..verdicts import Verdict, read_verdict
from .specs import HttpServer, StdioServer
from .transports import REPLY_BYTES, RefusedReply, over_http, over_stdio, too_large

# An opening outlives the call that began it, so a server that starts slowly serves the later ones.
START_SECONDS = 120.0
# After a call was given up, a server that cannot list its tools in this time is stuck, and is replaced.
STUCK_SECONDS = 30.0


class Connection:
    def __init__(self, name: str, spec: HttpServer | StdioServer) -> None:
        self._name = name
        self._spec = spec
        self._loop = asyncio.get_running_loop()
        self._life = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self._settled = anyio.Event()
        self._doubted = anyio.Event()
        self._client: Client | None = None
        self._failure = CallFailed("connection", f"the MCP server `{name}` ended or stalled while it was starting")
        self._retired = False
        self._calls = 0

    def is_usable(self) -> bool:
        return not self._retired and self._loop is asyncio.get_running_loop()

    async def hold(self) -> None:
        """The SDK's client must be entered and left in one task. This is that task."""
        spec = self._spec
        transport = over_http(spec, self._retire) if isinstance(spec, HttpServer) else over_stdio(spec, self._retire)
        try:
            with self._life:
                # Validating a result would cost a second request, and a verdict is read strictly anyway.
                async with Client(transport, validate_tool_results=False, cache=None) as self._client:
                    self._life.deadline = math.inf
                    self._settled.set()
                    await self._watch(self._client)
        except Exception as error:
            self._failure = self._explained(error)
        finally:
            self._retired, self._client = True, None
            self._settled.set()

    async def call(self, tool: str, arguments: JsonObject) -> Verdict:
        reused = self._settled.is_set()
        self._calls += 1
        try:
            await self._settled.wait()
            if self._client is None:
                raise CallFailed(self._failure.kind, self._failure.message)
            return _verdict_in(await self._ask(self._client, tool, arguments, reused))
        finally:
            self._calls -= 1
            if self._retired:
                self._retire()

    async def _ask(self, client: Client, tool: str, arguments: JsonObject, reused: bool) -> CallToolResult:
        try:
            return await client.call_tool(tool, arguments)
        except anyio.get_cancelled_exc_class():
            self._doubted.set()
            raise
        except Exception as error:
            failure = self._explained(error)
            # A restarted HTTP server may refuse an old session with any error at all.
            if failure.kind == "connection" or (failure.kind == "protocol" and isinstance(self._spec, HttpServer)):
                self._retire()
            if self._retired and reused:
                failure.retry_after = 0.0
            raise failure from None

    async def _watch(self, client: Client) -> None:
        while True:
            await self._doubted.wait()
            self._doubted = anyio.Event()
            with anyio.move_on_after(STUCK_SECONDS) as probe, suppress(Exception):
                await client.list_tools()
            if probe.cancelled_caught:
                self._retire()

    def _retire(self) -> None:
        """Takes no new call, and closes once those under way have ended."""
        self._retired = True
        if not self._calls:
            self._life.cancel()

    def _explained(self, error: BaseException) -> CallFailed:
        """In our own words, since the SDK's messages repeat the server's."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        server, cause = f"the MCP server `{self._name}`", error.__cause__
        if isinstance(cause, RefusedReply):
            return cause.failure
        if isinstance(error, CONNECTION_ERRORS):
            return CallFailed("connection", f"the connection to {server} failed: {cause_of(error)}")
        if isinstance(error, ConnectionClosedError | SessionNotFoundError):
            detail = "" if cause is None else f": {cause_of(cause)}"
            return CallFailed("connection", f"the connection to {server} failed or was closed{detail}")
        if isinstance(error, OSError) and error.errno:
            return CallFailed("connection", f"{server} could not be started: {os.strerror(error.errno)}")
        if isinstance(error, MCPError):
            return CallFailed("protocol", f"{server} answered with error {error.code}")
        return CallFailed("protocol", f"the exchange with {server} failed ({type(error).__name__})")


def _verdict_in(result: CallToolResult) -> Verdict:
    if result.is_error:
        raise CallFailed("tool_error", "the MCP tool reported an error, or the server has no such tool")
    if len(result.model_dump_json(exclude_none=True).encode()) > REPLY_BYTES:
        raise too_large()
    blocks = [block.resource if isinstance(block, EmbeddedResource) else block for block in result.content]
    texts = [block.text for block in blocks if isinstance(block, TextContent | TextResourceContents)]
    structured = result.structured_content
    # A server built on the SDK wraps a return value that is not an object.
    if isinstance(structured, dict) and structured.keys() == {"result"}:
        structured = structured["result"]
    if structured is not None:
        texts.append(structured if isinstance(structured, str) else json.dumps(structured))
    # A block in any one part stands, whatever the others hold. An allow must hold for all of them together.
    for text in texts:
        with suppress(CallFailed):
            if (verdict := read_verdict(text)).blocked:
                return verdict
    return read_verdict("\n".join(texts))
