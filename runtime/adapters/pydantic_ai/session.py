"""Finds the session of a run, and leaves its state where the next run of the conversation will look.

The framework keeps nothing between runs but their messages. The state goes in the `metadata` of the last response,
which no provider is sent. A request would not do: it loses its metadata when the framework joins it to the next.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import StreamedResponse

from ...guard.guard import Session
from ..common import Setup, needs_history
from .history import History

# The runs whose tools the current code is in.
CALLERS: ContextVar[tuple[RunSession, ...]] = ContextVar("otari_callers", default=())


class RunSession:
    """The caller's own session, that of the run whose tool started this one, or else the one in the messages."""

    def __init__(self, ctx: RunContext[Any], setup: Setup, key: str, context: Mapping[str, object]) -> None:
        self.guard, self.context, self.conversation_id, self._key = setup.guard, context, ctx.conversation_id, key
        self.notice: str | None = None  # the reply to a prompt that is blocked
        self.messages: list[ModelMessage] = []  # the run's own list, which its first node makes
        holder = max((at for at, message in enumerate(ctx.messages) if key in (message.metadata or ())), default=None)
        # The state knows what the person wrote up to its message. Anything else before that is a later summary.
        self.unseen_from = 0 if holder is None else holder + 1
        shared = [
            caller
            for caller in CALLERS.get()
            if caller.guard is setup.guard
            and context.items() <= caller.context.items()
            and (holder is None or caller.conversation_id == ctx.conversation_id)
        ]
        if shared:
            self.context = shared[-1].context
        self._is_own = not shared and not isinstance(setup.guard, Session)
        state = None if holder is None else (ctx.messages[holder].metadata or {})[key]
        if self._is_own and holder is not None and not state:
            raise ValueError(f"the session's state in the messages' `{key}` metadata is damaged: it is empty")
        self.session: Session = shared[-1].session if shared else setup.session(state, context)
        self.is_rebuilt = holder is None and self._is_stored()
        self.history = History(self.session, ctx.run_id)
        # `run_stream` gives its caller a copy of the last response that no hook sees, so copies share this one dict.
        self._state: dict[str, object] = {}

    def _is_stored(self) -> bool:
        return self._is_own and needs_history(self.session)

    def _refresh(self) -> None:
        self._state.clear()
        self._state.update(self.session.state)

    def stamp(self, holder: ModelMessage | StreamedResponse) -> None:
        if self._is_stored():
            self._refresh()
            holder.metadata = {**(holder.metadata or {}), self._key: self._state}

    def store(self, messages: list[ModelMessage], in_stream: bool = False) -> None:
        """`in_stream` says that the last response is still a stream, which has its stamp, and is not yet listed."""
        if not self._is_stored():
            return
        self._refresh()
        responses = [at for at, message in enumerate(messages) if isinstance(message, ModelResponse)]
        holder = None if in_stream else responses[-1] if responses else len(messages) - 1
        for at, message in enumerate(messages):
            if at == holder:
                self.stamp(self.history.own(messages, at))
            elif message.metadata and self._key in message.metadata:
                others = {name: value for name, value in message.metadata.items() if name != self._key}
                self.history.own(messages, at).metadata = others or None
