"""Drives the OpenAI Agents SDK's runner on its scripted model."""

from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from agents.testing.model import _stream_events_for_step

from otari_guardrails.runtime.adapters.openai_agents import guarded
from tests.support.frameworks import Call, Run


def in_pieces(output, cut):
    """A streamed step with every event that the SDK's own model sends, and each delta cut up."""
    events = []
    for event in _stream_events_for_step(ModelStep(output=output), preserve_raw_usage=False):
        if event.type.endswith(".delta"):
            events += [event.model_copy(update={"delta": piece}) for piece in cut(event.delta)]
        else:
            events.append(event)
    return ModelStep.stream(events)


def step(number, turn, streamed):
    if isinstance(turn[0], Call):
        return [function_call(call.tool, {"text": call.text}, call_id=f"{number}-{n}") for n, call in enumerate(turn)]
    output = [assistant_message("".join(turn))]
    return in_pieces(output, lambda _: turn) if streamed else output


async def observe(agent, model, streamed, /, **config):
    store, deltas, events = SQLiteSession("test"), [], []
    options = {"session": store, "run_config": RunConfig(tracing_disabled=True, **config)}
    try:
        if streamed:
            result = Runner.run_streamed(agent, "Go.", **options)
            async for event in result.stream_events():
                if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                    deltas.append(event.data.delta)
                events.append(event)
        else:
            result = await Runner.run(agent, "Go.", **options)
        history = repr([await store.get_items(), result.to_input_list(), result.to_state().to_json()])
    finally:
        store.close()
    guardrails = [result.tool_input_guardrail_results, result.tool_output_guardrail_results]
    seen = repr([events, result.new_items, result.raw_responses, guardrails])
    return Run([repr(call.input) for call in model.calls], deltas, seen, history, result.final_output)


async def run(guard, turns, tools, *, streamed):
    model = ScriptedModel([step(number, turn, streamed) for number, turn in enumerate(turns)])
    reported = [
        function_tool(tool, name_override=name, failure_error_function=lambda _, error: f"Failed: {error}")
        for name, tool in tools.items()
    ]
    agent = Agent(name="test", model=model, tools=reported)
    return await observe(agent if guard is None else guarded(agent, guard), model, streamed)


def attaches(guard):
    agent = Agent(name="test")
    return guarded(agent, guard) is not agent
