"""Decides a repository's gates on a change between two revisions, such as a pull request."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass

from ...vm.model import JUDGE_GATE, PATH_GATE, VERIFIER_GATE
from ...vm.outcome import GateResult
from ...vm.program import Program
from .delegates.options import JudgeOptions
from .delegates.verifiers import script_path
from .git.changes import change_between
from .stop import evaluate

TYPES = (PATH_GATE.name, VERIFIER_GATE.name, JUDGE_GATE.name)
CANNOT_RUN = "cannot_run"
_NEEDS_A_TREE = "a verifier looks at the working tree, which need not be at the commit that --head names"


@dataclass
class Review:
    """`results` has the gates of the chosen types, and `need_commands` the ids of those that no change can decide.

    `prefix` leads from Git's root to the policy's, from which `paths` are given.
    """

    merge_base: str
    prefix: str
    paths: list[str]
    results: list[GateResult]
    need_commands: list[str]
    notices: list[str]

    def not_passing(self, required: bool) -> list[GateResult]:
        missed = [result for result in self.results if not result.passed and result.outcome != CANNOT_RUN]
        return [result for result in missed if result.gate.required == required]


def review_change(
    program: Program,
    root: str,
    scripts_root: str,
    base: str,
    head: str | None,
    types: Collection[str],
    options: JudgeOptions,
) -> Review:
    """Verifiers are taken from `scripts_root` and run in `root`. Raises `GitError`."""
    change, merge_base = change_between(root, base, head)
    notices: list[str] = []
    calls = [kind for kind in (JUDGE_GATE, VERIFIER_GATE) if kind.name in types]
    if head is not None and VERIFIER_GATE in calls:
        calls.remove(VERIFIER_GATE)
    found = evaluate(
        program, root, change, options, lambda _, gate: script_path(gate, scripts_root), notices, None, calls
    )
    by_index = {result.index: result for result in found}
    results = []
    for index, gate in enumerate(program.gates):
        result = by_index.get(index) or GateResult(index, gate, "not_applicable", [], "", False)
        if head is not None and gate.kind is VERIFIER_GATE and result.outcome == "not_run":
            result = GateResult(index, gate, CANNOT_RUN, result.touches, _NEEDS_A_TREE, False)
        if gate.type in types:
            results.append(result)
    need_commands = [gate.id for gate in program.gates if gate.type not in TYPES] if set(TYPES) <= set(types) else []
    return Review(merge_base, os.fsdecode(change.git.prefix), change.paths, results, need_commands, notices)
