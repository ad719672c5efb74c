"""What `echo`, `printf` and the like write, since a shell may read it next."""

from .command import plain_word
from .escapes import unescape
from .expansion import Headroom

STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_LOOKUPS = (["command", "-v"], ["type", "-p"], ["type", "-P"], ["which"])


def output_of(
    program: str, words: list[str], stdin: str | None, files: dict[str, str], headroom: Headroom
) -> str | None:
    """The command's standard output, where the text alone decides it."""
    if program == "echo":
        return _echo(words[1:])
    if program == "printf":
        return printf(words[2:] if words[1:2] == ["--"] else words[1:], headroom)
    if program == "tee":
        headroom.spend(len(stdin or "") // 8)
        return stdin
    if program == "cat":
        sources = [stdin if name in STANDARD_INPUT else files.get(plain_word(name)) for name in words[1:] or ["-"]]
        known = [source for source in sources if source is not None]
        headroom.spend(sum(map(len, known)) // 8)
        return "".join(known) if known else None
    # The folder of a program does not matter to a phrase, so its name stands in for its path.
    if len(words) > 1 and [program, *words[1:-1]] in _LOOKUPS:
        return words[-1] + "\n"
    return None


def _echo(arguments: list[str]) -> str:
    count = 0
    while count < len(arguments) and arguments[count].rstrip("neE") == "-" != arguments[count]:
        count += 1
    flags, text = "".join(arguments[:count]), " ".join(arguments[count:])
    return (unescape(text, echo=True) if "e" in flags else text) + ("" if "n" in flags else "\n")


def printf(arguments: list[str], headroom: Headroom) -> str | None:
    if not arguments or arguments[0] == "-v":
        return None
    chunks = arguments[0].replace("%%", "\\045").split("%")
    values = arguments[:0:-1]
    pieces = []
    while True:
        pieces.append(unescape(chunks[0]))
        for chunk in chunks[1:]:
            directive = chunk.lstrip("-+ #.0123456789")
            value = values.pop() if values else ""
            if directive.startswith("b"):
                value = unescape(value, echo=True)
            pieces += [quote(value) if directive.startswith("q") else value, unescape(directive[1:])]
        if not values or len(chunks) == 1:
            return "".join(pieces)
        headroom.spend(len(arguments[0]))


def quote(word: str) -> str:
    """The word as shell text."""
    return word if word.isalnum() else "'" + word.replace("'", "'\\''") + "'"
