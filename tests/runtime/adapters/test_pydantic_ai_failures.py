"""A run that fails returns no messages, but what it did still counts."""

import asyncio
from contextlib import suppress

import pytest
from pydantic_ai import DeferredToolResults, capture_run_messages
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import ExternalToolset

from tests.runtime.adapters.test_pydantic_ai_conversations import (
    ANN,
    ASK,
    EVERY_WAY,
    KNOWN,
    PAUSES,
    Talk,
    limit,
    rule,
    sends,
)
from tests.support.drivers.pydantic_ai import scripted
from tests.support.frameworks import Call
from tests.support.policies import blocklist

pytestmark = pytest.mark.anyio


async def fail(talk, *turns, prompt="Go.", **options):
    """The model raises once it has no turn left. Returns the captured messages."""
    with capture_run_messages() as messages, pytest.raises(IndexError):
        await talk.say(prompt, model=scripted(turns, []), **options)
    return messages


def crash(text: str):
    raise IndexError


@EVERY_WAY
async def test_retries_from_the_stored_messages_share_one_limit(way):
    talk = Talk(limit(5), way=way)
    await talk.say("Go.", sends("a"))
    await fail(talk, sends("b"))
    await fail(talk, sends("c"))
    await talk.say("Go.", sends("d"))
    await talk.say("Go.", sends("e"), sends("f"))
    assert talk.sent == list("abcde")


async def test_a_hit_in_a_failed_run_is_remembered():
    talk = Talk(blocklist("sent", stage="tool_output", id="saw", on_fail="log"), rule('fired("saw")'))
    await talk.say("Hello.")
    await fail(talk, sends("a"))
    await talk.say("Go.", sends("b"))
    assert talk.sent == ["a"]


async def test_with_only_a_history_each_call_counts_once():
    talk = Talk(limit(5))
    await talk.say("Go.", sends("a"))
    talk.forget()
    await fail(talk, sends("b"))
    for text in "cdef":
        await talk.say("Go.", sends(text))
        talk.forget()
    assert talk.sent == list("abcde")


async def test_a_first_turn_is_known_by_its_id():
    talk = Talk(limit(1))
    for text in "ab":
        await fail(talk, sends(text), conversation_id="one")
    assert talk.sent == ["a"]


@pytest.mark.parametrize("same_process", [True, False])
@pytest.mark.parametrize("last", [[], [[Call("crash", "")]]], ids=["model", "tool"])
async def test_captured_messages_count_once(same_process, last):
    talk = Talk(limit(2), tools=[crash])
    messages = await fail(talk, sends("a"), *last)
    if not same_process:
        talk = Talk(limit(2))
    talk.sent.clear()
    await talk.say("Go.", sends("b"), sends("c"), message_history=messages)
    assert talk.sent == ["b"]


async def test_captured_and_stored_messages_can_be_tried_in_turn():
    talk = Talk(limit(4))
    await talk.say("Hello.")
    captured = await fail(talk, sends("a"))
    await fail(talk, sends("b"), message_history=captured)
    await fail(talk, sends("c"))
    await talk.say("Go.", sends("d"), sends("e"), message_history=captured)
    assert talk.sent == list("abcd")


async def test_a_newer_state_from_another_process_is_not_replaced():
    here, there = Talk(limit(2)), Talk(limit(2))
    await here.say("Hello.")
    await fail(here)
    await there.say("Go.", sends("a", "b"), message_history=here.messages)
    await here.say("Go.", sends("c"), message_history=there.messages)
    assert here.sent == []


@pytest.mark.parametrize("how", ["cancelled", "left", "interrupted"])
async def test_a_run_that_is_stopped_counts(how):
    waiting = asyncio.Event()

    async def wait(text: str):
        waiting.set()
        await asyncio.Event().wait()

    talk = Talk(limit(2), tools=[wait])
    await talk.say("Hello.")
    options = {"model": scripted([sends("a"), [Call("wait", "")]], []), "message_history": talk.messages}
    if how == "cancelled":
        task = asyncio.create_task(talk.agent.run("Go.", **options))
        await waiting.wait()
        task.cancel()
        await asyncio.wait([task])
    else:
        with suppress(KeyboardInterrupt):
            async with talk.agent.iter("Go.", **options) as run:
                async for _ in run:
                    if talk.sent and how == "interrupted":
                        raise KeyboardInterrupt
                    if talk.sent:
                        break
    await talk.say("Go.", sends("b"), sends("c"))
    assert talk.sent == ["a", "b"]


@pytest.mark.parametrize("error", [IndexError, asyncio.CancelledError])
async def test_an_approved_call_counts_each_time_that_it_begins(error):
    began = []

    def body(ctx):
        began.append(ctx.tool_call_id)
        raise error

    talk = Talk(ASK, limit(2), body=body, output_type=PAUSES)
    await talk.say("Go.", sends("a"))
    for _ in range(3):
        await asyncio.gather(talk.answer(True), return_exceptions=True)
    assert len(began) == 2


async def test_a_call_that_never_began_does_not_count():
    talk = Talk(limit(1), tools=[crash], send={"sequential": True})
    await talk.say("Hello.")
    await fail(talk, [Call("crash", ""), *sends("a")])
    await talk.say("Go.", sends("b"), sends("c"))
    assert talk.sent == ["b"]


@pytest.mark.parametrize("forgets", [False, True])
async def test_an_external_result_that_is_brought_again_counts_once(forgets):
    toolset = ExternalToolset([ToolDefinition(name="fetch")])
    talk = Talk(rule('calls("fetch") >= 2', "fetch"), toolsets=[toolset], output_type=PAUSES)
    [call] = (await talk.say("Go.", [Call("fetch", "a")])).calls
    if forgets:
        talk.forget()
    results = DeferredToolResults(calls={call.tool_call_id: "page"})
    await fail(talk, prompt=None, deferred_tool_results=results)
    await talk.say(None, deferred_tool_results=results)
    assert len((await talk.say("Go.", [Call("fetch", "b"), Call("fetch", "c")])).calls) == 1


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"message_history": []}, {"message_history": []}),
        ({"conversation_id": "one"}, {"conversation_id": "two"}),
        ({}, {"conversation_id": "new"}),
        ({"deps": {"customer": "one"}}, {"deps": {"customer": "two"}}),
    ],
    ids=["no history", "ids", "fork", "context"],
)
async def test_another_conversation_shares_nothing(first, second):
    talk = Talk(limit(1), KNOWN, rule("args.text in [context.customer]", "other"))
    await talk.say("Hello.")
    await fail(talk, sends(ANN), prompt=f"Write to {ANN}.", **first)
    await talk.say("Write to bob@b.example.", sends(ANN), sends("bob@b.example"), **second)
    assert talk.sent == [ANN, "bob@b.example"]
