"""Posts JSON to one URL, over connections that any thread or event loop can share."""

import asyncio
import json
import math
import time
import zlib
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

import anyio
import httpx2

from ...vm.limits import MIB
from ..remote.errors import CallFailed
from ..remote.worker import Worker
from .network import CONNECTION_ERRORS, cause_of, client_maker, is_untrusted

REPLY_BYTES = MIB
# No call waits for another's connection.
_CONNECTIONS = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=30.0)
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

    def __init__(self, url: httpx2.URL, headers: Mapping[str, str]) -> None:
        self._url = url
        self._headers = {**headers, "content-type": "application/json", "accept-encoding": "identity"}
        self._new_client = client_maker(url, needs_tls=url.scheme == "https")
        self._worker = Worker()
        self._loop: asyncio.AbstractEventLoop | None = None

    async def post(self, body: object) -> Response:
        return await self._worker.call(self._post, json.dumps(body, separators=(",", ":")).encode())

    def close(self) -> None:
        self._worker.close()

    async def _post(self, content: bytes) -> Response:
        if self._loop is not asyncio.get_running_loop():
            self._loop, self._client = asyncio.get_running_loop(), self._new_client(limits=_CONNECTIONS)
            self._worker.start_soon(_keep_open, self._client)
        try:
            async with self._client.stream("POST", self._url, content=content, headers=self._headers) as response:
                data = await _read_bounded(response)
        except CONNECTION_ERRORS as error:
            wait = None if is_untrusted(error) else _PAUSE_SECONDS
            message = f"the connection to the judge failed: {cause_of(error)}"
            raise CallFailed("connection", message, retry_after=wait) from None
        try:
            return Response(response.status_code, response.headers, json.loads(data))
        except (ValueError, RecursionError):
            return Response(response.status_code, response.headers, None)


async def _keep_open(client: httpx2.AsyncClient) -> None:
    """Until the worker closes."""
    try:
        await anyio.sleep_forever()
    finally:
        with anyio.CancelScope(shield=True):
            await client.aclose()


async def _read_bounded(response: httpx2.Response) -> bytes:
    """httpx2 would inflate a compressed chunk whole, however large it becomes."""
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


def _seconds_until(http_date: str) -> float:
    try:
        parts = parsedate_tz(http_date)
        return mktime_tz(parts) - time.time() if parts else math.nan
    except (ValueError, OverflowError):
        return math.nan
