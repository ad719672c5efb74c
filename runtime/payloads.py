"""Tool arguments and results as hosts really have them, turned into content and, once redacted, back again."""

from __future__ import annotations

import json

from ..vm.content import Content, compact_json
from ..vm.errors import Unchecked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def content_of(value: object, tool_name: str | None) -> Content:
    """For any value but text. Raises Unchecked if it cannot be read."""
    try:
        text = compact_json(value)
    except Exception:
        return _content_of_object(value, tool_name)
    # A content block in the form of a dict is plain JSON too, but its base64 says nothing until it is decoded.
    if '"blob":"' in text or ('"data":"' in text and ('"image"' in text or '"audio"' in text or '"base64"' in text)):
        return _content_of_object(value, tool_name)
    return Content(text, tool_name, True, True)


def _content_of_object(value: object, tool_name: str | None) -> Content:
    from .objects import plain

    try:
        form = plain(value)
        if isinstance(form, str):
            return Content(form, tool_name, True)
        return Content(compact_json(form), tool_name, True, True)
    except Unchecked:
        raise
    except RecursionError:
        raise Unchecked("the content is nested too deeply, or holds itself") from None
    except Exception as problem:  # a host's object can raise anything from `__str__` or a property
        raise Unchecked(f"the content could not be read as text ({type(problem).__name__})") from None


def restored(original: object, redacted: Content) -> Any:
    """The redacted content in the original's type, or Unchecked. The original is not changed."""
    if type(original) is str:
        return redacted.text
    from .objects import rebuilt

    try:
        if not redacted.structured:
            return rebuilt(original, redacted.text)
        return rebuilt(original, json.loads(redacted.text, object_pairs_hook=lambda pairs: [item for _, item in pairs]))
    except Unchecked:
        raise
    except Exception as problem:
        raise Unchecked(f"the content could not be rebuilt once redacted ({type(problem).__name__})") from None
