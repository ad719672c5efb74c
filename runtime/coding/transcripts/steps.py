"""The commands and edits that a recorded tool call asks for."""

from __future__ import annotations

import os
import re
import shlex

from ....vm import limits
from ..harnesses.codex_syntax import patch_targets, unescaped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .records import ToolCall

    # ("command", text) or ("edit", path)
    Step = tuple[str, str]

EDIT_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit", "apply_patch")
CODE_MODE_TOOLS = ("exec", "code_mode_exec")
_SHELL_TOOLS = ("Bash", "PowerShell", "shell", "shell_command", "local_shell", "exec_command", "container.exec")

_SCRIPT_TOKEN = r"""(?s)//[^\n]*+|/\*.*?(?:\*/|\Z)|(["'`])((?:(?!\1)[^\\]|\\.)*+)\1?|[\w$]++|=>|\S"""
# After one of these, a call may not have run or its failure may be caught. `/` may open a regex that holds quotes.
_UNCERTAIN = {"if", "for", "while", "switch", "try", "function", "class", "return", "exit", "=>", "?", "&", "|", "/"}


def steps_of(call: ToolCall) -> list[Step]:
    """In the order in which they happen. A path is joined to the call's working folder, where that is known."""
    fields = call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
    folder = os.path.join(call.cwd, _first(fields, "workdir", "working_directory"))
    if call.name == "apply_patch":
        return _patch_edits(_first(fields, "input", "patch", "command"), folder)
    if call.name in EDIT_TOOLS:
        path = _first(fields, "file_path", "notebook_path")
        return [("edit", os.path.join(folder, path))] if path else []
    if call.name in CODE_MODE_TOOLS:
        script = _first(fields, "input", "code", "command", "cmd")
        is_script = "(" in script or script.lstrip().startswith(("//", "/*"))
        return list(_script_steps(script, folder)) if is_script else _shell_steps(script, folder)
    if call.name in _SHELL_TOOLS:
        return _shell_steps(fields.get("command") or fields.get("cmd"), folder)
    return []


def _first(fields: dict[str, object], *keys: str) -> str:
    for key in keys:
        if isinstance(value := fields.get(key), str):
            return value
    return ""


def _shell_steps(command: object, folder: str) -> list[Step]:
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        text, unquoted = shlex.join(command), "\n".join(command)
    elif isinstance(command, str):
        text = unquoted = command
    else:
        return []
    steps = [("command", text)] if 0 < len(text) <= limits.COMMAND_BYTES else []
    # The edits go last: a command in the same text may have run before the patch.
    return steps + _patch_edits(unquoted, folder) if "apply_patch" in text or "applypatch" in text else steps


def _patch_edits(text: str, folder: str) -> list[Step]:
    return [("edit", os.path.join(folder, path)) for path in patch_targets(text)]


def _script_steps(script: str, folder: str) -> Iterator[Step]:
    """Code Mode's JavaScript. A command counts only as a whole literal, given to a shell tool before any branch."""
    last_patch = script.rfind("apply_patch")
    edits: list[Step] = []
    recent = [""] * 3
    certain, depth, command = True, 0, None
    for found in re.finditer(_SCRIPT_TOKEN, script):
        token, literal = found[0], None
        if token.startswith(("//", "/*")):
            continue
        if command is not None and token in (",", "}"):
            yield from _shell_steps(command, folder)
        command = None
        if found[1]:
            token = literal = unescaped(found[2])
            if last_patch >= 0:
                edits += _patch_edits(literal, folder)
            is_whole = found[1] != "`" or "${" not in found[2]
            if certain and is_whole and depth == 1 and recent[1] in ("cmd", "command") and recent[2] == ":":
                command = literal
        elif token in _UNCERTAIN:
            certain = False
        elif token == "{" and (depth or (recent[1] in _SHELL_TOOLS and recent[2] == "(")):
            depth += 1
        elif token == "}" and depth:
            depth -= 1
        if found.end() > last_patch:
            yield from edits
            edits = []
        recent = [*recent[1:], token]
    yield from edits
