"""Takes a host's objects apart into JSON values, and builds copies of them that hold the redacted strings."""

from __future__ import annotations

import copy
import sys
from collections import ChainMap, UserDict, UserList, UserString, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from enum import Enum
from functools import partial
from types import MappingProxyType, MemberDescriptorType, ModuleType

from ..vm.content import compact_json
from ..vm.errors import Unchecked
from .binary import Base64, text_in, with_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # A value's text, items or fields; and what makes a copy of it from a new text, or from the changed items by
    # index or key.
    Opened = tuple[Any, Callable[[Any], Any]]

_PYDANTIC_STORES = ("__pydantic_extra__", "__pydantic_private__")
_FIELD_LISTS = ("__dataclass_fields__", "__struct_fields__", "__pydantic_fields__")
# Arrays and tables print only some of their rows.
_EXPORTS = ("tolist", "to_dict")


def plain(value: object) -> Any:
    """All that can be read in a value, as a JSON value."""
    parts, _ = _opened(value)
    if isinstance(parts, list):
        return [plain(item) for item in parts]
    if not isinstance(parts, dict):
        return parts
    fields = {_key(key): plain(item) for key, item in parts.items()}
    if len(fields) < len(parts):
        raise Unchecked("two of the content's keys read as the same text")
    return fields


def rebuilt(value: object, new: Any) -> Any:
    """`new` is the redacted plain form, with each object as the list of its values. Only strings can differ."""
    if not isinstance(new, str | list):
        return value
    parts, assemble = _opened(value)
    if isinstance(new, str):
        return value if new == parts else assemble(new)
    changes = {}
    for (key, old), item in zip(parts.items() if isinstance(parts, dict) else enumerate(parts), new, strict=True):
        if (twin := rebuilt(old, item)) is not old:
            changes[key] = twin
    return assemble(changes) if changes else value


def _key(key: object) -> object:
    form = plain(key)
    return compact_json(form) if isinstance(form, list | dict) else form


def _opened(value: Any) -> Opened:
    # JSON's own types come first, subclasses included, so that they read here as they do in `compact_json`.
    if isinstance(value, str):
        return str.__str__(value), partial(_string_like, value)
    if value is None or isinstance(value, int | float):
        return value, partial(_refuse, value)
    if isinstance(value, list | tuple):
        return list(value), partial(_collection_like, value)
    if isinstance(value, Mapping):
        return _with_base64(dict(value.items())), partial(_mapping_like, value)
    if isinstance(value, bytes | bytearray | memoryview):
        return text_in(bytes(value)), lambda text: _stateless(value)(with_text(bytes(value), text))
    if isinstance(value, Base64):
        return value.readable(), value.holding
    if isinstance(value, BaseException):
        return _opened_error(value)
    if isinstance(value, Enum):
        return _opened(value.value)[0], partial(_refuse, value)
    if isinstance(value, Iterator | AsyncIterator | Awaitable):
        raise Unchecked(f"the content holds a `{type(value).__name__}`, which reading would use up")
    if isinstance(value, Sequence | Set | ValuesView) and not isinstance(value, range | UserString):
        return list(value), partial(_collection_like, value)
    return _opened_object(value)


def _refuse(value: object, _: object = None) -> Any:
    raise Unchecked(f"a match lies in a `{type(value).__name__}`, which cannot be rebuilt without it")


def _with_base64(fields: dict[Any, Any]) -> dict[Any, Any]:
    """Marks the base64 of an embedded resource, an image or a sound."""
    kind = fields.get("type")
    for name in ("blob", "data") if isinstance(kind, str) and kind in ("image", "audio", "base64") else ("blob",):
        if isinstance(fields.get(name), str):
            with suppress(ValueError):
                fields[name] = Base64(fields[name])
    return fields


def _slots(kind: type) -> dict[str, MemberDescriptorType]:
    return {
        name: member
        for base in reversed(kind.__mro__)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType) and not name.startswith("__")
    }


def _state(value: object) -> dict[str, Any]:
    """Every attribute that an instance stores. No property is run."""
    state = dict(getattr(value, "__dict__", ()))
    for name, slot in _slots(type(value)).items():
        with suppress(AttributeError):
            state[name] = slot.__get__(value)
    for store in _PYDANTIC_STORES:
        if hasattr(type(value), store):
            state.update(getattr(value, store) or ())
    return state


def _store(twin: object, name: str, item: object) -> None:
    """Sets an attribute of a fresh copy, frozen or not."""
    for store in _PYDANTIC_STORES:
        if hasattr(type(twin), store) and name in (getattr(twin, store) or ()):
            getattr(twin, store)[name] = item
            return
    if slot := _slots(type(twin)).get(name):
        slot.__set__(twin, item)
    else:
        vars(twin)[name] = item


def _is_data(value: object, depth: int = 8) -> bool:
    """Tells stored data from a handle on something else, such as a connection or a parent."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple | set | frozenset):
        return depth > 0 and all(_is_data(item, depth - 1) for item in value)
    return value is None or isinstance(value, str | bytes | bytearray | int | float | Enum)


def _stateless(value: object) -> Any:
    """The type of a string or a container, unless it has attributes that could hold the match a second time."""
    if not all(item is None or isinstance(item, int | float) or callable(item) for item in _state(value).values()):
        _refuse(value)
    return type(value)


def _string_like(value: str, text: str) -> str:
    if type(value) is str:
        return text
    twin: str = str.__new__(_stateless(value), text)
    for name, item in _state(value).items():
        _store(twin, name, item)
    return twin


def _collection_like(value: Any, changes: dict[int, Any]) -> Any:
    items = [changes.get(index, item) for index, item in enumerate(value)]
    if type(value) in (list, UserList):
        return type(value)(items)
    if type(value) is deque:
        return deque(items, value.maxlen)
    if not isinstance(value, list | tuple | set | frozenset):
        _refuse(value)
    kind = _stateless(value)
    return tuple.__new__(kind, items) if isinstance(value, tuple) else kind(items)


def _mapping_like(value: Any, changes: dict[Any, Any]) -> Any:
    if type(value) in (dict, MappingProxyType, UserDict, ChainMap):
        return type(value)({**value, **changes})
    if not isinstance(value, dict):
        _refuse(value)
    _stateless(value)
    twin = _copy(value)
    for key, item in changes.items():
        twin[key] = item
    return twin


def _copy(value: Any) -> Any:
    twin = copy.copy(value)
    if twin is value:
        _refuse(value)
    if hasattr(value, "__dict__") and vars(twin) is vars(value):
        object.__setattr__(twin, "__dict__", dict(vars(value)))
    return twin


def _declared_fields(kind: type) -> list[str]:
    names = [name for listing in _FIELD_LISTS for name in getattr(kind, listing, ())]
    return names + [field.name for field in getattr(kind, "__attrs_attrs__", ())]


def _derived(value: Any) -> dict[str, Any]:
    """What an object says of itself, which may be more than it stores."""
    kind: Any = type(value)
    derived = {name: getattr(value, name) for name in getattr(kind, "__pydantic_computed_fields__", ())}
    derived |= {f"{name}()": getattr(value, name)() for name in _EXPORTS if hasattr(kind, name)}
    owner = next(base for base in kind.__mro__ if "__str__" in vars(base))
    has_own_str = owner is not object and owner.__module__ != "pydantic.main"
    if has_own_str or (kind.__repr__ is not object.__repr__ and not _declared_fields(kind)):
        derived["str()"] = str(value)
    return derived


def _opened_object(value: Any) -> Opened:
    kind: Any = type(value)
    package = kind.__module__.partition(".")[0]
    if (
        isinstance(value, type | ModuleType | UserString)
        or (package in sys.stdlib_module_names and kind.__str__ is not object.__str__)
        or kind.__module__ in ("pydantic.networks", "pydantic.types")
    ):
        return str(value), partial(_scalar_like, value)
    state, declared, derived = _state(value), _declared_fields(kind), _derived(value)
    fields = {
        name: item for name, item in state.items() if name in declared or not name.startswith("_") or _is_data(item)
    }
    if not fields and derived.keys() <= {"str()"}:
        return str(value), partial(_scalar_like, value)

    def assemble(changes: dict[str, Any]) -> Any:
        if len(fields) < len(state):
            _refuse(value)
        twin = _copy(value)
        for name in changes.keys() & fields.keys():
            _store(twin, name, changes[name])
        said = _derived(twin)
        if any(plain(said[name]) != plain(changes[name]) for name in changes.keys() & derived.keys()):
            _refuse(value)
        return twin

    return _with_base64(derived | fields), assemble


def _scalar_like(value: object, text: str) -> Any:
    """A path or a URL can hold other text. A date, a number or an address cannot."""
    kind: Any = type(value)
    if kind is UserString or kind.__module__.startswith(("pathlib", "pydantic.networks")):
        return kind(text)
    return _refuse(value)


def _earlier_errors(error: BaseException) -> Iterator[BaseException]:
    """Those that a traceback would print."""
    seen = {id(error)}
    while True:
        earlier = error.__context__ if error.__cause__ is None and not error.__suppress_context__ else error.__cause__
        if earlier is None or id(earlier) in seen:
            return
        seen.add(id(error := earlier))
        yield error


def _messages(error: BaseException) -> list[Any]:
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    arguments = [argument for argument in error.args if _is_data(argument)]
    return [str(error), *arguments, *map(str, getattr(error, "__notes__", ())), *map(_messages, members)]


def _opened_error(error: BaseException) -> Opened:
    """The copy is made without `__init__`. It has no cause or traceback, and no attribute that was not checked."""
    message, kind = str(error), type(error)
    state = {name: item for name, item in _state(error).items() if item is not None and _is_data(item)}
    arguments: list[Any] = [item if _is_data(item) else repr(item) for item in error.args]
    if isinstance(error, BaseExceptionGroup):
        arguments = [error.message, list(error.exceptions)]
        state.pop("message", None)
    earlier = [_messages(link) for link in _earlier_errors(error)]
    parts = [message, arguments, list(state.values()), earlier]

    def assemble(changes: dict[int, Any]) -> BaseException:
        text, new_arguments, items, _ = (changes.get(index, part) for index, part in enumerate(parts))
        for attempt in (new_arguments, [text]):
            with suppress(Exception):
                twin = kind.__new__(kind, *(attempt if isinstance(error, BaseExceptionGroup) else ()))
                twin.args = tuple(attempt)
                for name in getattr(error, "__dict__", ()):
                    _store(twin, name, None)
                for name, item in zip(state, items, strict=True):
                    _store(twin, name, item)
                if str(twin) == text or text == message:
                    return twin
        return _refuse(error)  # type: ignore[no-any-return]

    if arguments == [message] and not state and not earlier:
        return message, lambda text: assemble({0: text, 1: [text]})
    return parts, assemble
