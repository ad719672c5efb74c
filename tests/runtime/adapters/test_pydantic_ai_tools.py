"""Agents as tools, and tool time-outs, in Pydantic AI."""

import asyncio

import pytest
from pydantic_ai import Agent, Tool

from otari_guardrails.runtime.adapters.pydantic_ai import Guardrails
from tests.support.drivers.pydantic_ai import scripted
from tests.support.frameworks import Call
from tests.support.policies import KEY, KEY_PATTERN, blocklist, guard_of, regex

pytestmark = pytest.mark.anyio

READ = [[Call("read", "a")], ["Done."]]


async def second_request(guard, tool):
    requests = []
    result = await Agent(scripted(READ, requests), tools=[tool], capabilities=[Guardrails(guard)]).run("Go.")
    assert result.output == "Done."
    assert KEY not in repr(result.all_messages())
    return requests[1]


async def test_an_inner_agents_answer_is_a_tool_result():
    async def read(text: str):
        return (await Agent(scripted([[f"It is {KEY}."]], [])).run(text)).output

    guard = guard_of(regex(KEY_PATTERN, stage="tool_output", on_fail="redact"))
    assert "It is [redacted]." in await second_request(guard, read)


async def test_an_inner_agent_that_is_given_the_session_shares_its_memory():
    session = guard_of(
        regex(KEY_PATTERN, id="said-key"), blocklist("inner", stage="tool_output", when='fired("said-key")')
    ).session()

    async def read(text: str):
        await Agent(scripted([[KEY]], []), capabilities=[Guardrails(session)]).run(text)
        return "the inner agent ran"

    assert "withheld this tool result" in await second_request(session, read)


@pytest.mark.parametrize(("word", "seen"), [("oak", "Timed out"), ("timed out", "withheld")])
async def test_a_time_out_is_checked_and_the_run_goes_on(word, seen):
    async def read(text: str):
        await asyncio.Event().wait()

    assert seen in await second_request(guard_of(blocklist(word, stage="tool_output")), Tool(read, timeout=0.01))
