"""Runs the server's own policy: small content in the event loop, and the rest in a job's process."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from ...vm import limits, model, run
from ...vm.outcome import CheckError, Hit, Request
from ...vm.program import Program
from ...vm.subjects import Content, State
from ...vm.vocabulary import OUTPUT, STAGES
from ..backends.calls import Performed, perform
from ..backends.usage import NO_USAGE
from ..guard.decision import Decision
from ..guard.guard import Guard
from . import bodies
from .bodies import Problem

if TYPE_CHECKING:
    from .pool import Pool

FIELDS = frozenset(("stage", "content", "text", "tool_name", "state"))

_INLINE_BYTES = 16 * limits.KIB
# At its worst RE2 takes a step for each byte and each unit of a pattern's size.
_INLINE_STEPS = 50_000_000


class _Suspended(NamedTuple):
    """The outside calls that a job needs. The server makes them, since it holds the connections."""

    requests: list[Request]
    stage: str
    tool_name: str | None
    text: str


class _Decided(NamedTuple):
    response: bytes
    hits: list[Hit]
    errors: list[CheckError]
    tool_name: str | None


class Evaluator:
    def __init__(self, guard: Guard | None, pool: Pool) -> None:
        self._guard = guard
        self._pool = pool
        self._measured: Program | None = None
        self._inline_bytes = 0

    async def answer(self, body: bytes) -> bytes:
        if self._guard is None or not self._guard.program.checks:
            cause = "was started with no policy" if self._guard is None else "has a policy with no checks"
            raise Problem(409, "no_policy", f"this server {cause}, so nothing was checked: start it with one")
        # Taken once, so that a reload does not change the policy between a request's two jobs.
        enforcer = self._guard._enforcer
        if enforcer.program is not self._measured:
            self._measured, self._inline_bytes = enforcer.program, _inline_bytes(enforcer.program)
        if len(body) <= self._inline_bytes:
            question = _question(body, enforcer.program)
            return _response(await enforcer.decide(*question), question[-1])
        kept = (enforcer.program, enforcer.mode)
        outcome = await self._pool.run(_job, body, None, kept=kept)
        if isinstance(outcome, _Suspended):
            performed = await perform(enforcer.program, *outcome, enforcer.judge, enforcer.mcp)
            enforcer.report(performed)
            outcome = await self._pool.run(_job, body, performed, kept=kept)
        assert isinstance(outcome, _Decided)
        if enforcer.events is not None:
            enforcer.events.emit(outcome.hits, outcome.errors, outcome.tool_name)
        return outcome.response


def _inline_bytes(program: Program) -> int:
    sizes = dict.fromkeys(STAGES, 1)
    for check in program.checks:
        sizes[check.stage] += sum(program.patterns[index].size for index in check.patterns)
    return min(_INLINE_BYTES, _INLINE_STEPS // max(sizes.values()))


def _job(program: Program, mode: str | None, body: bytes, performed: Performed | None) -> _Suspended | _Decided:
    """No process waits on an outside call: the machine is run again from the start, with the answers."""
    content, state = _question(body, program)
    outcome = run(program, content, state, mode, performed.answers if performed else None)
    if outcome.requests:
        return _Suspended(list(outcome.requests), content.place.name, content.tool_name, outcome.text)
    decision = Decision.of(content, outcome, performed.usage if performed else NO_USAGE)
    return _Decided(_response(decision, state), decision.hits, decision.errors, content.tool_name)


def _question(body: bytes, program: Program) -> tuple[Content, State]:
    fields = bodies.decode(body, FIELDS)
    if not FIELDS.issuperset(fields):
        unknown = bodies.shown(next(name for name in fields if name not in FIELDS))
        raise bodies.invalid(f"unknown field {unknown}: the fields are `stage`, `content`, `tool_name` and `state`")
    if "content" in fields and "text" in fields:
        raise bodies.invalid("`text` is another name for `content`: send only one")
    stage, tool_name = bodies.stage_of(fields), bodies.optional_string(fields, "tool_name")
    name = "text" if "text" in fields else "content"
    entry, state = program.entries.get(stage), fields.get("state")
    if state is None and entry is not None and entry.remembers:
        raise bodies.invalid("a check here uses `fired`: send the last response's `state`, or `{}` for a new session")
    try:
        memory = State() if state is None else State.from_json(state)
    except ValueError as problem:
        raise bodies.invalid(f"`state`: {problem}") from None
    if stage == OUTPUT:
        return Content(model.OUTPUT, bodies.string(fields, name)), memory
    if not tool_name and entry and entry.reads_tool_name:
        raise bodies.invalid("`tool_name` is missing, and the policy has a check on the names of tools")
    return Content(model.STAGES[stage], bodies.required(fields, name), tool_name), memory


def _response(decision: Decision, state: State) -> bytes:
    fields: dict[str, Any] = {
        "blocked": decision.blocked,
        "redacted": decision.redacted,
        "text": decision.text,
        "hits": [hit.as_dict() for hit in decision.hits],
        "errors": [error.as_dict() for error in decision.errors],
        "usage": decision.usage.as_dict(),
        "state": state.as_json(),
    }
    return bodies.encode(fields)
