"""Tool arguments and results as hosts really have them, turned into content and, once redacted, back again."""

from __future__ import annotations

import copy
import json
import sys
from collections.abc import Iterator, Mapping, Set

from ..vm.content import Content, compact_json
from ..vm.errors import Unchecked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BYTES = (bytes, bytearray, memoryview)


def content_of(value: object, tool_name: str | None) -> Content:
    """For a value that is neither text nor plain JSON. Raises Unchecked if it cannot be read."""
    try:
        plain = _plain(value)
        if isinstance(plain, str):
            return Content(plain, tool_name, True)
        return Content(compact_json(plain), tool_name, True, True)
    except RecursionError:
        raise Unchecked("the content is nested too deeply, or holds itself") from None
    except Exception as problem:  # a host's object can raise anything from `__str__` or a property
        raise Unchecked(f"the content could not be read as text ({type(problem).__name__})") from None


def restored(original: object, redacted: Content) -> Any:
    """The redacted content in the original's type. The original is not changed."""
    if not redacted.structured:
        return _rebuilt(original, redacted.text)
    return _rebuilt(original, json.loads(redacted.text, object_pairs_hook=lambda pairs: [item for _, item in pairs]))


def _attributes(value: object) -> dict[str, Any] | None:
    """The fields of a pydantic model (so of an MCP result), a dataclass, a msgspec struct or an attrs class."""
    kind = type(value)
    if hasattr(kind, "model_fields") and hasattr(kind, "model_copy"):
        return dict(value)  # type: ignore[call-overload, no-any-return]
    if hasattr(kind, "__dataclass_fields__"):
        names = [field.name for field in sys.modules["dataclasses"].fields(value)]
    elif hasattr(kind, "__attrs_attrs__"):
        names = [field.name for field in kind.__attrs_attrs__]
    elif hasattr(kind, "__struct_fields__"):
        names = list(kind.__struct_fields__)
    elif kind.__str__ is object.__str__ and hasattr(value, "__dict__") and not callable(value):
        # Its own text would be an address, or a `repr` with escapes that hide a line break.
        names = [name for name in vars(value) if not name.startswith("_")]
        if not names:
            return None
    else:
        return None
    return {name: getattr(value, name) for name in names}


def _error_text(error: BaseException) -> str:
    members = [_error_text(member) for member in error.exceptions] if isinstance(error, BaseExceptionGroup) else []
    return "\n".join([str(error), *getattr(error, "__notes__", ()), *members])


def _plain(value: object) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, _BYTES):
        return bytes(value).decode(errors="surrogateescape")
    if isinstance(value, BaseException):
        return _error_text(value)
    if isinstance(value, Mapping):
        plain = {_key(key): _plain(item) for key, item in value.items()}
        if len(plain) < len(value):
            raise ValueError("two keys read as the same text")
        return plain
    if isinstance(value, list | tuple | Set) or type(value).__name__ == "deque":
        return [_plain(item) for item in value]  # type: ignore[attr-defined]
    if isinstance(value, Iterator) or hasattr(value, "__anext__") or hasattr(value, "__await__"):
        raise TypeError("reading it would use it up")
    attributes = _attributes(value)
    return str(value) if attributes is None else _plain(attributes)


def _key(key: object) -> object:
    plain = _plain(key)
    return str(key) if isinstance(plain, list | dict) else plain


def _rebuilt(value: Any, new: Any) -> Any:
    """`new` is the redacted plain form, with each object as the list of its values. Only strings can differ."""
    if isinstance(new, str):
        return value if new == _plain(value) else _as_type_of(value, new)
    if not isinstance(new, list):
        return value
    attributes = None if isinstance(value, Mapping | list | tuple | Set) else _attributes(value)
    fields = value if attributes is None else attributes
    olds = list(fields.values() if isinstance(fields, Mapping) else fields)
    news = [_rebuilt(old, item) for old, item in zip(olds, new, strict=True)]
    if all(item is old for item, old in zip(news, olds, strict=True)):
        return value
    if not isinstance(fields, Mapping):
        return type(value)(*news) if hasattr(value, "_fields") else type(value)(news)
    changes = {key: item for key, old, item in zip(fields, olds, news, strict=True) if item is not old}
    if attributes is None:
        twin = copy.copy(value) if isinstance(value, dict) else dict(value)
        twin.update(changes)
        return twin
    if hasattr(value, "model_copy"):
        return value.model_copy(update=changes)
    if hasattr(value, "__struct_fields__"):
        return sys.modules["msgspec"].structs.replace(value, **changes)
    twin = copy.copy(value)
    for name, item in changes.items():
        object.__setattr__(twin, name, item)
    return twin


def _as_type_of(value: object, text: str) -> object:
    if isinstance(value, _BYTES):
        return type(value)(text.encode(errors="surrogateescape"))
    if isinstance(value, BaseException):
        # Made without its `__init__`, so that no attribute, cause or traceback carries the old text along.
        for kind in type(value).__mro__:
            try:
                error = kind.__new__(kind)  # type: ignore[call-overload]
                error.args = (text,)
                if str(error) in (text, repr(text)):
                    return error
            except Exception:
                continue
    return text
