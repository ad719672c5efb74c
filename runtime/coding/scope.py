"""Which policies are in force for an event."""

from __future__ import annotations

import os

from ...compiler.sources.discovery import git_root, home_folder, repository_root
from ...vm.match.spellings import forms_within, has_drive, ignores_case, native
from .cache import load_policy
from .git.marks import turn_mark

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .cache import LoadedPolicy
    from .hook.journal import Session


class Scope:
    """The repository in which the agent started, the one it is in now, and any that holds a path it touches."""

    def __init__(self, cwd: str, started_in: str | None, session: Session, include_user: bool) -> None:
        self.cwd = cwd
        self.session = session
        self._include_user = include_user
        self.loaded: dict[tuple[str, bool], LoadedPolicy] = {}
        # The policy files that had rules earlier in this turn, and now have none.
        self.lost: set[str] = set()
        here = repository_root(cwd)
        if session.start is None:
            session.note("start", repository_root(started_in) if started_in else here)
        self.roots = list(dict.fromkeys((here, session.start or here)))
        for root in self.roots:
            self.work_in(root)

    def work_in(self, root: str) -> None:
        if root not in self.session.marks:
            self.session.note("mark", root, turn_mark(root))

    def policy(self, root: str, with_user: bool = True) -> LoadedPolicy:
        key = (root, with_user and self._include_user)
        if key not in self.loaded:
            self.loaded[key] = load_policy(*key)
            self._compare_files(*key)
        return self.loaded[key]

    def _compare_files(self, root: str, with_user: bool) -> None:
        now, before = self.loaded[root, with_user].files_with_rules(), self.session.files.get(root, set())
        self.lost |= {name for name in before - now if with_user or not name.startswith("~")}
        if now - before:
            self.session.note("files", root, "\n".join(sorted(now - before)))

    def policies(self) -> list[LoadedPolicy]:
        """For a command or a check, which belongs to no path. The user's own rules come once."""
        return [self.policy(root, root == self.roots[0]) for root in self.roots]

    def holders(self, path: str) -> Iterator[tuple[LoadedPolicy, list[str], bool]]:
        """Each policy that judges a path, the path's forms from that policy's root, and whether case is ignored."""
        path = native(path)
        path = os.path.expanduser(path) if path.startswith("~/") else path
        readings = dict.fromkeys((path, path.replace("\\", "/")))
        spellings = [each if has_drive(each) else os.path.join(self.cwd, each) for each in readings]
        targets = [form(each) for each in spellings for form in (os.path.normpath, os.path.realpath)]
        owners = [
            root
            for target in dict.fromkeys(targets)
            if os.path.isabs(target) and (root := _repository_of(os.path.dirname(target)))
        ]
        # A linked worktree is a checkout of its own, even where it lies inside another.
        outer = [] if owners and all(map(_is_linked_worktree, owners)) else self.roots
        held = False
        for root in dict.fromkeys((*owners, *outer)):
            ignore_case = ignores_case(root)
            if forms := [form for each in spellings for form in forms_within(root, each, ignore_case)]:
                held = True
                yield self.policy(root), forms, ignore_case
        if not held and self._include_user:
            home = home_folder()
            forms = [
                form
                for base in (home, os.path.abspath(os.sep))
                for each in spellings
                for form in forms_within(base, each)
            ]
            yield self.policy(home), forms, ignores_case(home)


def _repository_of(folder: str) -> str | None:
    root = repository_root(folder)
    has_policy = root != home_folder() and os.path.isdir(os.path.join(root, ".otari"))
    return root if has_policy or git_root(root) else None


def _is_linked_worktree(root: str) -> bool:
    try:
        with open(os.path.join(root, ".git"), "rb") as file:
            return b"/worktrees/" in file.read(4096) and os.path.isdir(os.path.join(root, ".otari"))
    except OSError:
        return False
