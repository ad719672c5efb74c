"""Bytes to nodes, by the syntax that the file's name calls for. A new syntax is one more entry in `READERS`."""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable

from ...vm import limits
from ...vm.program import is_compiled
from ..diagnostics import catalogue
from ..diagnostics.findings import whole_file
from .json import read_json
from .nodes import Node, Problems, SourceText, Unreadable
from .yaml import read_yaml


def _read_otari(source: SourceText, problems: Problems) -> Node:
    from .otari.statements import read_otari  # only a policy that has such a file pays for the import

    return read_otari(source, problems)


def _read_yaml_or_json(source: SourceText, problems: Problems) -> Node:
    """JSON is meant to be YAML too, but the YAML parser refuses some of it, such as an escaped surrogate pair."""
    try:
        return read_yaml(source, problems)
    except Unreadable as refusal:
        if refusal.diagnostic.code != catalogue.SYNTAX_ERROR.name or not source.text.lstrip().startswith("{"):
            raise
        as_json = Problems()
        try:
            root = read_json(source, as_json)
        except Unreadable:
            raise refusal from None
        problems.found[:] = as_json.found
        return root


READERS: dict[str, Callable[[SourceText, Problems], Node]] = {".json": read_json, ".otari": _read_otari}


def read_nodes(data: bytes, name: str, problems: Problems) -> Node:
    if is_compiled(data):
        message = "this is a compiled policy, which cannot be composed or compiled again"
        raise Unreadable(catalogue.NOT_SOURCE.at(whole_file(name), message, "give it alone, or give its sources"))
    if len(data) > limits.SOURCE_BYTES:
        message = f"the file is over the limit of {limits.SOURCE_BYTES // limits.MIB} MiB"
        raise Unreadable(catalogue.LIMIT_EXCEEDED.at(whole_file(name), message, "split it into several files"))
    reader = READERS.get(os.path.splitext(name)[1].lower(), _read_yaml_or_json)
    return reader(SourceText(name, _decode(data.removeprefix(codecs.BOM_UTF8), name)), problems)


def _decode(data: bytes, name: str) -> str:
    if b"\0" in data[:2]:
        message = "the file is not UTF-8 text: its first character holds a zero byte, as in UTF-16"
        raise Unreadable(catalogue.NOT_UTF8.at(whole_file(name), message, "save it as UTF-8"))
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        offset = len(data[: error.start].decode())
        span = SourceText(name, data.decode(errors="replace")).span(offset, offset + 1)
        message = f"the file is not UTF-8: byte 0x{data[error.start]:02X} cannot stand here"
        raise Unreadable(catalogue.NOT_UTF8.at(span, message, "save it as UTF-8")) from None
