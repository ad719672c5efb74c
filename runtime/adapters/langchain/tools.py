"""The tool stages in LangChain. The real tool runs unseen, and the run's callbacks hear of a checked run instead."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.tools.tool_node import ToolCallRequest
from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, Send

from ....vm.model import TOOL_OUTPUT, TOOL_USE
from ...guard.decision import Decision
from ...guard.drivers import Steps
from ...guard.guard import Session
from ..common import enforces, has_checks
from .private import hidden


class WithheldError(RuntimeError):
    """Raised in place of a tool's exception that a check blocked. Its message is the notice."""


def checked_tool_call(
    session: Session, request: ToolCallRequest, handler: Callable[[Any], Any], lock: AbstractContextManager[object]
) -> Steps[object]:
    call, entry = request.tool_call, session.program.entries.get(TOOL_USE.name)

    def in_turn() -> Decision:
        # Parallel calls run on threads. They take turns, as on an event loop, unless a check waits on the network.
        with lock if entry is not None and entry.remembers and not entry.calls else nullcontext():
            return session.tool_use_sync(call["name"], call["args"])

    decision = yield in_turn, partial(session.tool_use, call["name"], call["args"])
    if decision.blocked:
        return _refusal(request, decision.text)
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
    if not steers and has_checks(session, TOOL_OUTPUT):
        try:
            outcome = yield from _checked_value(session, request, outcome)
        except WithheldError as withheld:
            outcome = withheld.with_traceback(None) if failed else _refusal(request, str(withheld))
    if report:
        end = partial(report.on_tool_end, outcome, name=call["name"])
        conclude = partial(report.on_tool_error, outcome, tool_call_id=call["id"]) if failed else end
        yield conclude, conclude
    if failed:
        raise outcome
    return outcome


def _refusal(request: ToolCallRequest, notice: str) -> ToolMessage:
    return ToolMessage(notice, tool_call_id=request.tool_call["id"], name=request.tool_call["name"], status="error")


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


def _checked_value(session: Session, request: ToolCallRequest, value: object) -> Steps[object]:
    """The same object if it is clean, and otherwise a redacted copy. One blocked part withholds the whole."""
    # A handoff passes the history along, and that is not the tool's output.
    if value is None or (isinstance(value, BaseMessage) and value.id and value in request.state["messages"]):
        return value
    if (envelope := _opened(value)) is None:
        name = request.tool_call["name"]
        decision = yield partial(session.tool_output_sync, name, value), partial(session.tool_output, name, value)
        if decision.blocked:
            raise WithheldError(decision.text)
        return decision.text
    (parts, rebuild), changes = envelope, {}
    for key, part in parts.items():
        if (checked := (yield from _checked_value(session, request, part))) is not part:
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
