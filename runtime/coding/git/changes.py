"""The paths that a turn or a pull request changed."""

from __future__ import annotations

import os
import shutil
import tempfile

from .commits import Ends, committed_since
from .marks import Mark, git_folder
from .repository import Git, GitError

# Looking into a submodule's work tree would run Git there, under that repository's config.
_LISTING = ("-z", "--no-renames", "--ignore-submodules=dirty")


class Change:
    """`ends` has, for each path from the policy's root, the commits to compare; or None if Git does not track it."""

    def __init__(self, git: Git, ends: dict[bytes, Ends | None]) -> None:
        self.git = git
        # Git lists a repository inside this one as a folder, with a final slash.
        self.ends = {
            path[len(git.prefix) :].rstrip(b"/").decode(errors="surrogateescape"): ends[path]
            for path in sorted(ends)
            if path.startswith(git.prefix)
        }
        self.paths = list(self.ends)

    def from_top(self, path: str) -> str:
        """A changed path as Git and the file functions take it."""
        return os.fsdecode(self.git.prefix + path.encode(errors="surrogateescape"))


def turn_change(root: str, mark: str | None, notices: list[str]) -> Change:
    """What is uncommitted, and what was committed here since `mark`. Raises `GitError`."""
    git = Git(root)
    head = git.commit("HEAD")
    uncommitted = (head, "")
    ends: dict[bytes, Ends | None] = {}
    for field in _status(git):
        ends[field[3:]] = None if field.startswith(b"??") else uncommitted
    if mark and (start := Mark.parse(mark)):
        for path, (before, after) in committed_since(git, start, head, notices).items():
            if path not in ends or (ends[path] and not after):
                ends[path] = (before, after)
    return Change(git, ends)


def _status(git: Git) -> list[bytes]:
    """Two letters, a space and a path for each change, less those that an unfinished merge has only brought in."""
    fields = git.fields("status", "--porcelain=v1", "--untracked-files=all", *_LISTING)
    if not os.path.isfile(os.path.join(git_folder(git.top), "MERGE_HEAD")):
        return fields
    not_theirs = set(git.fields("diff-index", "--cached", "--name-only", *_LISTING, "MERGE_HEAD", "--"))
    return [field for field in fields if field[1:2] != b" " or field[3:] in not_theirs]


def change_between(root: str, base: str, head: str | None) -> tuple[Change, str]:
    """What `head`, or else the work tree, changed since it parted from `base`; and that merge base."""
    git = Git(root)
    commits = []
    for revision in (base, "HEAD" if head is None else head):
        commits.append(git.commit(revision))
        if not commits[-1]:
            raise GitError(f"`{revision}` names no commit in this repository")
    if not (fork := git.text("merge-base", *commits)):
        raise GitError(f"`{base}` and `{head or 'HEAD'}` have no merge base; in a shallow clone, fetch more history")
    ends: dict[bytes, Ends | None]
    if head is None:
        ends = dict.fromkeys(_differing_from(git, fork), (fork, ""))
        ends |= dict.fromkeys(git.fields("ls-files", "--others", "--exclude-standard", "-z"))
    else:
        paths = git.fields("diff-tree", "-r", "--name-only", *_LISTING, fork, commits[1], "--")
        ends = dict.fromkeys(paths, (fork, commits[1]))
    return Change(git, ends), fork


def _differing_from(git: Git, commit: str) -> list[bytes]:
    """`git diff` locks and rewrites the index even when told to take no locks, so it is given a copy."""
    try:
        with tempfile.TemporaryDirectory(prefix="otari-") as folder:
            index, copy = os.path.join(git_folder(git.top), "index"), os.path.join(folder, "index")
            if os.path.exists(index):
                shutil.copy2(index, copy)
            return git.fields(
                "diff", "--name-only", "--no-ext-diff", "--no-textconv", *_LISTING, commit, "--", index=copy
            )
    except OSError as error:
        raise GitError(f"Git's index could not be copied: {error.strerror}") from None
