"""How a decision's outside calls share their deadline and budget, and what they send."""

import asyncio
import json
import re

import anyio
import pytest

from otari_guardrails.compiler import compile_policy
from otari_guardrails.runtime import Usage
from otari_guardrails.runtime.backends.calls import perform
from otari_guardrails.runtime.backends.verdicts import Verdict
from otari_guardrails.runtime.remote.protocol import Reply
from otari_guardrails.runtime.remote.worker import run_apart
from otari_guardrails.vm import limits
from otari_guardrails.vm.outcome import Request
from tests.support.judge_server import ALLOW, BLOCK, JudgeServer, says, status, together
from tests.support.policies import KEY, KEY_PATTERN, guard_of, regex

pytestmark = pytest.mark.anyio


def judges(count, **fields):
    return [
        {"id": f"j{n}", "stage": "tool_output", "type": "llm_judge", "prompt": f"Rule {n}.", **fields}
        for n in range(count)
    ]


class Scripted:
    """A host's own judge."""

    def __init__(self, answer):
        self.answer, self.prompts = answer, []

    async def complete(self, prompt):
        self.prompts.append(prompt)
        text = self.answer(prompt)
        return Reply(text, 2, 1) if text else await anyio.sleep_forever()


async def test_four_judges_are_asked_side_by_side():
    with JudgeServer(together(4, says(ALLOW))) as server:
        decision = await guard_of(*judges(4), judge=server.judge()).tool_output("bash", "x")
    assert (decision.errors, decision.usage.calls) == ([], 4)


@pytest.mark.parametrize("count", [1, 3, 4, 9])
async def test_retries_come_out_of_the_same_four_calls(count):
    with JudgeServer(status(500, headers={"retry-after": "0"})) as server:
        decision = await guard_of(*judges(count), judge=server.judge()).tool_output("bash", "x")
    assert (len(server.calls), decision.usage.calls, len(decision.errors)) == (4, 4, count)
    assert all(any(f"Rule {n}." in call.system for call in server.calls) for n in range(count))


@pytest.mark.parametrize("guilty", range(9))
async def test_a_shared_call_blames_only_the_violated_policy(guilty):
    def answer(prompt):
        numbers = [int(n) for n in re.findall(rf"Policy (\d+):\nRule {guilty}\.", prompt.system)]
        return json.dumps({"verdict": "block" if numbers else "allow", "violated": numbers})

    decision = await guard_of(*judges(9), judge=Scripted(answer)).tool_output("bash", "x")
    assert ([hit.check_id for hit in decision.hits], decision.usage) == ([f"j{guilty}"], Usage(4, 8, 4))


async def test_a_judge_that_hangs_does_not_cost_the_others_their_answers(monkeypatch):
    monkeypatch.setattr(limits, "DEADLINE_SECONDS", 0.1)
    judge = Scripted(lambda prompt: None if "Rule 0." in prompt.system else BLOCK)
    decision = await guard_of(*judges(2, on_fail="log"), judge=judge).tool_output("bash", "x")
    assert [(error.check_id, error.kind) for error in decision.errors] == [("j0", "timeout")]
    assert [hit.check_id for hit in decision.hits] == ["j1"]


async def test_a_long_result_is_scanned_whole_and_judged_in_part():
    judge = Scripted(lambda prompt: ALLOW)
    guard = guard_of(regex(KEY_PATTERN, stage="tool_output"), *judges(1, on_error="block"), judge=judge)
    assert (await guard.tool_output("bash", "x" * 150_000 + KEY + "x" * 150_000)).blocked
    assert not judge.prompts
    decision = await guard.tool_output("bash", "first" + "x" * 300_000 + "last")
    assert (decision.blocked, [error.kind for error in decision.errors]) == (True, ["partial"])
    assert "does not fit in the 64 KiB" in decision.text
    assert all(any(end in prompt.user for prompt in judge.prompts) for end in ('"first', 'last"'))
    assert [len(prompt.user) < limits.EXCERPT_BYTES + 300 for prompt in judge.prompts] == [True] * limits.CALLS


async def test_the_judge_sees_redacted_text_and_survives_a_lone_surrogate():
    with JudgeServer() as server:
        guard = guard_of(regex(KEY_PATTERN, stage="tool_output", on_fail="redact"), *judges(1), judge=server.judge())
        decision = await guard.tool_output("a\ud800\nb", f"{KEY} \ud800")
    assert decision.errors == []
    assert server.calls[0].material == {"stage": "tool_output", "tool": "a\ufffd\nb", "content": "[redacted] \ufffd"}


async def test_a_model_that_only_repeats_the_content_gives_no_verdict():
    decision = await guard_of(*judges(1), judge=Scripted(lambda prompt: prompt.user)).tool_output(ALLOW, ALLOW)
    assert [error.kind for error in decision.errors] == ["unreadable"]


@pytest.mark.parametrize(
    ("scores", "blocked", "errors"),
    [({"hate": 69.5, "spam": 0}, True, []), ({"hate": 69, "spam": 0}, False, []), ({"hate": 0}, False, ["unreadable"])],
)
async def test_moderation(scores, blocked, errors):
    check = {"stage": "output", "type": "moderation", "categories": ["hate", "spam"], "threshold": 70}
    with JudgeServer(says(json.dumps({"scores": scores}))) as server:
        decision = await guard_of(check, judge=server.judge()).output("hello")
    assert (decision.blocked, [error.kind for error in decision.errors]) == (blocked, errors)
    assert '"hate", "spam"' in server.calls[0].system


async def test_any_exception_from_a_judge_is_an_error_without_its_words():
    decision = await guard_of(*judges(1), judge=Scripted(lambda prompt: {}[prompt.user])).tool_output("bash", KEY)
    assert [(error.kind, error.message) for error in decision.errors] == [("backend", "the back end raised KeyError")]


def test_a_judge_that_cancels_itself_is_no_silent_pass():
    def answer(prompt):
        raise asyncio.CancelledError

    decision = guard_of(*judges(2, on_error="block"), judge=Scripted(answer)).tool_output_sync("bash", "x")
    assert decision.blocked and decision.errors[0].kind == "backend"


def test_every_check_gets_an_answer_and_a_timing():
    class Servers(list):
        async def call(self, *asked):
            self.append(asked)
            return Verdict(True, "no")

    remote = [{"stage": "tool_output", "type": "mcp", "server": name, "tool": "scan"} for name in ("here", "absent")]
    program, servers = compile_policy({"checks": [*judges(1), *remote]}), Servers(["here"])
    requests = [Request(check.type, [index]) for index, check in enumerate(program.checks)]
    done = run_apart(perform, program, requests, "tool_output", "bash", "x", None, servers)
    assert [done.answers[index].outcome for index in range(3)] == ["error", "fail", "error"]
    assert done.answers[0].error_kind == done.answers[2].error_kind == "missing_backend"
    assert servers[1:] == [("here", "scan", {"stage": "tool_output", "tool": "bash", "content": "x"})]
    assert (sorted(done.timings), done.usage) == ([0, 1, 2], Usage(1))


def finds_the_key(prompt):
    return BLOCK if KEY in prompt.user else ALLOW


@pytest.mark.parametrize("on_error", ["allow", "block"])
@pytest.mark.parametrize(("size", "calls"), [(16_000, 1), (18_000, 2), (40_000, 3), (63_000, 4)])
def test_spare_calls_cover_long_content(size, calls, on_error):
    guard = guard_of(*judges(1, on_error=on_error), judge=Scripted(finds_the_key))
    clean = guard.tool_output_sync("bash", "x" * size)
    assert (clean.blocked, clean.errors, clean.usage.calls) == (False, [], calls)
    for at in (0, size // 2, limits.EXCERPT_BYTES - 5, size):
        decision = guard.tool_output_sync("bash", ("x" * size)[:at] + KEY + ("x" * size)[at:])
        assert (decision.blocked, decision.errors) == (True, [])


async def test_the_parts_are_sent_side_by_side_and_numbered():
    with JudgeServer(together(3, says(ALLOW))) as server:
        assert not (await guard_of(*judges(1), judge=server.judge()).tool_output("bash", "é" * 20_000)).errors
    assert sorted(call.material["part"] for call in server.calls) == ["1 of 3", "2 of 3", "3 of 3"]


@pytest.mark.parametrize(
    ("actions", "size", "unseen"),
    [
        (["block", "block"], 18_000, []),
        (["block", "block"], 40_000, ["j0", "j1"]),
        (["log", "block"], 40_000, ["j0"]),
        (["block"] * 3, 18_000, ["j1", "j2"]),
        (["block"] * 5, 18_000, ["j0", "j1", "j2", "j3", "j4"]),
    ],
)
def test_checks_share_the_spare_calls_and_say_what_they_did_not_see(actions, size, unseen):
    checks = [{**check, "on_fail": action} for check, action in zip(judges(len(actions)), actions, strict=True)]
    decision = guard_of(*checks, judge=Scripted(finds_the_key)).tool_output_sync("bash", "x" * size)
    assert [(error.check_id, error.kind) for error in decision.errors] == [(name, "partial") for name in unseen]
    assert (decision.blocked, decision.usage.calls) == (False, 4)


@pytest.mark.parametrize(("second", "blocked", "errors"), [(BLOCK, True, []), (ALLOW, False, ["unreadable"])])
def test_a_part_that_fails_is_no_pass_and_undoes_no_block(second, blocked, errors):
    judge = Scripted(lambda prompt: "Hm." if "1 of 2" in prompt.user else second)
    decision = guard_of(*judges(1), judge=judge).tool_output_sync("bash", "x" * 18_000)
    assert (decision.blocked, [error.kind for error in decision.errors]) == (blocked, errors)


def test_a_hit_on_part_of_the_content_still_says_that_the_rest_is_unseen():
    guard = guard_of(*judges(1, on_fail="log"), judge=Scripted(finds_the_key))
    decision = guard.tool_output_sync("bash", KEY + "x" * 100_000)
    assert (len(decision.hits), [error.kind for error in decision.errors]) == (1, ["partial"])


def rejecting(*fields):
    def behaviour(exchange):
        if field := next((field for field in fields if field in exchange.call.body), None):
            return exchange.send(400, {"error": {"message": f"Unsupported parameter: '{field}'"}})
        return says(finds_the_key)(exchange)

    return behaviour


@pytest.mark.parametrize("size", [18_000, 40_000, 60_000, 300_000])
@pytest.mark.parametrize(
    ("count", "fields"),
    [(count, ["response_format"]) for count in (1, 2, 3)]
    + [(1, ["max_tokens"]), (1, ["response_format", "max_tokens"]), (2, ["response_format", "max_tokens"])],
)
def test_a_new_judge_that_must_adapt_still_sees_the_start_and_the_end(count, fields, size):
    for content in (KEY + "x" * size, "x" * size + KEY):
        with JudgeServer(rejecting(*fields)) as server:
            guard = guard_of(*judges(count, on_fail="log"), judge=server.judge())
            decision = guard.tool_output_sync("bash", content)
        assert len(decision.hits) == count
        assert {error.kind for error in decision.errors} <= {"partial"}
        assert len(server.calls) == decision.usage.calls <= limits.CALLS


def test_only_the_rejected_call_is_lost_to_long_content():
    with JudgeServer(rejecting("response_format")) as server:
        guard = guard_of(*judges(1), judge=server.judge())
        first, second = (guard.tool_output_sync("bash", "x" * 60_000) for _ in range(2))
    assert "does not fit in the 48 KiB" in first.errors[0].message
    assert (second.errors, len(server.calls)) == ([], 8)
