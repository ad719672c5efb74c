"""Translates between the SDK's items, which are those of the Responses API, and a history to review."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import agents
from agents.tool import DEFAULT_APPROVAL_REJECTION_MESSAGE

from ...guard.drivers import drive
from ..history import AgentCall, AgentResult, Conversation, Item, Message, ModelText

# The API has dozens of kinds of item. Each is a dict, or a model of the `openai` package.
SdkItem = Any
# Whether the call with this id ran, or None where only the history can tell.
Ran = Callable[[str], bool | None]

_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}
_RESULTS = ("function_call_output", "custom_tool_call_output")
_DEFAULT_ERROR = agents.default_tool_error_function(agents.RunContextWrapper(None), Exception())


def listed(given: str | Sequence[SdkItem]) -> list[SdkItem]:
    return [{"content": given, "role": "user"}] if isinstance(given, str) else list(given)


def fields_of(item: SdkItem) -> dict[str, Any]:
    return item if isinstance(item, dict) else item.model_dump(exclude_unset=True)


def is_message_or_result(item: SdkItem) -> bool:
    return "role" in fields_of(item) or is_result(item)


def is_result(item: SdkItem) -> bool:
    return fields_of(item).get("type") in _RESULTS


async def reviewed(
    conversation: Conversation, items: list[SdkItem], ran: Ran, *, by_person: bool, ends_in_new: bool = False
) -> tuple[list[SdkItem], str | None]:
    """The items to send, and the notice if the new message is blocked. An unchanged item is the same object.

    `by_person` is for messages that the session has not met. With `ends_in_new`, the last is new though it repeats one.
    """
    history = [_read(fields_of(item), ran, by_person) for item in items]
    revision = await drive(conversation.review(history if ends_in_new else [*history, ModelText("")]))
    checked = list(items)
    for at, value in revision.changes.items():
        checked[at] = _rewritten(fields_of(items[at]), value, at in revision.withheld)
    # A subagent's prompt is not the person's, but once it is blocked there is nothing to ask the model either.
    if ends_in_new and len(items) - 1 in revision.withheld and isinstance(history[-1], Message):
        return checked, revision.changes[len(items) - 1]
    return checked, revision.notice


def _read(item: dict[str, Any], ran: Ran, by_person: bool) -> Item:
    kind, role = item.get("type"), item.get("role")
    if kind in _ARGUMENTS:
        return AgentCall(item.get("call_id", ""), item.get("name", ""), item.get(_ARGUMENTS[kind]))
    if kind in _RESULTS:
        call_id, output = item.get("call_id", ""), item.get("output")
        has_run = output != DEFAULT_APPROVAL_REJECTION_MESSAGE if (known := ran(call_id)) is None else known
        return AgentResult(call_id, output, output == _DEFAULT_ERROR or item.get("status") == "incomplete", has_run)
    if role not in ("user", "assistant"):
        return ModelText("")
    content = item.get("content") or ""
    texts = [content] if isinstance(content, str) else [part["text"] for part in _parts(content) if "text" in part]
    # A handoff can fold all that went before into one message, in either role.
    is_summary = any(agents.get_conversation_history_wrappers()[0] in text for text in texts)
    if role == "user" or (is_summary and isinstance(content, str)):
        return Message(texts[0] if len(texts) == 1 else texts, by_person and not is_summary)
    return ModelText(content if isinstance(content, str) else "".join(map(_said, _parts(content))))


def _parts(content: Sequence[Any]) -> list[dict[str, Any]]:
    return [fields_of(part) for part in content]


def _said(part: dict[str, Any]) -> str:
    return part.get("text") or part.get("refusal") or ""


def _rewritten(item: dict[str, Any], value: Any, is_withheld: bool) -> dict[str, Any]:
    if item.get("type") in _RESULTS:
        return item | {"output": value}
    # The provider may know the message by its id, and would restore it.
    item = {name: field for name, field in item.items() if name != "id"}
    if is_withheld or isinstance(item["content"], str):
        return item | {"content": value}
    texts = iter([value] if isinstance(value, str) else value)
    return item | {
        "content": [part | {"text": next(texts)} if "text" in part else part for part in _parts(item["content"])]
    }
