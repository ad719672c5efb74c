"""A session's counts, totals and known values, for a hook whose every event is a new process.

The VM holds a state's `lock` whenever it changes the state or decides on its sums. Here that lock is a file's: taking
it reads the state, and releasing it writes the state back. So parallel calls cannot all pass a limit, and no process
waits while another asks a judge. Only a policy that remembers such facts loads this module.
"""

from __future__ import annotations

import json
import os
import sys
from contextlib import ExitStack, suppress

from ....vm.state import State
from ...files import write_private

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    from .journal import Journal


class KeptState(State):
    """`facts` are the keys of those that the policies need. `trouble` is for the person, if they could not be kept."""

    def __init__(self, journal: Journal, facts: Collection[str]) -> None:
        super().__init__(journal.fired)
        self.lock = self  # type: ignore[assignment]
        self.trouble = ""
        self._notes, self._path, self._facts = journal.path, f"{journal.path}.state", facts
        self._stored: bytes | None = None
        self._held = ExitStack()
        self._depth = 0
        with self:
            pass  # a term on a result reads the sums without the lock

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth > 1 or self.trouble:
            return
        try:
            # The notes are only ever appended to, so unlike the state's file, theirs stays the same one.
            notes = self._held.enter_context(open(self._notes, "rb"))
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(notes, fcntl.LOCK_EX)
            self._read()
        except OSError as problem:
            self._lose(f"cannot be kept in `{self._path}` ({problem.strerror})")
        except (ValueError, RecursionError):
            self._lose(f"is damaged (delete `{self._path}` to start it afresh)")

    def __exit__(self, *exception: object) -> None:
        try:
            if self._depth == 1 and not self.trouble and (data := json.dumps(self.as_json()).encode()) != self._stored:
                write_private(self._path, data)
                self._stored = data
        except OSError as problem:
            self._lose(f"cannot be kept in `{self._path}` ({problem.strerror})")
        finally:
            self._depth -= 1
            if not self._depth:
                self._held.close()

    def _read(self) -> None:
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            os.utime(self._path)  # sessions are forgotten by their age
            if (data := file.read()) != self._stored:
                stored, self._stored = State.from_json(json.loads(data)), data
                vars(self).update(vars(stored), fired=self.fired | stored.fired, lock=self)

    def _lose(self, cause: str) -> None:
        """A memory that is lost is not an empty one: each term that needs it becomes undecided."""
        self.trouble = f"what this session remembers {cause}, so rules on `calls`, `total` and `result` cannot decide"
        self.sums, self.overflowed = dict.fromkeys(self._facts), set(self._facts)
