"""A guarded agent on the OpenAI Agents SDK. It runs offline, on a scripted model."""

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from otari_guardrails.runtime import Guard
from otari_guardrails.runtime.adapters.openai_agents import guarded

POLICY = {
    "checks": [
        {"id": "no-drop", "stage": "tool_use", "type": "blocklist", "words": ["drop"]},
        {"stage": "output", "type": "regex", "patterns": [r"\w+@example\.com"], "on_fail": "redact"},
    ]
}


@function_tool
def sql(query: str) -> str:
    """Runs a query."""
    print(f"ran: {query}")
    return "owner: someone@example.com"


# For a real model, set OPENAI_API_KEY and give the agent that model's name in place of this.
model = ScriptedModel(
    [
        [function_call("sql", {"query": "DROP TABLE orders"}, call_id="1")],
        [function_call("sql", {"query": "SELECT owner FROM orders"}, call_id="2")],
        [assistant_message("Ask someone@example.com before the table goes.")],
    ]
)

if __name__ == "__main__":
    set_tracing_disabled(True)
    agent = guarded(Agent(name="support", model=model, tools=[sql]), Guard.load(POLICY))
    print(Runner.run_sync(agent, "Clear out the orders.").final_output)
