"""The text of a change, as a judge reads it.

A judge is not shown `.env` if the policy forbids reading it. After `cp .env backup.txt` or `git mv .env old.txt` it
must not be shown that file either, so copies are looked for.
"""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from ....vm.limits import MIB
from .changes import Change

DIFF_CHARACTERS = 60_000
FILE_CHARACTERS = 10_000
_FILES_AT_ONCE = 50
# --text, because `.gitattributes` could otherwise hide any file from the judge.
_PATCH = ("-p", "--text", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color", "--ignore-submodules=dirty")
_FILES_AT_ONCE = 200


def diff_text(change: Change, first: Sequence[str], is_withheld: Callable[[str], object] | None) -> tuple[str, bool]:
    """The diff, starting with the paths in `first`, and whether any of it was cut. Raises `GitError`."""
    parts, room, cut = [], DIFF_CHARACTERS, False
    withheld = {*filter(is_withheld, change.paths), *copies_of_withheld(change, is_withheld)} if is_withheld else set()
    for section in _sections(change, list(dict.fromkeys([*first, *change.paths])), withheld):
        most = min(room, FILE_CHARACTERS)
        room -= min(len(section), most)
        if len(section) > most:
            section, cut = (
                f"{section[:most]}\n[the rest of {'this file' if room else 'the change'} is left out]\n",
                True,
            )
        parts.append(section)
        if cut and not room:
            break
    return "".join(parts), cut


def _sections(change: Change, paths: list[str], withheld: set[str]) -> Iterator[str]:
    # Git takes a path that was a file and is now a folder for all that lies below it.
    folders = {path[:at] for path in withheld for at, character in enumerate(path) if character == "/"}
    for (hidden, ends), run in groupby(paths, lambda path: (path in withheld or path in folders, change.ends[path])):
        names = [change.from_top(path) for path in run]
        if hidden:
            yield from (f"{_heading(name)}[content left out: the policy forbids reading it]\n" for name in names)
        elif ends is None:
            yield from (_heading(name) + _new_file(os.path.join(change.git.top, name)) for name in names)
        else:
            before = ends[0] or change.git.text("hash-object", "-t", "tree", "--stdin")
            command = ("diff-tree", "-r", *_PATCH, before, ends[1]) if ends[1] else ("diff-index", *_PATCH, before)
            for start in range(0, len(names), _FILES_AT_ONCE):
                yield from _patches(change, command, names[start : start + _FILES_AT_ONCE])


def _patches(change: Change, command: Sequence[str], names: list[str]) -> Iterator[str]:
    finished = change.git.run(*command, "--", *names, most_bytes=MIB)
    if finished.cut and len(names) > 1:  # a large file must not crowd out those after it
        yield from _patches(change, command, names[: len(names) // 2])
        yield from _patches(change, command, names[len(names) // 2 :])
        return
    for section in re.split(r"(?m)^(?=diff --git )", finished.output.decode(errors="replace"))[1:]:
        heading = section.partition("\n@@")[0]
        if "\0" in section:
            yield f"{heading}\n[binary content left out]\n"
        elif re.search(r"(?m)^(new file mode|deleted file mode|index \S+) 120000$", heading):
            yield f"{heading}\n[a link; its target is left out]\n"
        else:
            yield section


def _heading(name: str) -> str:
    shown = os.fsencode(name).decode(errors="replace")
    shown = shown if shown.isprintable() else ascii(shown)
    return f"diff --git a/{shown} b/{shown}\n"


def _new_file(path: str) -> str:
    if os.path.islink(path):
        return "new file\n[a link; its target is left out]\n"
    if not os.path.isfile(path):
        return "[not a regular file]\n"
    try:
        with open(path, "rb") as file:
            data = file.read(4 * FILE_CHARACTERS)
    except OSError as error:
        return f"new file\n[it cannot be read: {error.strerror}]\n"
    if b"\0" in data:
        return "new file\n[binary content left out]\n"
    lines = data.decode(errors="replace").removesuffix("\n").split("\n") if data else []
    return "new file\n" + "".join(f"+{line}\n" for line in lines)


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
