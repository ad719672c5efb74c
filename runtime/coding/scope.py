"""Which policies are in force for a step, and what each of them is shown of a command or a path.

A trial has one program in one repository. The hook has the policy of every repository that the agent touches. Both
resolve a path in the same way: from the working folder, through links, and to its forms from the policy's root.
"""

from __future__ import annotations

import os

from ...compiler.sources.discovery import git_root, home_folder, repository_root
from ...vm.match.spellings import SAMPLE_ROOT, forms_within, has_drive, native, readings_of
from ...vm.model import EDIT_TARGET, READ_TARGET
from ...vm.subjects import Evidence
from ..files import ignores_case
from .cache import load_policy
from .git.marks import turn_mark

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from ...vm.model import Moment
    from ...vm.program import Program
    from .cache import LoadedPolicy
    from .hook.journal import Journal


class Scope:
    """One program, for the repositories at `roots`. With no root, the repository is imagined and no file is touched."""

    def __init__(self, program: Program | None, *roots: str, cwd: str = "") -> None:
        self._program = program
        self._on_disk = self._include_user = bool(roots)
        self._resolve = os.path.realpath if roots else os.path.normpath
        self.roots = list(dict.fromkeys(roots)) or [SAMPLE_ROOT]
        self.cwd = cwd or self.roots[0]

    def programs(self) -> list[Program]:
        """For a command or a check, which belongs to no path."""
        return [self._program] if self._program else []

    def evidence(self, moment: Moment, subject: str) -> Iterator[tuple[Program, Evidence, bool]]:
        """Each program that judges a command or a path, what it is shown, and whether only the user's gates count."""
        if moment.has_command:
            for reading in readings_of(subject, self.cwd):
                yield from ((program, Evidence(moment, command=reading), False) for program in self.programs())
            return
        path = native(subject.partition("\0")[0])
        if not path or (moment is READ_TARGET and self._is_folder(path)):
            return
        path = os.path.expanduser(path) if path.startswith("~/") else path
        readings = dict.fromkeys((path, path.replace("\\", "/")))
        spellings = [each if has_drive(each) else os.path.join(self.cwd, each) for each in readings]
        held = False
        for root in self._roots_over(spellings):
            ignore_case = self.ignores_case(root)
            if forms := [form for each in spellings for form in self.forms(root, each, ignore_case)]:
                held = True
                if program := self._program_at(root, moment):
                    yield program, Evidence(moment, paths=forms, ignore_case=ignore_case), False
        if not held and self._include_user and (program := self._program_at(home := home_folder(), moment)):
            bases = (home, os.path.abspath(os.sep))
            forms = [form for base in bases for each in spellings for form in self.forms(base, each)]
            yield program, Evidence(moment, paths=forms, ignore_case=ignores_case(home)), True

    def forms(self, root: str, path: str, ignore_case: bool = False) -> list[str]:
        return forms_within(root, path, ignore_case, self._resolve)

    def ignores_case(self, root: str) -> bool:
        return self._on_disk and ignores_case(root)

    def _is_folder(self, path: str) -> bool:
        return os.path.isdir(os.path.join(self.cwd, path)) if self._on_disk else path.endswith("/")

    def _roots_over(self, spellings: list[str]) -> Iterable[str]:
        return self.roots

    def _program_at(self, root: str, moment: Moment) -> Program | None:
        return self._program


class HookScope(Scope):
    """The repository in which the agent started, the one it is in now, and any that holds a path it touches."""

    def __init__(self, cwd: str, started_in: str | None, journal: Journal, include_user: bool) -> None:
        here = repository_root(cwd)
        if journal.start is None:
            journal.note("start", repository_root(started_in) if started_in else here)
        super().__init__(None, here, journal.start or here, cwd=cwd)
        self.journal = journal
        self._include_user = include_user
        self.loaded: dict[tuple[str, bool], LoadedPolicy] = {}
        # The policy files that had rules earlier in this turn, and now have none.
        self.lost: set[str] = set()
        for root in self.roots:
            self._work_in(root)

    def programs(self) -> list[Program]:
        """The user's own rules come once."""
        return [program for root in self.roots if (program := self.policy(root, root == self.roots[0]).program)]

    def policy(self, root: str, with_user: bool = True) -> LoadedPolicy:
        key = (root, with_user and self._include_user)
        if key not in self.loaded:
            self.loaded[key] = load_policy(*key)
            self._compare_files(*key)
        return self.loaded[key]

    def _compare_files(self, root: str, with_user: bool) -> None:
        now, before = self.loaded[root, with_user].files_with_rules(), self.journal.files.get(root, set())
        self.lost |= {name for name in before - now if with_user or not name.startswith("~")}
        if now - before:
            self.journal.note("files", root, "\n".join(sorted(now - before)))

    def _work_in(self, root: str) -> None:
        if root not in self.journal.marks:
            self.journal.note("mark", root, turn_mark(root))

    def _roots_over(self, spellings: list[str]) -> Iterable[str]:
        targets = [form(each) for each in spellings for form in (os.path.normpath, os.path.realpath)]
        owners = [
            root
            for target in dict.fromkeys(targets)
            if os.path.isabs(target) and (root := _repository_of(os.path.dirname(target)))
        ]
        # A linked worktree is a checkout of its own, even where it lies inside another.
        outer = [] if owners and all(map(_is_linked_worktree, owners)) else self.roots
        return dict.fromkeys((*owners, *outer))

    def _program_at(self, root: str, moment: Moment) -> Program | None:
        policy = self.policy(root)
        if moment is EDIT_TARGET and policy.program is not None:
            self._work_in(policy.root)
        return policy.program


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
