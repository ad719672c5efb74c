"""Takes a host's objects apart into JSON values, and builds copies of them that hold the redacted strings.

The rule is that all that a host could show of a value is read, or the value is unchecked. So an object gives what it
stores and what it says of itself, and one whose storage Python cannot see, such as an XML element, is refused.
"""

from __future__ import annotations

import copy
import struct
import sys
from collections import ChainMap, UserDict, UserList, UserString, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from enum import Enum
from functools import partial
from types import FunctionType, MappingProxyType, MemberDescriptorType, ModuleType

from .. import limits
from ..errors import TooLarge, Unchecked
from .binary import text_in, with_text
from .values import json_text, too_many_values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # A value's text, items or fields; and what makes a copy of it from a new text, or from the changed items by
    # index or key.
    Opened = tuple[Any, Callable[[Any], Any]]

_PYDANTIC_STORES = ("__pydantic_extra__", "__pydantic_private__")
_FIELD_LISTS = ("__dataclass_fields__", "__struct_fields__", "__pydantic_fields__")
_SCALARS = (str, int, float, bool, type(None))
_WITH_ITEMS = (str, int, float, bytes, bytearray, Mapping, Sequence, Set)
_WORD = struct.calcsize("P")


class _Opaque(Unchecked):
    def __init__(self, value: object) -> None:
        super().__init__(f"the content holds a `{type(value).__name__}`, which cannot be read whole; pass its data")


class _Renamed:
    """Among a mapping's changes: an item whose key has changed too."""

    def __init__(self, key: str, item: object) -> None:
        self.key = key
        self.item = item


class _Unpacker:
    """Reads an object that is shared many times over only once, and counts it each time."""

    def __init__(self, most: int | None) -> None:
        self.asides: list[object] = []
        self._most = most
        self._count = 0
        self._read: dict[int, tuple[object, Any, int]] = {}

    def plain(self, value: object) -> Any:
        self._count += 1
        if self._most is not None and self._count > self._most // 32:
            raise TooLarge
        if self._count > limits.JSON_STRINGS:
            raise too_many_values()
        if type(value) in _SCALARS:
            return value
        if id(value) in self._read:
            self._count += self._read[id(value)][2]
        else:
            before = self._count
            try:
                form = self._form(value)
            except _Opaque:
                # The host knows its data frame, and not what that keeps its rows in.
                if isinstance(value, _WITH_ITEMS) or _declared_fields(type(value)):
                    raise
                raise _Opaque(value) from None
            self._read[id(value)] = value, form, self._count - before
        return self._read[id(value)][1]

    def _form(self, value: object) -> Any:
        parts, _ = _opened(value)
        self.asides += map(self.plain, _beside_items(value))
        if isinstance(parts, list):
            return [self.plain(item) for item in parts]
        if not isinstance(parts, dict):
            return parts
        fields = {self.key(key): self.plain(item) for key, item in parts.items()}
        if len(fields) < len(parts):
            raise Unchecked("two of the content's keys read as the same text")
        return fields

    def key(self, key: object) -> object:
        form = self.plain(key)
        return json_text(form) if isinstance(form, list | dict) else form


def plain(value: object, most: int | None = None) -> tuple[Any, list[object]]:
    """The value as JSON, and what it could show beside that."""
    unpacker = _Unpacker(most)
    try:
        return unpacker.plain(value), unpacker.asides
    except (Unchecked, TooLarge):
        raise
    except RecursionError:
        raise Unchecked("the content is nested too deeply, or holds itself") from None
    except Exception as problem:  # a host's object can raise anything from `__str__` or a property
        raise Unchecked(f"the content could not be read as text ({type(problem).__name__})") from None


def restored(original: object, old: Any, new: Any, new_asides: Sequence[object]) -> Any:
    """A copy of the original in which the plain form `old` has become `new`, or Unchecked."""
    try:
        twin = _rebuilt(original, old, new)
    except Unchecked:
        raise
    except Exception as problem:
        raise Unchecked(f"the content could not be rebuilt once redacted ({type(problem).__name__})") from None
    if new_asides and not set(map(json_text, plain(twin)[1])) <= set(map(json_text, new_asides)):
        _refuse(original)
    return twin


def _rebuilt(value: object, old: Any, new: Any) -> Any:
    if old == new or old is new:
        return value
    parts, assemble = _opened(value)
    if isinstance(new, str):
        return assemble(new)
    changes = {}
    if isinstance(parts, list):
        for index, items in enumerate(zip(parts, old, new, strict=True)):
            if (twin := _rebuilt(*items)) is not items[0]:
                changes[index] = twin
        return assemble(changes)
    for (key, item), (old_key, old_item), (new_key, new_item) in zip(
        parts.items(), old.items(), new.items(), strict=True
    ):
        twin = _rebuilt(item, old_item, new_item)
        if new_key != old_key:
            if not isinstance(value, Mapping):
                _refuse(value)
            changes[key] = _Renamed(new_key, twin)
        elif twin is not item:
            changes[key] = twin
    return assemble(changes)


def _opened(value: Any) -> Opened:
    if isinstance(value, Enum):
        return _opened(value.value)[0], partial(_refuse, value)
    if isinstance(value, str):
        return str.__str__(value), partial(_string_like, value)
    if value is None or isinstance(value, bool):
        return value, str
    if isinstance(value, int | float):
        return int.__int__(value) if isinstance(value, int) else float.__float__(value), str
    if isinstance(value, list | tuple):
        return list(value), partial(_collection_like, value)
    if isinstance(value, Mapping):
        return dict(value.items()), partial(_mapping_like, value)
    if isinstance(value, bytes | bytearray | memoryview):
        return text_in(bytes(value)), lambda text: _stateless(value)(with_text(bytes(value), text))
    if isinstance(value, BaseException):
        return _opened_error(value)
    if isinstance(value, Iterator | AsyncIterator | Awaitable):
        raise Unchecked(f"the content holds a `{type(value).__name__}`, which reading would use up")
    if isinstance(value, Sequence | Set | ValuesView) and not isinstance(value, range | UserString):
        return list(value), partial(_collection_like, value)
    return _opened_object(value)


def _is_standard(thing: Any) -> bool:
    return (getattr(thing, "__module__", None) or "builtins").partition(".")[0] in sys.stdlib_module_names


def _beside_items(value: Any) -> list[object]:
    """What a string, a number or a container of the host's own class could show beside its text or its items."""
    kind: Any = type(value)
    if not isinstance(value, _WITH_ITEMS) or isinstance(value, Enum) or _is_standard(kind):
        return []
    asides = list(_state(value).values())
    if isinstance(value, Mapping):
        # Headers may repeat a name, which a `dict` of them would hide.
        asides += [item for _, item in value.items()] if len(value) != len(dict(value.items())) else []
        asides += dict.values(value) if isinstance(value, dict) and kind.items is not dict.items else []
    return asides + [show(value) for show in (kind.__str__, kind.__repr__) if _is_hosts_own(show)]


def _is_hosts_own(method: Any) -> bool:
    return not _is_standard(getattr(method, "__objclass__", method))


def _refuse(value: object, _: object = None) -> Any:
    raise Unchecked(f"a match lies in a `{type(value).__name__}`, which cannot be rebuilt without it")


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
    items = {}
    for key, item in value.items():
        change = changes.get(key, item)
        items.update({change.key: change.item} if isinstance(change, _Renamed) else {key: change})
    if type(value) in (dict, MappingProxyType, UserDict, ChainMap):
        return type(value)(items)
    if not isinstance(value, dict):
        _refuse(value)
    _stateless(value)
    twin = _copy(value)
    twin.clear()
    for key, item in items.items():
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


def _is_written_by_hand(method: Any) -> bool:
    """A `repr` that a record's library made shows only the fields."""
    code = getattr(method, "__code__", None)
    made = code is None or hasattr(method, "__wrapped__") or code.co_filename.startswith("<attrs")
    return not made and not method.__module__.startswith("pydantic.")


def _derived(value: Any) -> dict[str, Any]:
    """What an object says of itself, which may be more than it stores."""
    kind: Any = type(value)
    derived = {name: getattr(value, name) for name in getattr(kind, "__pydantic_computed_fields__", ())}
    if hasattr(kind, "tolist"):  # an array prints only some of its rows
        derived["tolist()"] = value.tolist()
    owner = next(base for base in kind.__mro__ if "__str__" in vars(base))
    has_own_str = owner is not object and owner.__module__ != "pydantic.main"
    if has_own_str or (kind.__repr__ is not object.__repr__ and not _declared_fields(kind)):
        derived["str()"] = str(value)
    if (has_own_str or _declared_fields(kind)) and _is_written_by_hand(kind.__repr__):
        derived["repr()"] = repr(value)
    return derived


def _has_hidden_storage(kind: Any) -> bool:
    """Whether an instance is larger than its attributes explain, so that it keeps data where only C can reach."""
    if any(_is_standard(base) and "__str__" in vars(base) for base in kind.__mro__[:-1]):
        return False  # a date, a number or the like, which its `str` shows whole
    pointers = len(_slots(kind))
    pointers += (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    return bool(kind.__itemsize__ or kind.__basicsize__ > object.__basicsize__ + _WORD * pointers)


def _opened_object(value: Any) -> Opened:
    kind: Any = type(value)
    if (
        isinstance(value, type | ModuleType | FunctionType | UserString | range | complex)
        or (_is_standard(kind) and kind.__str__ is not object.__str__)
        or kind.__module__ in ("pydantic.networks", "pydantic.types")
    ):
        return str(value), partial(_scalar_like, value)
    state, declared, derived = _state(value), _declared_fields(kind), _derived(value)
    if not declared and "tolist()" not in derived and _has_hidden_storage(kind):
        raise _Opaque(value)
    # A record shows its declared fields. What else it keeps in private is a handle on something, unless it is data.
    fields = {
        name: item
        for name, item in state.items()
        if not declared or name in declared or not name.startswith("_") or _is_data(item)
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
        if any(plain(said[name])[0] != plain(changes[name])[0] for name in changes.keys() & derived.keys()):
            _refuse(value)
        return twin

    return derived | fields, assemble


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
