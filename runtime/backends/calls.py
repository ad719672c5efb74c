"""Performs a suspended machine's requests side by side, under one deadline and one budget of calls.

A call carries one excerpt. For longer content, the calls that no check needs carry the rest, and a block in any stands.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import anyio

from ...vm import limits
from ...vm.outcome import Answer, Request
from ...vm.program import Program
from . import prompts
from .budget import Budget
from .protocol import CallFailed, Judge, Prompt
from .usage import Usage
from .verdicts import Verdict, read_packed_verdicts, read_scores, read_verdict


class Servers(Protocol):
    """What is asked of `McpServers`, which needs an optional package."""

    def __contains__(self, server: str, /) -> bool: ...

    async def call(self, server: str, tool: str, arguments: dict[str, Any], /) -> Verdict: ...


@dataclass
class Performed:
    """`answers` and `timings` (start and end, by `time.time_ns`) have an entry for every requested check's index.

    A check that saw only part of the content and found nothing answers with an error.
    """

    answers: dict[int, Answer] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    timings: dict[int, tuple[int, int]] = field(default_factory=dict)


async def perform(
    program: Program,
    requests: Sequence[Request],
    stage: str,
    tool_name: str | None,
    text: str,
    judge: Judge | None,
    mcp: Servers | None,
    deadline: float | None = None,
) -> Performed:
    """`deadline` is in seconds from now. Only cancellation is raised: any other failure becomes an answer."""
    seconds = limits.DEADLINE_SECONDS if deadline is None else deadline
    return await _Round(program, stage, tool_name, text, judge, mcp, seconds).run(requests)


class _Round:
    """The outside calls of one decision."""

    def __init__(
        self,
        program: Program,
        stage: str,
        tool_name: str | None,
        text: str,
        judge: Judge | None,
        mcp: Servers | None,
        seconds: float,
    ) -> None:
        self._checks = program.checks
        self._stage = stage
        self._tool_name = prompts.sendable_name(tool_name)
        self._text = text
        self._judge = judge
        self._mcp = mcp
        self._budget = Budget(seconds)
        self._done = Performed()

    async def run(self, requests: Sequence[Request]) -> Performed:
        # Every first attempt is counted before any task runs, so a retry cannot take another check's call.
        admitted = []
        for request in requests:
            if refusal := self._admit(request):
                self._record(request, [refusal], False, time.time_ns())
            else:
                admitted.append(request)
        async with anyio.create_task_group() as group:
            for request, calls in zip(admitted, self._share_calls(admitted), strict=True):
                group.start_soon(self._settle, request, calls)
        self._done.usage = self._budget.usage
        return self._done

    def _admit(self, request: Request) -> CallFailed | None:
        """Reserves the request's first call, or says why it cannot be made."""
        server = self._checks[request.rules[0]].server
        if request.kind == "mcp" and (self._mcp is None or server not in self._mcp):
            return CallFailed("missing_backend", f"no MCP server named `{server}` was supplied")
        if request.kind != "mcp" and self._judge is None:
            return CallFailed("missing_backend", "no judge was supplied")
        if not self._budget.reserve():
            return CallFailed("call_limit", f"a decision makes at most {limits.CALLS} outside calls")
        return None

    def _share_calls(self, requests: list[Request]) -> list[int]:
        """Reserves spare calls for the rest of long content: in turn, and first for the checks that can block."""
        needed = len(prompts.excerpts(self._text, limits.CALLS)[0])
        can_block = [any(self._checks[index].on_fail != "log" for index in request.rules) for request in requests]
        calls = [1] * len(requests)
        turns = [position for _ in range(needed - 1) for position in range(len(requests))]
        for position in sorted(turns, key=lambda position: not can_block[position]):
            if self._budget.reserve():
                calls[position] += 1
        return calls

    async def _settle(self, request: Request, calls: int) -> None:
        started = time.time_ns()
        pieces, is_partial = prompts.excerpts(self._text, calls)
        # A back end can raise a cancellation by itself, and then the decision goes on and needs an answer.
        outcomes: list[list[Verdict] | CallFailed] = [CallFailed("backend", "the call was cancelled")] * len(pieces)

        async def ask(position: int) -> None:
            part = f"{position + 1} of {len(pieces)}" if len(pieces) > 1 else None
            try:
                outcomes[position] = await self._budget.spend(partial(self._attempt, request, pieces[position], part))
            except CallFailed as failure:
                outcomes[position] = failure

        try:
            async with anyio.create_task_group() as group:
                for position in range(len(pieces)):
                    group.start_soon(ask, position)
        finally:
            self._record(request, outcomes, is_partial, started)

    async def _attempt(self, request: Request, content: str, part: str | None) -> list[Verdict]:
        checks = [self._checks[index] for index in request.rules]
        first = checks[0]
        if request.kind == "mcp":
            assert self._mcp is not None
            arguments = {"stage": self._stage, "tool": self._tool_name, "content": content}
            verdict = await self._mcp.call(first.server, first.tool, arguments)
            return [Verdict(verdict.blocked, verdict.reason)]
        labels = {"tool": self._tool_name, "part": part}
        material = {**{name: label for name, label in labels.items() if label}, "content": content}
        if request.kind == "moderation":
            prompt = prompts.moderation_prompt(first.categories, self._stage, material)
            try:
                return await self._ask(prompt, lambda text: [read_scores(text, first.categories, first.threshold)])
            except CallFailed as failure:
                if failure.kind != "refusal":
                    raise
                # A provider refuses the very content that moderation looks for.
                self._budget.usage += failure.usage
                return [Verdict(True, failure.message)]
        prompt = prompts.judge_prompt([check.prompt for check in checks], self._stage, material)
        if len(checks) == 1:
            return await self._ask(prompt, lambda text: [read_verdict(text)])
        return await self._ask(prompt, partial(read_packed_verdicts, policies=len(checks)))

    async def _ask(self, prompt: Prompt, read: Callable[[str], list[Verdict]]) -> list[Verdict]:
        assert self._judge is not None
        try:
            text = await self._budget.text_from(self._judge, prompt)
        except CallFailed as failure:
            with suppress(CallFailed):
                if any(verdict.blocked for verdict in read(failure.unfinished)):
                    self._budget.usage += failure.usage
                    return read(failure.unfinished)
            raise
        return read(text)

    def _record(
        self, request: Request, outcomes: Sequence[list[Verdict] | CallFailed], is_partial: bool, started: int
    ) -> None:
        """`outcomes` has one entry for each excerpt."""
        failure = next((outcome for outcome in outcomes if isinstance(outcome, CallFailed)), None)
        sent = len(outcomes) * limits.EXCERPT_BYTES // limits.KIB
        unseen = f"the content does not fit in the {sent} KiB that this check can send"
        for position, index in enumerate(request.rules):
            self._done.timings[index] = (started, time.time_ns())
            verdicts = [outcome[position] for outcome in outcomes if not isinstance(outcome, CallFailed)]
            if block := next((verdict for verdict in verdicts if verdict.blocked), None):
                answer = Answer("fail", block.reason, unseen=unseen if is_partial else "")
            elif failure is not None:
                answer = Answer("error", failure.message, failure.kind)
            else:
                answer = Answer("error", unseen, "partial") if is_partial else Answer("pass")
            self._done.answers[index] = answer
