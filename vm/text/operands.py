"""Reads an argument as the number, the email addresses or the URL that a tool would take it for.

A rule is only as good as this reading. Where tools could differ, each function gives None, and the term is undecided:

    number_in(" +9e3")                              9000
    addresses_in("A <a@x.example>, b@y.example")    both
    host_in("https://acme.example\\@evil.example")   None
"""

import re
from decimal import Decimal, InvalidOperation

_LONGEST = 16_384
_LABELS = r"[\w-]+(?:\.[\w-]+)*"
# Without `%` and `!`, by which some relays send mail on, and `?`, which could start an encoded word.
_ADDRESS = rf"[\w#$&'*+/=^`{{|}}~.-]+@{_LABELS}"
_SCHEMES_WITH_NO_HOST = ("file", "data", "javascript", "vbscript", "mailto")
_PLAIN_URL = re.compile(r"(?i)https?://((?:[a-z0-9-]+\.)*[a-z][a-z0-9-]*)(?:[/?#][!-\[\]-~]*)?")
# `acme.example/a`, which browsers and curl take for a URL.
_WITHOUT_SCHEME = re.compile(r"[\w-]+(?:\.[\w-]+)+\.?(?::[0-9]+)?(?:[/?#]|\Z)")
_PLAIN_ADDRESS = re.compile(_ADDRESS)

_MOST_WORDS = 8
_ROUND_A_VALUE = "\"'`“”‘’«»()[]{}<>*_#,;:.!?"
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://")
# ASCII only, so that Chinese or Japanese text beside a value is no part of it.
_WRITTEN = re.compile(
    r"(?a)(?<![\w@.%+/=-])(?<!\w['’&#$*^`{|}~!?])"
    r"(?:(?:[a-z][a-z0-9+.-]{0,30}://|www\.)[!#-&(-;=?-~]++|[\w.%+-]++(?:['&][\w.%+-]++)*+@[\w.-]++(?!@))"
)
_WRITTEN_NUMBER = re.compile(
    r"(?a)(?<![\w.,/@-])(?<!\d['’:])-?(?:\d{1,3}(?:,\d{3})++|\d++)(?:\.\d++)?+(?![\w@]|[.,/-]\w|['’:]\d)"
)
_LOWER = {code: code + 32 for code in range(65, 91)}


def number_in(text: str) -> Decimal | None:
    try:
        return number if len(text) <= _LONGEST and (number := Decimal(text)).is_finite() else None
    except InvalidOperation:
        return None


def addresses_in(text: str) -> list[str] | None:
    if len(text) > _LONGEST:
        return None
    if _PLAIN_ADDRESS.fullmatch(text):
        return [text.lower()]
    from email.utils import getaddresses

    try:
        found = getaddresses([text.replace(";", ",").strip(", \t")])
    except RecursionError:
        return None
    addresses = [address.lower() for _, address in found]
    # Parsers disagree on a name that looks like an address, on a stray bracket and on a line break.
    if text.count("@") != len(addresses) or not text.isprintable() or re.search("@[^,;@]*<", text):
        return None
    are_plain = all(_PLAIN_ADDRESS.fullmatch(address) and address in text.lower() for address in addresses)
    return addresses if addresses and are_plain else None


def host_in(text: str) -> str | None:
    if (plain := _PLAIN_URL.fullmatch(text)) and "0x" not in (host := plain[1].lower()):
        return readable_name(host)
    from ipaddress import ip_address
    from urllib.parse import urlsplit

    text = text.strip(" ")
    try:
        parts = urlsplit(f"//{text}" if _WITHOUT_SCHEME.match(text) else text)
        host, _ = (parts.hostname or "").removesuffix("."), parts.port
        # Browsers take a backslash for a slash and drop tabs and line breaks. Other clients do not.
        if not text.isprintable() or re.search(r"[\\ ]|@.*@", parts.netloc) or len(text) > _LONGEST:
            return None
        if parts.scheme in _SCHEMES_WITH_NO_HOST or "://" in text.partition(" ")[2]:
            return None
        if "[" in parts.netloc or re.fullmatch(r"[0-9]+|0x[0-9a-f]*", host.rpartition(".")[2]):
            is_whole = re.fullmatch(r"(?:[^][]*@)?(?:\[[^]%]*\]|[0-9.]+)(?::[0-9]*)?", parts.netloc)
            return str(ip_address(host)) if is_whole else None
        # The two standards for names outside ASCII differ only where folding changes a name.
        if not host.isascii() and host.encode("idna").decode("idna") != host:
            return None
    except ValueError:
        return None
    return readable_name(host) if re.fullmatch(_LABELS, host) else None


def readable_name(name: str) -> str:
    """`xn--bcher-kva.example` and `bücher.example` are one name."""
    try:
        return re.sub(r"(?<![^.])xn--[a-z0-9-]+(?![^.])", _decoded, name) if "xn--" in name else name
    except UnicodeError:
        return name


def _decoded(label: re.Match[str]) -> str:
    return label[0].encode().decode("idna")


def comparable(value: str) -> str:
    """A value as a session knows it. ASCII case, spacing, a URL's scheme and a number's spelling do not matter."""
    may_be_number = value[-1:].isdigit() and not value[0].isalpha() and len(value) < 100
    if may_be_number and (number := number_in(value)) is not None:
        sign, digits, exponent = number.as_tuple()
        spelt = "".join(map(str, digits))
        # An account's number keeps its leading zeros.
        if not re.match(r"0\d", value):
            return f"{'-' * sign}{spelt.rstrip('0')}e{int(exponent) + len(spelt)}" if number else "0"
    value = " ".join((value.lower() if value.isascii() else value.translate(_LOWER)).split())
    scheme = "://" in value and _SCHEME.match(value)
    return (value[scheme.end() :] if scheme else value).removesuffix("/")


def written_values(text: str, most: int) -> tuple[list[str], bool]:
    """The values that a text holds whole, the most telling last; and whether those are all, and not just `most`."""
    words, lowered = text.split(), text.translate(_LOWER)
    kept = words[-(most // _MOST_WORDS) :]
    runs = [" ".join(kept[at : at + size]) for size in range(_MOST_WORDS, 0, -1) for at in range(len(kept) - size + 1)]
    values = [value for run in runs for value in dict.fromkeys((run, run.strip(_ROUND_A_VALUE)))]
    values += [number.replace(",", "") for number in _WRITTEN_NUMBER.findall(_WRITTEN.sub(" ", lowered))]
    for found in _WRITTEN.finditer(lowered):
        # A letter of another alphabet would be part of the address.
        beside = text[max(found.start() - 1, 0) : found.start()] + text[found.end() : found.end() + 1]
        if not any(char.isalpha() and char < "\u2e80" for char in beside):
            values.append(found[0].rstrip(_ROUND_A_VALUE))
    return [value for value in values[-most:] if value], len(kept) == len(words) and len(values) <= most
