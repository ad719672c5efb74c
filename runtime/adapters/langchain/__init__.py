"""LangChain: `create_agent(..., middleware=[GuardrailsMiddleware(guard)])`."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Annotated, Any, NotRequired
from weakref import WeakValueDictionary

try:
    from langchain.agents.middleware import AgentMiddleware, AgentState
    from langchain.agents.middleware.types import ExtendedModelResponse, ModelRequest, PrivateStateAttr
    from langchain.agents.structured_output import StructuredOutputValidationError
    from langchain.tools.tool_node import ToolCallRequest
    from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
    from langchain_core.messages import BaseMessage, ToolMessage
    from langgraph.errors import GraphBubbleUp
    from langgraph.types import Command, Send

    from .model import ModelCall, Steps, arun, run
    from .tools import announce, conclude, hidden, require_hiding
except ImportError as missing:
    raise ImportError(
        'this adapter needs the `langchain` extra, at a version that it supports: `pip install ".[langchain]"`'
    ) from missing

from ....vm.vocabulary import TOOL_OUTPUT, TOOL_USE
from ...guard.guard import Guard, Session
from ..common import Gap, enforces, holds_output, refuse_gaps, session_for, stages_of

__all__ = ["GuardrailsMiddleware", "WithheldError"]

_FIRED = "guardrails_fired"
_PROVIDER_TOOLS = Gap("provider_tools", (TOOL_USE, TOOL_OUTPUT), "the provider runs a tool that is given as a dict")


class WithheldError(RuntimeError):
    """Raised in place of a tool's exception that a check blocked. Its message is the notice."""


def _merge_fired(old: list[str], new: list[str]) -> list[str]:
    """An empty list starts a new run."""
    return sorted({*old, *new}) if new else []


class _State(AgentState[Any]):
    # LangGraph would start a plain `list` as `[]`, and so put the key in every state.
    guardrails_fired: NotRequired[Annotated[list[str] | None, PrivateStateAttr, _merge_fired]]


@dataclass
class _Memory:
    """The session of the calls that are under way on one state. It holds that state's list, so the id stays unique."""

    fired: list[str]
    session: Session


class _Unattached(AgentMiddleware[Any, Any, Any]):
    """LangChain wires in only the hooks that a class overrides."""


class GuardrailsMiddleware(AgentMiddleware[Any, Any, Any]):
    """Runs a guard's checks on an agent's tool calls, tool results and replies. List it last."""

    state_schema = _State

    def __new__(cls, guard: Guard | None = None, *, canary: bool = False, **options: Any) -> Any:
        if not isinstance(guard, Guard):
            return super().__new__(cls)
        if not canary and not stages_of(guard):
            return _Unattached()
        return super().__new__(_Stepless if cls is GuardrailsMiddleware and not _keeps_state(guard) else cls)

    def __init__(self, guard: Guard, *, accept_gaps: Collection[str] = (), canary: bool = False) -> None:
        if not isinstance(guard, Guard):
            raise TypeError("`GuardrailsMiddleware` takes a `Guard`, or a session of one")
        require_hiding()
        self._guard, self._accept_gaps, self._canary = guard, accept_gaps, canary
        self._memories: WeakValueDictionary[int, _Memory] = WeakValueDictionary()
        self._lock = threading.RLock()

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return {_FIRED: []} if _keeps_state(self._guard) or state.get(_FIRED) else None

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return self.before_agent(state, runtime)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        with self._session(request.state) as session:
            call = self._model_call(session, request)
            try:
                with call.intercepted() as guarded:
                    response = handler(guarded)
            except StructuredOutputValidationError as error:
                response = call.unparsed(error)
            return self._saved(run(call.verified(response)), session, request.state)

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[Any]]) -> Any:
        with self._session(request.state) as session:
            call = self._model_call(session, request)
            try:
                with call.intercepted() as guarded:
                    response = await handler(guarded)
            except StructuredOutputValidationError as error:
                response = call.unparsed(error)
            return self._saved(await arun(call.verified(response)), session, request.state)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        with self._session(request.state) as session:
            known = session.fired
            # Parallel calls run on threads. They take turns, as on an event loop, unless a check waits on the network.
            entry = session.program.entries.get(TOOL_USE)
            with self._lock if entry is not None and entry.remembers and not entry.calls else nullcontext():
                allowed = run(_checked_call(session, request))
            if isinstance(allowed, ToolMessage):
                return self._delivered(allowed, session, known)
            hides = enforces(session, TOOL_OUTPUT)
            # In a context of its own, or LangGraph would hand the tool a writer for unchecked partial output.
            report = copy_context().run(announce, CallbackManager, allowed) if hides else None
            try:
                with hidden(request, hides):
                    outcome = handler(allowed)
            except BaseException as error:
                outcome = error
            outcome = run(_checked_outcome(session, allowed, outcome))
            if report is not None:
                conclude(report, allowed, outcome)
            return self._delivered(outcome, session, known)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        with self._session(request.state) as session:
            known = session.fired
            allowed = await arun(_checked_call(session, request))
            if isinstance(allowed, ToolMessage):
                return self._delivered(allowed, session, known)
            hides = enforces(session, TOOL_OUTPUT)
            report = await asyncio.ensure_future(announce(AsyncCallbackManager, allowed)) if hides else None
            try:
                with hidden(request, hides):
                    outcome = await handler(allowed)
            except BaseException as error:
                outcome = error
            outcome = await arun(_checked_outcome(session, allowed, outcome))
            if report is not None:
                await conclude(report, allowed, outcome)
            return self._delivered(outcome, session, known)

    def _model_call(self, session: Session, request: ModelRequest[Any]) -> ModelCall:
        self._refuse_provider_tools(request.tools)
        prompt = request.system_prompt if self._canary else None
        return ModelCall(session, request, prompt, holds_output(session, bool(prompt)), self._refuse_provider_tools)

    def _refuse_provider_tools(self, tools: Iterable[Any]) -> None:
        if any(isinstance(tool, dict) and not _is_function(tool) for tool in tools):
            refuse_gaps(self._guard, [_PROVIDER_TOOLS], self._accept_gaps)

    @contextmanager
    def _session(self, state: Any) -> Iterator[Session]:
        """A run's memory lives in its state, so that a checkpoint carries it over a pause."""
        fired = state.get(_FIRED) if _keeps_state(self._guard) else None
        if fired is None:
            yield session_for(self._guard)
            return
        # Parallel calls are given the same list, and each must see the others' hits before any of them returns.
        with self._lock:
            memory = self._memories.setdefault(id(fired), _Memory(fired, self._guard.session({"fired": list(fired)})))
        try:
            yield memory.session
        finally:
            # In place as well, since a hook that raises can return no update.
            with self._lock:
                fired.extend(memory.session.fired.difference(fired))

    def _saved(self, response: Any, session: Session, state: Any) -> Any:
        if (session.fired or _FIRED not in state) and _keeps_state(self._guard):
            return ExtendedModelResponse(response, Command(update={_FIRED: sorted(session.fired)}))
        return response

    def _delivered(self, outcome: Any, session: Session, known: frozenset[str]) -> Any:
        if isinstance(outcome, BaseException):
            raise outcome
        if session.fired == known or not _keeps_state(self._guard):
            return outcome
        update = {_FIRED: sorted(session.fired)}
        if isinstance(outcome, ToolMessage):
            return Command(update={"messages": [outcome], **update})
        if isinstance(outcome, Command) and outcome.graph is None and isinstance(outcome.update, dict):
            return replace(outcome, update={**outcome.update, **update})
        return outcome


class _Stepless(GuardrailsMiddleware):
    """With no memory to clear at the start of a run, it adds no step to the graph."""

    before_agent = AgentMiddleware.before_agent
    abefore_agent = AgentMiddleware.abefore_agent

    @property
    def name(self) -> str:
        return GuardrailsMiddleware.__name__


def _keeps_state(guard: Guard) -> bool:
    entries = guard.program.entries
    return not isinstance(guard, Session) and any(entries[stage].remembers for stage in stages_of(guard))


def _is_function(tool: dict[str, Any]) -> bool:
    """A plain function's schema, whose calls come back to the agent."""
    kind = tool.get("type")
    return kind in ("function", "object") or (kind is None and ("name" in tool or "title" in tool))


def _refusal(request: ToolCallRequest, notice: str) -> ToolMessage:
    return ToolMessage(notice, tool_call_id=request.tool_call["id"], name=request.tool_call["name"], status="error")


def _checked_call(session: Session, request: ToolCallRequest) -> Steps[ToolCallRequest | ToolMessage]:
    if TOOL_USE not in stages_of(session):
        return request
    call = request.tool_call
    decision = yield session, "tool_use", (call["name"], call["args"])
    if decision.blocked:
        return _refusal(request, decision.text)
    return request.override(tool_call={**call, "args": decision.text}) if decision.redacted else request


def _checked_outcome(session: Session, request: ToolCallRequest, outcome: Any) -> Steps[Any]:
    failed = isinstance(outcome, BaseException)
    steers = failed and (isinstance(outcome, GraphBubbleUp) or not isinstance(outcome, Exception))
    if steers or TOOL_OUTPUT not in stages_of(session):
        return outcome
    try:
        return (yield from _checked_value(session, request, outcome))
    except WithheldError as withheld:
        return withheld.with_traceback(None) if failed else _refusal(request, str(withheld))


def _checked_value(session: Session, request: ToolCallRequest, value: Any) -> Steps[Any]:
    """The same object if it is clean, and otherwise a redacted copy. One blocked part withholds the whole."""
    parts: dict[Any, Any]
    rebuild: Callable[[dict[Any, Any]], Any]
    if value is None:
        return None
    if isinstance(value, BaseMessage):
        # A handoff passes the history along, and that is not the tool's output.
        if value.id is not None and value in request.state["messages"]:
            return value
        parts = {"content": value.content, "artifact": getattr(value, "artifact", None)}
        parts |= {name: getattr(value, name) or None for name in ("additional_kwargs", "response_metadata")}
        rebuild = lambda changes: value.model_copy(update=changes)  # noqa: E731
    elif isinstance(value, Command):
        parts = {"update": value.update, "goto": value.goto if _has_envelope(value.goto) else None}
        rebuild = lambda changes: replace(value, **changes)  # noqa: E731
    elif isinstance(value, Send):
        parts, rebuild = {"arg": value.arg}, lambda changes: Send(value.node, changes["arg"])
    elif isinstance(value, dict) and _has_envelope(value):
        parts, rebuild = value, lambda changes: value | changes
    elif isinstance(value, list | tuple) and _has_envelope(value):
        parts = dict(enumerate(value))
        rebuild = lambda changes: (list if isinstance(value, list) else tuple)((parts | changes).values())  # noqa: E731
    else:
        decision = yield session, "tool_output", (request.tool_call["name"], value)
        if decision.blocked:
            raise WithheldError(decision.text)
        return decision.text if decision.redacted else value
    changes = {}
    for key, part in parts.items():
        if (checked := (yield from _checked_value(session, request, part))) is not part:
            changes[key] = checked
    return rebuild(changes) if changes else value


def _has_envelope(value: Any, depth: int = 3) -> bool:
    if isinstance(value, dict | list | tuple) and depth:
        return any(_has_envelope(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, BaseMessage | Command | Send)
