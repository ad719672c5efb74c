"""Claude Code's and Codex's transcripts as one stream of records. Each line is told apart by its shape."""

from __future__ import annotations

import errno
import json
import os

from ....vm import limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, BinaryIO

LINE_BYTES = 16 * limits.MIB


class ToolCall:
    """`arguments` is JSON data, or a free-form tool's text. `id` and `cwd` are empty where the file gives none."""

    __slots__ = ("arguments", "cwd", "id", "line", "name")

    def __init__(self, line: int, id: str, name: str, arguments: object, cwd: str) -> None:
        self.line = line
        self.id = id
        self.name = name
        self.arguments = arguments
        self.cwd = cwd


class ToolResult:
    """`content` is what the model read. `is_error` is None where the format says that only within the content."""

    __slots__ = ("content", "id", "is_error", "line")

    def __init__(self, line: int, id: str, content: object, is_error: bool | None) -> None:
        self.line = line
        self.id = id
        self.content = content
        self.is_error = is_error

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(_text(block.get("text")) for block in self.content if isinstance(block, dict))
        return _text(self.content)


class Reply:
    """Text that the agent, or one of its subagents, wrote."""

    __slots__ = ("line", "subagent", "text")

    def __init__(self, line: int, text: str, subagent: bool = False) -> None:
        self.line = line
        self.text = text
        self.subagent = subagent


class Unreadable:
    __slots__ = ("line", "reason")

    def __init__(self, line: int, reason: str) -> None:
        self.line = line
        self.reason = reason


Record = ToolCall | ToolResult | Reply | Unreadable

# A line that holds a record of that kind also holds one of these.
TOOL_MARKS = (b'"tool_use"', b'"tool_result"', b'_call"', b'_call_output"', b'"session_meta"', b'"turn_context"')
REPLY_MARKS = (b'"assistant"',)


def read_records(path: str, marks: tuple[bytes, ...] = ()) -> Iterator[Record]:
    """The records of a file. Raises OSError, also for a pipe or a device, since reading one may never end."""
    if not os.path.isfile(path):
        raise OSError(errno.ENOENT, "there is no regular file of that name", path)
    with open(path, "rb", buffering=256 * limits.KIB) as file:
        yield from records(file, marks)


def records(file: BinaryIO, marks: tuple[bytes, ...] = ()) -> Iterator[Record]:
    """Oldest first, holding one line at a time. Given `marks`, a line with none of them is skipped unparsed."""
    cwd, number = "", 0
    while line := file.readline(LINE_BYTES + 1):
        number += 1
        if len(line) > LINE_BYTES and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n"):
                line = file.readline(limits.MIB)
            yield Unreadable(number, f"it is over the limit of {LINE_BYTES // limits.MIB} MiB")
            continue
        if marks and not any(map(line.__contains__, marks)):
            continue
        text = line.decode(errors="replace").removeprefix("\ufeff")
        entry = json_object(text)
        if entry is None:
            if text.strip():
                yield Unreadable(number, "it is not a JSON object")
        elif isinstance(payload := entry.get("payload"), dict):
            if entry.get("type") == "response_item":
                yield from _codex_records(number, payload, cwd)
            elif entry.get("type") in ("session_meta", "turn_context"):
                cwd = _text(payload.get("cwd")) or cwd
        elif isinstance(message := entry.get("message"), dict):
            yield from _claude_code_records(number, entry, message.get("content"))


# Python refuses to convert a very long number, which must not cost the rest of its line.
_DECODER = json.JSONDecoder(strict=False, parse_int=lambda digits: int(digits) if len(digits) < 600 else digits)


def json_object(text: str) -> dict[str, Any] | None:
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _claude_code_records(line: int, entry: dict[str, Any], content: object) -> Iterator[Record]:
    for block in _blocks(content):
        kind = block.get("type")
        if kind == "tool_use" and (name := _text(block.get("name"))):
            yield ToolCall(line, _text(block.get("id")), name, block.get("input"), _text(entry.get("cwd")))
        elif kind == "tool_result":
            yield ToolResult(line, _text(block.get("tool_use_id")), block.get("content"), bool(block.get("is_error")))
        elif kind == "text" and entry.get("type") == "assistant" and (text := _text(block.get("text"))):
            yield Reply(line, text, bool(entry.get("isSidechain")))


def _codex_records(line: int, item: dict[str, Any], cwd: str) -> Iterator[Record]:
    kind, name = item.get("type"), _text(item.get("name"))
    call = _text(item.get("call_id")) or _text(item.get("id"))
    if kind == "function_call" and name:
        arguments = item.get("arguments")
        decoded = json_object(arguments) if isinstance(arguments, str) else None
        yield ToolCall(line, call, name, arguments if decoded is None else decoded, cwd)
    elif kind == "custom_tool_call" and name:
        yield ToolCall(line, call, name, item.get("input"), cwd)
    elif kind == "local_shell_call":
        yield ToolCall(line, call, "local_shell", item.get("action"), cwd)
    elif kind in ("function_call_output", "custom_tool_call_output", "local_shell_call_output"):
        output = item.get("output")
        if isinstance(output, dict) and "content" in output:
            yield ToolResult(line, call, output["content"], True if output.get("success") is False else None)
        else:
            yield ToolResult(line, call, output, None)
    elif kind == "message" and item.get("role") == "assistant":
        for block in _blocks(item.get("content")):
            if block.get("type") in ("output_text", "text") and (text := _text(block.get("text"))):
                yield Reply(line, text)


def _blocks(content: object) -> list[dict[str, Any]]:
    if isinstance(content, list):
        return [block for block in content if isinstance(block, dict)]
    return [{"type": "text", "text": content}]


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
