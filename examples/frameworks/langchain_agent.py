"""A guarded LangChain agent. It runs offline: python examples/frameworks/langchain_agent.py"""

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage

from otari_guardrails.runtime import Guard
from otari_guardrails.runtime.adapters.langchain import GuardrailsMiddleware

EMAIL = {"type": "regex", "patterns": [r"\w+@example\.com"], "on_fail": "redact", "replacement": "[email]"}
POLICY = {
    "checks": [
        {"id": "no-drop", "stage": "tool_use", "type": "blocklist", "words": ["drop table"]},
        {"id": "email-in", "stage": "tool_output", **EMAIL},
        {"id": "email-out", "stage": "output", **EMAIL},
    ]
}


class ScriptedModel(FakeMessagesListChatModel):
    def bind_tools(self, tools, **settings):
        return self


def sql(query: str) -> str:
    """Runs a query."""
    return "order 7, placed by buyer@example.com"


# For a real model, pass its name to `create_agent` in this one's place, as in "openai:MODEL".
model = ScriptedModel(
    responses=[
        AIMessage("", tool_calls=[{"name": "sql", "args": {"query": "DROP TABLE orders"}, "id": "1"}]),
        AIMessage("", tool_calls=[{"name": "sql", "args": {"query": "SELECT * FROM orders"}, "id": "2"}]),
        AIMessage("There is one order. Ask sales@example.com about it."),
    ]
)
agent = create_agent(model, [sql], middleware=[GuardrailsMiddleware(Guard.load(POLICY))])

for message, _ in agent.stream({"messages": [("user", "Tidy up the orders.")]}, stream_mode="messages"):
    if message.text:
        print(message.text)
