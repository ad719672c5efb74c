"""Refusals, and responses of several messages, in the OpenAI Agents SDK."""

import pytest
from agents import Agent, ModelRefusalError, RunConfig, Runner
from agents.testing import ScriptedModel, assistant_message
from openai.types.responses import ResponseOutputRefusal

from otari_guardrails.runtime.adapters.openai_agents import guarded
from tests.support.drivers.openai_agents import in_pieces, observe
from tests.support.policies import KEY, KEY_PATTERN, guard_of, regex

pytestmark = pytest.mark.anyio

either_way = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


def agent_saying(output, streamed, action, **options):
    model = ScriptedModel([in_pieces(output, list) if streamed else output])
    guard = guard_of(regex(KEY_PATTERN, on_fail=action, replacement="[no]"), **options)
    return guarded(Agent(name="a", model=model), guard)


async def run_of(agent, streamed):
    return await observe(agent, agent.model, streamed)


def messages(*texts):
    return [assistant_message(text, item_id=str(number)) for number, text in enumerate(texts)]


@either_way
@pytest.mark.parametrize(("action", "final"), [("block", "[no]"), ("redact", "[no] now."), ("log", f"{KEY[7:]} now.")])
async def test_a_match_across_messages_is_found_once(streamed, action, final):
    events = []
    output = messages(f"Use {KEY[:7]}", f"{KEY[7:]} now.")
    run = await run_of(agent_saying(output, streamed, action, on_event=events.append), streamed)
    assert (run.final, len(events)) == (final, 1)
    for piece in (KEY[:7], KEY[7:]):
        assert (piece in run.everything() + "".join(run.deltas)) == (action == "log")


@either_way
@pytest.mark.parametrize("phase", [None, "commentary"])
async def test_a_clean_message_keeps_its_text_beside_a_redacted_one(streamed, phase):
    output = messages("Let me look. ", f"It is {KEY}.")
    output[0].phase = phase
    run = await run_of(agent_saying(output, streamed, "redact"), streamed)
    assert run.final == "It is [no]."
    assert "'Let me look. '" in run.history
    assert "".join(run.deltas) == ("Let me look. It is [no]." if streamed else "")


@either_way
@pytest.mark.parametrize(("action", "said"), [("block", "[no]"), ("redact", "Not [no], sorry.")])
async def test_a_refusal_is_checked_and_stays_a_refusal(streamed, action, said):
    (message,) = messages("")
    message.content = [ResponseOutputRefusal(type="refusal", refusal=f"Not {KEY}, sorry.")]
    agent, config, seen = agent_saying([message], streamed, action), RunConfig(tracing_disabled=True), []

    async def consume():
        if not streamed:
            await Runner.run(agent, "Go.", run_config=config)
            return
        async for event in Runner.run_streamed(agent, "Go.", run_config=config).stream_events():
            seen.append(getattr(event, "data", None))

    with pytest.raises(ModelRefusalError) as caught:
        await consume()
    assert caught.value.refusal == said
    assert KEY[:7] not in repr(seen) + "".join(getattr(event, "delta", "") for event in seen)
