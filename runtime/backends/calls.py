"""Makes the outside calls that a run of the VM asks for, side by side, under one deadline and one budget of calls.

A call carries one excerpt. For longer content, the calls that no check needs carry the rest, and a block in any stands.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import anyio
from anyio.abc import TaskGroup

from ...vm import limits
from ...vm.model import CHECK_KINDS, LLM_JUDGE, MCP, MODERATION, ON_FAIL
from ...vm.outcome import Answer, Request
from ...vm.program import Check, Program
from ..remote.budget import CallBudget
from ..remote.errors import CallFailed
from ..remote.protocol import JsonObject, Judge, Prompt
from ..remote.usage import Usage
from . import prompts
from .verdicts import Verdict, read_packed_verdicts, read_scores, read_verdict

# The share of the deadline for which other calls wait on the first. A rejection comes much sooner than a verdict.
_HEAD_START = 0.2


class Servers(Protocol):
    """What is asked of `McpServers`, which needs an optional package."""

    def __contains__(self, server: str, /) -> bool: ...

    async def call(self, server: str, tool: str, arguments: JsonObject, /) -> Verdict: ...


@dataclass
class Performed:
    """`answers` and `timings` (start and end, by `time.time_ns`) have an entry for every requested check's index.

    A check that saw only part of the content and found nothing answers with an error.
    """

    answers: dict[int, Answer] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    timings: dict[int, tuple[int, int]] = field(default_factory=dict)


@dataclass
class _Excerpt:
    """A piece of the content for one request, and what came of sending it."""

    request: Request
    text: str
    label: str | None  # such as "2 of 3"
    leaves_out: bool  # the request's excerpts do not hold all of the content
    result: list[Verdict] | CallFailed = field(default_factory=lambda: CallFailed("backend", "the call was cancelled"))
    ended_ns: int = field(default_factory=time.time_ns)
    ended: anyio.Event = field(default_factory=anyio.Event)


async def perform(
    program: Program,
    requests: Sequence[Request],
    stage: str,
    tool_name: str | None,
    text: str,
    judge: Judge | None,
    mcp: Servers | None,
) -> Performed:
    """Only cancellation is raised: any other failure becomes an answer."""
    budget = CallBudget(limits.DEADLINE_SECONDS)
    return await _Round(program.checks, stage, prompts.sendable_name(tool_name), text, judge, mcp, budget).run(requests)


@dataclass(repr=False)
class _Round:
    """The outside calls of one decision."""

    checks: Sequence[Check]
    stage: str
    tool_name: str | None
    text: str
    judge: Judge | None
    mcp: Servers | None
    budget: CallBudget

    async def run(self, requests: Sequence[Request]) -> Performed:
        started, refused, admitted = time.time_ns(), [], []
        for request in requests:
            if refusal := self._admit(request):
                refused.append(_Excerpt(request, "", None, False, refusal))
            else:
                admitted.append(request)
        async with anyio.create_task_group() as group:
            excerpts = await self._start(admitted, group)
        done = Performed(usage=self.budget.usage)
        for request in requests:
            own = [excerpt for excerpt in (*refused, *excerpts) if excerpt.request is request]
            for position, index in enumerate(request.rules):
                done.answers[index] = _answer(own, position)
                done.timings[index] = (started, max(excerpt.ended_ns for excerpt in own))
        return done

    async def _start(self, requests: list[Request], group: TaskGroup) -> list[_Excerpt]:
        """Starts a call for each excerpt.

        A new judge learns what its server accepts from a rejected call. If all went at once, all would be rejected,
        with none left to try again. So one goes ahead, and after a rejection the content is cut anew for the rest.
        """
        while True:
            excerpts, scout = self._cut(requests), None
            if len(excerpts) > len(requests) and getattr(self.judge, "is_untried", False):
                scout = next((each for each in excerpts if CHECK_KINDS[each.request.kind].backend == "judge"), None)
            if scout is None:
                break
            group.start_soon(self._send, scout)
            with anyio.move_on_after(limits.DEADLINE_SECONDS * _HEAD_START):
                await scout.ended.wait()
            if not isinstance(scout.result, CallFailed) or scout.result.retry_after != 0:
                break
            # Of the calls that were not made, each request keeps one.
            self.budget.spare_calls += len(excerpts) - 1 - len(requests)
        for excerpt in excerpts:
            if excerpt is not scout:
                group.start_soon(self._send, excerpt)
        return excerpts

    def _admit(self, request: Request) -> CallFailed | None:
        """Reserves the request's first call, or says why it cannot be made."""
        backend, server = CHECK_KINDS[request.kind].backend, self.checks[request.rules[0]].server
        if backend == "mcp" and (self.mcp is None or server not in self.mcp):
            return CallFailed("missing_backend", f"no MCP server named `{server}` was supplied")
        if backend == "judge" and self.judge is None:
            return CallFailed("missing_backend", "no judge was supplied")
        if not self.budget.reserve():
            return CallFailed("call_limit", f"a decision makes at most {limits.CALLS} outside calls")
        return None

    def _cut(self, requests: list[Request]) -> list[_Excerpt]:
        """Reserves spare calls for the rest of long content: in turn, and first for the checks that can block."""
        needed = len(prompts.excerpts(self.text, limits.CALLS)[0])
        can_block = [any(ON_FAIL[self.checks[index].on_fail].enforces for index in each.rules) for each in requests]
        calls = [1] * len(requests)
        turns = [position for _ in range(needed - 1) for position in range(len(requests))]
        for position in sorted(turns, key=lambda position: not can_block[position]):
            if self.budget.reserve():
                calls[position] += 1
        excerpts = []
        for request, most in zip(requests, calls, strict=True):
            pieces, leaves_out = prompts.excerpts(self.text, most)
            for number, piece in enumerate(pieces, 1):
                label = f"{number} of {len(pieces)}" if len(pieces) > 1 else None
                excerpts.append(_Excerpt(request, piece, label, leaves_out))
        return excerpts

    async def _send(self, excerpt: _Excerpt) -> None:
        async def call() -> None:
            checks = [self.checks[index] for index in excerpt.request.rules]
            attempt = partial(_ATTEMPTS[CHECK_KINDS[excerpt.request.kind]], self, checks, excerpt)
            try:
                excerpt.result = await self.budget.spend(attempt)
            except CallFailed as failure:
                excerpt.result = failure

        # A back end can raise a cancellation by itself. In a group of its own, that ends no other call.
        async with anyio.create_task_group() as apart:
            apart.start_soon(call)
        excerpt.ended_ns = time.time_ns()
        excerpt.ended.set()

    async def ask_server(self, checks: list[Check], excerpt: _Excerpt) -> list[Verdict]:
        assert self.mcp is not None
        arguments = {"stage": self.stage, "tool": self.tool_name, "content": excerpt.text}
        return [await self.mcp.call(checks[0].server, checks[0].tool, arguments)]

    async def ask_for_verdicts(self, checks: list[Check], excerpt: _Excerpt) -> list[Verdict]:
        prompt = prompts.judge_prompt([check.prompt for check in checks], self.stage, self._material(excerpt))
        if len(checks) == 1:
            return await self._ask(prompt, lambda text: [read_verdict(text)])
        return await self._ask(prompt, partial(read_packed_verdicts, policies=len(checks)))

    async def ask_for_scores(self, checks: list[Check], excerpt: _Excerpt) -> list[Verdict]:
        [check] = checks
        prompt = prompts.moderation_prompt(check.categories, self.stage, self._material(excerpt))
        try:
            return await self._ask(prompt, lambda text: [read_scores(text, check.categories, check.threshold)])
        except CallFailed as failure:
            if failure.kind != "refusal":
                raise
            # A provider refuses the very content that moderation looks for.
            self.budget.usage += failure.usage
            return [Verdict(True, failure.message)]

    def _material(self, excerpt: _Excerpt) -> dict[str, str]:
        labels = {"tool": self.tool_name, "part": excerpt.label}
        return {name: label for name, label in labels.items() if label} | {"content": excerpt.text}

    async def _ask(self, prompt: Prompt, read: Callable[[str], list[Verdict]]) -> list[Verdict]:
        assert self.judge is not None
        try:
            text = await self.budget.text_from(self.judge, prompt)
        except CallFailed as failure:
            with suppress(CallFailed):
                if any(verdict.blocked for verdict in read(failure.unfinished)):
                    self.budget.usage += failure.usage
                    return read(failure.unfinished)
            raise
        return read(text)


_ATTEMPTS = {LLM_JUDGE: _Round.ask_for_verdicts, MODERATION: _Round.ask_for_scores, MCP: _Round.ask_server}


def _answer(excerpts: list[_Excerpt], position: int) -> Answer:
    """For one check of a request. A block in any excerpt stands, and a pass needs all of the content."""
    results = [excerpt.result for excerpt in excerpts]
    sent = len(excerpts) * limits.EXCERPT_BYTES // limits.KIB
    unseen = f"the content does not fit in the {sent} KiB that this check can send" if excerpts[0].leaves_out else ""
    for result in results:
        if not isinstance(result, CallFailed) and result[position].blocked:
            return Answer("fail", result[position].reason, unseen=unseen)
    for result in results:
        if isinstance(result, CallFailed):
            return Answer("error", result.message, result.kind)
    return Answer("error", unseen, "partial") if unseen else Answer("pass")
