"""The shell reader: which commands a text would run, and whether a policy's phrase is among them."""

from __future__ import annotations

from .phrase import PhraseError, split_phrase

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .command import Command, Script
    from .match import PhraseSet
    from .reader import read
    from .require import satisfies
else:
    # An event with no command in it should not pay for the parser.
    _HOMES = {"Command": "command", "Script": "command", "PhraseSet": "match", "read": "reader", "satisfies": "require"}

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(_HOMES[name], globals(), level=1, fromlist=[name]), name)
        return value


__all__ = ["Command", "PhraseError", "PhraseSet", "Script", "read", "satisfies", "split_phrase"]
