"""A run can end with nowhere to leave its session's state, so each guard keeps the latest ones, in bounded memory."""

from __future__ import annotations

import json
from collections import OrderedDict
from collections.abc import Iterable
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from ..guard.guard import Guard

RECENT_BYTES = 32 << 20
_ENTRY_BYTES = 256  # about what a key and its place cost


class Recent:
    """The states that one guard's latest runs ended with. The one that was used longest ago goes first."""

    def __init__(self) -> None:
        self._states: OrderedDict[str, str] = OrderedDict()
        self._bytes, self._lock = 0, Lock()

    def find(self, keys: Iterable[str]) -> dict[str, Any] | None:
        with self._lock:
            if (key := next(filter(self._states.__contains__, keys), None)) is None:
                return None
            self._states.move_to_end(key)
            state: dict[str, Any] = json.loads(self._states[key])
        return state

    def keep(self, keys: Iterable[str], state: dict[str, Any]) -> None:
        text = json.dumps(state)
        with self._lock:
            for key in keys:
                self._drop(key)
                self._states[key] = text
                self._bytes += len(text) + _ENTRY_BYTES
            while self._bytes > RECENT_BYTES:
                self._drop(next(iter(self._states)))

    def _drop(self, key: str) -> None:
        if key in self._states:
            self._bytes -= len(self._states.pop(key)) + _ENTRY_BYTES


_of_guard: WeakKeyDictionary[Guard, Recent] = WeakKeyDictionary()


def recent_of(guard: Guard) -> Recent:
    return _of_guard.setdefault(guard, Recent())
