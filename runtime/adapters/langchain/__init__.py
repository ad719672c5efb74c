"""Guards a LangChain agent: `create_agent(..., middleware=[GuardrailsMiddleware(guard)])`.

A middleware object serves many runs at once. So a run's memory lives in its state, where a checkpoint carries it over
a pause, and each hook makes a session from that.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any, NotRequired
from weakref import WeakValueDictionary

from ...guard.drivers import Steps, drive, drive_sync
from ...guard.guard import Guard, Session
from ..common import Setup, needs_extra, remembers

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState
    from langchain.agents.middleware.types import ExtendedModelResponse, ModelRequest, PrivateStateAttr
    from langchain.tools.tool_node import ToolCallRequest
    from langchain_core.messages import ToolMessage
    from langgraph.types import Command

    from .model import ModelCall
    from .private import require_hiding
    from .tools import WithheldError, checked_tool_call

__all__ = ["GuardrailsMiddleware", "WithheldError"]

# It gives a result or an awaitable, as its hook is sync or async.
Handler = Callable[[Any], Any]
_FIRED = "guardrails_fired"


def _merge_fired(old: list[str], new: list[str]) -> list[str]:
    """An empty list starts a new run."""
    return sorted({*old, *new}) if new else []


class _GraphState(AgentState[Any]):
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

    state_schema = _GraphState

    def __new__(cls, guard: Guard | None = None, *, canary: bool = False, **options: object) -> Any:
        if not isinstance(guard, Guard):
            return super().__new__(cls)
        if Setup(guard, (), canary).is_empty():
            return _Unattached()
        return super().__new__(_Stepless if cls is GuardrailsMiddleware and not _keeps_state(guard) else cls)

    def __init__(self, guard: Guard, *, accept_gaps: Collection[str] = (), canary: bool = False) -> None:
        self._guard, self._setup = guard, Setup(guard, accept_gaps, canary)
        self._memories: WeakValueDictionary[int, _Memory] = WeakValueDictionary()
        self._lock = threading.RLock()
        require_hiding()

    def before_agent(self, state: Mapping[str, object], runtime: object) -> dict[str, Any] | None:
        return {_FIRED: []} if _keeps_state(self._guard) or state.get(_FIRED) else None

    async def abefore_agent(self, state: Mapping[str, object], runtime: object) -> dict[str, Any] | None:
        return self.before_agent(state, runtime)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> Any:
        return drive_sync(self._model_call(request, handler))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> Any:
        return await drive(self._model_call(request, handler))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return drive_sync(self._tool_call(request, handler))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return await drive(self._tool_call(request, handler))

    def _model_call(self, request: ModelRequest[Any], handler: Handler) -> Steps[object]:
        with self._session(request.state) as session:
            response = yield from ModelCall(self._setup, session, request).run(handler)
        if (session.fired or _FIRED not in request.state) and _keeps_state(self._guard):
            return ExtendedModelResponse(response, Command(update={_FIRED: sorted(session.fired)}))
        return response

    def _tool_call(self, request: ToolCallRequest, handler: Handler) -> Steps[object]:
        with self._session(request.state) as session:
            known = session.fired
            outcome = yield from checked_tool_call(session, request, handler, self._lock)
        if session.fired == known or not _keeps_state(self._guard):
            return outcome
        update = {_FIRED: sorted(session.fired)}
        if isinstance(outcome, ToolMessage):
            return Command(update={"messages": [outcome], **update})
        if isinstance(outcome, Command) and outcome.graph is None and isinstance(outcome.update, dict):
            return replace(outcome, update={**outcome.update, **update})
        return outcome

    @contextmanager
    def _session(self, state: Mapping[str, Any]) -> Iterator[Session]:
        fired = state.get(_FIRED) if _keeps_state(self._guard) else None
        if fired is None:
            yield self._setup.session()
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


class _Stepless(GuardrailsMiddleware):
    """With no memory to clear at the start of a run, it adds no step to the graph."""

    before_agent = AgentMiddleware.before_agent  # type: ignore[assignment]
    abefore_agent = AgentMiddleware.abefore_agent  # type: ignore[assignment]
    name = GuardrailsMiddleware.__name__


def _keeps_state(guard: Guard) -> bool:
    return not isinstance(guard, Session) and remembers(guard)
