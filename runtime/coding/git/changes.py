"""The paths that a turn or a pull request changed.

HEAD's reflog tells what a turn committed from what it only pulled or checked out.
"""

import os
import re
import shutil
import tempfile

from .marks import TurnMark, git_folder, reflog_path
from .repository import Git, GitError

# Looking into a submodule's work tree would run Git there, under that repository's config.
_LISTING = ("-z", "--no-renames", "--ignore-submodules=dirty")
# A commit, then the commits that it is compared with.
Comparison = tuple[str, ...]
# The commits before and after a path's change. An empty `before` is the empty tree, an empty `after` the work tree.
Ends = tuple[str, str]

_ENTRY = re.compile(r"^([0-9a-f]{40,64}) ([0-9a-f]{40,64}) [^\t\n]*> (\d{1,18}) [-+]\d+(?:\t(.*))?$", re.MULTILINE)
# A rebase's picks only replay commits, but what follows a conflict holds new work.
_MAKES_A_COMMIT = re.compile(r"(commit( \([a-z -]+\))?|cherry-pick|revert|am|[^:]* \(continue\)):")
_LEAVES = "checkout: moving from "
_DIFF_STEPS = ("diff-tree", "--stdin", "-r", "-z", "-c", "--raw", "--root", "--always", "--no-renames", "--no-abbrev")
_ABSENT = b"000000"
_GUESSED = "HEAD's reflog does not cover this turn, so any commit that the turn has already pushed went unchecked"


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
    if mark and (start := TurnMark.parse(mark)):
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


def committed_since(git: Git, mark: TurnMark, head: str, notices: list[str]) -> dict[bytes, Ends]:
    """The paths that local commits changed, less those whose change has since been undone."""
    entries = _entries_since(git, mark)
    branches = _steps_by_branch(entries)
    first, last = (_commit(entries[0][0]), entries[-1][1]) if entries else (head, head)
    if head and (first != mark.head or last != head):
        branches[""] = _recent_unpushed(git, mark, head) + branches.get("", [])
        notices.append(_GUESSED)
    by_tip: dict[tuple[str, bool], list[Comparison]] = {}
    for branch, steps in branches.items():
        tip = git.commit(f"refs/heads/{branch}") if branch else head
        by_tip.setdefault((tip or head, bool(tip)), []).extend(steps)
    order = {new: position for position, (_, new, _) in enumerate(entries)}
    changed: dict[bytes, Ends] = {}
    for (tip, is_own), steps in by_tip.items():
        if tip and steps:
            steps.sort(key=lambda step: order.get(step[0], -1))
            for path, before in _surviving(git, steps, tip, is_own).items():
                changed.setdefault(path, (before, "" if tip == head else tip))
    return changed


def _commit(name: str) -> str:
    return name if name.strip("0") else ""


def _entries_since(git: Git, mark: TurnMark) -> list[tuple[str, str, str]]:
    """HEAD's old and new commit, and the reason, for each move."""
    try:
        path = reflog_path(git_folder(git.top))
        if not os.path.isfile(path):
            return []
        with open(path, "rb") as file:
            file.seek(max(mark.size - len(mark.tail), 0))
            found = file.read(len(mark.tail)) == mark.tail
            if not found:  # older entries have expired
                file.seek(0)
            log = file.read()
    except OSError:
        return []
    if not found:
        _, tail, log = log.rpartition(mark.tail)
        found = bool(tail)
    entries = _ENTRY.findall(os.fsdecode(log))
    return [(old, new, reason) for old, new, time, reason in entries if found or int(time) >= mark.time]


def _steps_by_branch(entries: list[tuple[str, str, str]]) -> dict[str, list[Comparison]]:
    """Under the name of the branch that HEAD then left, or under an empty name if it has not."""
    branches: dict[str, list[Comparison]] = {}
    for old, new, reason in entries:
        if reason.startswith(_LEAVES) and "" in branches:
            steps = branches.pop("")
            branches.setdefault(reason.removeprefix(_LEAVES).partition(" ")[0], []).extend(steps)
        elif _MAKES_A_COMMIT.match(reason):
            # Against `old`, an amendment shows only what it adds. A merge shows what neither parent had.
            alone = reason.startswith("commit (merge)") or not _commit(old)
            branches.setdefault("", []).append((new,) if alone else (new, old))
    return branches


def _recent_unpushed(git: Git, mark: TurnMark, head: str) -> list[Comparison]:
    known = [mark.head] if mark.head else []
    since = f"--max-age={mark.time}"
    listed = git.text("rev-list", "--reverse", "--ignore-missing", since, head, "--not", "--remotes", *known, "--")
    return [(commit,) for commit in listed.split()]


def _surviving(git: Git, steps: list[Comparison], tip: str, is_own: bool) -> dict[bytes, str]:
    """Each path that `tip` still has changed, with the commit before its first change.

    Where the steps' own branch is gone, `tip` is HEAD, and has their change only if it has what they wrote.
    """
    parents = _first_parents(git, steps)
    originals: dict[bytes, tuple[str, bytes]] = {}
    written: dict[bytes, bytes] = {}
    commit = ""
    given = "".join(f"{' '.join(step)}\n" for step in steps)
    fields = iter(git.fields(*_DIFF_STEPS, "--ignore-submodules=dirty", given=given))
    for field in fields:
        if not field.startswith(b":"):
            commit = field.decode()
            continue
        # A mode for each parent and for the result, then their ids in the same order, then a status.
        words, path = field.lstrip(b":").split(), next(fields)
        sides = len(words) // 2
        originals.setdefault(path, (parents.get(commit, ""), _state(words[0], words[sides])))
        written[path] = _state(words[sides - 1], words[-2])
    now = {}
    for field in git.fields("ls-tree", "-r", "-z", tip) if originals else []:
        entry, _, path = field.partition(b"\t")
        if path in originals:
            mode, _, name = entry.split()
            now[path] = _state(mode, name)
    return {
        path: before
        for path, (before, original) in originals.items()
        if now.get(path, b"") != original and (is_own or now.get(path, b"") == written[path])
    }


def _first_parents(git: Git, steps: list[Comparison]) -> dict[str, str]:
    alone = [step[0] for step in steps if len(step) == 1]
    listed = git.text("rev-list", "--no-walk", "--parents", *alone, "--").splitlines() if alone else []
    return {step[0]: step[1] for step in [*map(str.split, listed), *steps] if len(step) > 1}


def _state(mode: bytes, name: bytes) -> bytes:
    return b"" if mode == _ABSENT else mode + name
