"""The passes that look at the repository: verifier scripts, and globs that match none of its files."""

from __future__ import annotations

import os
import stat
import subprocess
from collections.abc import Iterator

from ...vm.globs import PathSet
from .. import catalogue
from ..diagnostics import Diagnostic, quote
from ..discovery import FOLDER, home_folder, is_within
from ..ir import ChangeGate, Policy, VerifierGate
from .globs import is_dead, shallower_twins

_GIT_SECONDS = 10
# A repository's own config can name a file-system monitor, which is a program that Git would start.
_LIST_FILES = ("git", "-c", "core.fsmonitor=false", "ls-files", "--cached", "--others", "--exclude-standard", "-z")


def unusable_verifiers(policy: Policy, root: str) -> Iterator[Diagnostic]:
    for gate in policy.gates:
        if not isinstance(gate, VerifierGate) or not (script := gate.verifier.value):
            continue
        if fault := script_fault(script, root, user=gate.user):
            message = f"the verifier {quote(script)} {fault[0]}"
            yield catalogue.UNUSABLE_VERIFIER.at(gate.verifier.span, message, fault[1], gate)


def script_fault(script: str, root: str, *, user: bool) -> tuple[str, str] | None:
    """Why the script cannot be run, and what to do about it. It is only inspected."""
    base = home_folder() if user else os.path.realpath(root)
    path = os.path.join(base, script)
    if user and not is_within(os.path.normpath(path), os.path.join(base, FOLDER, "verifiers")):
        return f"is outside `~/{FOLDER}/verifiers/`", f"move it there, and name it `{FOLDER}/verifiers/NAME`"
    try:
        if not user and not is_within(os.path.realpath(path), base):
            return "is outside the repository", "keep the script, and whatever it links to, inside the repository"
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        if " " in script:
            return "does not exist", "the whole text is the file's name, so put any arguments inside a script"
        return "does not exist", f"create it, or correct its path from {'the home folder' if user else 'the root'}"
    except (OSError, ValueError) as error:
        return (
            f"cannot be inspected: {getattr(error, 'strerror', None) or 'its name is not valid here'}",
            "check its path",
        )
    if not stat.S_ISREG(status.st_mode):
        return "is not a regular file", "name the script itself"
    if not os.access(path, os.X_OK):
        return "is not executable", "run `chmod +x` on it"
    if user and hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        return "can be changed by other users", "own it yourself, and run `chmod go-w` on it"
    return None


def globs_without_files(policy: Policy, root: str) -> Iterator[Diagnostic]:
    # The user's gates serve every repository, and a mapping's belong to none.
    gates = [gate for gate in policy.gates if isinstance(gate, ChangeGate) and not gate.user and gate.span.line]
    globs = {glob.value for gate in gates for glob in gate.when_changed if not is_dead(glob.value)}
    if not globs or (files := _list_files(root)) is None:
        return
    unmatched = _unmatched(sorted(globs), files)
    for gate in gates:
        written = {glob.value for glob in gate.when_changed}
        families = {glob: written.intersection(shallower_twins(glob)) for glob in written}
        twins = set().union(*families.values())
        for glob in gate.when_changed:
            if glob.value in unmatched and glob.value not in twins and families[glob.value] <= unmatched:
                message = f"the glob {quote(glob.value)} matches no file in the repository"
                help = "correct it, or accept the warning if such files are still to come"
                yield catalogue.GLOB_MATCHES_NO_FILE.at(glob.span, message, help, gate)


def _unmatched(globs: list[str], files: list[str]) -> set[str]:
    matcher = PathSet(globs)
    matched: set[int] = set()
    for file in files:
        matched.update(matcher.match(file))
        if len(matched) == len(globs):
            break
    return {glob for index, glob in enumerate(globs) if index not in matched}


def _list_files(root: str) -> list[str] | None:
    try:
        listing = subprocess.run(
            _LIST_FILES, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return [name.decode(errors="surrogateescape") for name in listing.stdout.split(b"\0") if name]
