"""Verifier gates: which file may run, and what its exit code means."""

from __future__ import annotations

import os

from ....vm.match.spellings import native
from ....vm.outcome import Answer
from ....vm.program import Gate
from .processes import Processes

_OUTPUT_BYTES = 65_536


def script_path(gate: Gate, root: str) -> str | Answer:
    """The script, if it lies where it may. `validate` explains these rules; here they are only enforced."""
    base = os.path.realpath(os.path.expanduser("~") if gate.user else root)
    path = os.path.normpath(os.path.join(base, native(gate.verifier)))
    if gate.user and not path.startswith(os.path.join(base, ".otari", "verifiers", "")):
        return _refusal(gate, "is outside `~/.otari/verifiers/`")
    try:
        if not gate.user and not os.path.realpath(path).startswith(os.path.join(base, "")):
            return _refusal(gate, "is outside the repository")
        status = os.stat(path)
    except (OSError, ValueError):
        return _refusal(gate, "does not exist")
    if not os.path.isfile(path) or not os.access(path, os.X_OK):
        return _refusal(gate, "is not an executable file")
    if gate.user and hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        return _refusal(gate, "can be changed by other users")
    return path


def run_script(gate: Gate, path: str, root: str, processes: Processes, seconds: float) -> Answer:
    try:
        finished = processes.run([path], root, seconds, _OUTPUT_BYTES, environment={**os.environ, "PWD": root})
    except OSError as error:
        return _refusal(gate, f"could not start ({error.strerror}): check its `#!` line")
    if finished.code not in (0, 1):
        return _refusal(gate, finished.failure(seconds))
    said = finished.output if finished.code == 0 or finished.output.strip() else finished.errors
    return Answer("fail" if finished.code else "pass", said.decode(errors="replace"))


def _refusal(gate: Gate, fault: str) -> Answer:
    return Answer("error", f"the verifier `{gate.verifier}` {fault}")
