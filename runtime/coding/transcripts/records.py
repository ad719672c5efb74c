"""Any harness's transcript as one stream of calls, results and replies. Each line is told apart by its shape.

A transcript can have hundreds of megabytes, so only one line is held at a time.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from ....vm import limits
from ..harnesses import every_harness
from ..payloads import MalformedPayload, json_object, text_in

if TYPE_CHECKING:
    from ..harnesses.harness import Harness
    from ..payloads import Fields

LINE_BYTES = 16 * limits.MIB

Deed = tuple[str, str]  # ("command", text) or ("edit", path)


class ToolCall(NamedTuple):
    """`arguments` is JSON data, or a free-form tool's text. `id` and `cwd` are empty where the file gives none."""

    harness: Harness
    id: str
    name: str
    arguments: object
    cwd: str


class ToolResult(NamedTuple):
    """`content` is what the model read."""

    id: str
    content: object
    is_error: bool

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(text_in(block, "text") for block in self.content if isinstance(block, dict))
        return self.content if isinstance(self.content, str) else ""


class AgentText(NamedTuple):
    text: str
    subagent: bool


class UnreadableLine(NamedTuple):
    line: int
    reason: str


TranscriptRecord = ToolCall | ToolResult | AgentText


class Page:
    """Reads a JSON Lines file, and knows where it stands. A harness adds to it what it finds in a line."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._harnesses = every_harness()
        self.line = self.position = 0
        self.begin_session()

    def entries(self, marks: Collection[bytes] = ()) -> Iterator[Fields | UnreadableLine]:
        """Given `marks`, a line with none of them is skipped unparsed."""
        while line := self._read(LINE_BYTES + 1):
            self.line += 1
            if len(line) > LINE_BYTES and not line.endswith(b"\n"):
                while line and not line.endswith(b"\n"):
                    line = self._read(limits.MIB)
                yield UnreadableLine(self.line, f"it is over the limit of {LINE_BYTES // limits.MIB} MiB")
            elif not marks or any(map(line.__contains__, marks)):
                text = line.decode(errors="replace").removeprefix("\ufeff")
                if (entry := json_object(text)) is not None:
                    yield entry
                elif text.strip():
                    yield UnreadableLine(self.line, "it is not a JSON object")

    def _read(self, most: int) -> bytes:
        line = self._file.readline(most)
        self.position += len(line)
        return line

    def records_in(self, entry: Fields) -> list[TranscriptRecord] | None:
        """None for a line that is no harness's. Raises MalformedPayload."""
        self._found: list[TranscriptRecord] = []
        for harness in self._harnesses:
            self._reader = harness
            if harness.read_line(entry, self):
                return self._found
        return None

    def begin_session(self) -> None:
        self.session, self.cwd, self._session_name = object(), "", ""

    def note_session(self, name: str) -> None:
        if name and self._session_name not in ("", name):
            self.begin_session()
        self._session_name = name or self._session_name

    def add_call(self, id: str, name: str, arguments: object) -> None:
        if name:
            self._found.append(ToolCall(self._reader, id, name, arguments, self.cwd))

    def add_result(self, id: str, content: object, is_error: bool) -> None:
        self._found.append(ToolResult(id, content, is_error))

    def add_reply(self, text: str, subagent: bool = False) -> None:
        if text:
            self._found.append(AgentText(text, subagent))


def read_records(path: str, marks: Collection[bytes] = ()) -> Iterator[TranscriptRecord | UnreadableLine]:
    """Oldest first. Raises OSError, also for a pipe or a device, since reading one may never end."""
    if not os.path.isfile(path):
        raise OSError(errno.ENOENT, "there is no regular file of that name", path)
    with open(path, "rb", buffering=256 * limits.KIB) as file:
        page = Page(file)
        for entry in page.entries(marks):
            try:
                yield from [entry] if isinstance(entry, UnreadableLine) else page.records_in(entry) or ()
            except MalformedPayload as problem:
                yield UnreadableLine(page.line, str(problem))
