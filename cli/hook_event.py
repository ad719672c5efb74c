"""`otari hook`, as a harness calls it: a payload on standard input, and a reply in the exit code and the output."""

from __future__ import annotations

import gc
import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_SWITCHES = ("--repo-only", "--judge-dry-run")
# The last four are for reporting to a gateway, which the original CLI's entries may name and which is not built.
_WITH_VALUE = ("--harness", "--max-judges", "--judge-cli", "--judge-model", "--api-key", "--url", "--config", "-c")


def answer(arguments: list[str]) -> NoReturn:
    """Exits 2 only for a rule that blocks. Any fault of ours is shown to the person and blocks nothing."""
    gc.disable()  # collecting during imports costs a millisecond, and the process is short
    try:
        from ..runtime.hook.dispatch import handle

        flags, notices = _parse(arguments)
        code, out, err = handle(sys.stdin.buffer.read() if sys.stdin else b"", flags, notices)
    except Exception as fault:
        err = f"otari hook: no rule was checked, because of a fault in the hook itself: {fault!a:.300}"
        code, out = 0, json.dumps({"systemMessage": err})
    for stream, text in ((sys.stdout, out), (sys.stderr, err)):
        if text and stream is not None:
            # Harnesses read UTF-8, whatever the locale.
            stream.buffer.write(text.encode(errors="backslashreplace") + b"\n")
            stream.flush()
    if "threading" not in sys.modules:
        os._exit(code)  # nothing was started that needs stopping, and an orderly exit costs a tenth of the whole run
    sys.exit(code)


def _parse(arguments: list[str]) -> tuple[dict[str, str | bool], list[str]]:
    flags: dict[str, str | bool] = {}
    notices = []
    rest = iter(arguments)
    for argument in rest:
        name, equals, value = argument.partition("=")
        key = name.lstrip("-").replace("-", "_")
        if argument in _SWITCHES:
            flags[key] = True
        elif name not in _WITH_VALUE:
            notices.append(f"`{name}` is not an option of `otari hook`, and was ignored")
        elif equals or (value := next(rest, "")):
            flags[key] = value
        else:
            notices.append(f"`{name}` needs a value, and was ignored")
    return flags, notices
