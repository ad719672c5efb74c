"""Says what can be read in bytes, and in the base64 of a content block.

A label can lie, so a format is known by its header. An image or a sound has no text to check, UTF-8 is checked as text,
and anything else is unchecked: it could hold a secret that no rule can see.
"""

from __future__ import annotations

import binascii
import json
import re

from ..errors import Unchecked
from .values import BASE64_KEYS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_MEDIA = re.compile(
    rb"""
      \x89PNG\r\n\x1a\n\0\0\0\rIHDR
    | \xff\xd8\xff[\xc0-\xfe]           # JPEG
    | GIF8[79]a
    | BM.{4}\0{4}
    | II\*\0 | MM\0\*                   # TIFF
    | RIFF.{4}(?:WEBP|WAVE)
    | FORM.{4}AIF[FC]
    | \0\0..ftyp                        # AVIF, HEIC, M4A
    | \x1a\x45\xdf\xa3                  # WebM
    | OggS\0 | fLaC[\0\x80]
    | ID3[\2-\4]\0 | \xff[\xe2\xe3\xf0-\xf3\xf8-\xfb]  # MP3, AAC
    """,
    re.DOTALL | re.VERBOSE,
)
_HEADER_BYTES = 16
_BLOCK_TYPES = ("image", "audio", "base64", "file", "text-plain")
_DATA_URL = re.compile(r"(?i)data:[^,]{0,200};base64,")
_LABELS = frozenset(["mimeType", "mime_type", "media_type"])
_URL_SAFE = str.maketrans("-_", "+/", "\r\n=")
# Long enough that compressed data hardly ever holds one by chance.
_PRINTABLE_RUN = re.compile(rb"[\t\n\r -~]{16,}")


def _is_media(data: bytes) -> bool:
    return _MEDIA.match(data) is not None and b"\0" in data


def _is_text(data: bytes) -> bool:
    """A NUL rules out UTF-16 and UTF-32, which are valid UTF-8 as long as they hold only ASCII."""
    try:
        return "\0" not in data.decode()
    except UnicodeDecodeError:
        return False


def text_in(data: bytes) -> str:
    if _is_media(data):
        return b"\n".join(_PRINTABLE_RUN.findall(data)).decode()
    if not _is_text(data):
        raise Unchecked("the content holds bytes that are neither UTF-8 text nor an image or a sound")
    return data.decode()


def with_text(data: bytes, text: str) -> bytes:
    if not _is_text(data):
        raise Unchecked("a match lies in binary data, which redacting would corrupt")
    return text.encode(errors="replace")


class Base64:
    """The data of a content block. Raises ValueError if it is not base64, and so is text like any other.

    Data with no label may be something else that happens to be valid base64, such as a hash of Git's. Then it is not
    `is_certain`, and is also read as it is written.
    """

    def __init__(self, written: str, declared: bool) -> None:
        self._header = url[0] if (url := _DATA_URL.match(written)) else ""
        bare, declared = written[len(self._header) :].translate(_URL_SAFE), declared or bool(url)
        self._data = binascii.a2b_base64(bare + "=" * (-len(bare) % 4), strict_mode=True)
        self.is_certain = declared or _is_media(self._data)
        if _is_media(self._data):
            # A header in front of nothing but text is no picture.
            self.readable = text_in(self._data) if _is_text(self._data[_HEADER_BYTES:]) else ""
        else:
            self.readable = text_in(self._data) if declared else self._data.decode(errors="replace")

    def holding(self, text: str) -> str:
        return self._header + binascii.b2a_base64(with_text(self._data, text), newline=False).decode()


def blocks_in(objects: Iterable[dict[Any, Any]]) -> dict[str, Base64]:
    """The base64 of each embedded resource, file, image or sound among these, by how it is written."""
    found = {}
    for fields in objects:
        is_media = fields.get("type") in _BLOCK_TYPES
        for written in map(fields.get, BASE64_KEYS if is_media else ("blob", "file_data")):
            if written and isinstance(written, str):
                try:
                    is_resource = "uri" in fields and not re.fullmatch("[0-9a-f]+", written)
                    found[written] = Base64(written, is_resource or not _LABELS.isdisjoint(fields))
                except ValueError:
                    continue
    return found


def blocks_in_json(document: str) -> dict[str, Base64]:
    objects: list[dict[Any, Any]] = []
    decode = json.JSONDecoder(strict=False, parse_int=len, parse_float=len, object_hook=objects.append).raw_decode
    opener, at = re.compile(r"[\[{]"), 0
    while found := opener.search(document, at):
        at = decode(document, found.start())[1]
    return blocks_in(objects)
