"""Globs over tool names and over paths. `*` is the only wildcard in either, so `job?` and `[a-z]` are plain text."""

from __future__ import annotations

from ..text.values import utf8
from .engine import RegexSet, literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def _with_stars(glob: str, star: str) -> str:
    return star.join(literal(utf8(piece)) for piece in glob.split("*"))


def name_matches(glob: str, name: str) -> bool:
    """One glob over a whole name. Taking each piece at its first place can only leave more room for the next."""
    if "*" not in glob:
        return name == glob
    first, *pieces = glob.split("*")
    at, end = len(first), len(name) - len(pieces[-1])
    for piece in pieces[:-1]:
        at = name.find(piece, at, end)
        if at < 0:
            return False
        at += len(piece)
    return at <= end and name.startswith(first) and name.endswith(pieces[-1])


class NameSet:
    """Globs over a whole name, where `*` is any run of characters."""

    def __init__(self, globs: Sequence[str]) -> None:
        self._set = RegexSet([rf"\A{_with_stars(glob, '.*')}\z" for glob in globs])

    def match(self, name: str) -> list[int]:
        return self._set.matching(utf8(name))


class PathSet:
    """Globs over a path from the repository's root: `*` stays in one segment, and `**` is one or more segments."""

    def __init__(self, globs: Sequence[str], ignore_case: bool = False) -> None:
        self._ignore_case = ignore_case
        self._set = RegexSet([self._source(self._canonical(glob)) for glob in globs])

    def match(self, path: str) -> list[int]:
        path = self._canonical(path)
        found = self._set.matching(utf8(path))
        if "\\" in path:
            # A separator on Windows and a plain character elsewhere, so either reading counts.
            return list({*found, *self._set.matching(utf8(path.replace("\\", "/")))})
        return found

    def _canonical(self, text: str) -> str:
        if text.isascii():
            return text.lower() if self._ignore_case else text
        from ..text.folding import lower, nfc

        # Lower-casing picks one of two sigmas by position, which a `*` would disturb.
        return nfc(lower(text).replace("ς", "σ") if self._ignore_case else text)

    @staticmethod
    def _source(glob: str) -> str:
        segments = (".+" if segment == "**" else _with_stars(segment, "[^/]*") for segment in glob.split("/"))
        return rf"\A{'/'.join(segments)}\z"
