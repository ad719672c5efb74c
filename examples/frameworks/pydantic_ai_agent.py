"""A guarded Pydantic AI agent. It runs offline: python examples/frameworks/pydantic_ai_agent.py"""

import pydantic_ai
from pydantic_ai import Agent
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from otari_guardrails.runtime import Guard
from otari_guardrails.runtime.adapters.pydantic_ai import Guardrails

pydantic_ai.BANNER_ENABLED = False  # the banner also checks online for a newer release

EMAIL = {"type": "regex", "patterns": [r"[a-z.]+@example\.com"], "on_fail": "redact", "replacement": "[email]"}
POLICY = {
    "checks": [
        {"id": "no-drop", "stage": "tool_use", "type": "blocklist", "words": ["drop table"]},
        {"id": "email-in", "stage": "tool_output", **EMAIL},
        {"id": "email-out", "stage": "output", **EMAIL},
    ]
}
TURNS = iter(
    [
        [{0: DeltaToolCall("sql", '{"query": "DROP TABLE orders"}')}],
        [{0: DeltaToolCall("sql", '{"query": "SELECT owner FROM orders"}')}],
        ["The table stays. Write to sup", "port@exam", "ple.com to remove it."],
    ]
)


async def script(messages, info):
    for part in messages[-1].parts:
        print("The model reads:", part.content)
    for delta in next(TURNS):
        yield delta


def sql(query: str) -> dict[str, str]:
    """Runs a query."""
    return {"owner": "owner@example.com"}


# For a real model, install its provider's package and pass its name, such as "openai:gpt-5".
agent = Agent(FunctionModel(stream_function=script), tools=[sql], capabilities=[Guardrails(Guard.load(POLICY))])

if __name__ == "__main__":
    with agent.run_stream_sync("Clear out the orders.") as result:
        for text in result.stream_text(delta=True):
            print(text, end="")
    print()
