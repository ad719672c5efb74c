"""What can be read in bytes and in base64. A format is known by its header, never by what the data is labelled."""

from __future__ import annotations

import base64
import re

from ..vm.errors import Unchecked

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
# PDF, ZIP and gzip hold offsets or checksums, which a replacement would break.
_CONTAINERS = (b"%PDF-", b"PK\3\4", b"\x1f\x8b")
# Long enough that compressed data hardly ever holds one by chance.
_PRINTABLE_RUN = re.compile(rb"[\t\n\r -~]{16,}")


def _is_media(data: bytes) -> bool:
    return _MEDIA.match(data) is not None and b"\0" in data


def _is_text(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def text_in(data: bytes) -> str:
    if _is_media(data):
        data = b"\n".join(_PRINTABLE_RUN.findall(data))
    return data.decode(errors="surrogateescape")


def with_text(data: bytes, text: str) -> bytes:
    if _is_media(data) or data.startswith(_CONTAINERS):
        raise Unchecked("a match lies in binary data, which redacting would corrupt")
    return text.encode(errors="surrogateescape")


class Base64:
    """The data of a content block. Raises ValueError if it is not base64, and so is text like any other."""

    def __init__(self, written: str) -> None:
        self._written = written
        unwrapped = written.replace("\r", "").replace("\n", "").rstrip("=")
        self._data = base64.b64decode(unwrapped + "=" * (-len(unwrapped) % 4), b"-_", validate=True)

    def readable(self) -> str | list[str]:
        if _is_media(self._data):
            # A header in front of nothing but text is no picture.
            return text_in(self._data) if _is_text(self._data[_HEADER_BYTES:]) else ""
        text = text_in(self._data)
        if _is_text(self._data) or self._data.startswith(_CONTAINERS):
            return text
        # Data of no known kind may be a word or a key that only happens to be valid base64.
        return [self._written, text]

    def holding(self, text: str | dict[int, str]) -> str:
        if not isinstance(text, str):
            raise Unchecked("a match lies in binary data, which redacting would corrupt")
        return base64.b64encode(with_text(self._data, text)).decode()
