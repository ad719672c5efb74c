"""What a coding agent did and said, by its transcript."""

from __future__ import annotations

from collections import OrderedDict, deque

from ....vm.match.spellings import forms_within, ignores_case, native
from .outcomes import REFUSED, RUNNING, SUCCEEDED, outcome_of, outcome_of_poll
from .records import REPLY_MARKS, TOOL_MARKS, Reply, ToolCall, ToolResult, read_records
from .steps import CODE_MODE_TOOLS, EDIT_TOOLS, steps_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ....vm.subjects import History
    from .steps import Step

# For each tool that asks after a command in the background, the arguments that can name the command.
_POLLS = {
    "BashOutput": ("bash_id", "task_id"),
    "TaskOutput": ("task_id",),
    "write_stdin": ("session_id",),
    "wait": ("cell_id",),
}
# A result follows its call closely. The bound keeps a transcript that has no results small in memory.
_OPEN_CALLS = 50_000
# No file system takes a longer path, and resolving one takes quadratic time.
_PATH_CHARACTERS = 32_767


class Transcript:
    def __init__(self, path: str | None) -> None:
        self._path = native(path or "")
        self._steps: list[Step] | None = None
        self._histories: dict[str, History | None] = {}

    def history(self, root: str) -> History | None:
        """The commands that ran and did not fail, and the edits within `root`. None if the file cannot be read."""
        if not self._histories:
            self._steps = _read_steps(self._path)
        if root not in self._histories:
            self._histories[root] = None if self._steps is None else list(_seen_from(root, self._steps))
        return self._histories[root]

    def replies(self, most_characters: int) -> str:
        """The end of the agent's own text, without its subagents'. Empty if the file cannot be read."""
        tail: deque[str] = deque()
        size = 0
        try:
            for record in read_records(self._path, REPLY_MARKS):
                if isinstance(record, Reply) and not record.subagent:
                    tail.append(record.text)
                    size += len(record.text) + 1
                    while tail and size - len(tail[0]) - 1 > most_characters:
                        size -= len(tail.popleft()) + 1
        except OSError:
            return ""
        return "\n".join(tail)[-most_characters:] if most_characters > 0 else ""


def _seen_from(root: str, steps: list[Step]) -> Iterator[Step]:
    ignore_case = ignores_case(root)
    edits: dict[str, list[Step]] = {}
    for step in steps:
        kind, text = step
        if kind == "command":
            yield step
            continue
        if len(text) > _PATH_CHARACTERS:
            continue
        if text not in edits:
            edits[text] = [("edit", form) for form in forms_within(root, native(text), ignore_case)]
        yield from edits[text]


def _read_steps(path: str) -> list[Step] | None:
    ledger = _Ledger()
    try:
        for record in read_records(path, TOOL_MARKS):
            if isinstance(record, ToolCall):
                ledger.call(record)
            elif isinstance(record, ToolResult):
                ledger.result(record)
    except OSError:
        return None
    return ledger.steps()


class _Call:
    __slots__ = ("in_background", "places", "tool")

    def __init__(self, tool: str, places: range, in_background: bool) -> None:
        self.tool = tool
        self.places = places
        self.in_background = in_background


class _Ledger:
    """A call counts until a result says otherwise, because the file lags behind the agent.

    It stands where it was made, however late it ends, so a command never vouches for an edit that came after its start.
    """

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._counts = bytearray()
        self._open: OrderedDict[str, _Call] = OrderedDict()
        self._running: dict[str, _Call] = {}
        self._polls: dict[str, str] = {}

    def steps(self) -> list[Step]:
        return [step for step, counts in zip(self._steps, self._counts, strict=True) if counts]

    def call(self, record: ToolCall) -> None:
        fields = record.arguments if isinstance(record.arguments, dict) else {}
        self._open.pop(record.id, None)
        for key in _POLLS.get(record.name, ()):
            if isinstance(handle := fields.get(key), str | int) and str(handle) in self._running:
                self._polls[record.id] = str(handle)
        if not (steps := steps_of(record)):
            return
        start = len(self._steps)
        call = _Call(record.name, range(start, start + len(steps)), fields.get("run_in_background") in (True, "true"))
        self._steps += steps
        self._counts += b"\1" * len(steps)
        if call.in_background:
            self._settle(call, RUNNING)
        if record.id:
            self._open[record.id] = call
            if len(self._open) > _OPEN_CALLS:
                self._open.popitem(last=False)

    def result(self, record: ToolResult) -> None:
        if call := self._open.pop(record.id, None):
            outcome, handle = outcome_of(record, of_script=call.tool in CODE_MODE_TOOLS)
            self._settle(call, RUNNING if call.in_background and outcome == SUCCEEDED else outcome)
            if handle:
                self._running[handle] = call
        elif call := self._running.get(handle := self._polls.pop(record.id, "")):
            outcome = outcome_of_poll(record, of_script=call.tool in CODE_MODE_TOOLS)
            if outcome not in (RUNNING, REFUSED):
                self._settle(self._running.pop(handle), outcome)

    def _settle(self, call: _Call, outcome: str) -> None:
        # A patch within a command or a script may have been applied before something else there failed.
        may_have_edited = outcome != REFUSED and call.tool not in EDIT_TOOLS
        for place in call.places:
            self._counts[place] = outcome == SUCCEEDED or (may_have_edited and self._steps[place][0] == "edit")
