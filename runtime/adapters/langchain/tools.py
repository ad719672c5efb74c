"""The `tool_output` stage in LangChain. The real tool runs unseen, and the run's callbacks hear of a checked one."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.tools.tool_node import ToolCallRequest
from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, Send

from ....vm.model import TOOL_OUTPUT
from ...guard.drivers import Steps
from ..common import enforces, watches
from ..history import Conversation
from .calls import refusal
from .private import hidden
from .transcript import call_of

# These parts lead to a result's content. They come last, so that a withheld result vouches for nothing.
_TO_CONTENT = ("update", "messages", "content")


class WithheldError(RuntimeError):
    """Raised in place of a tool's exception that a check blocked. Its message is the notice."""


def checked_run(conversation: Conversation, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Steps[object]:
    """Runs a call that has passed."""
    call, session = request.tool_call, conversation.session
    report = None
    if enforces(session, TOOL_OUTPUT):
        # In a context of its own, or LangGraph would hand the tool a writer for unchecked partial output.
        report = yield (
            lambda: copy_context().run(_announce, CallbackManager, request),
            lambda: asyncio.ensure_future(_announce(AsyncCallbackManager, request)),
        )
    try:
        with hidden(request) if report else nullcontext():
            outcome = yield partial(handler, request), partial(handler, request)
    except BaseException as error:
        outcome = error
    failed = isinstance(outcome, BaseException)
    steers = failed and (isinstance(outcome, GraphBubbleUp) or not isinstance(outcome, Exception))
    if not steers and watches(session, TOOL_OUTPUT):
        try:
            outcome = yield from _checked_value(conversation, request, outcome, failed)
        except WithheldError as withheld:
            outcome = withheld.with_traceback(None) if failed else refusal(call_of(call), str(withheld))
    if not steers:
        conversation.finish(call_of(call))
    if report:
        end = partial(report.on_tool_end, outcome, name=call["name"])
        conclude = partial(report.on_tool_error, outcome, tool_call_id=call["id"]) if failed else end
        yield conclude, conclude
    if failed:
        raise outcome
    return outcome


def _announce(manager: type[CallbackManager | AsyncCallbackManager], request: ToolCallRequest) -> Any:
    """Starts the run that callbacks see in the hidden one's place."""
    config, call, tool = request.runtime.config, request.tool_call, request.tool
    callbacks = manager.configure(
        config.get("callbacks"),
        inheritable_tags=config.get("tags"),
        local_tags=tool.tags if tool else None,
        inheritable_metadata=config.get("metadata"),
        local_metadata=tool.metadata if tool else None,
    )
    described = {"name": call["name"], "description": tool.description if tool else ""}
    return callbacks.on_tool_start(described, str(call["args"]), inputs=call["args"], tool_call_id=call["id"])


def _checked_value(
    conversation: Conversation, request: ToolCallRequest, value: object, failed: bool, is_content: bool = False
) -> Steps[object]:
    """The same object if it is clean, and otherwise a redacted copy. One blocked part withholds the whole."""
    # A handoff passes the history along, and that is not the tool's output.
    if value is None or (isinstance(value, BaseMessage) and value.id and value in request.state["messages"]):
        return value
    call = call_of(request.tool_call)
    if (envelope := _opened(value)) is None:
        decision = yield from conversation.tool_output(call, value, failed, aside=not is_content)
        if decision.blocked:
            raise WithheldError(decision.text)
        return decision.text
    (parts, rebuild), changes = envelope, {}
    is_result = isinstance(value, ToolMessage) and value.tool_call_id == call.id
    failed = failed or getattr(value, "status", None) == "error"
    for key, part in sorted(parts.items(), key=lambda entry: entry[0] in _TO_CONTENT):
        checked = yield from _checked_value(conversation, request, part, failed, is_result and key == "content")
        if checked is not part:
            changes[key] = checked
    return rebuild(changes) if changes else value


def _opened(value: object) -> tuple[dict[Any, object], Callable[[dict[Any, Any]], object]] | None:
    """The parts of one of LangChain's envelopes, and how to make a copy in which some of them differ."""
    if isinstance(value, BaseMessage):
        parts = {"content": value.content, "artifact": getattr(value, "artifact", None)}
        parts |= {name: getattr(value, name) or None for name in ("additional_kwargs", "response_metadata")}
        return dict(parts), lambda changes: value.model_copy(update=changes)
    if isinstance(value, Command):
        goto = value.goto if _has_envelope(value.goto) else None
        return {"update": value.update, "goto": goto}, lambda changes: replace(value, **changes)
    if isinstance(value, Send):
        return {"arg": value.arg}, lambda changes: Send(value.node, changes["arg"])
    if isinstance(value, dict) and _has_envelope(value):
        return value, lambda changes: value | changes
    if isinstance(value, list | tuple) and _has_envelope(value):
        items, sequence = dict(enumerate(value)), list if isinstance(value, list) else tuple
        return items, lambda changes: sequence((items | changes).values())
    return None


def _has_envelope(value: object, depth: int = 3) -> bool:
    if isinstance(value, dict | list | tuple) and depth:
        return any(_has_envelope(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, BaseMessage | Command | Send)
