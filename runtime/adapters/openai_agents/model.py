"""The `output` stage on a model of the OpenAI Agents SDK."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Any

from agents import Model, ModelResponse, ModelTracing
from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types import responses

from ....vm.vocabulary import OUTPUT
from ...guard.decision import Decision
from ...guard.guard import Session
from ...guard.stream import Stream
from ..common import Gap, holds_output, refuse_gaps

_SERVER_HISTORY = Gap(
    "server_history",
    (OUTPUT,),
    "with `conversation_id` or `previous_response_id`, the provider keeps and replays the reply as it was written",
)
_TEXT, _REFUSAL = "response.output_text.delta", "response.refusal.delta"
_SUMMARY, _REASONING = "response.reasoning_summary_text.delta", "response.reasoning_text.delta"
_TERMINAL = ("response.completed", "response.incomplete", "response.failed")
_ITEM_ADDED, _ITEM_DONE = "response.output_item.added", "response.output_item.done"
# In an output index's place, for the plain text that runs on from one message into the next.
_PASSAGE = -1
_SUMMARY_ENDS = ("response.reasoning_summary_text.done", "response.reasoning_summary_part.done")
_ANNOTATION = "response.output_text.annotation.added"
# These repeat a text, or speak of it, so they wait for their item's decision.
_REPEATS = (
    "response.output_text.done",
    "response.refusal.done",
    "response.reasoning_text.done",
    "response.content_part.done",
    _ANNOTATION,
)


class GuardedModel(Model):
    def __init__(self, model: Model, session: Callable[[], Session], accepted: Collection[str], canary: bool) -> None:
        self._model, self._session, self._accepted, self._canary = model, session, accepted, canary
        # `Model` has defaults for these, which would hide the real model's from `__getattr__`.
        for name in vars(Model).keys() - {"get_response", "stream_response", "_reports_dispatch"}:
            if not name.startswith("__") and callable(getattr(Model, name)):
                setattr(self, name, getattr(model, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_model"), name)

    def _reply(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Reply:
        names = ("system_instructions", "input", "model_settings", "tools", "output_schema")
        request, session = dict(zip(names, args, strict=False)) | kwargs, self._session()
        if request.get("conversation_id") or request.get("previous_response_id"):
            refuse_gaps(session, [_SERVER_HISTORY], self._accepted)
        schema = request["output_schema"]
        prompt = request["system_instructions"] if self._canary else None
        return _Reply(session, prompt, structured=schema is not None and not schema.is_plain_text())

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        reply = self._reply(args, kwargs)
        response: ModelResponse = await _untraced(self._model.get_response, reply, args, kwargs)
        output = await reply.checked_output(response.output)
        if output is not response.output:
            response = copy.copy(response)
            response.output = output
            if reply.notice is not None:
                response.end_turn = response.checkpoint_reason = None
        return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        reply = self._reply(args, kwargs)
        async with AsyncExitStack() as stack:
            stack.enter_context(reply.streams)
            events = _untraced(self._model.stream_response, reply, args, kwargs)
            if close := getattr(events, "aclose", None):
                stack.push_async_callback(close)
            async for event in events:
                if not reply.enforces:
                    yield event
                    if event.type in (_TEXT, _REFUSAL, _SUMMARY, _REASONING, _ITEM_ADDED, _ITEM_DONE, *_TERMINAL):
                        await reply.relay(event)
                    continue
                for checked in await reply.relay(event):
                    yield checked
                if reply.notice is not None:
                    break
        if reply.enforces and reply.notice is not None:
            for event in reply.ending():
                yield event


def _untraced(request: Callable[..., Any], reply: _Reply, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The model would write its unchecked reply into the run's trace, which the SDK exports by default."""

    def quiet(value: object) -> object:
        return ModelTracing.ENABLED_WITHOUT_DATA if reply.enforces and value is ModelTracing.ENABLED else value

    return request(*map(quiet, args), **{name: quiet(value) for name, value in kwargs.items()})


@dataclass
class _Text:
    """A text under way. Structured output has no stream, since an escape could hide a match until it is decoded."""

    stream: Stream | None
    last_event: Any
    deltas: list[str] = field(default_factory=list)


def _with(value: Any, **fields: Any) -> Any:
    """A copy with those of the fields that the value has."""
    return value.model_copy(update={name: new for name, new in fields.items() if hasattr(value, name)})


def _text_of(part: Any) -> str:
    return getattr(part, "text", None) or getattr(part, "refusal", None) or ""


def _saying(part: Any, text: str) -> Any:
    """Log probabilities spell out the old text, and annotations point into it."""
    return _with(part, text=text, refusal=text, logprobs=[], annotations=[])


def _spread(messages: list[Any], kind: str, text: str) -> list[Any]:
    """Copies whose parts of one kind add up to `text`. Each keeps what it can of its own, and the last has the rest."""
    contents = [list(message.content) for message in messages]
    places = [(parts, index) for parts in contents for index, part in enumerate(parts) if part.type == kind]
    for number, (parts, index) in enumerate(places, 1):
        share = text if number == len(places) else commonprefix([_text_of(parts[index]), text])  # noqa: RUF071
        parts[index], text = _saying(parts[index], share), text[len(share) :]
    return [_with(message, content=parts) for message, parts in zip(messages, contents, strict=True)]


def _without_text(item: Any) -> Any:
    if item.type == "reasoning":
        return responses.ResponseReasoningItem(id=item.id, type="reasoning", summary=[])
    return _with(item, content=[]) if item.type == "message" else item


class _Reply:
    """One response of the model. `notice` is set once it is blocked."""

    def __init__(self, session: Session, prompt: str | None, structured: bool) -> None:
        self.enforces = holds_output(session, bool(prompt))
        self.notice: str | None = None
        self.streams = ExitStack()
        self.streams.callback(self._report_cut_off)
        self._session, self._prompt, self._structured = session, prompt, structured
        self._open: dict[tuple[int, str, int], _Text] = {}
        self._decided: dict[tuple[str, bool], Decision] = {}
        self._waiting: dict[int, list[Any]] = {}
        self._done: dict[int, Any] = {}
        self._ended: list[Any] = []
        self._refused = False
        self._response: Any = None
        self._place = {"item_id": FAKE_RESPONSES_ID, "output_index": 0, "content_index": 0, "sequence_number": 0}

    def _report_cut_off(self) -> None:
        """Structured output that never ended still gives its events, as the streams do."""
        for text in self._open.values():
            if text.stream is None:
                with self._session.stream() as stream:
                    stream.feed("".join(text.deltas))

    async def _decide(self, text: str, structured: bool = False) -> Decision:
        """A text recurs in several events, and is checked once."""
        if (text, structured) not in self._decided:
            if structured:
                # Inside a value, a string that holds JSON is decoded as well.
                decision = await self._session.output([text])  # type: ignore[arg-type]
                decision.tail = decision.text = decision.text if decision.blocked else decision.text[0]
            else:
                stream = self._session.stream(self._prompt)
                stream.feed(text)
                decision = await stream.finish()
            self._decided[text, structured] = decision
        return self._decided[text, structured]

    def _continues(self, before: Any, item: Any) -> bool:
        """A reader of the deltas sees one message run on into the next."""
        same_phase = getattr(before, "phase", None) == getattr(item, "phase", None)
        return before.type == item.type == "message" and same_phase and not self._structured

    async def _checked_items(self, items: list[Any]) -> list[Any]:
        passages: list[list[Any]] = []
        for item in items:
            if not passages or not self._continues(passages[-1][-1], item):
                passages.append([])
            passages[-1].append(item)
        return [item for passage in passages for item in await self._checked_passage(passage)]

    async def _checked_passage(self, items: list[Any]) -> list[Any]:
        if (first := items[0]).type == "reasoning":
            texts = [*map(_text_of, first.summary or ()), "".join(map(_text_of, first.content or ()))]
            changed = [text for text in texts if text and (await self._decide(text)).text != text]
            return [_without_text(first)] if changed else items
        # A reader sees the parts of one kind as one text, so a match may run across them.
        for kind in ("output_text", "refusal") if first.type == "message" else ():
            if text := "".join(_text_of(part) for item in items for part in item.content if part.type == kind):
                decision = await self._decide(text, self._structured and kind == "output_text")
                if decision.blocked:
                    self.notice, self._refused = decision.text, kind == "refusal"
                elif decision.redacted:
                    items = _spread(items, kind, decision.text)
        return items

    async def checked_output(self, output: list[Any]) -> list[Any]:
        pairs = list(zip(output, await self._checked_items(output), strict=True))
        if self.notice is not None:
            return [self._withheld()]
        if all(old is new for old, new in pairs):
            return output
        kept, orphaned = [], False
        for old, new in pairs:
            if old.type == "reasoning":
                # It is signed, so a changed one cannot be replayed. Nor can the ids of the items that it led to.
                orphaned = new is not old
                kept += [] if orphaned else [new]
            else:
                kept.append(
                    _with(new, id=FAKE_RESPONSES_ID) if orphaned and new.type in ("message", "function_call") else new
                )
        return kept

    def _withheld(self) -> Any:
        """A notice does not fit an output type, so there it is a refusal. A refusal also stays one."""
        part: Any = responses.ResponseOutputText(type="output_text", text=self.notice or "", annotations=[])
        if self._structured or self._refused:
            part = responses.ResponseOutputRefusal(type="refusal", refusal=self.notice or "")
        return responses.ResponseOutputMessage(
            id=FAKE_RESPONSES_ID, type="message", role="assistant", status="completed", content=[part]
        )

    async def relay(self, event: Any) -> list[Any]:
        """What the consumer may see in an event's place."""
        kind = event.type
        if kind in (_TEXT, _REFUSAL, _SUMMARY, _REASONING):
            return await self._delta(event)
        if kind in _REPEATS:
            self._waiting.setdefault(event.output_index, []).append(event)
            return []
        if kind in _SUMMARY_ENDS:
            tails = await self._close((event.output_index, _SUMMARY, event.summary_index))
            text = _text_of(getattr(event, "part", event))
            return [*tails, _repeating(event, (await self._decide(text)).text if text else "")]
        if kind in (_ITEM_ADDED, _ITEM_DONE):
            return await self._item(event)
        if kind in _TERMINAL:
            return await self._terminal(event)
        # A model may go on filling the objects that it has already sent, so the consumer gets empty copies.
        if kind in ("response.content_part.added", "response.reasoning_summary_part.added"):
            return [_with(event, part=_saying(event.part, ""))]
        if hasattr(event, "response"):
            self._response = _with(event.response, output=[])
            return [_with(event, response=self._response)]
        return [event]

    async def _delta(self, event: Any) -> list[Any]:
        place = _PASSAGE if event.type == _TEXT and not self._structured else event.output_index
        key = (place, event.type, getattr(event, "summary_index", 0))
        if key not in self._open:
            whole = self._structured and event.type == _TEXT
            stream = None if whole else self.streams.enter_context(self._session.stream(self._prompt))
            self._open[key] = _Text(stream, event)
        text = self._open[key]
        text.last_event = event
        text.deltas.append(event.delta)
        if text.stream is None:
            return []
        released = text.stream.feed(event.delta)
        shown = [_with(event, delta=released, logprobs=[])] if released else []
        if text.stream.blocked and event.type in (_TEXT, _REFUSAL):
            shown += await self._close(key)
        return shown

    async def _close(self, prefix: tuple[Any, ...]) -> list[Any]:
        """Finishes the texts whose key starts so, and gives their tails."""
        tails: list[Any] = []
        if self.notice is not None:
            return tails
        for key in [key for key in self._open if key[: len(prefix)] == prefix]:
            text = self._open.pop(key)
            whole, event = "".join(text.deltas), text.last_event
            if text.stream is None:
                decision = await self._decide(whole, structured=True)
            else:
                decision = self._decided[whole, False] = await text.stream.finish()
            if decision.blocked and event.type in (_TEXT, _REFUSAL):
                self.notice, self._refused = decision.text, event.type == _REFUSAL
                self._place = {name: getattr(event, name) for name in self._place}
                break
            if decision.tail:
                tails.append(_with(event, delta=decision.tail, logprobs=[]))
        return tails

    async def _item(self, event: Any) -> list[Any]:
        """The end of a message waits for the next item, which may continue its text."""
        shown = []
        if self._ended and not self._continues(self._ended[-1].item, event.item):
            text = self._open.get((_PASSAGE, _TEXT, 0))
            if text is None or text.last_event.output_index <= self._ended[-1].output_index:
                shown = await self._end_passage()
        if self.notice is not None:
            return shown
        if event.type == _ITEM_ADDED:
            return [*shown, _with(event, item=_without_text(event.item))]
        if event.item.type != "message":
            return [*shown, *await self._finished([event])]
        self._ended.append(event)
        return shown

    async def _end_passage(self) -> list[Any]:
        ended, self._ended = self._ended, []
        return [*await self._close((_PASSAGE,)), *await self._finished(ended)]

    async def _finished(self, events: list[Any]) -> list[Any]:
        shown = [tail for event in events for tail in await self._close((event.output_index,))]
        items = await self._checked_items([event.item for event in events]) if self.notice is None else []
        if self.notice is None:
            for event, item in zip(events, items, strict=True):
                self._done[event.output_index] = event.item
                shown += [*self._repeats(event.output_index, event.item, item), _with(event, item=item)]
        return shown

    def _repeats(self, output_index: int, old: Any, new: Any) -> list[Any]:
        parts, shown = getattr(new, "content", None) or [], []
        for event in self._waiting.pop(output_index, ()):
            if event.type == _ANNOTATION:
                shown += [event] if new is old else []
            elif event.content_index < len(parts):
                shown.append(_repeating(event, _text_of(parts[event.content_index])))
        return shown

    async def _terminal(self, event: Any) -> list[Any]:
        self._response = event.response
        shown = [*await self._end_passage(), *await self._close(())]
        if self.notice is not None:
            return shown
        # The runner falls back on the finished items when the last event has none.
        written = event.response.output or [item for _, item in sorted(self._done.items())]
        output = await self.checked_output(written)
        if output is written and self.notice is None:
            return [*shown, event]
        if self.notice is not None and event.type == "response.completed":
            return shown
        # The SDK keeps attributes of its own on both objects, which `model_copy` carries over.
        self.notice = None
        return [*shown, _with(event, response=_with(event.response, output=output))]

    def ending(self) -> list[Any]:
        """The events that end a blocked response, in place of the model's own."""
        message, place = self._withheld(), self._place
        response = self._response or responses.Response.model_construct(id=FAKE_RESPONSES_ID, object="response")
        part = message.content[0]
        events: list[tuple[Any, str, dict[str, Any]]] = [
            (responses.ResponseTextDeltaEvent, _TEXT, {**place, "delta": self.notice, "logprobs": []}),
            (
                responses.ResponseTextDoneEvent,
                "response.output_text.done",
                {**place, "text": self.notice, "logprobs": []},
            ),
            (responses.ResponseContentPartDoneEvent, "response.content_part.done", {**place, "part": part}),
            (
                responses.ResponseOutputItemDoneEvent,
                _ITEM_DONE,
                {"item": message, "output_index": place["output_index"]},
            ),
            (
                responses.ResponseCompletedEvent,
                "response.completed",
                {"response": _with(response, output=[message], status="completed")},
            ),
        ]
        first: Any = place["sequence_number"]
        return [
            kind(**{**fields, "type": name, "sequence_number": number})
            for number, (kind, name, fields) in enumerate(events, first + 1)
        ]


def _repeating(event: Any, text: str) -> Any:
    """A `*.done` event that says the checked text."""
    if _text_of(getattr(event, "part", event)) == text:
        return event
    return _with(event, part=_saying(event.part, text)) if hasattr(event, "part") else _saying(event, text)
