"""The `output` checks on the parts of one Pydantic AI response."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import (
    CompactionPart,
    ModelResponse,
    ModelResponsePart,
    NativeToolCallPart,
    SpeechPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.models import ModelRequestParameters

from ...guard.decision import Decision
from ...guard.guard import Session
from ...guard.stream import Stream


class ResponseChecker:
    """Decides on each text of a response once, whether it was streamed or not."""

    def __init__(self, session: Session, system_prompt: str | None, parameters: ModelRequestParameters) -> None:
        self.session = session
        self.system_prompt = system_prompt
        self.text_is_json = parameters.output_object is not None
        self.decided: dict[str, Decision] = {}
        self.notice: str | None = None
        self._output_tools = {tool.name for tool in parameters.output_tools}

    def stream(self) -> Stream:
        return self.session.stream(self.system_prompt)

    async def checked(self, response: ModelResponse) -> ModelResponse:
        """The very same response, unless a check changed it."""
        parts: list[ModelResponsePart | None] = [await self.part(part) for part in response.parts]
        for passage in _passages(response.parts):
            text = "".join(passage.values())
            decision = await (self._json(text) if self.text_is_json else self._text(text))
            if decision.blocked:
                self.notice = decision.text
            elif decision.redacted:
                for index in passage:
                    parts[index] = None
                parts[max(passage)] = TextPart(decision.text)
        if self.notice is not None:
            return withheld(response, self.notice)
        details = _details_without_text(response)
        refusal = _refusal(response)
        if refusal:
            details["refusal"] = (await self._text(refusal)).text
        if details.get("refusal", "") == refusal and all(a is b for a, b in zip(parts, response.parts, strict=True)):
            return response
        kept = [part for part in parts if part is not None]
        # The id of a suspended response is what resumes it.
        response_id = response.provider_response_id if response.state == "suspended" else None
        return replace(response, parts=kept, provider_details=details or None, provider_response_id=response_id)

    async def part(self, part: ModelResponsePart) -> ModelResponsePart | None:
        """What stands for a part that is a text of its own. None drops it."""
        if isinstance(part, ToolCallPart) and part.tool_name in self._output_tools:
            decision = await self._json(part.args_as_json_str())
            if decision.blocked:
                self.notice = decision.text
            return replace(part, args=decision.text) if _changed(decision) else part
        decisions = [await self._text(text) for text in _own_texts(part)]
        if not any(map(_changed, decisions)):
            return part
        if isinstance(part, SpeechPart):
            if decisions[0].blocked:
                self.notice = decisions[0].text
            return SpeechPart(speaker=part.speaker, transcript=decisions[0].text)
        if isinstance(part, CompactionPart):
            return replace(part, content=decisions[0].text, encrypted_content=None, provider_details=None)
        # A provider refuses changed thinking under its signature, or restores the original from it.
        signed = isinstance(part, ThinkingPart) and part.signature
        return None if signed or not decisions[0].text else ThinkingPart(decisions[0].text)

    def cut_off(self, response: ModelResponse) -> None:
        """Gives the events of a response that never ended."""
        texts = ["".join(passage.values()) for passage in _passages(response.parts)]
        texts += [text for part in response.parts for text in _own_texts(part)]
        texts += [call.args_as_json_str() for call in response.tool_calls if call.tool_name in self._output_tools]
        for text in (*texts, _refusal(response)):
            if text and text not in self.decided:
                with self.stream() as stream:
                    stream.feed(text)

    async def _text(self, text: str) -> Decision:
        if not text:
            return Decision(text)
        if text not in self.decided:
            with self.stream() as stream:
                stream.feed(text)
                self.decided[text] = await stream.finish()
        return self.decided[text]

    async def _json(self, text: str) -> Decision:
        """Structured output is read as the value that it becomes, so that an escape hides nothing."""
        with suppress(_NotJson):
            return await self._value(text, _parsed(text, object_pairs_hook=_without_repeats))
        decision = await self._text(text)
        if not decision.blocked:
            # The framework also accepts an object in a code fence or among prose.
            inner = decision.text[decision.text.find("{") : decision.text.rfind("}") + 1]
            with suppress(_NotJson):
                if _changed(decoded := await self._value(inner, _parsed(inner))):
                    return decoded
        return decision

    async def _value(self, text: str, value: Any) -> Decision:
        decision = await self.session.output(value)
        if not decision.blocked:
            decision.text = json.dumps(decision.text, ensure_ascii=False) if decision.redacted else text
        return decision


class _NotJson(Exception):
    pass


def _parsed(text: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except (ValueError, RecursionError):
        raise _NotJson from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a repeated key would hide its first value")
    return fields


def withheld(response: ModelResponse, notice: str) -> ModelResponse:
    # The id goes too: with it, a provider that stores responses would continue from the original.
    return replace(
        response,
        parts=[TextPart(notice)],
        provider_details=None,
        provider_response_id=None,
        finish_reason="stop",
        state="complete",
    )


def _changed(decision: Decision) -> bool:
    return decision.blocked or decision.redacted


def _passages(parts: Sequence[ModelResponsePart]) -> list[dict[int, str]]:
    """Text parts by index, grouped as the framework joins them: only a provider-run call keeps two apart."""
    passages: list[dict[int, str]] = [{}]
    for index, part in enumerate(parts):
        if isinstance(part, TextPart):
            passages[-1][index] = part.content
        elif isinstance(part, NativeToolCallPart):
            passages.append({})
    return [passage for passage in passages if passage]


def _own_texts(part: ModelResponsePart) -> list[str]:
    if isinstance(part, ThinkingPart):
        return [part.content, "".join((part.provider_details or {}).get("raw_content") or ())]
    return [part.content or ""] if isinstance(part, SpeechPart | CompactionPart) else []


def _refusal(response: ModelResponse) -> str:
    return str((response.provider_details or {}).get("refusal") or "")


def _details_without_text(response: ModelResponse) -> dict[str, Any]:
    """Other details, such as log probabilities, can spell the text out again."""
    details = response.provider_details or {}
    return {key: details[key] for key in ("finish_reason", "block_reason", "timestamp") if key in details}
