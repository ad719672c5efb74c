"""Performs a suspended machine's requests side by side, under one deadline and one budget of calls."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import anyio

from ...vm import limits
from ...vm.program import Program
from ...vm.results import Answer, CheckError, Request
from ..decision import Usage
from . import prompts
from .budget import Budget
from .errors import CallFailed
from .protocol import Judge, Prompt
from .verdicts import Verdict, read_packed_verdicts, read_scores, read_verdict
from .worker import run_apart


class Servers(Protocol):
    """What is asked of `McpServers`, which needs an optional package."""

    def __contains__(self, server: str, /) -> bool: ...

    async def call(self, server: str, tool: str, arguments: dict[str, Any], /) -> Verdict: ...


@dataclass
class Performed:
    """`answers` and `timings` (start and end, by `time.time_ns`) have an entry for every requested check's index."""

    answers: dict[int, Answer] = field(default_factory=dict)
    partial: list[CheckError] = field(default_factory=list)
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


def perform_sync(
    program: Program,
    requests: Sequence[Request],
    stage: str,
    tool_name: str | None,
    text: str,
    judge: Judge | None,
    mcp: Servers | None,
    deadline: float | None = None,
) -> Performed:
    return run_apart(perform, program, requests, stage, tool_name, text, judge, mcp, deadline)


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
        self._content, self._is_partial = prompts.excerpt(text)
        self._judge = judge
        self._mcp = mcp
        self._budget = Budget(seconds)
        self._done = Performed()

    async def run(self, requests: Sequence[Request]) -> Performed:
        # Every first attempt is counted before any task runs, so a retry cannot take another check's call.
        async with anyio.create_task_group() as group:
            for request in requests:
                if refusal := self._admit(request):
                    self._record(request, refusal, time.time_ns())
                else:
                    group.start_soon(self._settle, request)
        self._done.partial.sort(key=lambda error: error.check_index)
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

    async def _settle(self, request: Request) -> None:
        started = time.time_ns()
        try:
            self._record(request, await self._budget.spend(lambda: self._attempt(request)), started)
        except CallFailed as failure:
            self._record(request, failure, started)
        except anyio.get_cancelled_exc_class():
            # A back end can raise this by itself, and then the decision goes on and needs an answer.
            self._record(request, CallFailed("backend", "the call was cancelled"), started)
            raise

    async def _attempt(self, request: Request) -> list[Verdict]:
        checks = [self._checks[index] for index in request.rules]
        first, subject = checks[0], (self._stage, self._tool_name, self._content)
        if request.kind == "mcp":
            assert self._mcp is not None
            arguments = {"stage": self._stage, "tool": self._tool_name, "content": self._content}
            verdict = await self._mcp.call(first.server, first.tool, arguments)
            return [Verdict(verdict.blocked, verdict.reason)]
        if request.kind == "moderation":
            text = await self._ask(prompts.moderation_prompt(first.categories, *subject))
            return [read_scores(text, first.categories, first.threshold)]
        text = await self._ask(prompts.judge_prompt([check.prompt for check in checks], *subject))
        return [read_verdict(text)] if len(checks) == 1 else read_packed_verdicts(text, len(checks))

    async def _ask(self, prompt: Prompt) -> str:
        assert self._judge is not None
        return await self._budget.text_from(self._judge, prompt)

    def _record(self, request: Request, outcome: list[Verdict] | CallFailed, started: int) -> None:
        for position, index in enumerate(request.rules):
            self._done.timings[index] = (started, time.time_ns())
            if isinstance(outcome, CallFailed):
                self._done.answers[index] = Answer("error", outcome.message, outcome.kind)
                continue
            blocked, reason = outcome[position]
            self._done.answers[index] = Answer("fail", reason) if blocked else Answer("pass")
            if self._is_partial:
                message = f"only the start and the end of the content were sent ({limits.EXCERPT_BYTES} bytes at most)"
                self._done.partial.append(CheckError(index, self._checks[index], "partial", message))
