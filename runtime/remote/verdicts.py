"""Reads what a model or a server answered. A reply that says nothing clear is an error, never a pass."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .errors import CallFailed

_TAGS = "(?:think|thinking|thought|reasoning)"
_OPENS = rf"<{_TAGS}>|\[think\]|<\|channel\|>analysis"
_CLOSES = rf"</{_TAGS}>|\[/think\]|<\|channel\|>final"
_LANDMARK = re.compile(rf'(?P<opens>{_OPENS})|(?P<closes>{_CLOSES})|\{{\s*+"', re.IGNORECASE)
_END_OF_REASONING = re.compile(_CLOSES, re.IGNORECASE)
_ANSWER_KEY = re.compile(r'"(?:verdict|scores)"', re.IGNORECASE)
_BLOCK_FIRST = re.compile(r'\{\s*"verdict"\s*:\s*"block"', re.IGNORECASE)

# A failed parse costs a pass over the reply, so their number is bounded.
_BROKEN_OBJECTS = 100
_REASON_CHARACTERS = 1000


class Verdict(NamedTuple):
    blocked: bool
    reason: str = ""


class _Members(tuple[tuple[str, Any], ...]):
    """A JSON object with its repeated keys kept, so that a later one cannot hide an earlier one."""


_DECODER = json.JSONDecoder(object_pairs_hook=_Members, parse_int=float, strict=False)


def read_verdict(reply: object) -> Verdict:
    """`reply` is text or a JSON value. Where verdicts conflict a block wins, as an error would allow by default."""
    blocks = _blocks(reply)
    return Verdict(True, _reason(blocks[0])) if blocks else Verdict(False)


def read_packed_verdicts(reply: object, policies: int) -> list[Verdict]:
    """One verdict for each policy of a shared call. A block that does not say clearly which counts for all."""
    verdicts = [Verdict(False)] * policies
    numbers = range(1, policies + 1)
    for block in _blocks(reply):
        named = [item for value in _values(block, "violated") if isinstance(value, list) for item in value]
        clear = named and all(_is_number(item) and item in numbers for item in named)
        for number in named if clear else numbers:
            verdicts[int(number) - 1] = Verdict(True, _reason(block))
    return verdicts


def read_scores(reply: object, categories: Sequence[str], threshold: int) -> Verdict:
    """Blocks if any category reaches the threshold, and allows only if every one was scored below it."""
    objects, broken = _objects(reply)
    scores: dict[str, float] = {}
    for members in objects:
        for table in _values(members, "scores"):
            for name, score in _members(table):
                if _is_number(score):
                    scores[_key(name)] = max(score, scores.get(_key(name), score))
    # The threshold is whole, so this is rounding half away from zero, without the error of adding a half.
    over = [name for name in categories if _key(name) in scores and max(scores[_key(name)], 0) >= threshold - 0.5]
    if over:
        return Verdict(True, ", ".join(f"{name} scored {scores[_key(name)]:g}" for name in over))
    if missing := [name for name in categories if _key(name) not in scores]:
        raise CallFailed("unreadable", f"the reply has no score for {', '.join(f'`{name}`' for name in missing)}")
    if broken:
        raise CallFailed("unreadable", "the reply holds scores that are not valid JSON")
    return Verdict(False)


def _blocks(reply: object) -> list[_Members]:
    """The objects that say `block`. None at all means a clear `allow`."""
    objects, broken = _objects(reply)
    said = [
        (_key(word) if isinstance(word, str) else None, members)
        for members in objects
        for word in _values(members, "verdict")
    ]
    if blocks := [members for word, members in said if word == "block"]:
        # An object that repeats its verdict is read once.
        return list({id(members): members for members in blocks}.values())
    if broken:
        raise CallFailed("unreadable", "the reply's verdict is cut off or is not valid JSON")
    if not said:
        raise CallFailed("unreadable", "the reply holds no verdict")
    if any(word != "allow" for word, _ in said):
        raise CallFailed("unreadable", "the reply's verdict is neither `allow` nor `block`")
    if any(value for members in objects for value in _values(members, "violated")):
        raise CallFailed("unreadable", "the reply allows, yet names a violated policy")
    return []


def _objects(reply: object) -> tuple[list[_Members], bool]:
    """The outermost JSON objects outside reasoning, and whether something that began as an answer did not parse."""
    if not isinstance(reply, str):
        return [_members(reply)], False
    objects: list[_Members] = []
    broken, failures, at = False, 0, 0
    while landmark := _LANDMARK.search(reply, at):
        if landmark["opens"]:
            end = _END_OF_REASONING.search(reply, landmark.end())
            at = end.end() if end else len(reply)
        elif landmark["closes"]:
            # Some chat templates write the opening tag themselves, so all that came before was reasoning.
            objects, broken, at = [], False, landmark.end()
        else:
            try:
                members, at = _DECODER.raw_decode(reply, landmark.start())
                objects.append(members)
            except RecursionError:
                raise CallFailed("unreadable", "the reply is nested too deeply") from None
            except json.JSONDecodeError as error:
                failures += 1
                if failures > _BROKEN_OBJECTS:
                    raise CallFailed("unreadable", "the reply holds too much that is not valid JSON") from None
                at = landmark.end()
                broken = broken or bool(_ANSWER_KEY.search(reply, landmark.start(), error.pos))
                # Bare quotes in a reason, which the content can provoke, must not undo a finished block.
                if _BLOCK_FIRST.match(reply, landmark.start()) and reply.find("}", at) >= 0:
                    objects.append(_Members([("verdict", "block")]))
    return objects, broken


def _members(value: object) -> _Members:
    if isinstance(value, Mapping):
        return _Members((str(name), item) for name, item in value.items())
    return value if isinstance(value, _Members) else _Members()


def _values(members: _Members, key: str) -> list[Any]:
    return [value for name, value in members if _key(name) == key]


def _key(text: str) -> str:
    return text.strip().casefold()


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and not math.isnan(value))


def _reason(members: _Members) -> str:
    return next((text[:_REASON_CHARACTERS] for text in _values(members, "reason") if isinstance(text, str)), "")
