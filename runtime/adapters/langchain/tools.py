"""Hides a LangChain tool's run from the callbacks, and reports a checked one in its place."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from functools import cache
from typing import Any

from langchain.tools.tool_node import ToolCallRequest
from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackHandler, CallbackManager
from langchain_core.messages import AIMessage
from langchain_core.tools import Tool
from langgraph.prebuilt import ToolNode
from langgraph.runtime import Runtime
from langsmith import tracing_context

from .model import muted, silenced


@contextmanager
def hidden(request: ToolCallRequest, hides: bool) -> Iterator[None]:
    """Keeps the raw result from the run's callbacks, which feed the `tools` stream and `astream_events`."""
    if not hides:
        yield
        return
    # The tool node runs the call with this very dict, whichever tool a later middleware puts in.
    config = request.runtime.config
    original = config.copy()
    with muted():
        config.update(silenced(original))
        try:
            yield
        finally:
            config.update({"callbacks": original.get("callbacks"), "configurable": original.get("configurable", {})})


def announce(manager: type[CallbackManager | AsyncCallbackManager], request: ToolCallRequest) -> Any:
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


def conclude(report: Any, request: ToolCallRequest, outcome: Any) -> Any:
    if isinstance(outcome, BaseException):
        return report.on_tool_error(outcome, tool_call_id=request.tool_call["id"])
    return report.on_tool_end(outcome, name=request.tool_call["name"])


class _Listener(BaseCallbackHandler):
    heard = False

    def on_tool_end(self, output: Any, **kwargs: Any) -> None:
        self.heard = True


@cache
def require_hiding() -> None:
    """LangGraph does not promise what `hidden` relies on, so it is tried once, on a tool that does nothing."""
    listener = _Listener()

    def wrap(request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        with hidden(request, hides=True):
            return handler(request)

    def probe() -> None:
        node = ToolNode([Tool("probe", lambda text: text, "Does nothing.")], wrap_tool_call=wrap)
        message = AIMessage("", tool_calls=[{"name": "probe", "args": {"text": ""}, "id": "1"}])
        with tracing_context(enabled=False):
            node.invoke([message], {"callbacks": [listener]}, runtime=Runtime())

    Context().run(probe)
    if listener.heard:
        raise RuntimeError(
            "this `langgraph` reports a tool's result before its check: install a version that is tested"
        )
