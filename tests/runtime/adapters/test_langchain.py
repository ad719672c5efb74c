"""What is particular to LangChain."""

import asyncio
import runpy
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelFallbackMiddleware, ToolRetryMiddleware, wrap_model_call
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessageChunk, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from otari_guardrails.runtime.adapters.common import UnguardedPathError
from otari_guardrails.runtime.adapters.langchain import GuardrailsMiddleware, WithheldError
from otari_guardrails.runtime.adapters.langchain.private import require_hiding
from tests.support.drivers.langchain import ASK, MODES, THREAD, Scripted, history_of
from tests.support.frameworks import Call
from tests.support.policies import KEY, KEY_PATTERN, blocklist, guard_of, regex

SPLIT = ["The id is ", KEY[:7], KEY[7:], " as you asked."]
READ = [[Call("read", "a")], ["Done."]]
SAW_KEY = regex(KEY_PATTERN, stage="tool_output", id="saw-key", on_fail="log")
WARY = blocklist("done", when='fired("saw-key")', replacement="[no]")
either_action = pytest.mark.parametrize("action", ["block", "redact"])


class Answer(BaseModel):
    text: str


def keys(action, stages=("tool_output", "output"), **options):
    return guard_of(*(regex(KEY_PATTERN, stage=s, on_fail=action, replacement="[no]") for s in stages), **options)


def agent_of(guard, turns, tools=(), before=(), after=(), **options):
    middleware = [*before, GuardrailsMiddleware(guard), *after]
    return create_agent(Scripted(turns=turns), tools, middleware=middleware, checkpointer=InMemorySaver(), **options)


def last(agent):
    return agent.get_state(THREAD).values["messages"][-1]


def collected(events):
    async def collect():
        return [event async for event in events]

    return asyncio.run(collect())


WAYS = {
    "invoke": lambda agent: agent.invoke(ASK, THREAD),
    "ainvoke": lambda agent: asyncio.run(agent.ainvoke(ASK, THREAD)),
    "stream": lambda agent: list(agent.stream(ASK, THREAD, stream_mode=MODES, subgraphs=True)),
    "astream": lambda agent: collected(agent.astream(ASK, THREAD, stream_mode=MODES, subgraphs=True)),
    "events": lambda agent: collected(agent.astream_events(ASK, THREAD)),
    "events-v3": lambda agent: list(agent.stream_events(ASK, THREAD, version="v3")),
}
every_way = pytest.mark.parametrize("way", WAYS)
pytestmark = pytest.mark.filterwarnings("ignore:.*(v3|beta|experimental)")


@tool("read", response_format="content_and_artifact", description="Reads.")
def with_artifact(text: str, runtime: ToolRuntime):
    runtime.emit_output_delta(KEY)
    return "clean", {"id": KEY}


@tool("read", description="Reads.")
def with_command(text: str, runtime: ToolRuntime):
    return Command(
        update={"messages": [ToolMessage([{"type": "text", "text": KEY}], tool_call_id=runtime.tool_call_id)]}
    )


@tool("read", description="Reads.")
def with_agent(text: str):
    return create_agent(Scripted(turns=[SPLIT]), checkpointer=False).invoke(ASK)["messages"][-1].text


@tool("read", description="Reads.")
def failing(text: str):
    raise ValueError(f"bad id {KEY}") from KeyError(KEY)


@every_way
@either_action
@pytest.mark.parametrize("read", [with_artifact, with_command, with_agent], ids=["artifact", "command", "agent"])
def test_no_way_to_consume_a_run_shows_a_secret(way, action, read):
    agent = agent_of(keys(action), [READ[0], SPLIT], [read])
    seen = repr(WAYS[way](agent))
    assert KEY[:7] not in seen + history_of(agent)
    assert KEY[7:] not in seen
    assert "[no]" in repr(agent.get_state(THREAD).values["messages"][2])
    assert last(agent).text == ("[no]" if action == "block" else "The id is [no] as you asked.")


def test_the_tools_stream_gets_the_checked_result_once():
    events = list(agent_of(keys("redact"), READ, [with_artifact]).stream(ASK, THREAD, stream_mode="tools"))
    assert [event["event"] for event in events] == ["tool-started", "tool-finished"]
    assert events[1]["output"].artifact == {"id": "[no]"}


def test_a_block_ends_the_stream_and_drops_the_calls():
    model = Scripted(turns=[[Call("read", "a"), *SPLIT, "never asked for"]])
    agent = create_agent(model, [failing], middleware=[GuardrailsMiddleware(keys("block"))])
    chunks = [chunk for chunk, _ in agent.stream(ASK, stream_mode="messages")]
    assert [chunk.text for chunk in chunks if chunk.text] == ["The id is ", "[no]"]
    assert not any(chunk.tool_calls for chunk in chunks)
    assert "never asked for" not in model.sent


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
@pytest.mark.parametrize(("action", "kind"), [("block", WithheldError), ("redact", ValueError)])
def test_an_exception_propagates_without_its_secret(way, action, kind):
    agent = agent_of(keys(action), READ, [failing])
    with pytest.raises(kind, match=r"\[no\]") as caught:
        WAYS[way](agent)
    assert (caught.value.__cause__, caught.value.__context__) == (None, None)
    assert KEY not in "".join(traceback.format_exception(caught.value)) + history_of(agent)


@every_way
def test_changed_thinking_is_dropped(way):
    thinking = [AIMessageChunk([{"type": "thinking", "thinking": piece, "index": 0}]) for piece in SPLIT]
    aside = AIMessageChunk([], additional_kwargs={"reasoning_content": KEY})
    agent = agent_of(keys("redact"), [[*thinking, aside, AIMessageChunk([{"type": "text", "text": "Hi", "index": 1}])]])
    assert KEY[7:] not in repr(WAYS[way](agent)) + history_of(agent)
    assert [block["type"] for block in last(agent).content] == ["text"]
    assert last(agent).additional_kwargs == {"reasoning_content": "[no]"}


@either_action
@pytest.mark.parametrize(
    ("response_format", "turn"),
    [
        (Answer, [Call("Answer", KEY)]),
        (ToolStrategy(Answer), [Call("Answer", KEY)]),
        (ProviderStrategy(Answer), ['{"text": "', KEY, '"}']),
        (ProviderStrategy(Answer), ['{"text": "\\u0041', KEY[1:], '"}']),
    ],
)
def test_structured_output_is_checked(action, response_format, turn):
    agent = agent_of(keys(action), [turn], response_format=response_format)
    assert KEY[1:] not in repr(WAYS["stream"](agent)) + history_of(agent)
    answer = agent.get_state(THREAD).values["structured_response"]
    assert answer == (None if action == "block" else Answer(text="[no]"))


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize("way", ["stream", "events"])
def test_other_middleware_may_come_on_either_side(place, way):
    others = [ModelFallbackMiddleware(Scripted(turns=[READ[0], SPLIT])), ToolRetryMiddleware(max_retries=0)]
    agent = agent_of(keys("redact"), [], [failing], **{place: others})
    assert KEY[7:] not in repr(WAYS[way](agent)) + history_of(agent)
    assert last(agent).text == "The id is [no] as you asked."


def test_provider_tools_are_a_gap():
    search, guard = {"type": "web_search"}, keys("block")
    adds = wrap_model_call(lambda request, handler: handler(request.override(tools=[search])))
    for agent in (agent_of(guard, [], [search]), agent_of(guard, [], after=[adds])):
        with pytest.raises(UnguardedPathError, match="provider_tools"):
            agent.invoke(ASK, THREAD)
    accepting = GuardrailsMiddleware(guard, accept_gaps=["provider_tools"])
    assert (
        create_agent(Scripted(turns=[["Hi"]]), [search], middleware=[accepting]).invoke(ASK)["messages"][1].text == "Hi"
    )


def test_a_session_outlasts_a_pause_and_its_run():
    sent = []

    @tool(description="Asks.")
    def ask(text: str):
        return interrupt("Go on?")

    @tool(description="Sends.")
    def send(text: str):
        sent.append(text)

    guard = guard_of(
        regex(KEY_PATTERN, stage="tool_output", id="saw-key", on_fail="redact"),
        {"stage": "tool_use", "type": "tool_pattern", "tools": ["send"], "when": 'fired("saw-key")'},
    )
    turns = [[Call("read", "a"), Call("ask", "a")], [Call("send", "resumed")], ["Done."], [Call("send", "next")], ["."]]
    turns += [[Call("send", "another thread")], ["."]]
    agent = agent_of(guard, turns, [with_artifact, ask, send])
    assert agent.invoke(ASK, THREAD)["__interrupt__"][0].value == "Go on?"
    agent.invoke(Command(resume="yes"), THREAD)
    agent.invoke(ASK, THREAD)
    agent.invoke(ASK, {"configurable": {"thread_id": "2"}})
    assert sent == ["another thread"]


def test_a_hit_in_an_exception_is_remembered():
    guard = guard_of(SAW_KEY, WARY)
    agent = agent_of(guard, READ, [failing], before=[ToolRetryMiddleware(max_retries=0)])
    assert agent.invoke(ASK, THREAD)["messages"][-1].text == "[no]"


def test_advisory_mode_adds_no_step_and_no_state():
    agent = agent_of(keys("block", mode="advisory"), READ, [with_artifact])
    assert [name for update in agent.stream(ASK, THREAD) for name in update] == ["model", "tools", "model"]
    assert list(agent.get_state(THREAD).values) == ["messages"]


@pytest.mark.parametrize("read", [with_artifact, failing], ids=["result", "exception"])
def test_a_reload_may_bring_in_fired(read):
    guard = guard_of(SAW_KEY)
    agent = agent_of(guard, READ, [read], before=[ToolRetryMiddleware(max_retries=0)])
    guard.reload(guard_of(SAW_KEY, WARY).program)
    assert agent.invoke(ASK, THREAD)["messages"][-1].text == "[no]"


@pytest.mark.parametrize("way", ["threads", "tasks"])
def test_concurrent_runs_share_no_session(way):
    both = threading.Barrier(2, timeout=30)

    @tool(description="Reads.")
    def read(text: str):
        both.wait()
        return text

    class Echoing(Scripted):
        def _stream(self, messages, *args, **settings):
            yield from Scripted(turns=[[Call("read", messages[0].text)] if len(messages) == 1 else ["Done."]])._stream(
                []
            )

    agent = create_agent(Echoing(turns=[]), [read], middleware=[GuardrailsMiddleware(guard_of(SAW_KEY, WARY))])
    asks = [{"messages": [("user", text)]} for text in (KEY, "clean")]
    results = agent.batch(asks) if way == "threads" else asyncio.run(agent.abatch(asks))
    assert [result["messages"][-1].text for result in results] == ["[no]", "Done."]


@pytest.mark.parametrize("place", ["before", "after"])
def test_a_tool_added_at_run_time_is_guarded(place):
    class Adds(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(request.override(tools=[with_artifact]))

        def wrap_tool_call(self, request, handler):
            return handler(request.override(tool=with_artifact))

    guard = guard_of(blocklist("drop", stage="tool_use"), regex(KEY_PATTERN, stage="tool_output", on_fail="redact"))
    agent = agent_of(guard, [[Call("read", "drop"), Call("read", "a")], ["Done."]], **{place: [Adds()]})
    assert KEY not in repr(WAYS["stream"](agent)) + history_of(agent)
    refused, result = agent.get_state(THREAD).values["messages"][2:4]
    assert (refused.status, result.artifact) == ("error", {"id": "[redacted]"})


def test_a_tool_node_that_cannot_be_hidden_is_refused(monkeypatch):
    run_one, execute, copies = ToolNode._run_one, ToolNode._execute_tool_sync, []

    def copying(node, call, kind, runtime):
        copies.append(runtime.config.copy())
        return run_one(node, call, kind, runtime)

    monkeypatch.setattr(ToolNode, "_run_one", copying)
    monkeypatch.setattr(ToolNode, "_execute_tool_sync", lambda *args: execute(*args[:-1], copies[0]))
    require_hiding.cache_clear()
    with pytest.raises(RuntimeError, match="before its check"):
        GuardrailsMiddleware(keys("block"))


def test_a_stage_that_a_reload_adds_is_guarded():
    guard = guard_of(blocklist("oak", stage="tool_use"))
    agent = agent_of(guard, [SPLIT])
    guard.reload(keys("block").program)
    assert agent.invoke(ASK, THREAD)["messages"][-1].text == "[no]"


@pytest.mark.parametrize("way", ["stream", "astream"])
@pytest.mark.parametrize("action", ["redact", "log"])
def test_a_stream_that_breaks_off_gives_its_events(way, action):
    def broken():
        yield from SPLIT
        raise ConnectionError

    events = []
    with pytest.raises(ConnectionError):
        WAYS[way](agent_of(keys(action, on_event=events.append), [broken()]))
    assert [event.action for event in events] == [action]


def test_text_that_later_middleware_puts_in_is_checked():
    @wrap_model_call
    def edits(request, handler):
        return handler(request).result[0].model_copy(update={"content": KEY})

    assert agent_of(keys("block"), [["Hi"]], after=[edits]).invoke(ASK, THREAD)["messages"][-1].text == "[no]"


def test_the_canary():
    prompt = "You answer questions about the orders of one shop only."
    middleware = [GuardrailsMiddleware(guard_of(), canary=True)]
    agent = create_agent(Scripted(turns=[[prompt]]), system_prompt=prompt, middleware=middleware)
    assert "repeated the system prompt" in agent.invoke(ASK)["messages"][-1].text


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['langchain'] = None; import otari_guardrails.runtime.adapters.langchain"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "needs the `langchain` extra" in done.stderr


def test_the_example(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples/frameworks/langchain_agent.py"))
    refusal, result, reply = capsys.readouterr().out.splitlines()
    assert "no-drop" in refusal
    assert (result, reply) == ("order 7, placed by [email]", "There is one order. Ask [email] about it.")


@every_way
@pytest.mark.parametrize("shared", [False, True], ids=["guard", "session"])
def test_of_parallel_calls_under_a_fired_rule_one_runs(way, shared):
    sent = []

    @tool(description="Sends.")
    def send(text: str):
        sent.append(text)
        time.sleep(0.02)

    rule = {"stage": "tool_use", "type": "tool_pattern", "tools": ["send"]}
    guard = guard_of(rule | {"id": "once", "when": 'fired("sent")'}, rule | {"id": "sent", "on_fail": "log"})
    turns = [[Call("send", str(number)) for number in range(8)], ["Done."]]
    WAYS[way](agent_of(guard.session() if shared else guard, turns, [send]))
    assert len(sent) == 1
