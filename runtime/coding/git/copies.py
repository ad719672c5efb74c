"""Finds the changed files that are copies of a file which the policy forbids reading.

A judge is not shown `.env`. After `cp .env backup.txt` or `git mv .env old.txt` it must not be shown that file either.
"""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from .changes import Change

_FILES_AT_ONCE = 200


class _Version(NamedTuple):
    """A file's content at some point. `blob` is Git's id for it, or empty for the one in the work tree."""

    path: str
    size: int
    blob: str


def copies_of_withheld(change: Change, is_withheld: Callable[[str], object]) -> set[str]:
    git = change.git
    # Ignored files are listed too, since secrets usually are.
    names = [name for name in git.fields("ls-files", "-z", "--cached", "--others") if name.startswith(git.prefix)]
    paths = {name[len(git.prefix) :].decode(errors="surrogateescape") for name in names}.union(change.paths)
    withheld = {path for path in paths if is_withheld(path)}
    originals = list(_versions(change, withheld))
    sizes = {version.size for version in originals} - {0}
    if not sizes:
        return set()
    suspects = [version for version in _versions(change, set(change.paths) - withheld) if version.size in sizes]
    sizes = {version.size for version in suspects}
    algorithm = git.text("rev-parse", "--show-object-format")
    blobs = {_blob(change, version, algorithm) for version in originals if version.size in sizes} - {""}
    return {version.path for version in suspects if _blob(change, version, algorithm) in blobs}


def _versions(change: Change, paths: set[str]) -> Iterator[_Version]:
    """Each file as it is now, and at both ends of its change."""
    by_commit: dict[str, list[str]] = {}
    for path in paths:
        with suppress(OSError):
            status = os.lstat(os.path.join(change.git.top, change.from_top(path)))
            if stat.S_ISREG(status.st_mode):
                yield _Version(path, status.st_size, "")
        for commit in filter(None, change.ends.get(path) or ()):
            by_commit.setdefault(commit, []).append(change.from_top(path))
    for commit, names in by_commit.items():
        for start in range(0, len(names), _FILES_AT_ONCE):
            for field in change.git.fields("ls-tree", "-z", "-l", commit, "--", *names[start : start + _FILES_AT_ONCE]):
                entry, _, name = field.partition(b"\t")
                _, _, blob, size = entry.decode().split()
                if size.isdecimal():
                    yield _Version(name[len(change.git.prefix) :].decode(errors="surrogateescape"), int(size), blob)


def _blob(change: Change, version: _Version, algorithm: str) -> str:
    """Empty for a file that cannot be read."""
    if version.blob:
        return version.blob
    try:
        with open(os.path.join(change.git.top, change.from_top(version.path)), "rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.new(algorithm, b"blob %d\0" % version.size)).hexdigest()
    except OSError:
        return ""
