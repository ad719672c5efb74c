"""What is particular to Pydantic AI."""

import asyncio
import json
import subprocess
import sys
import traceback
from pathlib import Path

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, PromptedOutput, Tool, ToolReturn
from pydantic_ai.capabilities import HandleDeferredToolCalls, NativeTool
from pydantic_ai.exceptions import ApprovalRequired, ContentFilterError, ModelRetry, ToolFailed, ToolRetriesExceeded
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    NativeToolCallPart,
    NativeToolReturnPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import ExternalToolset

from otari_guardrails.runtime.adapters.common import UnguardedPathError
from otari_guardrails.runtime.adapters.pydantic_ai import Guardrails
from tests.support.drivers.pydantic_ai import scripted, text_of
from tests.support.frameworks import Call
from tests.support.policies import KEY, KEY_PATTERN, blocklist, guard_of, regex

pytestmark = pytest.mark.anyio

DONE = ["Done."]
READ = [Call("read", "a")]
SPLIT = ["The id is ", KEY[:7], KEY[7:13], KEY[13:], " as asked."]
ACTIONS = pytest.mark.parametrize("action", ["block", "redact"])


@pytest.fixture
def anyio_backend():
    return "asyncio"


def hiding(stage="output", action="redact", **options):
    return [Guardrails(guard_of(regex(KEY_PATTERN, stage=stage, on_fail=action, replacement="[no]"), **options))]


def streaming(*deltas):
    async def stream(messages, info):
        for delta in deltas:
            yield delta

    return FunctionModel(stream_function=stream)


def answering(*parts, **fields):
    return FunctionModel(lambda messages, info: ModelResponse(list(parts), **fields))


async def by_run(agent, **options):
    result = await agent.run("Go.", **options)
    return [], result.output, result.all_messages()


async def by_run_sync(agent):
    def run():
        with asyncio.Runner():
            return agent.run_sync("Go.")

    result = await asyncio.to_thread(run)
    return [], result.output, result.all_messages()


def by_run_stream(method, **options):
    async def consume(agent):
        async with agent.run_stream("Go.") as result:
            seen = [item async for item in getattr(result, method)(debounce_by=None, **options)]
            output = await result.get_output()
        return seen, output, result.all_messages()

    return consume


async def by_events(agent, **options):
    async with agent.run_stream_events("Go.", **options) as events:
        seen = [event async for event in events]
    return seen, seen[-1].result.output, seen[-1].result.all_messages()


async def by_iter(agent, **options):
    seen = []
    async with agent.iter("Go.", **options) as run:
        async for node in run:
            if agent.is_model_request_node(node) or agent.is_call_tools_node(node):
                async with node.stream(run.ctx) as events:
                    seen += [event async for event in events]
    return seen, run.result.output, run.result.all_messages()


async def by_handler(agent):
    seen = []

    async def handler(ctx, events):
        seen.extend([event async for event in events])

    return seen, *(await by_run(agent, event_stream_handler=handler))[1:]


by_output = by_run_stream("stream_output")
WAYS = [by_run, by_run_sync, by_events, by_iter, by_handler, by_output, by_run_stream("stream_response")]
WAYS += [by_run_stream("stream_text"), by_run_stream("stream_text", delta=True)]


@pytest.mark.parametrize("consume", WAYS)
@pytest.mark.parametrize(("action", "final"), [("block", "[no]"), ("redact", "The id is [no] as asked.")])
async def test_every_way_to_consume_a_run(consume, action, final):
    events = []
    agent = Agent(scripted([SPLIT], []), capabilities=hiding(action=action, on_event=events.append))
    seen, output, history = await consume(agent)
    assert output == history[-1].text == final
    assert history[-1].state == "complete"
    assert "AKIA" not in repr((seen, history))
    assert len(events) == 1


async def test_a_model_given_later_is_guarded():
    agent = Agent(capabilities=hiding(action="block"))
    assert (await agent.run("Go.", model=scripted([SPLIT], []))).output == "[no]"
    with agent.override(model=scripted([SPLIT], [])):
        assert (await by_events(agent))[1] == "[no]"


async def test_text_is_released_early_and_a_block_ends_the_stream_and_drops_its_calls():
    log = []

    async def stream(messages, info):
        yield "Hello. "
        yield {0: DeltaToolCall("read", "{}")}
        log.append("went on")
        yield KEY + " "
        log.append("read too far")

    agent = Agent(FunctionModel(stream_function=stream), capabilities=hiding(action="block"))
    agent.tool_plain(lambda: log.append("ran"), name="read")
    async with agent.run_stream_events("Go.") as events:
        async for event in events:
            log += filter(None, [text_of(event)])
    assert log == ["Hello. ", "went on", "[no]"]


@pytest.mark.parametrize("action", ["redact", "log"])
async def test_a_stream_that_fails_still_gives_its_events(action):
    async def stream(messages, info):
        yield f"id {KEY} and"
        raise ConnectionError

    events = []
    guard = guard_of(regex(KEY_PATTERN, on_fail=action), on_event=events.append)
    with pytest.raises(ConnectionError):
        await by_events(Agent(FunctionModel(stream_function=stream), capabilities=[Guardrails(guard)]))
    assert [event.action for event in events] == [action]


async def test_a_cancelled_stream_stores_nothing_that_was_held():
    agent = Agent(streaming("The id is " + KEY[:7], KEY[7:]), capabilities=hiding())
    async with agent.run_stream("Go.") as result:
        await result.cancel()
    assert result.all_messages()[-1].text == "The id is "


async def test_a_secret_split_over_text_parts():
    model = answering(TextPart(KEY[:9]), TextPart(KEY[9:]), provider_details={"logprobs": list(KEY)})
    _, output, history = await by_run(Agent(model, capabilities=hiding()))
    assert (output, history[-1].provider_details) == ("[no]", None)


@pytest.mark.parametrize(
    ("text", "signature", "kept"), [(KEY, None, ["[no]"]), (KEY, "signed", []), ("Plain AK", "signed", ["Plain AK"])]
)
async def test_thinking_is_a_text_of_its_own(text, signature, kept):
    deltas = [DeltaThinkingPart(content=text[:5]), DeltaThinkingPart(content=text[5:], signature=signature)]
    for consume, model in [
        (by_events, streaming(*({0: delta} for delta in deltas), "Done.")),
        (by_run, answering(ThinkingPart(text, signature=signature), TextPart("Done."))),
    ]:
        seen, output, history = await consume(Agent(model, capabilities=hiding()))
        assert output == "Done."
        assert [(part.content, part.signature) for part in history[-1].parts[:-1]] == [(k, signature) for k in kept]
        assert "AKIA" not in repr(seen)


async def test_a_refusal_is_checked():
    model = answering(finish_reason="content_filter", provider_details={"refusal": f"Not {KEY}"})
    with pytest.raises(ContentFilterError, match=r"Not \[no\]") as caught:
        await by_run(Agent(model, capabilities=hiding()))
    assert KEY not in str(caught.value)


class Answer(BaseModel):
    text: str


@pytest.mark.parametrize("consume", [by_run, by_events, by_output])
@pytest.mark.parametrize(("action", "final"), [("block", "clean"), ("redact", "id [no]")])
async def test_an_output_tool_is_checked_as_output(consume, action, final):
    model = scripted([[Call("final_result", f"id {KEY}")], [Call("final_result", "clean")]], [])
    seen, output, history = await consume(Agent(model, output_type=Answer, capabilities=hiding(action=action)))
    assert output == Answer(text=final)
    assert "AKIA" not in repr((seen, history))


@pytest.mark.parametrize("consume", [by_run, by_output])
@pytest.mark.parametrize("frame", ["{}", "```json\n{}\n```"])
async def test_an_escape_in_json_text_hides_nothing(consume, frame):
    text = frame.format(json.dumps({"text": KEY}).replace("AKIA", r"\u0041KIA"))
    agent = Agent(scripted([[text[:20], text[20:]]], []), output_type=PromptedOutput(Answer), capabilities=hiding())
    seen, output, history = await consume(agent)
    assert output == Answer(text="[no]")
    assert "KIA" not in repr((seen, history))


def reading(outcome):
    def read(text: str):
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return read


@ACTIONS
@pytest.mark.parametrize(
    "read",
    [
        reading(ModelRetry(KEY)),
        reading(ToolFailed(KEY)),
        reading(Answer(text=KEY)),
        reading(ToolReturn({"id": KEY})),
        reading(ToolReturn("fine", content=["see", KEY])),
        reading(ToolReturn("fine", metadata={"id": KEY})),
        Tool(reading("fine"), args_validator=lambda ctx, text: reading(ModelRetry(KEY))(text)),
        Tool(reading("fine"), args_validator=lambda ctx, text: Answer(text=[KEY])),
    ],
)
async def test_every_form_of_result(read, action):
    requests = []
    agent = Agent(scripted([READ, DONE], requests), tools=[read], capabilities=hiding("tool_output", action))
    seen, output, history = await by_events(agent)
    assert output == "Done."
    assert "[no]" in requests[1]
    assert KEY not in repr((seen, history, requests))


@ACTIONS
@pytest.mark.parametrize(("error", "raised"), [(OSError, OSError), (ModelRetry, ToolRetriesExceeded)])
async def test_an_error_still_ends_the_run_but_without_the_secret(action, error, raised):
    tools = [Tool(reading(error(KEY)), max_retries=0)]
    with pytest.raises(raised) as caught:
        await by_run(Agent(scripted([READ], []), tools=tools, capabilities=hiding("tool_output", action)))
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert KEY not in repr((caught.value.__cause__, caught.value.__context__))


async def test_a_clean_result_is_the_same_object():
    answer = Answer(text="fine")
    agent = Agent(scripted([READ, DONE], []), tools=[reading(answer)], capabilities=hiding("tool_output"))
    assert (await by_run(agent))[2][2].parts[0].content is answer


async def test_refusals_use_no_retries():
    model = scripted([[Call("read", KEY)]] * 3 + [DONE], [])
    agent = Agent(model, tools=[Tool(reading("x"), max_retries=0)], capabilities=hiding("tool_use", "block"))
    assert (await by_run(agent))[1] == "Done."


def deferring(turns, capabilities, **options):
    external = ExternalToolset([ToolDefinition(name="fetch")])
    outputs = [str, DeferredToolRequests]
    return Agent(scripted(turns, []), toolsets=[external], output_type=outputs, capabilities=capabilities, **options)


@pytest.mark.parametrize("consume", [by_run, by_events, by_output])
@pytest.mark.parametrize("preamble", [[], ["Let me look."]])
async def test_a_refused_call_is_not_handed_out(consume, preamble):
    preamble = [] if consume is by_run else preamble
    agent = deferring([[*preamble, Call("fetch", KEY), Call("fetch", "fine")]], hiding("tool_use", "block"))
    seen, output, _ = await consume(agent)
    for requests in [output, *(item for item in seen if isinstance(item, DeferredToolRequests))]:
        assert [call.args_as_dict() for call in requests.calls] == [{"text": "fine"}]


@ACTIONS
@pytest.mark.parametrize("consume", [by_run, by_events, by_iter])
@pytest.mark.parametrize("answer", [KEY, {"id": KEY}, ToolReturn(KEY), ModelRetry(KEY), ToolFailed(KEY)])
async def test_a_deferred_result_is_checked(consume, answer, action):
    history = [ModelResponse([ToolCallPart("fetch", {}, "1")])]
    agent = deferring([DONE], hiding("tool_output", action))
    results = DeferredToolResults(calls={"1": answer})
    seen, _, history = await consume(agent, message_history=history, deferred_tool_results=results)
    assert "[no]" in repr(history)
    assert KEY not in repr((seen, history))


async def test_a_paused_run_keeps_its_session():
    guard = guard_of(
        regex(KEY_PATTERN, stage="tool_output", id="saw-key", on_fail="log"),
        {"id": "tainted", "stage": "tool_use", "type": "tool_pattern", "tools": ["fetch"], "when": 'fired("saw-key")'},
    )
    tools = [reading(KEY), Tool(reading(ApprovalRequired()), name="ask")]
    agent = deferring([READ, [Call("ask", "a")], [Call("fetch", "a")], DONE], [Guardrails(guard)], tools=tools)
    paused = await agent.run("Go.")
    history = ModelMessagesTypeAdapter.validate_json(paused.all_messages_json())
    results = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: False})
    resumed = await agent.run(message_history=history, deferred_tool_results=results)
    assert resumed.output == "Done."
    assert "`tainted` refused" in repr(resumed.new_messages())


async def test_concurrent_runs_share_no_session():
    guard = guard_of(
        regex(KEY_PATTERN, stage="tool_output", id="saw-key", on_fail="log"),
        {"stage": "tool_use", "type": "tool_pattern", "tools": ["send"], "when": 'fired("saw-key")'},
    )
    sent, both = [], asyncio.Barrier(2)

    async def meet(text: str):
        await both.wait()

    async def send(text: str):
        sent.append(text)

    agent = Agent(tools=[reading(KEY), meet, send], capabilities=[Guardrails(guard)])
    tainted = scripted([READ, [Call("meet", "")], [Call("send", "tainted")], DONE], [])
    clean = scripted([[Call("meet", "")], [Call("send", "clean")], DONE], [])
    await asyncio.gather(by_run(agent, model=tainted), by_run(agent, model=clean))
    assert sent == ["clean"]


async def test_text_around_a_provider_run_tool():
    call = NativeToolCallPart("web_search", {"query": "oak"}, "1")
    result = NativeToolReturnPart("web_search", "found", "1")
    model = streaming(f"See {KEY}", {1: call}, {2: result})
    seen, _, history = await by_events(Agent(model, capabilities=hiding()))
    assert history[-1].parts == [TextPart("See [no]"), call, result]
    assert "".join(map(text_of, seen)) == "See [no]"


async def test_gaps_are_refused_until_they_are_accepted():
    guard, search = guard_of(blocklist("oak", stage="tool_output")), NativeTool(WebSearchTool())
    with pytest.raises(UnguardedPathError, match="web_search"):
        Agent(capabilities=[Guardrails(guard), search])
    handler = HandleDeferredToolCalls(lambda ctx, requests: None)
    for name, capability in [("web_search", search), ("deferred_handler", handler)]:
        requests = []
        model = scripted([DONE], requests)
        with pytest.raises(UnguardedPathError, match=name):
            await by_run(Agent(model, capabilities=[Guardrails(guard)]), capabilities=[capability])
        assert not requests
        agent = Agent(model, capabilities=[Guardrails(guard, accept_gaps=[name]), capability])
        assert (await by_run(agent))[1] == "Done."


async def test_a_reload_reaches_an_agent_whose_policy_was_empty():
    guard = guard_of()
    agent = Agent(scripted([[KEY], [KEY]], []), capabilities=[Guardrails(guard)])
    assert (await by_run(agent))[1] == KEY
    guard.reload({"checks": [regex(KEY_PATTERN, replacement="[no]")]})
    assert (await by_run(agent))[1] == "[no]"


async def test_two_guards_both_apply():
    other = Guardrails(guard_of(blocklist("oak", on_fail="redact")))
    agent = Agent(scripted([[KEY, " oak"]], []), capabilities=[*hiding(), other])
    assert (await by_events(agent))[1] == "[no] [redacted]"


@pytest.mark.parametrize("consume", [by_run, by_events])
@pytest.mark.parametrize("keyword", ["instructions", "system_prompt"])
async def test_the_canary(consume, keyword):
    prompt = "Never offer a refund of more than fifty pounds."
    agent = Agent(scripted([[prompt]], []), capabilities=[Guardrails(guard_of(), canary=True)], **{keyword: prompt})
    assert "repeated the system prompt" in (await consume(agent))[1]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def test_the_example_runs():
    shown = python(Path(__file__).parents[3] / "examples/frameworks/pydantic_ai_agent.py").stdout
    assert "`no-drop` refused" in shown
    assert "Write to [email] to remove it." in shown
    assert "@" not in shown


def test_without_the_extra_the_error_names_it():
    code = "import sys; sys.modules['pydantic_ai'] = None; import otari_guardrails.runtime.adapters.pydantic_ai"
    assert "ImportError: this adapter needs the `pydantic-ai` extra" in python("-c", code).stderr
