"""How a host says where an MCP server is. No message repeats a value, since any of them may hold a key."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

_HEADER_NAME = r"[\w!#$%&'*+.^`|~-]+"
_HEADER_VALUE = r"(?:[!-~](?:[\t -~]*[!-~])?)?"
# The fields of each transport, and its names in the `type` of other programs' MCP settings.
_FIELDS = {"url": ("url", "headers"), "command": ("command", "args", "env", "cwd")}
_TYPES = {"url": ("http", "streamable-http"), "command": ("stdio",)}


@dataclass(frozen=True, repr=False)
class HttpServer:
    url: str
    headers: dict[str, str]


@dataclass(frozen=True, repr=False)
class StdioServer:
    command: str
    args: list[str]
    env: dict[str, str]
    cwd: str | None


def read_specs(servers: object) -> dict[str, HttpServer | StdioServer]:
    if not isinstance(servers, Mapping):
        raise TypeError(f"`McpServers` takes a mapping of names to servers, not {type(servers).__name__}")
    specs = {}
    for name, fields in servers.items():
        if not isinstance(name, str) or not name:
            raise ValueError("an MCP server's name must be text that is not empty")
        try:
            specs[name] = _spec(fields)
        except ValueError as problem:
            raise ValueError(f"MCP server {name!r}: {problem}") from None
    return specs


def _spec(fields: object) -> HttpServer | StdioServer:
    if not isinstance(fields, Mapping) or ("url" in fields) == ("command" in fields):
        raise ValueError("give a mapping with either `url` or `command`")
    lead = "url" if "url" in fields else "command"
    for field in fields:
        if field != "type" and field not in _FIELDS[lead]:
            known = ", ".join(f"`{name}`" for name in _FIELDS[lead][1:])
            raise ValueError(f"unknown field {field!r}: `{lead}` goes with {known}")
    if fields.get("type") not in (None, *_TYPES[lead]):
        raise ValueError(f"with `{lead}`, `type` can only be `{_TYPES[lead][0]}`")
    if lead == "url":
        return HttpServer(_url(fields["url"]), _headers(fields.get("headers")))
    command, args, cwd = _text(fields["command"], "`command`"), fields.get("args"), fields.get("cwd")
    if not command.strip():
        raise ValueError("`command` is empty")
    if not isinstance(args, list | tuple | None):
        raise ValueError("`args` must be a list")
    env = _table(fields.get("env"), "env")
    if not all(name and "=" not in name for name in env):
        raise ValueError("a name in `env` is empty or holds `=`")
    folder = None if cwd is None else os.path.abspath(_text(cwd, "`cwd`"))
    return StdioServer(command, [_text(item, "each of `args`") for item in args or ()], env, folder)


def _text(value: object, what: str) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or "\0" in text:
        raise ValueError(f"{what} must be text, without NUL")
    return text


def _table(value: object, field: str) -> dict[str, str]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise ValueError(f"`{field}` must be a mapping")
    what = f"each name and value in `{field}`"
    return {_text(name, what): _text(item, what) for name, item in value.items()}


def _url(value: object) -> str:
    url = _text(value, "`url`")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in url or not url.isprintable():
        raise ValueError("`url` must be an http:// or https:// address")
    return url


def _headers(value: object) -> dict[str, str]:
    headers = _table(value, "headers")
    for name, item in headers.items():
        if not re.fullmatch(_HEADER_NAME, name, re.ASCII):
            raise ValueError("a name in `headers` is not a valid header name")
        if not re.fullmatch(_HEADER_VALUE, item):
            raise ValueError(f"the header `{name}` must be one line of ASCII, with no space at either end")
    return headers
