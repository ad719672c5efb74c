"""Runs one program's stages: the machine, then any outside calls that it asks for, then the decision and its events."""

from __future__ import annotations

from functools import lru_cache, partial

from ...vm.errors import Unchecked
from ...vm.machine import CheckMachine, Probe, given_up, scanned
from ...vm.text.content import TooLarge, content_of
from ...vm.vocabulary import ASYNC_CHECKS, OUTPUT, TEXT_CHECKS, TOOL_USE
from ..backends.usage import NO_USAGE
from .decision import Decision, notice
from .events import Call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Sequence

    from ...vm.match.holdback import Watch
    from ...vm.outcome import CheckError, Hit
    from ...vm.pools import Check
    from ...vm.program import Program
    from ..backends.calls import Performed
    from ..backends.judges import Judge
    from ..backends.mcp.servers import McpServers
    from .events import Events

# In characters. Less than this is redacted in a few milliseconds at worst, and is mostly not worth a thread.
_MOST_ON_THE_LOOP = 16_384


class SessionRequiredError(RuntimeError):
    """A stage that uses `fired` was run with no memory of earlier hits."""

    def __str__(self) -> str:
        return f"a check on `{self.args[0]}` uses `fired`, which needs memory: run it on `guard.session()`"


class Enforcer:
    """It never changes, so a decision or a stream that has begun is not disturbed by a reload."""

    def __init__(
        self,
        program: Program,
        mode: str | None,
        judge: Judge | None,
        mcp: McpServers | None,
        events: Events | None,
        trace: list[int] | None = None,
    ) -> None:
        self.program = program
        self.mode = mode
        self.judge = judge
        self.mcp = mcp
        self.events = events
        self._trace = trace
        self._streaming = lru_cache(maxsize=16)(self._watch)

    def decide_sync(
        self, stage: str, tool_name: str | None, value: object, fired: set[str] | None = None, asks: bool = True
    ) -> Decision:
        machine = self.start(stage, tool_name, value, fired)
        if machine is None:
            return Decision(value)
        performed = None
        if machine.requests and asks and worth_asking(stage, machine):
            from ..backends.calls import perform_sync

            text = machine.subject.text
            performed = perform_sync(self.program, machine.requests, stage, tool_name, text, self.judge, self.mcp)
        return self.conclude(machine, tool_name, value, performed, fired)

    async def decide(
        self, stage: str, tool_name: str | None, value: object, fired: set[str] | None = None, asks: bool = True
    ) -> Decision:
        try:
            machine = self.start(stage, tool_name, value, fired, _MOST_ON_THE_LOOP)
        except TooLarge:
            machine = await self._start_off_the_loop(stage, tool_name, value, fired)
        if machine is None:
            return Decision(value)
        performed = None
        if machine.requests and asks and worth_asking(stage, machine):
            from ..backends.calls import perform

            text = machine.subject.text
            performed = await perform(self.program, machine.requests, stage, tool_name, text, self.judge, self.mcp)
        return self.conclude(machine, tool_name, value, performed, fired)

    async def _start_off_the_loop(
        self, stage: str, tool_name: str | None, value: object, fired: set[str] | None
    ) -> CheckMachine | None:
        """A cancelled call returns at once. Its thread stops at the next string or match, and leaves no trace."""
        import anyio.to_thread

        cancelled: list[bool] = []
        work = partial(self.start, stage, tool_name, value, None if fired is None else fired.copy(), None, cancelled)
        try:
            return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
        finally:
            cancelled.append(True)

    def emit(self, hits: list[Hit], errors: list[CheckError], tool_name: str | None) -> None:
        if self.events is not None:
            self.events.emit(hits, errors, tool_name)

    def report(self, performed: Performed) -> None:
        if self.events is not None:
            for index, times in sorted(performed.timings.items()):
                self.events.report(Call(self.program.checks[index], performed.answers[index], *times))

    def close(self) -> None:
        close_backends(self.judge, self.mcp)

    def checks_at(self, stage: str) -> dict[int, Check]:
        entry = self.program.entries.get(stage)
        return {index: self.program.checks[index] for index in (entry.rules if entry else ())}

    def passes_unchecked(self, stage: str) -> bool:
        """Whether nothing at this stage can block or redact."""
        return not any(check.enforces(self.mode) for check in self.checks_at(stage).values())

    def streaming(self, fired: set[str] | None) -> tuple[Watch, bool]:
        """What a stream must look out for, and whether it must hold the whole message until the end."""
        entry, armed = self.program.entries.get(OUTPUT), None
        if entry is not None and entry.remembers:
            if fired is None:
                raise SessionRequiredError(OUTPUT)
            probe = Probe(self.program, entry, content_of("", OUTPUT))
            probe.fired = fired
            armed = tuple(probe.armed())
        return self._streaming(armed)

    def _watch(self, armed: tuple[int, ...] | None) -> tuple[Watch, bool]:
        from ...vm.match.holdback import Watch

        checks = self.checks_at(OUTPUT)
        enforcing = [index for index in (checks if armed is None else armed) if checks[index].enforces(self.mode)]
        try:
            watch = Watch(self.program, [index for index in enforcing if checks[index].type in TEXT_CHECKS])
        except Unchecked:
            return Watch(self.program, []), True
        return watch, any(checks[index].type in ASYNC_CHECKS for index in enforcing)

    def start(
        self,
        stage: str,
        tool_name: str | None,
        value: object,
        fired: set[str] | None,
        most: int | None = None,
        cancelled: Sequence[bool] = (),
    ) -> CheckMachine | None:
        """The machine once it has ended or suspended. None if the stage has no checks, or they found nothing."""
        entry = self.program.entries.get(stage)
        if entry is None:
            return None
        if entry.remembers and fired is None:
            raise SessionRequiredError(stage)
        try:
            content = content_of(value, stage, tool_name, most)
        except Unchecked as cause:
            return given_up(self.program, stage, tool_name, self.mode, str(cause))
        content.cancelled = cancelled
        machine = (scanned if self._trace is None else CheckMachine)(self.program, entry, content, self.mode)
        if machine is None:
            return None
        machine.fired, machine.trace = fired or (), self._trace
        return machine if machine.run() or machine.hits or machine.errors else None

    def conclude(
        self,
        machine: CheckMachine,
        tool_name: str | None,
        value: object,
        performed: Performed | None,
        fired: set[str] | None,
    ) -> Decision:
        if machine.requests:
            machine.resume(performed.answers if performed else {})
        if performed is not None:
            self.report(performed)
        hits, errors = list(machine.hits), [*machine.errors, *(performed.partial if performed else ())]
        if fired is not None:
            fired.update([hit.check_id for hit in hits])
        self.emit(hits, errors, tool_name)
        usage = performed.usage if performed else NO_USAGE
        if machine.blocked:
            return Decision(notice(hits, errors), True, False, hits, errors, usage)
        return Decision(machine.passed_on if machine.redacted else value, False, machine.redacted, hits, errors, usage)


def worth_asking(stage: str, machine: CheckMachine) -> bool:
    """An empty message or result has nothing to judge. A call with no arguments still has its tool's name."""
    return stage == TOOL_USE or bool(machine.subject.text)


def close_backends(*backends: object) -> None:
    """A judge of the host's own need not have a `close`."""
    for backend in backends:
        if (close := getattr(backend, "close", None)) is not None and hasattr(closing := close(), "__await__"):
            from ..backends.worker import run_apart

            run_apart(partial(_awaited, closing))


async def _awaited(awaitable: Awaitable[object]) -> None:
    await awaitable
