"""Keeps a session's state from one run to the next, though the SDK has no place for it.

In an SDK `Session`, it rides on stored items as a stamp, under a key that the SDK strips from whatever it sends. Items
can only be appended, so a stamp names the one before it and holds only what its sets have gained and lost:

    {"id": "b2", "after": "a1", "states": {"…": {"sums": …, "sets": {"input": ["new"]}}}, "dropped": {"…": {}}}

A list from `to_input_list()` and a conversation at the provider can carry nothing, so the process remembers those.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from secrets import token_hex
from typing import Any

from ....vm.state import State
from .items import SdkItem, fields_of, is_message_or_result
from .private import UNSENT_KEY

# Each guard's state, under a name for its policy.
States = dict[str, dict[str, Any]]


def sound(states: object) -> States:
    if not isinstance(states, dict):
        raise ValueError("the guardrails' state that is stored with this conversation is damaged")
    for state in states.values():
        State.from_json(state)
    return states


@dataclass
class Trail:
    """The last stamp of a stored conversation, and the states that it and those before it add up to."""

    id: str | None = None
    states: States = field(default_factory=dict)

    @classmethod
    def of(cls, items: Iterable[SdkItem]) -> Trail:
        """Raises ValueError if a stamp is damaged. What a trimmed one held is missing, and so vouches for nothing."""
        texts = [item[UNSENT_KEY] for item in map(fields_of, items) if UNSENT_KEY in item and _can_carry(item)]
        try:
            stamps = [json.loads(text) for text in texts]
            by_id, chain = {stamp["id"]: stamp for stamp in stamps}, stamps[-1:]
            # Runs that overlapped have left branches. The review of the history adds what the others did.
            while chain and (earlier := by_id.pop(chain[-1]["after"], None)):
                chain.append(earlier)
            return cls(chain[0]["id"], sound(_added_up(chain[::-1]))) if chain else cls()
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as problem:
            raise ValueError("the guardrails' state that is stored with this conversation is damaged") from problem

    def stamped(self, items: list[SdkItem], states: States) -> tuple[list[SdkItem], Trail]:
        """The items to append, and the trail once they are stored."""
        if states == self.states or not any(map(_can_carry, items)):
            return items, self
        changes, dropped = dict(states), {}
        for name, state in states.items():
            if "sets" in state:
                old, new = self.states.get(name, {}).get("sets", {}), state["sets"]
                changes[name] = state | {"sets": {key: _without(new[key], old.get(key, ())) for key in new}}
                dropped[name] = {key: gone for key in new if (gone := _without(old.get(key, ()), new[key]))}
        trail = Trail(token_hex(8), states)
        return _with_stamp(items, {"id": trail.id, "after": self.id, "states": changes, "dropped": dropped}), trail

    def whole(self, items: list[SdkItem]) -> list[SdkItem]:
        """For items that take the place of all that went before."""
        stamp = {"id": self.id, "after": None, "states": self.states, "dropped": {}}
        return _with_stamp(items, stamp) if self.states else items


def _can_carry(item: SdkItem) -> bool:
    """On a tool call, the SDK has its own use for the key."""
    return is_message_or_result(item) or fields_of(item).get("type") == "compaction"


def _with_stamp(items: list[SdkItem], stamp: dict[str, Any]) -> list[SdkItem]:
    last = max((at for at, item in enumerate(items) if _can_carry(item)), default=None)
    text = json.dumps(stamp, separators=(",", ":"))
    return [fields_of(item) | {UNSENT_KEY: text} if at == last else item for at, item in enumerate(items)]


def _without(digests: Iterable[str], others: Iterable[str]) -> list[str]:
    known = set(others)
    return [digest for digest in digests if digest not in known]


def _added_up(stamps: list[dict[str, Any]]) -> States:
    sets: dict[str, dict[str, dict[str, None]]] = {}
    for stamp in stamps:
        for name, state in sound(stamp["states"]).items():
            before, sets[name] = sets.get(name, {}), {}
            for key, gained in state.get("sets", {}).items():
                sets[name][key] = known = before.get(key, {})
                for digest in stamp["dropped"].get(name, {}).get(key, ()):
                    known.pop(digest, None)
                known.update(dict.fromkeys(gained))
    return {
        name: state | {"sets": {key: list(known) for key, known in sets[name].items()}} if "sets" in state else state
        for name, state in stamps[-1]["states"].items()
    }


def history_keys(items: Iterable[SdkItem]) -> Iterator[str]:
    """For each item, a key for the whole history up to it."""
    so_far = blake2b(digest_size=16)
    for item in items:
        so_far.update(json.dumps(fields_of(item), sort_keys=True, default=repr).encode())
        yield f"history {so_far.hexdigest()}"
