"""LangChain's agent loop, on a scripted model."""

import json
import os
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ToolRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

from otari_guardrails.runtime.adapters.langchain import GuardrailsMiddleware
from tests.support.frameworks import Call, Run

os.environ["LANGSMITH_TRACING_V2"] = "false"

ASK = {"messages": [("user", "Go on.")]}
THREAD = {"configurable": {"thread_id": "1"}}
MODES = ["messages", "updates", "values", "tools", "custom", "tasks", "checkpoints", "debug"]


class Scripted(BaseChatModel):
    """A turn is a list of calls, text deltas or chunks."""

    turns: Any
    requests: list = []  # noqa: RUF012
    sent: list = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "scripted"

    def __repr_args__(self):
        return []

    def bind_tools(self, tools, **settings):
        return self.bind()

    def _stream(self, messages, stop=None, run_manager=None, **settings):
        self.requests.append(repr(messages))
        number = len(self.requests)
        for index, part in enumerate(self.turns[number - 1]):
            self.sent.append(part)
            if isinstance(part, Call):
                call = {"name": part.tool, "args": json.dumps({"text": part.text}), "id": f"{number}-{index}"}
                part = AIMessageChunk("", tool_call_chunks=[{**call, "index": index}])
            yield ChatGenerationChunk(message=AIMessageChunk(part) if isinstance(part, str) else part.model_copy())

    def _generate(self, messages, stop=None, run_manager=None, **settings):
        return generate_from_stream(self._stream(messages))


def history_of(agent):
    return repr(list(agent.checkpointer.list(None)))


async def run(guard, turns, tools, *, streamed):
    model = Scripted(turns=turns)
    agent = create_agent(
        model,
        [StructuredTool.from_function(function, name=name, description=name) for name, function in tools.items()],
        middleware=[ToolRetryMiddleware(max_retries=0), *([GuardrailsMiddleware(guard)] if guard else [])],
        checkpointer=InMemorySaver(),
    )
    deltas = []
    if streamed:
        # The root's own events carry every stream mode.
        events = [event async for event in agent.astream_events(ASK, THREAD, stream_mode=MODES)]
        parts = [e["data"]["chunk"] for e in events if e["event"] == "on_chain_stream" and not e["parent_ids"]]
        messages = [data[0] for mode, data in parts if mode == "messages"]
        deltas = [message.text for message in messages if message.type != "tool" and message.text]
    else:
        events = await agent.ainvoke(ASK, THREAD)
    final = agent.get_state(THREAD).values["messages"][-1].text
    return Run(model.requests, deltas, repr(events), history_of(agent), final)


def attaches(guard):
    return type(GuardrailsMiddleware(guard)).wrap_model_call is not AgentMiddleware.wrap_model_call
