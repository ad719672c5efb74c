"""A message that is checked while it arrives."""

from __future__ import annotations

from collections.abc import AsyncIterable
from functools import lru_cache

from ..vm.holdback import Holder
from ..vm.limits import CONTENT_BYTES
from ..vm.pools import Check
from ..vm.results import Hit
from ..vm.vocabulary import OUTPUT
from .decision import Decision, notice
from .events import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Generator, Iterable

    from ..vm.canary import Canary
    from .enforcer import Enforcer

_CANARY_NOTICE = "[A guardrail withheld this response, because it repeated the system prompt.]"


@lru_cache(maxsize=32)
def _canary_of(system_prompt: str) -> Canary | None:
    from ..vm.canary import Canary

    canary = Canary.of(system_prompt)
    if canary is None and system_prompt.strip():
        warn("the system prompt has no sentence of 30 bytes or more, so the canary guards nothing")
    return canary


class Stream:
    """Show what `feed` returns. Stop once `blocked` is true. Then call `finish`, and show the decision's `tail`.

    A stream serves one message and one caller, and keeps the policy that it started with.
    """

    def __init__(
        self, enforcer: Enforcer, system_prompt: str | None = None, canary_replacement: str | None = None
    ) -> None:
        self.blocked = False
        self.decision: Decision | None = None
        self._enforcer = enforcer
        self._deltas: list[str] = []
        self._received = self._released = 0
        self._canary = _canary_of(system_prompt) if system_prompt else None
        self._canary_notice = _CANARY_NOTICE if canary_replacement is None else canary_replacement
        enforced_canary = None if enforcer.mode == "advisory" else self._canary
        watch, self._withholds = enforcer.streaming()
        self._holder = Holder(watch, enforced_canary) if watch.patterns or watch.words or enforced_canary else None

    def feed(self, delta: str | None) -> str:
        """The text that may be shown now. None, which clients give for a chunk with no text, counts as empty."""
        if self.decision is not None:
            raise RuntimeError("this stream is finished; start another with `guard.stream()`")
        if not isinstance(delta, str):
            if delta is None:
                return ""
            raise TypeError(f"a delta is text, not `{type(delta).__name__}`")
        self._received += len(delta)
        self._deltas.append(delta)
        holder = self._holder
        if holder is not None:
            if self.blocked:
                return ""
            delta = holder.feed(delta)
            self.blocked = holder.blocked
            if self._received > CONTENT_BYTES and not self._enforcer.passes_unchecked(OUTPUT):
                self.blocked = True
                return ""
        if self._withholds:
            return ""
        self._released += len(delta)
        return delta

    async def finish(self) -> Decision:
        if self.decision is None:
            text = "".join(self._deltas)
            leak = self._leak(text)
            asks = leak is None or leak.action == "log"
            return self._conclude(await self._enforcer.decide(OUTPUT, None, text, asks), leak)
        return self.decision

    def finish_sync(self) -> Decision:
        if self.decision is None:
            text = "".join(self._deltas)
            leak = self._leak(text)
            asks = leak is None or leak.action == "log"
            return self._conclude(self._enforcer.decide_sync(OUTPUT, None, text, asks), leak)
        return self.decision

    def _leak(self, text: str) -> Hit | None:
        if self._canary is None or not self._canary.leaks(text):
            return None
        from ..vm.canary import REASON_CODE

        check = Check(id="prompt-canary", type="prompt_canary", stage=OUTPUT, replacement=self._canary_notice)
        hit = Hit(-1, check, check.action(self._enforcer.mode), None)
        hit.reason_code = REASON_CODE
        return hit

    def _conclude(self, decision: Decision, leak: Hit | None) -> Decision:
        if leak is not None:
            self._enforcer.emit([leak], [], None)
            decision.hits.append(leak)
            if leak.action == "block":
                decision.blocked, decision.redacted = True, False
                decision.text = notice(decision.hits, decision.errors)
        decision.tail = decision.text if decision.blocked else decision.text[self._released :]
        self.blocked, self.decision, self._deltas, self._holder = decision.blocked, decision, [], None
        return decision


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
        try:
            for delta in self._deltas:
                if safe := self._stream.feed(delta):
                    yield safe
                if self._stream.blocked:
                    break
        finally:
            if hasattr(self._deltas, "close"):
                self._deltas.close()
        if tail := self._stream.finish_sync().tail:
            yield tail


async def _asynchronous(deltas: Iterable[str]) -> AsyncGenerator[str, None]:
    for delta in deltas:
        yield delta


async def _close(source: object) -> None:
    close = getattr(source, "aclose", None) or getattr(source, "close", None)
    if close is not None and hasattr(closing := close(), "__await__"):
        await closing
