"""A message that is checked while it arrives."""

from __future__ import annotations

from functools import lru_cache

from ...vm.limits import CONTENT_BYTES
from ...vm.match.holdback import Holder
from ...vm.outcome import Hit
from ...vm.pools import Check
from ...vm.vocabulary import OUTPUT
from .decision import Decision, notice
from .events import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...vm.match.canary import Canary
    from .enforcer import Enforcer

_CANARY_NOTICE = "[A guardrail withheld this response, because it repeated the system prompt.]"


@lru_cache(maxsize=32)
def _canary_of(system_prompt: str) -> Canary | None:
    from ...vm.match.canary import Canary

    canary = Canary.of(system_prompt)
    if canary is None and system_prompt.strip():
        warn("the system prompt has no sentence of 30 bytes or more, so the canary guards nothing")
    return canary


class Stream:
    """Show what `feed` returns. Stop once `blocked` is true. Then call `finish`, and show the decision's `tail`.

    A stream serves one message and one caller, and keeps the policy that it started with.
    """

    def __init__(
        self,
        enforcer: Enforcer,
        fired: set[str] | None,
        system_prompt: str | None = None,
        canary_replacement: str | None = None,
    ) -> None:
        if not isinstance(system_prompt, str | None):
            raise TypeError(f"`system_prompt` is text, not `{type(system_prompt).__name__}`")
        self.blocked = False
        self.decision: Decision | None = None
        self._enforcer = enforcer
        # What is held back depends on the conditions, so they must not change while the message is under way.
        self._fired = None if fired is None else fired.copy()
        self._session_fired = fired
        self._deltas: list[str] = []
        self._received = self._released = 0
        self._canary = _canary_of(system_prompt) if system_prompt else None
        self._canary_notice = _CANARY_NOTICE if canary_replacement is None else canary_replacement
        enforced_canary = None if enforcer.mode == "advisory" else self._canary
        watch, self._withholds = enforcer.streaming(self._fired)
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
            return self._conclude(await self._enforcer.decide(OUTPUT, None, text, self._fired, asks), leak)
        return self.decision

    def finish_sync(self) -> Decision:
        if self.decision is None:
            text = "".join(self._deltas)
            leak = self._leak(text)
            asks = leak is None or leak.action == "log"
            return self._conclude(self._enforcer.decide_sync(OUTPUT, None, text, self._fired, asks), leak)
        return self.decision

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *exception: object) -> None:
        """A message that was cut off has no decision, but what did arrive still gives its events."""
        if self.decision is None and self._deltas:
            text, self._deltas = "".join(self._deltas), []
            self._enforcer.decide_sync(OUTPUT, None, text, self._fired, asks=False)
            self._remember()
            if (leak := self._leak(text)) is not None:
                self._enforcer.emit([leak], [], None)

    def _remember(self) -> None:
        if self._session_fired is not None and self._fired:
            self._session_fired.update(self._fired)

    def _leak(self, text: str) -> Hit | None:
        if self._canary is None or not self._canary.leaks_in_any_reading(text):
            return None
        from ...vm.match.canary import REASON_CODE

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
        self._remember()
        decision.tail = decision.text if decision.blocked else decision.text[self._released :]
        self.blocked, self.decision, self._deltas, self._holder = decision.blocked, decision, [], None
        return decision
