"""Notes where a repository stands when a turn begins, so that Stop can tell which commits the turn made.

A mark is taken on the hook's light path, so it reads Git's files and starts no process.
"""

from __future__ import annotations

import os
import time

from ....compiler.sources.discovery import git_root

# Enough of the reflog's end to know the place again.
_TAIL_BYTES = 256


class TurnMark:
    """`head` is empty before the first commit. `size` and `tail` are the length and the end of HEAD's reflog."""

    __slots__ = ("head", "size", "tail", "time")

    def __init__(self, time: int, head: str, size: int, tail: bytes) -> None:
        self.time = time
        self.head = head
        self.size = size
        self.tail = tail

    def __str__(self) -> str:
        return f"{self.time}:{self.head}:{self.size}:{self.tail.hex()}"

    @classmethod
    def parse(cls, text: str) -> TurnMark | None:
        try:
            moment, head, size, tail = text.split(":")
            return cls(int(moment), bytes.fromhex(head).hex(), int(size), bytes.fromhex(tail))
        except ValueError:
            return None


def turn_mark(root: str) -> str:
    mark = TurnMark(int(time.time()), "", 0, b"")
    try:
        if top := work_tree(root):
            folder = git_folder(top)
            mark.head = _head(folder)
            with open(reflog_path(folder), "rb", opener=_without_waiting) as log:
                size = log.seek(0, os.SEEK_END)
                log.seek(max(size - _TAIL_BYTES, 0))
                mark.size, mark.tail = size, log.read(min(size, _TAIL_BYTES))
    except (OSError, ValueError):
        pass
    return str(mark)


def work_tree(start: str) -> str | None:
    return git_root(os.path.realpath(start))


def git_folder(top: str) -> str:
    """In a linked worktree or a submodule, `.git` is a file that names the folder."""
    path = os.path.join(top, ".git")
    return path if os.path.isdir(path) else os.path.join(top, _text(path).removeprefix("gitdir: "))


def reflog_path(folder: str) -> str:
    return os.path.join(folder, "logs", "HEAD")


def _head(folder: str) -> str:
    head = _text(os.path.join(folder, "HEAD"))
    if head.startswith("ref: "):
        name = head.removeprefix("ref: ")
        common = os.path.join(folder, _text(os.path.join(folder, "commondir")))
        head = _text(os.path.join(common, name))
        if not head:
            before, found, _ = f"{_text(os.path.join(common, 'packed-refs'))}\n".partition(f" {name}\n")
            head = before.rpartition("\n")[2] if found else ""
    return "" if head.strip("0123456789abcdef") else head


def _text(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.read().strip())


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
