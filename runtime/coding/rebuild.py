"""Compiles the hook's policy so that a file which does not load turns off neither the others nor its own old rules."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ...compiler.codegen.lower import lower
from ...compiler.diagnostics import catalogue
from ...compiler.loading import LoadedFile, load_bytes
from ...compiler.pipeline import Validation, validate_loaded
from ...compiler.sources.discovery import SourceFile
from ...vm.program import Program
from ..files import name_for, state_folder, write_private

if TYPE_CHECKING:
    from .cache import Contents


def rebuild(contents: Contents, root: str) -> tuple[Program, list[str], list[str]]:
    """The program, what in it has no effect, and a sentence for each file that does not load."""
    last_good = {file: _last_good(file, root) for file, _ in contents}
    current = {file: _load(file, data, last_good[file]) for file, data in contents if isinstance(data, bytes)}

    def analysed(chosen: dict[SourceFile, LoadedFile], notices: bool = False) -> Validation:
        files = [chosen[file] for file, _ in contents if file in chosen]
        return validate_loaded(files, root, warnings=False, notices=notices)

    chosen, faults = current, []
    if len(current) < len(contents) or not (analysis := analysed(chosen, notices=True)).loads:
        chosen = {}
        # Where two files clash, the fault is laid on the repository's before the user's, and then on one that changed.
        for file, data in sorted(contents, key=lambda item: (not item[0].user, item[1] != last_good[item[0]])):
            if isinstance(data, OSError):
                cause = f"it cannot be read: {data.strerror}"
            elif (trial := analysed(chosen | {file: current[file]})).loads:
                chosen[file] = current[file]
                continue
            else:
                cause = next(str(finding) for finding in trial.diagnostics if finding.stops_loading)
            old = last_good[file]
            if old is not None and analysed(chosen | {file: (earlier := _load(file, old))}).loads:
                chosen[file] = earlier
            state = "its last good version stays in force" if file in chosen else "its rules are not checked"
            faults.append(f"`{file.name}` does not load, so {state} ({cause}). Run `otari guardrails validate`.")
        analysis = analysed(chosen, notices=True)
    for file, data in contents:
        if isinstance(data, bytes) and chosen.get(file) is current[file] and data != last_good[file]:
            with suppress(OSError):
                write_private(_record(file, root), data)
    # Whether a script can run is not in the sources, so it is not cached. Stop reports it.
    lints = [finding.notice for finding in analysis.notices if finding.code != catalogue.UNUSABLE_VERIFIER.name]
    return lower(analysis.policy), lints, faults


def _load(file: SourceFile, data: bytes, last_good: bytes | None = None) -> LoadedFile:
    loaded = load_bytes(data, file.name, user=file.user)
    if last_good is None or not loaded.diagnostics:
        return loaded
    before = _load(file, last_good).rules
    return loaded.replacing(len(before.checks) + len(before.gates))


def _record(file: SourceFile, root: str) -> str:
    return os.path.join(state_folder(), "last-good", name_for("" if file.user else root, file.name))


def _last_good(file: SourceFile, root: str) -> bytes | None:
    try:
        return Path(_record(file, root)).read_bytes()
    except OSError:
        return None
