"""The `output` stage in LangChain. The real model runs unseen, and the run's callbacks watch a checked relay of it."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, aclosing, closing, contextmanager, suppress
from typing import Any, TypeVar

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain.agents.structured_output import ProviderStrategy, StructuredOutputValidationError, ToolStrategy
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, CallbackManager
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, message_chunk_to_message
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables.config import RunnableConfig, ensure_config, var_child_runnable_config
from langgraph._internal._constants import CONFIG_KEY_STREAM

from ....vm.vocabulary import OUTPUT
from ...guard.decision import Decision
from ...guard.guard import Session
from ...guard.stream import Stream
from ..common import stages_of
from .messages import ANSWER, Key, chunk_of, closing_chunk, rewritten, texts, withheld

T = TypeVar("T")
# Logic that is written once for both entry points: it yields an object, its method and the arguments for each decision.
Steps = Generator[tuple[Any, str, tuple[Any, ...]], Decision, T]


def run(steps: Steps[T]) -> T:
    decision: Any = None
    while True:
        try:
            target, method, arguments = steps.send(decision)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        decision = getattr(target, f"{method}_sync")(*arguments)


async def arun(steps: Steps[T]) -> T:
    decision: Any = None
    while True:
        try:
            target, method, arguments = steps.send(decision)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        decision = await getattr(target, method)(*arguments)


def silenced(config: RunnableConfig) -> RunnableConfig:
    callbacks = config.get("callbacks")
    quiet = callbacks.copy() if isinstance(callbacks, BaseCallbackManager) else CallbackManager([])
    quiet.set_handlers([])
    # That key is where a graph that runs inside another finds its parent's stream.
    configurable = {key: value for key, value in config.get("configurable", {}).items() if key != CONFIG_KEY_STREAM}
    return {**config, "callbacks": quiet, "configurable": configurable}


def muted() -> AbstractContextManager[None]:
    """Whatever runs inside reports to none of the run's callbacks, and so to none of its streams."""
    return _configured(silenced(ensure_config()))


def _heard_by(handlers: Iterable[BaseCallbackHandler], config: RunnableConfig | None = None) -> RunnableConfig:
    config = ensure_config(config)
    callbacks = CallbackManager.configure(config.get("callbacks"))
    for handler in handlers:
        callbacks.add_handler(handler)
    return {**config, "callbacks": callbacks}


@contextmanager
def _configured(config: RunnableConfig) -> Iterator[None]:
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


class ModelCall:
    """One pass through `wrap_model_call`, in which later middleware may ask the model several times."""

    def __init__(
        self,
        session: Session,
        request: ModelRequest[Any],
        prompt: str | None,
        enforces: bool,
        vet_tools: Callable[[Iterable[Any]], None],
    ) -> None:
        self.session, self.request, self.prompt = session, request, prompt
        self.enforces, self.vet_tools = enforces, vet_tools
        self.watches = bool(prompt) or OUTPUT in stages_of(session)
        self.handlers = CallbackManager.configure(ensure_config().get("callbacks")).inheritable_handlers
        self.checked: dict[str | None, list[tuple[Key, str]]] = {}
        self.blocked: set[str | None] = set()

    @contextmanager
    def intercepted(self) -> Iterator[ModelRequest[Any]]:
        model: Any = _StandIn(self.request.model, self)
        with muted() if self.enforces else _configured(_heard_by([_CutOff(self)] if self.watches else [])):
            yield self.request.override(model=model)

    def output_tools(self) -> set[str]:
        wanted: Any = self.request.response_format
        if wanted is None or isinstance(wanted, ProviderStrategy):
            return set()
        strategy = wanted if isinstance(wanted, ToolStrategy) else ToolStrategy(getattr(wanted, "schema", wanted))
        return {spec.name for spec in strategy.schema_specs}

    def unparsed(self, error: StructuredOutputValidationError) -> ModelResponse[Any] | Exception:
        """A notice is not in the schema's shape, and ends the run like any other."""
        return ModelResponse([error.ai_message]) if error.ai_message.id in self.blocked else error

    def verified(self, response: ModelResponse[Any] | Exception) -> Steps[ModelResponse[Any]]:
        """Checks, whole, a reply that did not come by the relay, such as a fallback model's."""
        if not self.watches:
            messages = []
        elif isinstance(response, StructuredOutputValidationError):
            messages = [response.ai_message]
        else:
            messages = getattr(response, "result", [])
        result, changed = [], False
        for message in messages:
            checked = message
            if isinstance(message, AIMessage) and self.checked.get(message.id) != list(texts(message)):
                with Reply(self) as reply:
                    checked = yield from reply.whole(message)
            changed |= checked is not message
            result.append(checked)
        if changed:
            # The parsed answer, and the tool message that repeats it, were made from the unchecked reply.
            names = self.output_tools()
            replies = [message for message in result if isinstance(message, AIMessage)]
            return ModelResponse(
                [withheld(m, m.text) if any(c["name"] in names for c in m.tool_calls) else m for m in replies]
            )
        if isinstance(response, Exception):
            raise response
        return response


class Reply(ExitStack):
    """One message of the model's, with a stream for each of its texts."""

    def __init__(self, call: ModelCall) -> None:
        super().__init__()
        self.call = call
        self.streams: dict[Key, Stream] = {}
        self.chunks: list[Any] = []
        self.tails: dict[Key, str] = {}
        self.blocked = False

    def feed(self, key: Key, text: str) -> str:
        if key not in self.streams:
            self.streams[key] = self.enter_context(self.call.session.stream(self.call.prompt))
        released = self.streams[key].feed(text)
        self.blocked |= self.streams[key].blocked
        return released

    def relay(self, chunk: AIMessage) -> Iterator[ChatGenerationChunk]:
        self.chunks.append(chunk)
        for key, text in texts(chunk):
            if not self.blocked and (released := self.feed(key, text)):
                yield chunk_of(key, released, self.chunks[0].id)

    def streamed(self) -> Steps[AIMessage]:
        if not self.chunks:
            raise ValueError("the model's stream ended without a chunk")
        merged: Any = self.chunks[0] if len(self.chunks) == 1 else add_ai_message_chunks(*self.chunks)
        message: Any = message_chunk_to_message(merged)
        return (yield from self.finish(message))

    def ending(self, message: AIMessage) -> Iterator[ChatGenerationChunk]:
        yield from (chunk_of(key, tail, self.chunks[0].id) for key, tail in self.tails.items() if tail)
        yield closing_chunk(message, self.chunks[0].id)

    def whole(self, message: AIMessage) -> Steps[AIMessage]:
        for key, text in texts(message):
            self.feed(key, text)
        return (yield from self.finish(message))

    def finish(self, message: AIMessage) -> Steps[AIMessage]:
        changes: dict[Key, str] = {}
        notice = None
        for key, stream in self.streams.items():
            decision = yield stream, "finish", ()
            self.tails[key] = decision.tail
            if decision.blocked:
                notice = decision.text if notice is None else notice
            elif decision.redacted:
                changes[key] = decision.text
        if notice is None:
            message = rewritten(message, changes) if changes else message
            if self.call.request.response_format is None:
                return message
            message, notice = yield from self.structured(message)
            if notice is None:
                return message
        self.blocked, self.tails = True, {ANSWER: notice}
        return withheld(message, notice)

    def structured(self, message: AIMessage) -> Steps[tuple[AIMessage, str | None]]:
        """Checks a structured answer as the caller will get it, with JSON's escapes undone."""
        session, names = self.call.session, self.call.output_tools()
        value = None
        # Text with no escape in it has already been seen as it is.
        if "\\" in message.text:
            with suppress(ValueError, RecursionError):
                value = json.loads(message.text)
        if value is not None:
            decision = yield session, "output", (value,)
            if decision.blocked:
                return message, decision.text
            if decision.redacted:
                message = rewritten(message, {ANSWER: json.dumps(decision.text)})
        for field in ("tool_calls", "invalid_tool_calls"):
            for place, call in enumerate(getattr(message, field)):
                if call["name"] in names and call["args"]:
                    decision = yield session, "output", (call["args"],)
                    if decision.blocked:
                        return message, decision.text
                    if decision.redacted:
                        calls = list(getattr(message, field))
                        calls[place] = {**call, "args": decision.text}
                        # The provider's own blocks repeat the arguments.
                        kept = {"tool_calls": message.tool_calls, "invalid_tool_calls": message.invalid_tool_calls}
                        message = withheld(message, message.text).model_copy(update={**kept, field: calls})
        return message, None


class _CutOff(BaseCallbackHandler):
    """Where checks only log there is no relay, yet a stream that breaks off still gives its events."""

    run_inline = True

    def __init__(self, call: ModelCall) -> None:
        self.call = call
        self.chunks: list[Any] = []

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        if isinstance(chunk, ChatGenerationChunk):
            self.chunks.append(chunk.message)

    def on_llm_error(self, error: BaseException, **kwargs: Any) -> None:
        with Reply(self.call) as reply:
            for chunk in self.chunks:
                for key, text in texts(chunk):
                    reply.feed(key, text)
        self.chunks.clear()


class _StandIn:
    """Passes for the model, whose class and attributes LangChain reads, until it is bound for a request."""

    def __init__(self, model: Any, call: ModelCall) -> None:
        self._model, self._call = model, call

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._model.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_model"), name)

    def bind_tools(self, tools: Any, **settings: Any) -> Any:
        self._call.vet_tools(tools)
        return self._relayed(self._model.bind_tools(tools, **settings))

    def bind(self, **settings: Any) -> Any:
        return self._relayed(self._model.bind(**settings))

    def _relayed(self, bound: Any) -> Any:
        if not self._call.enforces:
            return bound
        return _Relay(
            bound=bound,
            call=self._call,
            name=self._model.get_name(),
            tags=getattr(self._model, "tags", None),
            metadata=getattr(self._model, "metadata", None),
            cache=False,
            disable_streaming=self._call.request.response_format is not None,
        )


class _Relay(BaseChatModel):
    """Streams what may be shown, and returns what is to be stored. After a block, the two differ."""

    bound: Any
    call: Any
    stored: Any = None
    blocked: bool = False

    @property
    def _llm_type(self) -> str:
        return "guarded"

    def __repr_args__(self) -> Any:
        """Callbacks are given the model's `repr`, and the call holds the run's state."""
        return []

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> Any:
        return getattr(self.call.request.model, "_get_ls_params", super()._get_ls_params)(stop=stop, **kwargs)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        return self._result(super().invoke(input, _heard_by(self.call.handlers, config), **kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        return self._result(await super().ainvoke(input, _heard_by(self.call.handlers, config), **kwargs))

    def _result(self, shown: AIMessage) -> AIMessage:
        stored: AIMessage = self.stored
        stored.id = shown.id
        self.call.checked[shown.id] = list(texts(stored))
        if self.blocked:
            self.call.blocked.add(shown.id)
        return stored

    def _keep(self, reply: Reply, message: AIMessage) -> ChatResult:
        self.stored, self.blocked = message, reply.blocked
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any) -> ChatResult:
        with Reply(self.call) as reply:
            return self._keep(reply, run(reply.whole(self.bound.invoke(messages))))

    async def _agenerate(self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any) -> ChatResult:
        with Reply(self.call) as reply:
            return self._keep(reply, await arun(reply.whole(await self.bound.ainvoke(messages))))

    def _stream(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        with Reply(self.call) as reply:
            with closing(self.bound.stream(messages)) as chunks:
                for chunk in chunks:
                    yield from reply.relay(chunk)
                    if reply.blocked:
                        break
            self._keep(reply, run(reply.streamed()))
            yield from reply.ending(self.stored)

    async def _astream(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        with Reply(self.call) as reply:
            async with aclosing(self.bound.astream(messages)) as chunks:
                async for chunk in chunks:
                    for released in reply.relay(chunk):
                        yield released
                    if reply.blocked:
                        break
            self._keep(reply, await arun(reply.streamed()))
            for released in reply.ending(self.stored):
                yield released
