"""Pydantic AI's agent loop, on `FunctionModel`."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pydantic_ai.models
from pydantic_ai import Agent, AgentRunResultEvent, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelResponse, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from otari_guardrails.runtime.adapters.pydantic_ai import Guardrails
from tests.support.frameworks import Call, Run

pydantic_ai.models.ALLOW_MODEL_REQUESTS = False


class ReportsErrors(AbstractCapability):
    async def on_tool_execute_error(self, ctx, *, call, tool_def, args, error):
        raise ToolFailed(str(error)) from error


def scripted(turns, requests):
    def turn(messages):
        requests.append(repr(messages))
        return turns[len(requests) - 1]

    async def whole(messages, info):
        items = turn(messages)
        if isinstance(items[0], Call):
            return ModelResponse([ToolCallPart(call.tool, {"text": call.text}) for call in items])
        return ModelResponse([TextPart("".join(items))])

    async def streamed(messages, info):
        for index, item in enumerate(turn(messages)):
            yield {index: DeltaToolCall(item.tool, json.dumps({"text": item.text}))} if isinstance(item, Call) else item

    return FunctionModel(whole, stream_function=streamed)


def text_of(event):
    match event:
        case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            return text
    return ""


async def run(guard, turns, tools, *, streamed):
    requests, events = [], []
    agent = Agent(
        scripted(turns, requests),
        tools=[Tool(function, name=name) for name, function in tools.items()],
        capabilities=[ReportsErrors(), *([Guardrails(guard)] if guard else [])],
    )
    if streamed:
        async with agent.run_stream_events("Go.") as stream:
            events = [event async for event in stream]
        result = next(event.result for event in events if isinstance(event, AgentRunResultEvent))
    else:
        result = await agent.run("Go.")
    deltas = [text for event in events if (text := text_of(event))]
    return Run(requests, deltas, repr(events), result.all_messages_json().decode(), result.output)


def attaches(guard):
    """Whether a run is left with any of the adapter's hooks."""
    active = []

    class Watcher(AbstractCapability):
        async def before_run(self, ctx):
            active.extend(ctx.capabilities.values())

    agent = Agent(scripted([["Hello."]], []), capabilities=[Guardrails(guard), Watcher()])
    # The caller's thread already runs an event loop.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: asyncio.run(agent.run("Go."))).result()
    return any(isinstance(capability, Guardrails) for capability in active)
