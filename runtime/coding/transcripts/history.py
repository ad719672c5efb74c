"""What a coding agent did and said, by its transcript.

A gate such as "run the tests after changing the code" needs the commands that succeeded and the edits that took
effect, in their order. A transcript has only calls and results, so each call is matched with the result that ends it.
"""

from __future__ import annotations

import os
from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ....vm import limits
from ....vm.match.spellings import forms_within, native, without_folder
from ...files import ignores_case
from ..harnesses import every_harness
from ..harnesses.harness import REFUSED, RUNNING, SUCCEEDED, Harness
from .records import AgentText, Deed, ToolCall, ToolResult, read_records

# A result follows its call closely. The bound keeps a transcript that has no results small in memory.
_OPEN_CALLS = 50_000
# No file system takes a longer path, and resolving one takes quadratic time.
_PATH_CHARACTERS = 32_767


class Transcript:
    """`unrecorded` is what only the hook saw. That runs up to now, so any overlap with the file is harmless."""

    def __init__(self, path: str | None, unrecorded: Sequence[Deed] = ()) -> None:
        self._path = native(path or "")
        self._unrecorded = unrecorded
        self._deeds: list[Deed] | None = None
        self._histories: dict[str, list[Deed] | None] = {}

    def history(self, root: str) -> list[Deed] | None:
        """The commands that ran and did not fail, and the edits within `root`. None if the file cannot be read."""
        if not self._histories:
            self._deeds = _read_deeds(self._path)
        if root not in self._histories:
            seen = None if self._deeds is None else list(_seen_from(root, [*self._deeds, *self._unrecorded]))
            self._histories[root] = seen
        return self._histories[root]

    def replies(self, most_characters: int) -> str:
        """The end of the agent's own text, without its subagents'. Empty if the file cannot be read."""
        tail: deque[str] = deque()
        size = 0
        try:
            for record in read_records(self._path, {mark for each in every_harness() for mark in each.reply_marks}):
                if isinstance(record, AgentText) and not record.subagent:
                    tail.append(record.text)
                    size += len(record.text) + 1
                    while tail and size - len(tail[0]) - 1 > most_characters:
                        size -= len(tail.popleft()) + 1
        except OSError:
            return ""
        return "\n".join(tail)[-most_characters:] if most_characters > 0 else ""


def _seen_from(root: str, deeds: list[Deed]) -> Iterator[Deed]:
    ignore_case = ignores_case(root)
    edits: dict[str, list[Deed]] = {}
    for kind, text in deeds:
        if kind == "command":
            yield kind, without_folder(text, root) if root in text else text
        elif len(text) <= _PATH_CHARACTERS:
            if text not in edits:
                edits[text] = [(kind, form) for form in forms_within(root, native(text), ignore_case, os.path.realpath)]
            yield from edits[text]


def _read_deeds(path: str) -> list[Deed] | None:
    ledger = _Ledger()
    try:
        for record in read_records(path, [mark for each in every_harness() for mark in each.tool_marks]):
            if isinstance(record, ToolCall):
                ledger.call(record)
            elif isinstance(record, ToolResult):
                ledger.result(record)
    except OSError:
        return None
    return ledger.deeds()


class _OpenCall(NamedTuple):
    harness: Harness
    tool: str
    places: range  # of its deeds in the ledger
    in_background: bool


class _Ledger:
    """A call counts until a result says otherwise, because the file lags behind the agent.

    It stands where it was made, however late it ends, so a command never vouches for an edit that came after its start.
    """

    def __init__(self) -> None:
        self._deeds: list[Deed] = []
        self._counts = bytearray()
        self._open: OrderedDict[str, _OpenCall] = OrderedDict()
        self._running: dict[str, _OpenCall] = {}
        self._polls: dict[str, str] = {}

    def deeds(self) -> list[Deed]:
        return [deed for deed, counts in zip(self._deeds, self._counts, strict=True) if counts]

    def call(self, record: ToolCall) -> None:
        harness, fields = record.harness, record.arguments if isinstance(record.arguments, dict) else {}
        self._open.pop(record.id, None)
        for key in harness.polls.get(record.name, ()):
            if isinstance(handle := fields.get(key), str | int) and str(handle) in self._running:
                self._polls[record.id] = str(handle)
        if not (deeds := [deed for deed in harness.deeds(record) if len(deed[1]) <= limits.COMMAND_BYTES]):
            return
        places = range(len(self._deeds), len(self._deeds) + len(deeds))
        call = _OpenCall(harness, record.name, places, harness.starts_in_background(fields))
        self._deeds += deeds
        self._counts += b"\1" * len(deeds)
        if call.in_background:
            self._settle(call, RUNNING)
        if record.id:
            self._open[record.id] = call
            if len(self._open) > _OPEN_CALLS:
                self._open.popitem(last=False)

    def result(self, record: ToolResult) -> None:
        if call := self._open.pop(record.id, None):
            ending, handle = call.harness.ending(call.tool, record)
            self._settle(call, RUNNING if call.in_background and ending == SUCCEEDED else ending)
            if handle:
                self._running[handle] = call
        elif call := self._running.get(handle := self._polls.pop(record.id, "")):
            ending = call.harness.ending_by_poll(call.tool, record)
            if ending not in (RUNNING, REFUSED):
                self._settle(self._running.pop(handle), ending)

    def _settle(self, call: _OpenCall, ending: str) -> None:
        # A patch within a command or a script may have been applied before something else there failed.
        may_have_edited = ending != REFUSED and call.harness.tools[call.tool].moment.has_command
        for place in call.places:
            self._counts[place] = ending == SUCCEEDED or (may_have_edited and self._deeds[place][0] == "edit")
