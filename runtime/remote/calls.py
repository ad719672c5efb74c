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
from .errors import CallFailed
from .protocol import Judge, Prompt, Reply
from .verdicts import Verdict, read_packed_verdicts, read_scores, read_verdict
from .worker import Worker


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
    # On a thread of its own, because this one may already be running a loop.
    worker = Worker()
    try:
        return worker.call_sync(perform, program, requests, stage, tool_name, text, judge, mcp, deadline)
    finally:
        worker.close()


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
        self._seconds = seconds
        self._deadline = anyio.current_time() + seconds
        self._calls_left = limits.CALLS
        self._done = Performed()

    async def run(self, requests: Sequence[Request]) -> Performed:
        # Every first attempt is counted before any task runs, so a retry cannot take another check's call.
        async with anyio.create_task_group() as group:
            for request in requests:
                if refusal := self._refusal(request):
                    self._record(request, refusal, time.time_ns())
                else:
                    self._calls_left -= 1
                    group.start_soon(self._settle, request)
        self._done.partial.sort(key=lambda error: error.check_index)
        return self._done

    def _refusal(self, request: Request) -> CallFailed | None:
        server = self._checks[request.rules[0]].server
        if request.kind == "mcp" and (self._mcp is None or server not in self._mcp):
            return CallFailed("missing_backend", f"no MCP server named `{server}` was supplied")
        if request.kind != "mcp" and self._judge is None:
            return CallFailed("missing_backend", "no judge was supplied")
        if self._calls_left <= 0:
            return CallFailed("call_limit", f"a decision makes at most {limits.CALLS} outside calls")
        return None

    async def _settle(self, request: Request) -> None:
        started = time.time_ns()
        outcome: list[Verdict] | CallFailed = CallFailed("timeout", f"no answer within {self._seconds:g} s")
        with anyio.CancelScope(deadline=self._deadline):
            try:
                outcome = await self._with_retries(request)
            except CallFailed as failure:
                outcome = failure
            except Exception as error:
                # Its own message could hold the content or a key.
                outcome = CallFailed("backend", f"the back end raised {type(error).__name__}")
        self._record(request, outcome, started)

    async def _with_retries(self, request: Request) -> list[Verdict]:
        while True:
            self._done.usage += Usage(calls=1)
            try:
                return await self._attempt(request)
            except CallFailed as failure:
                self._done.usage += failure.usage
                wait = failure.retry_after
                if wait is None or self._calls_left <= 0 or anyio.current_time() + wait >= self._deadline:
                    raise
                self._calls_left -= 1
            await anyio.sleep(wait)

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
        reply = await self._judge.complete(prompt)
        if not isinstance(reply, Reply):
            raise CallFailed("backend", f"the judge returned {type(reply).__name__}, not a `Reply`")
        self._done.usage += Usage(0, reply.input_tokens, reply.output_tokens)
        return reply.text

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
