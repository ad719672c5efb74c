"""A Pydantic AI model whose responses are checked. Every way to consume a run reads from the model, as history does."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterable, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, cast

from pydantic_ai import RunContext
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    ModelResponseStreamEvent,
    NativeToolCallPart,
    NativeToolReturnPart,
    PartDeltaEvent,
    PartEndEvent,
    PartStartEvent,
    SystemPromptPart,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
    ToolCallPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.native_tools import AbstractNativeTool
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from ....vm.vocabulary import OUTPUT, TOOL_OUTPUT, TOOL_USE
from ...guard.decision import Decision
from ...guard.guard import Session
from ..common import Gap, enforces, holds_output, refuse_gaps, require_private, stages_of
from .response import ResponseChecker, withheld

require_private("pydantic-ai", StreamedResponse, "_get_event_iterator", "_response_without_parts")

# The agent runs the first two itself, as function tools. The third only finds the agent's own tools.
_NO_GAP = ("memory", "computer", "tool_search")
_NATIVE_PARTS = NativeToolCallPart | NativeToolReturnPart


def native_gaps(tools: Iterable[object]) -> list[Gap]:
    return [
        Gap(tool.kind, (TOOL_USE, TOOL_OUTPUT), "the provider runs this tool")
        for tool in tools
        if isinstance(tool, AbstractNativeTool) and tool.kind not in _NO_GAP
    ]


class GuardedModel(WrapperModel):
    def __init__(self, wrapped: Model, session: Session, accept_gaps: Collection[str], canary: bool) -> None:
        super().__init__(wrapped)
        self._session = session
        self._accept_gaps = accept_gaps
        self._canary = canary

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        self._refuse_gaps(model_settings, model_request_parameters)
        response = await super().request(messages, model_settings, model_request_parameters)
        checker = self._checker(messages, model_request_parameters)
        return response if checker is None else await checker.checked(response)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        self._refuse_gaps(model_settings, model_request_parameters)
        async with super().request_stream(messages, model_settings, model_request_parameters, run_context) as source:
            checker = self._checker(messages, source.model_request_parameters)
            external = {tool.name for tool in model_request_parameters.function_tools if tool.kind == "external"}
            held: _HeldResponse | None
            if external and enforces(self._session, TOOL_USE):
                checker = checker or ResponseChecker(self._session, None, source.model_request_parameters)
                held = _HeldResponse(source, checker, external)
            elif checker is None:
                yield source
                return
            else:
                held = self._held(source, checker)
            ended = False
            try:
                yield held or source
                if held is None and source.get().state == "complete":
                    await checker.checked(source.get())
                    ended = True
            finally:
                if not ended and (held is None or held.settled is None):
                    checker.cut_off(source.get())

    def _refuse_gaps(self, settings: ModelSettings | None, parameters: ModelRequestParameters) -> None:
        if native_gaps(parameters.native_tools):
            # Where the model lacks a native tool, a local one may take its place.
            _, prepared = self.prepare_request(settings, parameters)
            refuse_gaps(self._session, native_gaps(prepared.native_tools), self._accept_gaps)

    def _checker(self, messages: list[ModelMessage], parameters: ModelRequestParameters) -> ResponseChecker | None:
        if self._canary:
            return ResponseChecker(self._session, _system_prompt(messages), parameters)
        return ResponseChecker(self._session, None, parameters) if OUTPUT in stages_of(self._session) else None

    def _held(self, source: StreamedResponse, checker: ResponseChecker) -> _HeldResponse | None:
        return _HeldResponse(source, checker) if holds_output(self._session, self._canary) else None


def _system_prompt(messages: list[ModelMessage]) -> str:
    requests = [message for message in messages if isinstance(message, ModelRequest)]
    texts = [part.content for request in requests for part in request.parts if isinstance(part, SystemPromptPart)]
    return "\n".join(dict.fromkeys([*texts, *(request.instructions or "" for request in requests)]))


class _LiveText:
    """A text under way, and the index of the source's part that it has reached."""

    def __init__(self, checker: ResponseChecker, index: int) -> None:
        self.index = index
        self.stream = checker.stream()
        self._checker = checker
        self._deltas: list[str] = []

    def feed(self, delta: str) -> str:
        self._deltas.append(delta)
        return self.stream.feed(delta)

    async def finish(self) -> Decision:
        decision = await self.stream.finish() if any(self._deltas) else Decision("")
        self._checker.decided["".join(self._deltas)] = decision
        return decision


class _HeldResponse(StreamedResponse):
    """Releases text and thinking as they are cleared. Tool calls wait for the verdict on the whole message.

    Once `run_stream` has seen text, it hands out the message's calls to `external` tools with no hook. So given any
    such tools, the message is released whole, with those calls first.
    """

    def __init__(self, source: StreamedResponse, checker: ResponseChecker, external: Collection[str] = ()) -> None:
        super().__init__(source.model_request_parameters)
        self.settled: ModelResponse | None = None
        self.canonical_system = source.canonical_system
        self._source = source
        self._external = external
        self._checker = checker
        self._text: _LiveText | None = None
        self._thoughts: dict[int, _LiveText] = {}
        self._shown: set[int] = set()

    async def _get_event_iterator(self) -> AsyncIterator[ModelResponseStreamEvent]:
        checker = self._checker
        async with aclosing(cast("AsyncGenerator[ModelResponseStreamEvent]", aiter(self._source))) as events:
            async for event in events:
                for cleared in () if self._external else await self._relay(event):
                    yield cleared
                if checker.notice is not None:
                    with suppress(NotImplementedError):
                        await self._source.cancel()
                    break
        if self.cancelled:
            return
        last_index = self._text.index if self._text else -1
        tail = await self._end_text()
        response = self._source.get()
        if checker.notice is None:
            settled = await checker.checked(response)
        else:
            settled = withheld(response, checker.notice)
        self.settled = settled
        for cleared in self._show(last_index, TextPart(tail if checker.notice is None else checker.notice)):
            yield cleared
        for part in self._unreleased(settled.parts) if checker.notice is None else ():
            yield self._parts_manager.handle_part(vendor_part_id=None, part=part)

    def _unreleased(self, parts: Sequence[ModelResponsePart]) -> list[ModelResponsePart]:
        if self._external:
            return sorted(
                parts, key=lambda part: not (isinstance(part, ToolCallPart) and part.tool_name in self._external)
            )
        live = ThinkingPart | _NATIVE_PARTS if self._checker.text_is_json else TextPart | ThinkingPart | _NATIVE_PARTS
        return [part for part in parts if not isinstance(part, live)]

    async def _relay(self, event: ModelResponseStreamEvent) -> list[ModelResponseStreamEvent]:
        match event:
            case (
                PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
            ) if not self._checker.text_is_json:
                live = self._text = self._text or _LiveText(self._checker, event.index)
                live.index = event.index
                cleared = live.feed(text)
                if live.stream.blocked:
                    await self._end_text()
                return list(self._show(event.index, TextPart(cleared)))
            case PartStartEvent(part=ThinkingPart(content=text)):
                live = self._thoughts[event.index] = _LiveText(self._checker, event.index)
                return list(self._show(event.index, ThinkingPart(live.feed(text))))
            case PartDeltaEvent(delta=ThinkingPartDelta(content_delta=thought)) if event.index in self._thoughts:
                return list(self._show(event.index, ThinkingPart(self._thoughts[event.index].feed(thought or ""))))
            case PartEndEvent(part=ThinkingPart() as part) if event.index in self._thoughts:
                decision = await self._thoughts.pop(event.index).finish()
                events = list(self._show(event.index, ThinkingPart(decision.tail)))
                if await self._checker.part(part) is part:
                    # User interfaces take the signature from the event that ends the part.
                    self._parts_manager.handle_part(vendor_part_id=event.index, part=part)
                return events
            case PartStartEvent(part=part) if isinstance(part, _NATIVE_PARTS):
                events = []
                if self._text is not None and isinstance(part, NativeToolCallPart):
                    index, tail = self._text.index, await self._end_text()
                    if self._checker.notice is not None:
                        return []
                    events, self._text = list(self._show(index, TextPart(tail))), None
                return [*events, self._parts_manager.handle_part(vendor_part_id=event.index, part=part)]
            case PartEndEvent(part=NativeToolCallPart() as part):
                self._parts_manager.handle_part(vendor_part_id=event.index, part=part)
        return []

    async def _end_text(self) -> str:
        """The rest of the text under way. If it is blocked, that is nothing, and the checker has the notice."""
        if self._text is None:
            return ""
        decision = await self._text.finish()
        if decision.blocked:
            self._checker.notice = decision.text
        return "" if decision.blocked else decision.tail

    def _show(self, index: int, piece: TextPart | ThinkingPart) -> Iterator[ModelResponseStreamEvent]:
        """Adds cleared text to the part that mirrors the source's part at `index`."""
        if index not in self._shown and (piece.content or index >= 0):
            self._shown.add(index)
            yield self._parts_manager.handle_part(vendor_part_id=index, part=piece)
        elif piece.content and isinstance(piece, TextPart):
            yield from self._parts_manager.handle_text_delta(vendor_part_id=index, content=piece.content)
        elif piece.content:
            yield from self._parts_manager.handle_thinking_delta(vendor_part_id=index, content=piece.content)

    def get(self) -> ModelResponse:
        if self.settled is not None:
            return self.settled
        response = self._source.get()
        unfinished = "interrupted" if self.cancelled else "incomplete"
        state: Any = "suspended" if response.state == "suspended" else unfinished
        return replace(response, parts=self._parts_manager.get_parts(), provider_details=None, state=state)

    def _response_without_parts(self) -> ModelResponse:
        return self._source._response_without_parts()

    async def close_stream(self) -> None:
        await self._source.cancel()

    def get_stream_cancel_errors(self) -> tuple[type[BaseException], ...]:
        return self._source.get_stream_cancel_errors()

    @property
    def usage(self) -> RequestUsage:
        return self._source.usage

    @property
    def model_name(self) -> str:
        return self._source.model_name

    @property
    def provider_name(self) -> str | None:
        return self._source.provider_name

    @property
    def provider_url(self) -> str | None:
        return self._source.provider_url

    @property
    def timestamp(self) -> datetime:
        return self._source.timestamp
