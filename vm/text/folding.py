"""Comparing text under NFKC_Casefold. ASCII text never loads a table."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .unicode_tables import Tables

    # A span of the folded text, then the span of the original that it came from.
    _Piece = tuple[int, int, int, int]

_ASCII = bytes(range(128))
# Tracing offsets back is slow, so it is done only in the stretch of text round a match, and few of those are kept.
_STRETCH = 1024
_STRETCHES_KEPT = 16
# Folding makes an object for each run of changed characters, so long text is folded this much at a time.
_AT_ONCE = 1 << 18


def _tables() -> Tables:
    from .unicode_tables import tables

    return tables()


def fold(text: str) -> str:
    """Unicode's toNFKC_Casefold: case, compatibility forms and invisible characters no longer tell texts apart."""
    if text.isascii():
        return text.lower()
    if len(text) <= _AT_ONCE:
        return _fold_wide(text)
    return "".join([_fold_wide(text[start:end]) for start, end in _stretches(text, _AT_ONCE)])


def _fold_wide(text: str) -> str:
    # Most text outside ASCII is already folded, and that shows more quickly with the ASCII taken out.
    data, lowered = _tables(), text.encode("utf-8", "surrogatepass").lower()
    wide = lowered.translate(None, _ASCII).decode("utf-8", "surrogatepass")
    text = _fold_each(text) if data.changed.runs.search(wide) else lowered.decode("utf-8", "surrogatepass")
    return nfc(text) if data.irregular.runs.search(wide) else text


def nfc(text: str) -> str:
    if text.isascii():
        return text
    from .unicode_forms import compose

    return compose(text)


def skeleton(text: str) -> str:
    """The fold, decomposed and without combining marks. `skeleton(a + b) == skeleton(a) + skeleton(b)`."""
    if text.isascii():
        return text.lower()
    from .unicode_forms import starters

    return starters(_fold_each(text))


def last_boundary(text: str, end: int | None = None) -> int:
    """The last offset before `end` where the text can be cut and folded in two parts, whatever follows; else 0.

    A cut always stands before a visible base character, never before a mark or an invisible character.
    """
    end = len(text) if end is None else min(end, len(text))
    if end <= 1:
        return 0
    if text[end - 1].isascii():
        return end - 1
    attached = _tables().attached
    for index in range(end - 1, 0, -1):
        if text[index] not in attached and _is_boundary(text, index):
            return index
    return 0


def lower(text: str) -> str:
    """The full lowercase mapping, with the rule for a final sigma."""
    if text.isascii():
        return text.lower()
    data = _tables()
    lowered = []
    for index, char in enumerate(text):
        final_sigma = char == "Σ" and _next_is_cased(text, index, -1) and not _next_is_cased(text, index, 1)
        lowered.append("ς" if final_sigma else data.lower.get(ord(char), char))
    return "".join(lowered)


def is_alphanumeric(char: str) -> bool:
    """Whether a character's general category is a letter or a number."""
    return char.isalnum() if char.isascii() else char in _tables().alphanumeric


class Folded:
    """A folded text that knows where each part of it came from."""

    __slots__ = ("_cuts", "_folded_cuts", "_original", "_pieces", "text")

    def __init__(self, text: str) -> None:
        self._cuts, self._folded_cuts, stretches = [0], [0], []
        for start, end in _stretches(text, _STRETCH):
            stretches.append(fold(text[start:end]))
            self._cuts.append(end)
            self._folded_cuts.append(self._folded_cuts[-1] + len(stretches[-1]))
        self.text = "".join(stretches)
        self._original = text
        self._pieces: dict[int, list[_Piece]] = {}

    def origin(self, start: int, end: int) -> tuple[int, int]:
        """The smallest span of the original that covers `self.text[start:end]`."""
        if self._original.isascii():
            return start, end
        first = self._source(start)[0]
        return first, self._source(end - 1)[1] if end > start else first

    def _source(self, offset: int) -> tuple[int, int]:
        from bisect import bisect_right

        stretch = bisect_right(self._folded_cuts, offset, hi=len(self._cuts) - 1) - 1
        cut, offset = self._cuts[stretch], offset - self._folded_cuts[stretch]
        if stretch not in self._pieces:
            if len(self._pieces) >= _STRETCHES_KEPT:
                self._pieces.clear()
            self._pieces[stretch] = _uneven_pieces(self._original[cut : self._cuts[stretch + 1]])
        pieces = self._pieces[stretch]
        _, folded_end, start, end = pieces[bisect_right(pieces, offset, key=lambda piece: piece[0]) - 1]
        if offset < folded_end:
            return cut + start, cut + end
        start = cut + end + offset - folded_end
        return start, start + 1


def _stretches(text: str, usual: int) -> Iterator[tuple[int, int]]:
    """Spans that fold independently. One is longer than `usual` only where the text cannot be cut."""
    start, size = 0, usual
    while start + size < len(text):
        if length := last_boundary(text[start : start + size]):
            yield start, start + length
            start, size = start + length, usual
        else:
            size *= 2
    yield start, len(text)


def _fold_each(text: str) -> str:
    """Each character's own mapping, not yet composed."""
    data = _tables()
    # ASCII capitals are the commonest change by far, and `bytes.lower` touches nothing else.
    text = text.encode("utf-8", "surrogatepass").lower().decode("utf-8", "surrogatepass")
    parts = data.changed.runs.split(text)
    parts[1::2] = [run.translate(data.folds) for run in parts[1::2]]
    return "".join(parts)


def _is_boundary(text: str, index: int) -> bool:
    """Whether a cut may stand before a character that is not attached to the one before it."""
    data = _tables()
    own = text[index].translate(data.folds)
    if own[0] not in data.unstable:
        return True
    from .unicode_forms import may_join

    for earlier in range(index - 1, -1, -1):
        if before := text[earlier].translate(data.folds):
            return not may_join(before[-1], own[0])
    return True


def _next_is_cased(text: str, index: int, step: int) -> bool:
    data = _tables()
    index += step
    while 0 <= index < len(text) and text[index] in data.case_ignorable:
        index += step
    return 0 <= index < len(text) and text[index] in data.cased


def _uneven_pieces(text: str) -> list[_Piece]:
    """The places where folding is not one character for one. Between them, offsets advance together."""
    pieces = [(0, 0, 0, 0)]
    for cluster_start, cluster_end in _clusters(text):
        for start, end, length in _split_cluster(text, cluster_start, cluster_end):
            if end - start == length == 1:
                continue
            last_folded_start, last_folded_end, last_start, last_end = pieces[-1]
            folded_start = last_folded_end + start - last_end
            if length == 0 and last_folded_start == folded_start:
                pieces[-1] = (folded_start, folded_start, last_start, end)
            else:
                pieces.append((folded_start, folded_start + length, start, end))
    return pieces


def _clusters(text: str) -> Iterator[tuple[int, int]]:
    """The spans around irregular characters that fold independently of the rest."""
    data = _tables()
    for run in data.irregular.runs.finditer(text):
        start = max(run.start() - 1, 0)
        for index in range(start + 1, run.end()):
            if text[index] not in data.attached and _is_boundary(text, index):
                yield start, index
                start = index
        yield start, run.end()


def _split_cluster(text: str, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Spans with their folded lengths. Characters at either end that composition left alone each get their own."""
    folds = _tables().folds
    folded = nfc(text[start:end].translate(folds))
    low, high = 0, len(folded)
    while start < end and folded.startswith(own := text[start].translate(folds), low):
        yield start, start + 1, len(own)
        start += 1
        low += len(own)
    middle_end = end
    while start < middle_end and folded.endswith(own := text[middle_end - 1].translate(folds), low, high):
        middle_end -= 1
        high -= len(own)
    if start < middle_end:
        yield start, middle_end, high - low
    for index in range(middle_end, end):
        yield index, index + 1, len(text[index].translate(folds))
