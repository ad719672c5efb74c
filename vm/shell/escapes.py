"""Backslash escapes, as `$'...'`, `echo -e` and `printf` read them."""

_SINGLE = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_HEX_WIDTHS = {"x": 2, "u": 4, "U": 8}


def closing_quote(text: str, position: int, quote: str) -> int:
    """Where the next `quote` with no backslash before it stands, or -1."""
    while position < len(text):
        if text[position] == quote:
            return position
        position += 2 if text[position] == "\\" else 1
    return -1


def unescape(text: str, *, echo: bool = False) -> str:
    """Decode the escapes. For `echo`, an octal number has three digits after its leading zero."""
    pieces = []
    position = 0
    while 0 <= (backslash := text.find("\\", position)) < len(text) - 1:
        pieces.append(text[position:backslash])
        letter = text[backslash + 1]
        position = backslash + 2
        if letter in _SINGLE:
            pieces.append(_SINGLE[letter])
        elif letter in "01234567":
            digits = _digits(text, backslash + 1, 4 if echo and letter == "0" else 3, "01234567")
            pieces.append(chr(int(digits, 8) & 0xFF))
            position += len(digits) - 1
        elif digits := _digits(text, position, _HEX_WIDTHS.get(letter, 0), "0123456789abcdefABCDEF"):
            pieces.append(chr(min(int(digits, 16), 0x10FFFF)))
            position += len(digits)
        elif letter == "c" and not echo and position < len(text):
            pieces.append(chr(ord(text[position]) & 0x1F))
            position += 1
        else:
            pieces.append("\\" + letter)
    pieces.append(text[position:])
    return "".join(pieces)


def _digits(text: str, start: int, width: int, alphabet: str) -> str:
    window = text[start : start + width]
    return window[: len(window) - len(window.lstrip(alphabet))]
