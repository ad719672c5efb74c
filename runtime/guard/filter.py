"""A stream wrapped round a source of deltas."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterable

from .events import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Generator, Iterable

    from .decision import Decision
    from .stream import Stream

_CLOSING_SECONDS = 5


class Filter:
    """The safe text of a source of deltas, ending with the notice if it is blocked. Iterate once, sync or async.

    The source is closed on a block, and when the iteration ends early. Afterwards `decision` has the verdict.
    """

    def __init__(self, stream: Stream, deltas: AsyncIterable[str] | Iterable[str]) -> None:
        self._stream = stream
        self._deltas = deltas
        self._chunks: AsyncGenerator[str, None] | None = None

    @property
    def decision(self) -> Decision | None:
        return self._stream.decision

    def __aiter__(self) -> Filter:
        return self

    async def __anext__(self) -> str:
        self._chunks = self._chunks or self._filtered()
        return await anext(self._chunks)

    async def aclose(self) -> None:
        await (self._chunks.aclose() if self._chunks else _close(self._deltas))

    async def _filtered(self) -> AsyncGenerator[str, None]:
        source = aiter(self._deltas) if isinstance(self._deltas, AsyncIterable) else _asynchronous(self._deltas)
        with self._stream:
            try:
                async for delta in source:
                    if safe := self._stream.feed(delta):
                        yield safe
                    if self._stream.blocked:
                        break
            finally:
                await _close(source)
                if source is not self._deltas:
                    await _close(self._deltas)
            if tail := (await self._stream.finish()).tail:
                yield tail

    def __iter__(self) -> Generator[str, None, None]:
        if not hasattr(self._deltas, "__iter__"):
            raise TypeError("this source of deltas is asynchronous: use `async for`")
        with self._stream:
            try:
                for delta in self._deltas:
                    if safe := self._stream.feed(delta):
                        yield safe
                    if self._stream.blocked:
                        break
            finally:
                try:
                    getattr(self._deltas, "close", tuple)()
                except Exception as problem:
                    warn(f"closing a source of deltas failed: {type(problem).__name__}")
            if tail := self._stream.finish_sync().tail:
                yield tail


async def _asynchronous(deltas: Iterable[str]) -> AsyncGenerator[str, None]:
    for delta in deltas:
        yield delta


async def _close(source: object) -> None:
    close = getattr(source, "aclose", None) or getattr(source, "close", None)
    try:
        if close is None or not hasattr(closing := close(), "__await__"):
            return
        if "anyio" in sys.modules or "trio" in sys.modules:
            import anyio

            # Their cancellation is raised again at every await, so an unshielded close would never finish.
            with anyio.move_on_after(_CLOSING_SECONDS, shield=True):
                await closing
        else:
            await closing
    except Exception as problem:
        warn(f"closing a source of deltas failed: {type(problem).__name__}")
