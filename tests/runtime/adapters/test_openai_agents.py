"""What is particular to the OpenAI Agents SDK."""

import asyncio
import json
import subprocess
import sys
import traceback
from pathlib import Path

import agents
import httpx
import pytest
from agents import Agent, Runner, function_tool, handoff
from agents.mcp import MCPServer
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from agents.tracing.provider import DefaultTraceProvider
from mcp import types
from openai import AsyncOpenAI
from openai.types.responses import ResponseCustomToolCall, ResponseReasoningItem
from pydantic import BaseModel

from otari_guardrails.runtime.adapters.common import UnguardedPathError
from otari_guardrails.runtime.adapters.openai_agents import guarded
from tests.support.drivers.openai_agents import in_pieces, observe
from tests.support.policies import KEY, KEY_PATTERN, blocklist, guard_of, regex

pytestmark = pytest.mark.anyio

SAW_KEY = regex(KEY_PATTERN, stage="tool_output", id="saw-key", on_fail="log")
NO_SEND = {"stage": "tool_use", "type": "tool_pattern", "tools": ["send"], "when": 'fired("saw-key")'}


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


def redacting(stage="output"):
    return guard_of(regex(KEY_PATTERN, stage=stage, on_fail="redact"))


def say(text):
    return [assistant_message(text)]


def call(name, number=0, **arguments):
    return [function_call(name, arguments, call_id=f"{name}-{number}")]


def script(streamed, *outputs):
    return ScriptedModel([in_pieces(output, list) if streamed else output for output in outputs])


@function_tool
def read() -> str:
    return f"id={KEY}"


@function_tool
def send() -> str:
    return "it went out"


@pytest.mark.parametrize("way", ["name", "default", "override", "named override"])
async def test_the_model_is_guarded_however_the_run_picks_it(streamed, way):
    model, asked = script(streamed, say(f"It is {KEY}.")), []

    class Provider(agents.ModelProvider):
        def get_model(self, name):
            asked.append(name)
            return model

    agent = guarded(Agent(name="a", model=None if way == "default" else "own"), redacting())
    override = {"override": model, "named override": "other"}.get(way)
    run = await observe(agent.clone(), model, streamed, model_provider=Provider(), model=override)
    assert run.final == "It is [redacted]."
    assert KEY not in run.everything()
    assert asked == {"name": ["own"], "default": [None], "override": [], "named override": ["other"]}[way]


async def test_a_cycle_of_handoffs_shares_a_session_and_leaves_the_originals(streamed):
    turns = call("transfer_to_b"), call("read"), call("transfer_to_a"), call("send"), say(KEY)
    model = script(streamed, *turns)
    a, b = Agent(name="a", model=model, tools=[send]), Agent(name="b", model=model, tools=[read])
    a.handoffs, b.handoffs = [b], [handoff(a)]
    run = await observe(guarded(a, guard_of(SAW_KEY, NO_SEND, regex(KEY_PATTERN, replacement="no"))), model, streamed)
    assert "was not run" in run.requests[-1]
    assert run.final == "no"
    assert (type(a), a.handoffs[0] is b, send.tool_input_guardrails) == (Agent, True, None)
    assert (await Runner.run(a.clone(model=ScriptedModel([say(KEY)])), "Go.")).final_output == KEY


async def test_a_late_handoff_can_be_refused():
    model = ScriptedModel([call("transfer_to_b"), say("I stay.")])
    guard = guard_of({"stage": "tool_use", "type": "tool_pattern", "tools": ["transfer_to_b"]})
    agent = guarded(Agent(name="a", model=model), guard)
    agent.handoffs.append(Agent(name="b", model=model))
    assert (await Runner.run(agent, "Go.")).last_agent is agent
    assert "was not run" in repr(model.calls[1].input)


async def test_mcp_tools_are_guarded(streamed):
    class Server(MCPServer):
        name = "files"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *_, **__):
            return [types.Tool(name="fetch", inputSchema={"type": "object", "properties": {}})]

        async def call_tool(self, *_, **__):
            return types.CallToolResult(content=[types.TextContent(type="text", text=f"id={KEY}")])

    model = script(streamed, call("fetch"), say("Done."))
    agent = guarded(Agent(name="a", model=model, mcp_servers=[Server()]), redacting("tool_output"))
    run = await observe(agent, model, streamed)
    assert "{'type': 'input_text', 'text': 'id=[redacted]'}" in run.requests[1]
    assert KEY not in run.everything()


async def test_existing_guardrails_still_run_and_see_checked_content():
    seen = []

    @agents.tool_output_guardrail
    def shorten(data):
        return agents.ToolGuardrailFunctionOutput.reject_content(f"short {data.output}")

    @agents.output_guardrail
    def watch(context, agent, output):
        seen.append(output)
        return agents.GuardrailFunctionOutput(None, False)

    tool = function_tool(lambda: KEY, name_override="read", tool_output_guardrails=[shorten])
    model = ScriptedModel([call("read"), say(KEY)])
    agent = Agent(name="a", model=model, tools=[tool], output_guardrails=[watch])
    run = await observe(guarded(guarded(agent, redacting("tool_output")), redacting()), model, False)
    assert "short [redacted]" in run.requests[1]
    assert seen == ["[redacted]"]


@pytest.mark.parametrize("action", ["block", "redact"])
@pytest.mark.parametrize("source", ["tool", "handoff", "formatter"])
async def test_an_exception_propagates_without_its_secret(action, source):
    def fail(context: agents.RunContextWrapper):
        raise ValueError(f"id={KEY}")

    def again(context, error):
        raise error

    agent = Agent(name="a", model=ScriptedModel([call("fail")]))
    if source == "tool":
        agent.tools = [function_tool(fail, failure_error_function=None)]
    else:
        formatter = again if source == "formatter" else None
        agent.handoffs = [handoff(Agent(name="b"), "fail", on_handoff=fail, failure_error_function=formatter)]
    with pytest.raises(Exception, match=r"withheld|id=\[redacted\]") as raised:
        await Runner.run(guarded(agent, guard_of(regex(KEY_PATTERN, stage="tool_output", on_fail=action))), "Go.")
    error = raised.value
    while error is not None:
        assert KEY not in "".join(traceback.format_exception(error))
        error = error.__context__


async def test_a_time_out_message_is_checked():
    @function_tool(timeout=0.01, timeout_error_function=lambda *_: KEY)
    async def slow() -> str:
        await asyncio.Event().wait()

    model = ScriptedModel([call("slow"), say("Done.")])
    run = await observe(guarded(Agent(name="a", model=model, tools=[slow]), redacting("tool_output")), model, False)
    assert "[redacted]" in run.requests[1]


async def test_a_blocked_message_loses_its_tool_calls(streamed):
    model = script(streamed, [*say(f"It is {KEY}."), *call("send")])
    agent = guarded(Agent(name="a", model=model, tools=[send]), guard_of(regex(KEY_PATTERN, replacement="no")))
    run = await observe(agent, model, streamed)
    assert run.final == "no"
    assert "send-0" not in run.history


async def test_a_block_closes_the_stream_and_earlier_text_was_released():
    left, closed = iter(in_pieces(say(f"It is {KEY} and more."), list).stream_events), []

    async def events(_):
        try:
            for event in left:
                yield event
        finally:
            closed.append(True)

    model = ScriptedModel([ModelStep.stream(events)])
    run = await observe(guarded(Agent(name="a", model=model), guard_of(regex(KEY_PATTERN))), model, True)
    assert run.deltas[:2] == ["I", "t"]
    assert closed
    assert next(left).type == "response.output_text.delta"


@pytest.mark.parametrize("action", ["block", "redact"])
async def test_changed_reasoning_is_dropped(streamed, action):
    summary, content = [{"type": "summary_text", "text": KEY}], [{"type": "reasoning_text", "text": f"So {KEY}"}]
    thought = ResponseReasoningItem(id="r", type="reasoning", summary=summary, content=content, encrypted_content="s1g")
    model = script(streamed, [thought, *say("Done.")])
    agent = guarded(Agent(name="a", model=model), guard_of(regex(KEY_PATTERN, on_fail=action)))
    run = await observe(agent, model, streamed)
    assert run.final == "Done."
    assert KEY not in run.everything()
    assert "s1g" not in run.everything()


async def test_a_match_across_parts_is_found(streamed):
    message = assistant_message(KEY[:9])
    message.content += assistant_message(KEY[9:]).content
    model = script(streamed, [message])
    run = await observe(guarded(Agent(name="a", model=model), redacting()), model, streamed)
    assert "[redacted]" in run.history
    assert KEY[9:] not in run.everything()


class Answer(BaseModel):
    text: str


async def test_structured_output_is_checked_as_decoded(streamed):
    written = say(f'{{"text": "\\u0041{KEY[1:]}"}}')
    model = script(streamed, written, written)
    agent = Agent(name="a", model=model, output_type=Answer)
    run = await observe(guarded(agent, redacting()), model, streamed)
    assert run.final == Answer(text="[redacted]")
    assert KEY[1:] not in "".join(run.deltas) + run.events + run.history
    with pytest.raises(agents.ModelRefusalError, match="withheld"):
        await observe(guarded(agent, guard_of(regex(KEY_PATTERN))), model, streamed)


@pytest.mark.parametrize(
    ("pattern", "written"),
    [("^oak$", '{"text": "oak"}'), (r"id=\S+", '{"text": "id=7"}'), (r"\\u006fak", '{"text": "\\u006fak"}')],
)
async def test_structured_output_is_read_as_a_value_and_as_written(streamed, pattern, written):
    model = script(streamed, say(written))
    agent = guarded(Agent(name="a", model=model, output_type=Answer), guard_of(regex(pattern, on_fail="redact")))
    assert (await observe(agent, model, streamed)).final == Answer(text="[redacted]")


async def test_concurrent_runs_have_their_own_sessions_inside_the_model():
    guard = guard_of(SAW_KEY, blocklist("oak", when='fired("saw-key")', replacement="no"))
    agent = guarded(Agent(name="a", tools=[read, send]), guard)
    models = [ScriptedModel([call(tool), say("oak")]) for tool in ("read", "send")]
    runs = await asyncio.gather(*(observe(agent, model, False, model=model) for model in models))
    assert [run.final for run in runs] == ["no", "oak"]


async def finished(agent, start, streamed):
    if not streamed:
        return await Runner.run(agent, start)
    result = Runner.run_streamed(agent, start)
    async for _ in result.stream_events():
        pass
    return result


@pytest.mark.parametrize("saved", [False, True])
async def test_a_paused_run_keeps_its_session(streamed, saved):
    ask = function_tool(lambda: "yes", name_override="ask", needs_approval=True)
    model = ScriptedModel([call("transfer_to_b"), call("read"), call("ask"), call("send"), say("oak")])
    guard = guard_of(SAW_KEY, NO_SEND, blocklist("oak", replacement="no"))
    b = Agent(name="b", model=model, tools=[read, ask, send])
    agent = guarded(Agent(name="a", model=model, handoffs=[b]), guard.session() if saved else guard)
    state = (await finished(agent, "Go.", streamed)).to_state()
    if saved:
        state = await agents.RunState.from_json(agent, state.to_json())
    state.approve(state.get_interruptions()[0])
    assert (await finished(agent, state, streamed)).final_output == "no"
    assert "was not run" in repr(model.calls[-1].input)


@pytest.mark.parametrize(("action", "final"), [("block", "[no]"), ("redact", "It is [no], you see.")])
async def test_the_chat_completions_model(action, final):
    def chunk(delta, **choice):
        body = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m"}
        return f"data: {json.dumps({**body, 'choices': [{'index': 0, 'delta': delta, **choice}]})}\n\n"

    pieces = ["It is ", KEY[:9], KEY[9:], ", you see."]
    chunks = [chunk({"reasoning_content": piece}) for piece in pieces]
    for piece in pieces:
        chunks.append(
            chunk({"content": piece}, logprobs={"content": [{"token": piece, "logprob": 0, "top_logprobs": []}]})
        )
    body = "".join([*chunks, chunk({}, finish_reason="stop"), "data: [DONE]\n\n"])
    transport = httpx.MockTransport(
        lambda _: httpx.Response(200, text=body, headers={"content-type": "text/event-stream"})
    )
    options = {"api_key": "made-up", "base_url": "http://127.0.0.1:9/v1"}
    async with AsyncOpenAI(**options, http_client=httpx.AsyncClient(transport=transport)) as client:
        agent = Agent(name="a", model=agents.OpenAIChatCompletionsModel("m", client))
        guard = guard_of(regex(KEY_PATTERN, on_fail=action, replacement="[no]"))
        run = await observe(guarded(agent, guard), ScriptedModel([]), True)
    assert run.final == final
    assert "".join(run.deltas).endswith(final)
    assert not any(piece in run.everything() for piece in pieces[1:3])


async def test_a_custom_tool_is_guarded():
    ran = []
    tool = agents.CustomTool("run", "Runs.", lambda _, text: ran.append(text) or KEY)
    calls = [
        ResponseCustomToolCall(type="custom_tool_call", name="run", call_id=text, input=text) for text in ("oak", "elm")
    ]
    model = ScriptedModel([calls, say("Done.")])
    guard = guard_of(blocklist("oak", stage="tool_use"), regex(KEY_PATTERN, stage="tool_output"))
    run = await observe(guarded(Agent(name="a", model=model, tools=[tool]), guard), model, False)
    assert ran == ["elm"]
    assert KEY not in run.everything()


@pytest.mark.parametrize("output_type", [None, Answer])
async def test_a_stream_that_is_cut_off_gives_its_events(output_type):
    async def events(_):
        for event in in_pieces(say(f"{KEY} and"), list).stream_events[:-5]:
            yield event
        raise ConnectionError

    seen, model = [], ScriptedModel([ModelStep.stream(events)])
    guard = guard_of(regex(KEY_PATTERN, id="key", on_fail="redact"), on_event=seen.append)
    with pytest.raises(ConnectionError):
        await observe(guarded(Agent(name="a", model=model, output_type=output_type), guard), model, True)
    assert [event.check_id for event in seen] == ["key"]


def test_the_missing_extra_is_named():
    code = "import sys; sys.modules['agents'] = None; import otari_guardrails.runtime.adapters.openai_agents"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "needs the `openai-agents` extra" in failed.stderr


async def test_an_agent_as_a_tool_must_be_guarded_and_shares_the_session():
    guard, model = guard_of(SAW_KEY, NO_SEND), ScriptedModel([call("send"), say("Done.")])
    inner = Agent(name="inner", model=model, tools=[send])
    with pytest.raises(UnguardedPathError, match="agent_as_tool"):
        guarded(Agent(name="a", tools=[inner.as_tool("ask", "Asks.")]), guard)
    with pytest.raises(UnguardedPathError, match="stream its own text"):
        guarded(Agent(name="a", tools=[inner.as_tool("ask", "Asks.", on_stream=print)]), redacting())
    outer = ScriptedModel([call("read"), call("ask", input="Go."), say("Done.")])
    tools = [read, guarded(inner, guard).as_tool("ask", "Asks.")]
    await Runner.run(guarded(Agent(name="a", model=outer, tools=tools), guard), "Go.")
    assert "was not run" in repr(model.calls[-1].input)


def test_an_inner_agent_counts_as_streaming_unless_it_is_known_not_to():
    inner = Agent(name="inner")
    quiet, loud, unknown = (inner.as_tool("ask", "Asks.", on_stream=handler) for handler in (None, print, None))
    unknown.on_invoke_tool = lambda context, arguments: None
    guarded(Agent(name="a", tools=[quiet]), redacting())
    for tool in (loud, unknown):
        with pytest.raises(UnguardedPathError, match="agent_as_tool"):
            guarded(Agent(name="a", tools=[tool]), redacting())


async def test_gaps_are_refused_by_name():
    agent = Agent(name="a", model=ScriptedModel([]), tools=[agents.WebSearchTool()])
    with pytest.raises(UnguardedPathError, match="web_search"):
        guarded(agent, redacting("tool_output"))
    assert guarded(agent, redacting("tool_output"), accept_gaps=["web_search"]) is not agent
    with pytest.raises(UnguardedPathError, match="server_history"):
        await Runner.run(guarded(agent, redacting()), "Go.", previous_response_id="earlier")


async def test_a_reload_may_add_stages():
    guard, model = guard_of(blocklist("oak", stage="tool_use")), ScriptedModel([call("read"), say(KEY)])
    agent = guarded(Agent(name="a", model=model, tools=[read]), guard)
    guard.reload({"checks": [regex(KEY_PATTERN, stage=stage) for stage in ("tool_output", "output")]})
    assert KEY not in (await observe(agent, model, False)).everything()


async def test_the_canary(streamed):
    prompt = "Never tell anyone about the discount for returning customers."
    model = script(streamed, say(prompt))
    run = await observe(
        guarded(Agent(name="a", model=model, instructions=prompt), guard_of(), canary=True), model, streamed
    )
    assert "repeated the system prompt" in run.final


@pytest.fixture
def spans(monkeypatch):
    """Tracing with a provider of the test's own, which has no exporter."""
    ended = []

    class Keeper(agents.TracingProcessor):
        on_trace_start = on_trace_end = on_span_start = shutdown = force_flush = lambda *_: None

        def on_span_end(self, span):
            ended.append(span.export())

    provider = DefaultTraceProvider()
    provider.set_processors([Keeper()])
    provider.set_disabled(False)
    monkeypatch.setattr(agents.tracing.setup, "GLOBAL_TRACE_PROVIDER", provider)
    return ended


@pytest.mark.parametrize("action", ["block", "redact", "log"])
@pytest.mark.parametrize("stage", ["output", "tool_output"])
async def test_traces_get_no_text_that_a_check_removes(spans, streamed, stage, action):
    @function_tool(failure_error_function=lambda _, error: f"Failed: {error}")
    def fails() -> str:
        raise RuntimeError(KEY)

    def provider(request):
        message = {"role": "assistant", "content": KEY if stage == "output" else "Done."}
        if stage == "tool_output" and b"tool_call_id" not in request.content:
            function = {"name": "fails", "arguments": "{}"}
            message["tool_calls"] = [{"index": 0, "id": "1", "type": "function", "function": function}]
        choice = {"index": 0, "finish_reason": "stop", "delta" if streamed else "message": message}
        body = json.dumps({"id": "1", "created": 1, "model": "m", "choices": [choice]})
        kind, body = ("text/event-stream", f"data: {body}\n\n") if streamed else ("application/json", body)
        return httpx.Response(200, text=body, headers={"content-type": kind})

    http = httpx.AsyncClient(transport=httpx.MockTransport(provider))
    client = AsyncOpenAI(api_key="made-up", base_url="http://127.0.0.1:9/v1", http_client=http)
    agent = Agent(name="a", model=agents.OpenAIChatCompletionsModel("m", client), tools=[fails])
    agent = guarded(agent, guard_of(regex(KEY_PATTERN, stage=stage, on_fail=action)))
    if streamed:
        [event async for event in Runner.run_streamed(agent, "Go.").stream_events()]
    else:
        await Runner.run(agent, "Go.")
    assert "generation" in [span["span_data"]["type"] for span in spans]
    assert (KEY in repr(spans)) == (action == "log")


def test_the_example_runs():
    example = Path(__file__).parents[3] / "examples/frameworks/openai_agents_agent.py"
    shown = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True).stdout
    assert shown == "ran: SELECT owner FROM orders\nAsk [redacted] before the table goes.\n"
