"""Arguments and rendering for the `otari` program."""

import sys


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["hook"] and _is_an_event(arguments[1:]):
        from .hook_event import answer

        answer(arguments[1:])
    from .app import otari
    from .render.terminal import checked_output

    with checked_output():
        otari(prog_name="otari")


def _is_an_event(arguments: list[str]) -> bool:
    """A harness's call is answered without click, whose import costs too much and whose usage errors would block."""
    if arguments[:1] in (["setup"], ["trust"]) or "--help" in arguments or "-h" in arguments:
        return False
    return sys.stdin is None or not sys.stdin.isatty()
