"""LangChain's agent loop, on a scripted model."""

import json
import os
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ToolRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from otari_guardrails.runtime.adapters.langchain import GuardrailsMiddleware
from tests.support.frameworks import DAMAGED, Assistant, Call, Run, User

os.environ["LANGSMITH_TRACING_V2"] = "false"

ASK = {"messages": [("user", "Go on.")]}
THREAD = {"configurable": {"thread_id": "1"}}
MODES = ["messages", "updates", "values", "tools", "custom", "tasks", "checkpoints", "debug"]


class Scripted(BaseChatModel):
    """A turn is a list of calls, text deltas or chunks."""

    turns: Any
    requests: list = []  # noqa: RUF012
    sent: list = []  # noqa: RUF012
    prefix: str = ""  # of its calls' ids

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
                call = {
                    "name": part.tool,
                    "args": json.dumps({"text": part.text}),
                    "id": f"{self.prefix}{number}-{index}",
                }
                part = AIMessageChunk("", tool_call_chunks=[{**call, "index": index}])
            yield ChatGenerationChunk(message=AIMessageChunk(part) if isinstance(part, str) else part.model_copy())

    def _generate(self, messages, stop=None, run_manager=None, **settings):
        return generate_from_stream(self._stream(messages))


def history_of(agent):
    return repr(list(agent.checkpointer.list(None)))


def messages_of(history):
    for number, item in enumerate(history):
        if isinstance(item, User | Assistant):
            yield (HumanMessage if isinstance(item, User) else AIMessage)(item.text)
        else:
            yield AIMessage("", tool_calls=[{"name": item.tool, "args": {"text": item.text}, "id": f"past-{number}"}])
            yield ToolMessage(item.result, tool_call_id=f"past-{number}", status="error" if item.failed else "success")


class Chat:
    can_edit = True

    def __init__(self, guard, tools, *, streamed, context=None, history=()):
        self.guard, self.tools, self.streamed, self.context = guard, tools, streamed, context
        self.handed, self.saver, self.steps = list(messages_of(history)), InMemorySaver(), 0

    async def step(self, given, turns):
        self.steps += 1
        model = Scripted(turns=turns, prefix=f"{self.steps}-")
        agent = self.agent = create_agent(
            model,
            [StructuredTool.from_function(tool, name=name, description=name) for name, tool in self.tools.items()],
            middleware=[
                ToolRetryMiddleware(max_retries=0),
                *([GuardrailsMiddleware(self.guard)] if self.guard else []),
            ],
            checkpointer=self.saver,
        )
        deltas = []
        if self.streamed:
            # The root's own events carry every stream mode.
            events = [e async for e in agent.astream_events(given, THREAD, stream_mode=MODES, context=self.context)]
            parts = [e["data"]["chunk"] for e in events if e["event"] == "on_chain_stream" and not e["parent_ids"]]
            messages = [data[0] for mode, data in parts if mode == "messages"]
            deltas = [message.text for message in messages if isinstance(message, AIMessage) and message.text]
        else:
            events = await agent.ainvoke(given, THREAD, context=self.context)
        state = agent.get_state(THREAD)
        requests = [request for pause in state.interrupts for request in pause.value["action_requests"]]
        self.asked = [Call(request["name"], request["args"]["text"]) for request in requests]
        final = "" if self.asked else state.values["messages"][-1].text
        return Run(model.requests, deltas, repr(events), history_of(agent), final, self.asked)

    async def say(self, text, turns):
        handed, self.handed = self.handed, []
        return await self.step({"messages": [*handed, ("user", text)]}, turns)

    async def answer(self, answers, turns):
        decisions = [
            {"type": "edit", "edited_action": {"name": call.tool, "args": {"text": answer}}}
            if isinstance(answer, str)
            else {"type": "approve" if answer else "reject"}
            for call, answer in zip(self.asked, answers, strict=True)
        ]
        return await self.step(Command(resume={"decisions": decisions}), turns)

    async def trim(self):
        self.agent.update_state(THREAD, {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES)]})

    async def forget(self):
        self.handed, self.saver = self.agent.get_state(THREAD).values["messages"], InMemorySaver()

    async def damage(self):
        saved = {"GuardrailsMiddleware": {"session": DAMAGED, "ruled": []}}
        self.agent.update_state(THREAD, {"guardrails": saved})


async def run(guard, turns, tools, *, streamed):
    return await Chat(guard, tools, streamed=streamed).say("Go on.", turns)


def attaches(guard):
    return type(GuardrailsMiddleware(guard)).wrap_model_call is not AgentMiddleware.wrap_model_call
