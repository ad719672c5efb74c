"""Plain values to YAML, laid out as a person would. Any YAML reader, 1.1 or 1.2, gets the same values back."""

import json
import re
from collections.abc import Iterator

from .plain import WIDTH, Config, fits_a_block, wrapped

# Each starts with a letter or the like, so none is a number, a date or an indicator.
_PLAIN = re.compile(r"(?:[^\W\d]|[$/]|\.[a-zA-Z])[\w ./*@$=+'()-]*")
_PLAIN_PROSE = re.compile(r"[^\W\d](?:[^:#]|:(?=\S)|(?<=\S)#)*")
_NOT_TEXT = {"y", "n", "yes", "no", "on", "off", "true", "false", "null", ".inf", ".nan"}
_PROSE = ("description", "message", "replacement", "prompt", "rubric", "when")
_LONGEST_PLAIN_KEY = 1000  # YAML wants a `?` before a key of over 1,024 characters


def print_yaml(config: Config) -> str:
    lines: list[str] = []
    for key, value in config.items():
        if key in ("checks", "gates") and value:
            lines += ["", f"{key}:"]
            for position, rule in enumerate(value):
                lines += [*([""] if position else []), *_item(rule, "  ")]
        else:
            lines += _entry(key, value, "")
    return ("\n".join(lines).lstrip("\n") or "{}") + "\n"


def _entry(key: str, value: object, indent: str) -> Iterator[str]:
    head = f"{indent}{_scalar(key)}:"
    if len(head.encode()) > _LONGEST_PLAIN_KEY:
        yield f"{indent}? {_scalar(key)}"
        head = f"{indent}:"
    inner = indent + "  "
    if isinstance(value, dict) and value:
        yield head
        for name, item in value.items():
            yield from _entry(name, item, inner)
    elif isinstance(value, list) and value:
        simple = not any(isinstance(item, dict | list) or "\n" in str(item) for item in value)
        if simple and len(line := f"{head} [{', '.join(map(_scalar, value))}]") <= WIDTH:
            yield line
        else:
            yield head
            for item in value:
                yield from _item(item, inner)
    else:
        yield from _leaf(head, value, inner, prose=key in _PROSE)


def _item(value: object, indent: str) -> list[str]:
    inner = indent + "  "
    if not value or not isinstance(value, dict | list):
        return _leaf(f"{indent}-", value, inner, prose=False)
    if isinstance(value, dict):
        first, *rest = (line for key, item in value.items() for line in _entry(key, item, inner))
    else:
        first, *rest = (line for item in value for line in _item(item, inner))
    return [f"{indent}- {first.removeprefix(inner)}", *rest]


def _leaf(head: str, value: object, inner: str, *, prose: bool) -> list[str]:
    if isinstance(value, str) and fits_a_block(value) and value[0] not in " \n" and not value.endswith("\n\n"):
        body = value.removesuffix("\n")
        chomp = "-" if body == value else ""
        if "\n" in body:
            return [f"{head} |{chomp}", *(line and inner + line for line in body.split("\n"))]
        if prose and (not chomp or len(head) + len(body) >= WIDTH):
            return [f"{head} >{chomp}", *(inner + line for line in wrapped(body, WIDTH - len(inner)))]
        if prose and _PLAIN_PROSE.fullmatch(value) and value.lower() not in _NOT_TEXT:
            return [f"{head} {value}"]
    return [f"{head} {_scalar(value)}"]


def _scalar(value: object) -> str:
    """On one line, and safe between brackets."""
    if isinstance(value, float):
        digits, mark, exponent = repr(value).partition("e")
        return f"{digits}{'' if '.' in digits else '.0'}{mark}{exponent}"
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT and not value.endswith(" "):
        return value
    if value.isprintable() and ("\\" in value or '"' in value):
        return "'" + value.replace("'", "''") + "'"
    return '"' + "".join(map(_escaped, value)) + '"'


def _escaped(character: str) -> str:
    if character.isprintable():
        return f"\\{character}" if character in '"\\' else character
    return json.dumps(character)[1:-1] if character <= "\uffff" else f"\\U{ord(character):08x}"
