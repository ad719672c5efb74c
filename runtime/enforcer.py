"""Runs one program's stages: the machine, then any outside calls that it asks for, then the decision and its events."""

from __future__ import annotations

from functools import partial

from ..vm.content import Content
from ..vm.errors import Unchecked
from ..vm.machine import CheckMachine
from ..vm.vocabulary import ASYNC_CHECKS, OUTPUT, TEXT_CHECKS, TOOL_USE
from .decision import NO_USAGE, Decision, notice
from .payloads import content_of, restored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable

    from ..vm.holdback import Watch
    from ..vm.pools import Check
    from ..vm.program import Program
    from ..vm.results import CheckError, Hit
    from .events import Events
    from .remote.calls import Performed
    from .remote.judges import Judge
    from .remote.mcp import McpServers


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
        self._streaming: tuple[Watch, bool] | None = None

    def decide_sync(self, stage: str, tool_name: str | None, value: object, asks: bool = True) -> Decision:
        machine = self._start(stage, tool_name, value)
        if machine is None:
            return Decision(value)
        performed = None
        if machine.requests and asks and _worth_asking(stage, machine):
            from .remote.calls import perform_sync

            text = machine.subject.text
            performed = perform_sync(self.program, machine.requests, stage, tool_name, text, self.judge, self.mcp)
        return self._conclude(machine, tool_name, value, performed)

    async def decide(self, stage: str, tool_name: str | None, value: object, asks: bool = True) -> Decision:
        machine = self._start(stage, tool_name, value)
        if machine is None:
            return Decision(value)
        performed = None
        if machine.requests and asks and _worth_asking(stage, machine):
            from .remote.calls import perform

            text = machine.subject.text
            performed = await perform(self.program, machine.requests, stage, tool_name, text, self.judge, self.mcp)
        return self._conclude(machine, tool_name, value, performed)

    def emit(self, hits: list[Hit], errors: list[CheckError], tool_name: str | None) -> None:
        if self.events is not None:
            self.events.emit(hits, errors, tool_name)

    def close(self) -> None:
        close_backends(self.judge, self.mcp)

    def checks_at(self, stage: str) -> dict[int, Check]:
        entry = self.program.entries.get(stage)
        return {index: self.program.checks[index] for index in (entry.rules if entry else ())}

    def passes_unchecked(self, stage: str) -> bool:
        """Whether nothing at this stage can block or redact."""
        return not any(check.enforces(self.mode) for check in self.checks_at(stage).values())

    def streaming(self) -> tuple[Watch, bool]:
        """What a stream must look out for, and whether it must hold the whole message until the end."""
        if self._streaming is None:
            from ..vm.holdback import Watch

            checks = {index: check for index, check in self.checks_at(OUTPUT).items() if check.enforces(self.mode)}
            try:
                watch = Watch(self.program, [index for index, check in checks.items() if check.type in TEXT_CHECKS])
                self._streaming = watch, any(check.type in ASYNC_CHECKS for check in checks.values())
            except Unchecked:
                self._streaming = Watch(self.program, []), True
        return self._streaming

    def _start(self, stage: str, tool_name: str | None, value: object) -> CheckMachine | None:
        """The machine once it has ended or suspended. None if the stage has no checks, or they found nothing."""
        entry = self.program.entries.get(stage)
        if entry is None:
            return None
        try:
            content = (
                Content(value, tool_name, stage != OUTPUT) if isinstance(value, str) else content_of(value, tool_name)
            )
        except Unchecked as cause:
            machine = CheckMachine(self.program, entry, Content("", tool_name), self.mode)
            machine.abandon(str(cause))
            return machine
        machine = CheckMachine(self.program, entry, content, self.mode)
        if self._trace is not None:
            machine.trace = self._trace
        return machine if machine.run() or machine.hits or machine.errors else None

    def _conclude(
        self, machine: CheckMachine, tool_name: str | None, value: object, performed: Performed | None
    ) -> Decision:
        if machine.requests:
            machine.resume(performed.answers if performed else {})
        if machine.redacted and not machine.blocked:
            try:
                value = machine.subject.text if type(value) is str else restored(value, machine.subject)
            except Unchecked as cause:
                machine.refuse_redaction(str(cause))
        hits, errors = list(machine.hits), [*machine.errors, *(performed.partial if performed else ())]
        self.emit(hits, errors, tool_name)
        usage = performed.usage if performed else NO_USAGE
        if machine.blocked:
            return Decision(notice(hits, errors), True, False, hits, errors, usage)
        return Decision(value, False, machine.redacted, hits, errors, usage)


def _worth_asking(stage: str, machine: CheckMachine) -> bool:
    """An empty message or result has nothing to judge. A call with no arguments still has its tool's name."""
    return stage == TOOL_USE or bool(machine.subject.text)


def close_backends(*backends: object) -> None:
    """A judge of the host's own need not have a `close`."""
    for backend in backends:
        if (close := getattr(backend, "close", None)) is not None and hasattr(closing := close(), "__await__"):
            from .remote.worker import run_apart

            run_apart(partial(_awaited, closing))


async def _awaited(awaitable: Awaitable[object]) -> None:
    await awaitable
