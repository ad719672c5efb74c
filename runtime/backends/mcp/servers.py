"""The MCP servers that a host lets its policies call."""

from collections.abc import Mapping
from typing import Any, Self

import anyio
import anyio.to_thread

from ...remote.errors import CallFailed
from ...remote.protocol import JsonObject
from ...remote.worker import Worker
from ..verdicts import Verdict
from .specs import HttpServer, read_specs


class McpServers:
    """Each server is `{"url", "headers"}` or `{"command", "args", "env", "cwd"}`, and is opened at its first call.

    It is safe to share between guards, threads, tasks and event loops.
    """

    def __init__(self, servers: Mapping[str, Mapping[str, Any]]) -> None:
        self._specs = read_specs(servers)
        # The SDK is slow to import, so that is done here and not within a decision's deadline.
        try:
            from .connection import Connection
            from .transports import http_clients
        except ImportError as missing:
            raise ImportError(
                "`McpServers` needs the MCP SDK, version 2.4 or later: in a clone, pip install '.[mcp]'"
            ) from missing
        for name, spec in self._specs.items():
            if isinstance(spec, HttpServer):
                try:
                    http_clients(spec)
                except ValueError as problem:
                    raise ValueError(f"MCP server {name!r}: {problem}") from None
        self._connect = Connection
        self._connections: dict[str, Connection] = {}
        self._worker = Worker()

    def __contains__(self, server: object) -> bool:
        return server in self._specs

    def __repr__(self) -> str:
        return f"McpServers({list(self._specs)})"

    async def call(self, server: str, tool: str, arguments: JsonObject) -> Verdict:
        """Raises CallFailed. It has no deadline: the caller cancels it."""
        if server not in self._specs:
            raise CallFailed("missing_backend", f"no MCP server named `{server}` was supplied")
        return await self._worker.call(self._call, server, tool, arguments)

    async def _call(self, server: str, tool: str, arguments: JsonObject) -> Verdict:
        # Nothing is awaited between the look-up and the store, so concurrent first calls share one connection.
        connection = self._connections.get(server)
        if connection is None or not connection.is_usable():
            connection = self._connections[server] = self._connect(server, self._specs[server])
            self._worker.start_soon(connection.hold)
        return await connection.call(tool, arguments)

    def close(self) -> None:
        """Ends every connection and child process, and waits for that. A later call opens its server again."""
        self._worker.close()

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
