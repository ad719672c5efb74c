"""Named classes and case folding, from the generated Unicode tables."""

import json
from bisect import bisect_left, bisect_right
from difflib import get_close_matches
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from ...vm.text.unicode_tables import unpack
from .charsets import intersect, union
from .tree import Ranges

ASCII: Ranges = ((0, 0x7F),)

# Each two characters are the ends of a range.
_POSIX_ENDS = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\x00\x7f",
    "blank": "\t\t  ",
    "cntrl": "\x00\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
POSIX: dict[str, Ranges] = {
    name: tuple(zip(map(ord, ends[::2]), map(ord, ends[1::2]), strict=True)) for name, ends in _POSIX_ENDS.items()
}

_BARE_NAME_TABLES = ("binary", "gc", "sc")


@cache
def _tables() -> dict[str, Any]:
    return dict(json.loads(files(__package__).joinpath("properties.json").read_text(encoding="ascii")))


@cache
def _members(table: str, name: str) -> Ranges:
    return unpack(_tables()[table]["sets"][name])


def loose(name: str) -> str:
    """A name less what matching ignores: case, a leading `is`, spaces, `_`, `-` and anything outside ASCII."""
    prefixed = name[:2] in ("is", "Is", "iS", "IS")
    kept = "".join(char for char in name[2 * prefixed :] if char.isascii() and char not in " _-").lower()
    # `isc` is a property of its own, not the category `C`.
    return "isc" if prefixed and kept == "c" else kept


def _tables_for(property_name: str | None) -> tuple[str, ...]:
    if property_name is None:
        return _BARE_NAME_TABLES
    table = _tables()["properties"].get(loose(property_name))
    return (table,) if table else ()


def lookup(property_name: str | None, value: str) -> Ranges | None:
    r"""The class `\p{property_name=value}`, or `\p{value}`, if there is one."""
    for table in _tables_for(property_name):
        if name := _tables()[table]["names"].get(loose(value)):
            return _members(table, name)
    return None


def closest(property_name: str | None, value: str) -> str | None:
    """The known value that an unknown one most resembles."""
    names = {alias: name for table in _tables_for(property_name) for alias, name in _tables()[table]["names"].items()}
    return next((names[alias] for alias in get_close_matches(loose(value), names, n=1, cutoff=0.75)), None)


def digit() -> Ranges:
    return _members("gc", "Nd")


def space() -> Ranges:
    return _members("binary", "White_Space")


def alphabetic() -> Ranges:
    return _members("binary", "Alphabetic")


def number() -> Ranges:
    return _members("gc", "N")


@cache
def word() -> Ranges:
    return union(alphabetic(), digit(), _members("gc", "M"), _members("gc", "Pc"), _members("binary", "Join_Control"))


@cache
def _case_orbits() -> tuple[list[int], dict[int, str]]:
    orbits = {ord(char): orbit for orbit in _tables()["case_orbits"] for char in orbit}
    return sorted(orbits), orbits


@lru_cache(maxsize=1024)
def ignoring_case(ranges: Ranges, *, ascii: bool = False) -> Ranges:
    """The set with every character that equals a member under simple case folding, or under ASCII's alone."""
    if ascii:
        return union(ranges, intersect(ignoring_case(intersect(ranges, ASCII)), ASCII))
    cased, orbits = _case_orbits()
    variants = {
        ord(char)
        for low, high in ranges
        for point in cased[bisect_left(cased, low) : bisect_right(cased, high)]
        for char in orbits[point]
    }
    return union(ranges, tuple((point, point) for point in variants))
