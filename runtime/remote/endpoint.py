"""Posts JSON to one URL, over connections that any thread or event loop can share."""

from __future__ import annotations

import asyncio
import ipaddress
import json
import math
import ssl
import time
import zlib
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import Any, NamedTuple

import anyio
import httpx

from ...vm.limits import MIB
from .errors import CallFailed
from .worker import Worker

REPLY_BYTES = MIB
_IDLE_CONNECTIONS = 64
_IDLE_SECONDS = 30.0
_PAUSE_SECONDS = 0.25


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    # None if it is not JSON.
    body: Any

    def retry_after(self) -> float | None:
        """Seconds to wait before another try, or None if the server's answer would be the same."""
        advice = self.headers.get("x-should-retry")
        if advice == "false" or not (advice == "true" or self.status in (408, 409, 429) or self.status >= 500):
            return None
        for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
            try:
                wait = float(self.headers.get(name, "")) * unit
            except ValueError:
                wait = _seconds_until(self.headers.get(name, ""))
            if not math.isnan(wait):
                return max(wait, 0.0)
        return _PAUSE_SECONDS


class Endpoint:
    """It has no time limit of its own: the caller's deadline covers a whole exchange, a slow drip included."""

    def __init__(self, url: httpx.URL, headers: Mapping[str, str]) -> None:
        self._url = url
        self._headers = {**headers, "content-type": "application/json", "accept-encoding": "identity"}
        self._worker = Worker()
        self._pool: _Pool | None = None

    async def post(self, body: object) -> Response:
        return await self._worker.call(self._post, json.dumps(body, separators=(",", ":")).encode())

    def close(self) -> None:
        self._worker.close()

    async def _post(self, content: bytes) -> Response:
        pool = self._pool
        if pool is None or pool.loop is not asyncio.get_running_loop():
            pool = self._pool = _Pool(self._url)
            self._worker.start_soon(pool.last_until_closed)
        client, reusable = pool.take(), False
        try:
            async with client.stream("POST", self._url, content=content, headers=self._headers) as response:
                data = await _read_bounded(response)
            reusable = True
        except httpx.TransportError as error:
            message = f"the connection to the judge failed ({type(error).__name__})"
            raise CallFailed("connection", message, retry_after=_PAUSE_SECONDS) from None
        finally:
            await pool.release(client, reusable)
        try:
            return Response(response.status_code, response.headers, json.loads(data))
        except (ValueError, RecursionError):
            return Response(response.status_code, response.headers, None)


class _Pool:
    """A client for each call in flight, so that none waits for another.

    One shared client would do for a few, but httpcore's pool goes over all its connections at every request.
    """

    def __init__(self, url: httpx.URL) -> None:
        self.loop = asyncio.get_running_loop()
        self._idle: list[httpx.AsyncClient] = []
        self._closed = False
        self._new_client = partial(
            httpx.AsyncClient,
            # Loading the trusted certificates is slow, and plain HTTP has no use for them.
            verify=httpx.create_ssl_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=not _is_loopback(url.host),
            follow_redirects=False,
            timeout=None,
            limits=httpx.Limits(keepalive_expiry=_IDLE_SECONDS),
        )

    def take(self) -> httpx.AsyncClient:
        return self._idle.pop() if self._idle else self._new_client()

    async def release(self, client: httpx.AsyncClient, reusable: bool) -> None:
        if reusable and not self._closed and len(self._idle) < _IDLE_CONNECTIONS:
            self._idle.append(client)
        else:
            with anyio.CancelScope(shield=True):
                await client.aclose()

    async def last_until_closed(self) -> None:
        try:
            await anyio.sleep_forever()
        finally:
            self._closed = True
            while self._idle:
                await self.release(self._idle.pop(), reusable=False)


async def _read_bounded(response: httpx.Response) -> bytes:
    """httpx would inflate a compressed chunk whole, however large it becomes."""
    too_large = CallFailed("too_large", f"the judge's reply is over {REPLY_BYTES} bytes")
    received = bytearray()
    async for chunk in response.aiter_raw():
        received += chunk
        if len(received) > REPLY_BYTES:
            raise too_large
    if not received or response.headers.get("content-encoding", "identity").lower() == "identity":
        return bytes(received)
    try:
        data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(received, REPLY_BYTES + 1)
    except zlib.error:
        raise CallFailed("unreadable", "the judge's reply is in an encoding that was not asked for") from None
    if len(data) > REPLY_BYTES:
        raise too_large
    return data


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _seconds_until(http_date: str) -> float:
    try:
        parts = parsedate_tz(http_date)
        return mktime_tz(parts) - time.time() if parts else math.nan
    except (ValueError, OverflowError):
        return math.nan
