"""Recorded traffic as one stream of steps. Each line is told apart by its shape, so formats may be mixed."""

from __future__ import annotations

import io
from collections.abc import Hashable, Iterator
from typing import Any, BinaryIO, NamedTuple

from ...vm import limits
from ...vm.subjects import State
from ...vm.vocabulary import COMMAND, EDIT_TARGET, OUTPUT, STAGES, TOOL_OUTPUT, TOOL_USE
from ..coding.harnesses.codex import Codex
from ..coding.harnesses.harness import MalformedPayload
from ..coding.transcripts.records import LINE_BYTES, Reply, ToolCall, ToolResult, Unreadable, json_object, records
from ..coding.transcripts.steps import steps_of

_CONTENT_KEYS = ("content", "text", "args", "arguments")
# Claude Code's bookkeeping lines have one of these beside `type`.
_CLAUDE_CODE_KEYS = ("sessionId", "uuid", "leafUuid", "messageId", "summary")
_CODEX_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_MOST_OPEN_CALLS = 10_000
_HARNESS = Codex()  # it knows Claude Code's tools too


class Step(NamedTuple):
    """One thing that an agent said, called or read. With no `session`, it stands alone."""

    line: int
    stage: str
    tool: str | None
    value: object
    session: Hashable = None
    cwd: str = ""
    fired: frozenset[str] = frozenset()  # from the record's own `state`


class Trouble(Exception):
    """Why a line cannot be read. It never quotes the line."""


class TrafficReader:
    """Reads one file. `understood` counts the lines of a known shape, whether or not they hold a step."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.lines = self.understood = self.position = 0
        self._transcript = object()
        self._transcript_id = self._cwd = ""
        self._open_calls: dict[str, str] = {}

    def __iter__(self) -> Iterator[Step | Unreadable]:
        while line := self._read(LINE_BYTES + 1):
            self.lines += 1
            if len(line) > LINE_BYTES and not line.endswith(b"\n"):
                while line and not line.endswith(b"\n"):
                    line = self._read(limits.MIB)
                yield Unreadable(self.lines, f"it is over the limit of {LINE_BYTES // limits.MIB} MiB")
            elif (text := line.decode(errors="replace").removeprefix("\ufeff")).strip():
                try:
                    steps = self._steps(line, json_object(text))
                except Trouble as trouble:
                    yield Unreadable(self.lines, str(trouble))
                else:
                    self.understood += 1
                    yield from steps

    def _read(self, most: int) -> bytes:
        line = self._file.readline(most)
        self.position += len(line)
        return line

    def _steps(self, line: bytes, entry: dict[str, Any] | None) -> list[Step]:
        if entry is None:
            raise Trouble("it is not a JSON object")
        if "stage" in entry:
            return [self._evaluation(entry)]
        if "hook_event_name" in entry:
            return self._hook_payload(entry)
        kind, payload = entry.get("type"), entry.get("payload")
        if isinstance(payload, dict) and kind in _CODEX_TYPES:
            if kind == "session_meta":
                self._transcript, self._cwd = object(), ""
            if kind in ("session_meta", "turn_context"):
                self._cwd = _text(payload.get("cwd")) or self._cwd
            return list(self._transcript_steps(line)) if kind == "response_item" else []
        if kind in ("user", "assistant"):
            if not isinstance(entry.get("message"), dict):
                raise Trouble("it is a transcript's turn with no `message`")
            if (name := _text(entry.get("sessionId"))) and name != self._transcript_id:
                self._transcript = object() if self._transcript_id else self._transcript
                self._transcript_id = name
            self._cwd = _text(entry.get("cwd")) or self._cwd
            return list(self._transcript_steps(line))
        if isinstance(kind, str) and any(key in entry for key in _CLAUDE_CODE_KEYS):
            return []
        raise Trouble("it has no `stage`, and is neither a hook's payload nor a line of a transcript")

    def _evaluation(self, entry: dict[str, Any]) -> Step:
        stage, tool, session = entry["stage"], entry.get("tool_name"), entry.get("session")
        values = [entry[key] for key in _CONTENT_KEYS if entry.get(key) is not None]
        if stage not in STAGES:
            raise Trouble("its `stage` is not `output`, `tool_use` or `tool_output`")
        if len(values) != 1:
            raise Trouble("it needs exactly one of `content`, `text`, `args` and `arguments`")
        if stage == OUTPUT and not isinstance(values[0], str):
            raise Trouble("its `output` is not text")
        if not isinstance(tool, str | None) or not isinstance(session, str | int | None):
            raise Trouble("its `tool_name` or its `session` is not text")
        try:
            fired = frozenset(() if entry.get("state") is None else State.from_json(entry["state"]).fired)
        except ValueError:
            raise Trouble("its `state` is not a session's state") from None
        tool = None if stage == OUTPUT else tool
        return Step(self.lines, stage, tool, values[0], session, _text(entry.get("cwd")), fired)

    def _hook_payload(self, entry: dict[str, Any]) -> list[Step]:
        event, tool = entry["hook_event_name"], _text(entry.get("tool_name"))
        where = (_text(entry.get("session_id")) or None, _text(entry.get("cwd")))
        if event not in ("PreToolUse", "PostToolUse", "PostToolUseFailure"):
            reply = _text(entry.get("last_assistant_message"))
            return [Step(self.lines, OUTPUT, None, reply, *where)] if reply else []
        if not tool:
            raise Trouble("it is a hook's payload with no `tool_name`")
        if event == "PreToolUse":
            return [Step(self.lines, TOOL_USE, tool, entry.get("tool_input", {}), *where)]
        key = "tool_response" if event == "PostToolUse" else "error"
        if key not in entry:
            raise Trouble(f"it is a hook's payload with no `{key}`")
        return [Step(self.lines, TOOL_OUTPUT, tool, entry[key], *where)]

    def _transcript_steps(self, line: bytes) -> Iterator[Step]:
        where = (self._transcript, self._cwd)
        for record in records(io.BytesIO(line)):
            if isinstance(record, Reply):
                yield Step(self.lines, OUTPUT, None, record.text, *where)
            elif isinstance(record, ToolCall):
                self._open_calls[record.id] = record.name
                if len(self._open_calls) > _MOST_OPEN_CALLS:
                    del self._open_calls[next(iter(self._open_calls))]
                arguments = {} if record.arguments is None else record.arguments
                yield Step(self.lines, TOOL_USE, record.name, arguments, *where)
            elif isinstance(record, ToolResult):
                content = "" if record.content is None else record.content
                yield Step(self.lines, TOOL_OUTPUT, self._open_calls.pop(record.id, None), content, *where)


def gate_subjects(step: Step) -> list[tuple[str, str]]:
    """Each (moment, command or path) that the hook would show the gates before this step."""
    if step.stage != TOOL_USE or step.tool is None:
        return []
    arguments = step.value
    if isinstance(arguments, str):
        arguments = json_object(arguments) or {"command": arguments}
    if step.tool in _HARNESS.tools:
        try:
            return list(_HARNESS.subjects(step.tool, arguments))
        except MalformedPayload:
            pass  # a transcript spells some tools' arguments in another way than a hook's payload does
    steps = steps_of(ToolCall(step.line, "", step.tool, arguments, ""))
    return [(COMMAND if kind == "command" else EDIT_TARGET, text) for kind, text in steps]


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
