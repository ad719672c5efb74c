"""The built-in judges: OpenAI's chat completions, which most local servers speak too, and Anthropic's messages."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, ClassVar

import httpx

from ..decision import Usage
from .endpoint import Endpoint, Response
from .errors import CallFailed
from .protocol import Judge, Prompt, Reply

__all__ = ["AnthropicJudge", "Judge", "OpenAIJudge", "Prompt", "Reply"]

_VERSIONED = re.compile(r"/v\d[^/]*(/|$)")
# Such a complaint names the token limit without objecting to its name.
_TOO_LONG = re.compile(r"context.(length|size|window)|too (long|large)")
_ADVICE = {
    401: ": check the API key",
    403: ": check the API key and what it may use",
    404: ": check the base URL and the model's name",
    429: ": too many requests, or no quota left",
}


class _HttpJudge:
    _PATH: ClassVar[str]
    _SCHEMA_FIELD: ClassVar[str]
    # What a server may call the schema when it rejects it.
    _SCHEMA_WORDS: ClassVar[tuple[str, ...]]

    def __init__(
        self, base_url: str, model: str, api_key: str | None = None, *, options: Mapping[str, Any] | None = None
    ) -> None:
        """`options` are further fields for every request, such as `{"temperature": 0}`."""
        if not isinstance(model, str) or not model.strip():
            raise ValueError("a judge's `model` is the name of a model, and cannot be empty")
        if api_key is not None and not (isinstance(api_key, str) and re.fullmatch(r"[ -~]*", api_key.strip())):
            raise ValueError("a judge's `api_key` is one line of ASCII text")
        self.model = model
        self._url = _url_of(base_url, self._PATH)
        self._options = _plain(options)
        self._sends_schema = True
        self._endpoint = Endpoint(self._url, self._headers((api_key or "").strip()))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.model!r} at {self._url.copy_with(query=None)}>"

    async def complete(self, prompt: Prompt) -> Reply:
        request = {**self._request(prompt), **self._options}
        response = await self._endpoint.post(request)
        if response.status != 200:
            raise self._failure(request, response)
        usage = self._usage(_at(response.body, "usage"))
        try:
            text = self._text(response.body)
            if not text.strip():
                raise CallFailed("unreadable", "the judge's reply holds no text")
        except CallFailed as failure:
            failure.usage = usage
            raise
        return Reply(text, usage.input_tokens, usage.output_tokens)

    def close(self) -> None:
        """Closes the connections. A later call opens new ones."""
        self._endpoint.close()

    def _failure(self, request: dict[str, Any], response: Response) -> CallFailed:
        said, complaint = f"the judge answered HTTP {response.status}", _complaint(response.body)
        if response.status in (400, 422):
            if _TOO_LONG.search(complaint):
                return CallFailed("too_large", f"{said}: the request does not fit the model")
            if named := [name for name in self._options if name.lower() in complaint]:
                return CallFailed("http_status", f"{said}: it rejects the option `{named[0]}`")
            if field := self._adapt(request, complaint):
                return CallFailed(
                    "http_status", f"{said}: it rejects `{field}`, which is no longer sent", retry_after=0
                )
        wait = None if "insufficient_quota" in complaint else response.retry_after()
        advice = ": redirects are not followed" if 300 <= response.status < 400 else _ADVICE.get(response.status, "")
        return CallFailed("http_status", said + advice, retry_after=wait)

    def _adapt(self, request: dict[str, Any], complaint: str) -> str | None:
        """Changes later requests to suit a server that rejected this one, and names the field at fault."""
        if self._SCHEMA_FIELD in request and any(word in complaint for word in self._SCHEMA_WORDS):
            self._sends_schema = False
            return self._SCHEMA_FIELD
        return None

    def _headers(self, api_key: str) -> dict[str, str]:
        raise NotImplementedError

    def _request(self, prompt: Prompt) -> dict[str, Any]:
        raise NotImplementedError

    def _usage(self, counts: object) -> Usage:
        raise NotImplementedError

    def _text(self, body: object) -> str:
        """The answer without any reasoning. Raises if the model refused or was cut off."""
        raise NotImplementedError


class OpenAIJudge(_HttpJudge):
    """For OpenAI and for servers that copy its chat API, such as Ollama, vLLM and llama.cpp."""

    _PATH = "/chat/completions"
    _SCHEMA_FIELD = "response_format"
    _SCHEMA_WORDS = ("response_format", "response format", "json_schema")
    _LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
    _learnt_limit_field: str | None = None

    def _headers(self, api_key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {api_key}"} if api_key else {}

    def _request(self, prompt: Prompt) -> dict[str, Any]:
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        request: dict[str, Any] = {"model": self.model, "messages": [*system, {"role": "user", "content": prompt.user}]}
        if self._options.keys().isdisjoint(self._LIMIT_FIELDS):
            # OpenAI's reasoning models reject the old name, and Ollama ignores the new one.
            is_openai = self._url.host.endswith((".openai.com", ".openai.azure.com"))
            request[self._learnt_limit_field or self._LIMIT_FIELDS[is_openai]] = prompt.max_tokens
        if prompt.schema is not None and self._sends_schema:
            schema = {"name": "verdict", "strict": True, "schema": prompt.schema}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        return request

    def _adapt(self, request: dict[str, Any], complaint: str) -> str | None:
        field = super()._adapt(request, complaint)
        for sent, other in (self._LIMIT_FIELDS, self._LIMIT_FIELDS[::-1]):
            if sent in request and sent in complaint:
                self._learnt_limit_field, field = other, sent
        return field

    def _usage(self, counts: object) -> Usage:
        return Usage(0, _count(counts, "prompt_tokens"), _count(counts, "completion_tokens"))

    def _text(self, body: object) -> str:
        choices = _at(body, "choices")
        if not isinstance(choices, list) or not choices:
            raise CallFailed("unreadable", "the judge's reply is not a chat completion")
        message, ending = _at(choices[0], "message"), _at(choices[0], "finish_reason")
        if _at(message, "refusal") or ending == "content_filter":
            raise _refused()
        if ending == "length":
            raise _cut_off()
        content = _at(message, "content")
        return content if isinstance(content, str) else _text_blocks(content)


class AnthropicJudge(_HttpJudge):
    """For Anthropic's messages API."""

    _PATH = "/messages"
    _SCHEMA_FIELD = "output_config"
    _SCHEMA_WORDS = ("output_config", "output format", "output_format", "structured output", "json_schema")

    def _headers(self, api_key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01", **({"x-api-key": api_key} if api_key else {})}

    def _request(self, prompt: Prompt) -> dict[str, Any]:
        messages = [{"role": "user", "content": prompt.user}]
        request: dict[str, Any] = {"model": self.model, "max_tokens": prompt.max_tokens, "messages": messages}
        if prompt.system:
            request["system"] = prompt.system
        if prompt.schema is not None and self._sends_schema:
            request["output_config"] = {"format": {"type": "json_schema", "schema": prompt.schema}}
        return request

    def _usage(self, counts: object) -> Usage:
        inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
        return Usage(0, sum(_count(counts, name) for name in inputs), _count(counts, "output_tokens"))

    def _text(self, body: object) -> str:
        ending = _at(body, "stop_reason")
        if ending == "refusal":
            raise _refused()
        if ending in ("max_tokens", "model_context_window_exceeded"):
            raise _cut_off()
        if ending == "schema_enforcement_failed":
            raise CallFailed("unreadable", "the judge could not keep to the reply's schema")
        return _text_blocks(_at(body, "content"))


def _url_of(base_url: str, path: str) -> httpx.URL:
    """The messages do not repeat the URL, which may hold a secret."""
    try:
        url = httpx.URL(base_url.strip())
        usable = url.scheme in ("http", "https") and bool(url.host) and 0 <= (url.port or 0) <= 65535
    except (httpx.InvalidURL, AttributeError, ValueError):
        usable = False
    if not usable:
        raise ValueError("a judge's `base_url` is an http or https URL, such as `http://127.0.0.1:11434/v1`")
    if url.userinfo:
        raise ValueError("a judge's `base_url` cannot hold a user name or password: pass `api_key`")
    base = url.path.rstrip("/")
    if not base.endswith(path):
        base += path if _VERSIONED.search(base) else f"/v1{path}"
    return url.copy_with(path=base, fragment=None)


def _plain(options: Mapping[str, Any] | None) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps({**(options or {})}, allow_nan=False)))
    except (TypeError, ValueError):
        raise ValueError("a judge's `options` map the names of request fields to JSON values") from None


def _complaint(body: object) -> str:
    """The words of an error reply, less any copy of the request, since that would name every field."""
    errors = _at(body, "error") or _at(body, "detail") or body
    said = [
        error if isinstance(error, str) else _at(error, name)
        for error in (errors if isinstance(errors, list) else [errors])
        for name in ("message", "param", "code", "type", "msg", "loc")
    ]
    return " ".join(str(words) for words in said if isinstance(words, str | list)).lower()


def _at(value: object, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _count(counts: object, key: str) -> int:
    count = _at(counts, key)
    return count if type(count) is int and count > 0 else 0


def _text_blocks(blocks: object) -> str:
    texts = [_at(block, "text") for block in blocks if _at(block, "type") == "text"] if isinstance(blocks, list) else []
    return "".join(text for text in texts if isinstance(text, str))


def _refused() -> CallFailed:
    return CallFailed("refusal", "the judge refused to answer")


def _cut_off() -> CallFailed:
    return CallFailed("cut_off", "the judge's reply was cut off at its token limit")
