"""The object that an agent holds."""

from __future__ import annotations

from ..vm.content import Content, compact_json
from ..vm.machine import CheckMachine
from ..vm.program import Program
from ..vm.vocabulary import ASYNC_CHECKS, MODES, OUTPUT, TOOL_OUTPUT, TOOL_USE
from .decision import Decision, notice
from .loading import load_program
from .payloads import content_of, restored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self

    from .loading import Source


class MissingBackendError(ValueError):
    """A policy needs a judge or an MCP server that the host did not supply."""


class Guard:
    """Enforces a program's checks. It is safe to share between threads, tasks and event loops."""

    def __init__(self, program: Program, *, mode: str | None = None, allow_missing_backends: bool = False) -> None:
        if not isinstance(program, Program):
            raise TypeError("`Guard` takes a compiled program: use `Guard.load(source)` or `compile_policy(source)`")
        if mode is not None and mode not in MODES:
            raise ValueError(f"`mode` is `active` or `advisory`, not {mode!r}")
        missing = [check.id for check in program.checks if check.type in ASYNC_CHECKS]
        if missing and not allow_missing_backends:
            raise MissingBackendError(f"no back end for {', '.join(missing)}")
        self.program = program
        self.mode = mode

    @classmethod
    def load(cls, *sources: Source, **options: Any) -> Self:
        return cls(load_program(sources), **options)

    def output_sync(self, text: str) -> Decision:
        return self._decide(OUTPUT, None, text)

    def tool_use_sync(self, tool_name: str, arguments: object) -> Decision:
        return self._decide(TOOL_USE, tool_name, arguments)

    def tool_output_sync(self, tool_name: str, result: object) -> Decision:
        return self._decide(TOOL_OUTPUT, tool_name, result)

    async def output(self, text: str) -> Decision:
        return self._decide(OUTPUT, None, text)

    async def tool_use(self, tool_name: str, arguments: object) -> Decision:
        return self._decide(TOOL_USE, tool_name, arguments)

    async def tool_output(self, tool_name: str, result: object) -> Decision:
        return self._decide(TOOL_OUTPUT, tool_name, result)

    def _decide(self, stage: str, tool_name: str | None, value: object) -> Decision:
        entry = self.program.entries.get(stage)
        if entry is None:
            return Decision(value)
        if isinstance(value, str):
            content = Content(value, tool_name, stage != OUTPUT)
        else:
            try:
                content = Content(compact_json(value), tool_name, True, True)
            except TypeError:
                content = content_of(value, tool_name)
        machine = CheckMachine(self.program, entry, content, self.mode)
        if machine.run():
            machine.resume({})
        if machine.blocked:
            value = notice(machine.hits, machine.errors)
        elif machine.redacted:
            value = restored(value, machine.subject)
        return Decision(value, machine.blocked, machine.redacted, list(machine.hits), list(machine.errors))
