import random
import subprocess
import sys
import unicodedata

import pytest

from otari_guardrails.vm.text import folding
from otari_guardrails.vm.text.folding import Folded, fold, is_alphanumeric, last_boundary, lower, nfc, skeleton
from otari_guardrails.vm.text.unicode_tables import tables

# Characters that expand, vanish, reorder or compose. Every supported Python knows all of these.
AWKWARD = (
    "aAeEsxI <=ßẞİǰﬁ㎒½éạᾳᾴΣς中😀𝐀Ａ\ufdfa\xa8\xad\u200b\u200d\ufe0f\u034f\U000e0041\u0301\u0307\u0308\u0323\u0338"
    "\u0344\u0345\u1100\u1161\u11a8가각ㄱㅏ\u3164か\u3099ｶﾞ\u0b47\u0b3e\u0dd9\u0dcf\u0dca\u0f71\u0f72\u0f73\u0958"
    "\u212b\U00011099\U000110ba\U0001d15e\ud800"
)


def texts(seed, count=1500, longest=7):
    rng = random.Random(seed)
    return ["".join(rng.choices(AWKWARD, k=rng.randint(0, longest))) for _ in range(count)]


@pytest.mark.parametrize(
    ("text", "folded"),
    [
        ("Hello", "hello"),
        ("Straße", "strasse"),
        ("ＳＥＣＲＥＴ 𝐀", "secret a"),
        ("se\u200bc\xadret\U000e0041", "secret"),
        ("E\u200d\u0301", "é"),
        ("a\u0307\u0323", "ạ\u0307"),
        ("ΟΔΟΣ οδος", "οδοσ οδοσ"),
        ("ᾳ", "αι"),
        ("\u1100\u1161\u11a8 ㄱㅏ", "각 가"),
        ("ｶﾞ", "ガ"),
        ("É\ud800", "é\ud800"),
        # New in Unicode 16.0.
        ("\U00010d50\U0001ccd6", "\U00010d70a"),
        ("\U00016d63\U00016d68", "\U00016d6a"),
    ],
)
def test_fold(text, folded):
    assert fold(text) == Folded(text).text == folded


def test_agrees_with_pythons_own_tables():
    for text in texts(1):
        assert nfc(text) == unicodedata.normalize("NFC", text)
        assert fold(text) == unicodedata.normalize("NFC", text.translate(tables().folds))
        assert lower(text) == text.lower()


def test_a_long_run_of_marks_is_ordered_and_composed():
    assert fold("A" + "\u0301\u0323" * 50_000) == "ạ" + "\u0323" * 49_999 + "\u0301" * 50_000


@pytest.mark.parametrize(
    ("text", "word", "source"),
    [
        ("a SECRET b", "secret", "SECRET"),
        ("é \u200bSEC\u200bRET\u200b b", "secret", "SEC\u200bRET"),
        ("ßß ﬁne", "fine", "ﬁne"),
        ("ßß ﬁne", "in", "ﬁn"),
        ("un cafe\u200b\u0301\u200b!", "café", "cafe\u200b\u0301"),
        ("x\u0301y", "x", "x"),
        ("a\u0301\u0301", "á", "a\u0301"),
        ("\u1100\u1161\u1102\u1161!", "나", "\u1102\u1161"),
        ("😀\ufe0f😀 Ok", "ok", "Ok"),
    ],
)
def test_origin(text, word, source):
    folded = Folded(text)
    at = folded.text.index(word)
    start, end = folded.origin(at, at + len(word))
    assert text[start:end] == source


def test_an_origin_covers_its_span_and_has_visible_ends():
    for text in texts(2, count=500):
        folded = Folded(text)
        for low in range(len(folded.text)):
            for high in range(low + 1, min(low + 4, len(folded.text) + 1)):
                start, end = folded.origin(low, high)
                assert folded.text[low:high] in fold(text[start:end]), ascii(text)
                assert fold(text[start]) and fold(text[end - 1])


def test_an_empty_span_has_an_empty_origin():
    folded = Folded("ßa")
    assert [folded.origin(at, at) for at in (0, 2, 3)] == [(0, 0), (1, 1), (2, 2)]


@pytest.mark.parametrize(
    ("text", "end", "cut"),
    [
        ("", None, 0),
        ("abc", None, 2),
        ("abc", 2, 1),
        ("abe\u0301\u200b", None, 2),
        ("\u0301\u0301", None, 0),
        ("a\u1100\u200b\u1161\u11a8", None, 1),
        ("\u1161\u1161\u1161", None, 2),
        ("aｶﾞ", None, 1),
    ],
)
def test_last_boundary(text, end, cut):
    assert last_boundary(text, end) == cut


def test_a_cut_at_a_boundary_never_changes_the_fold():
    for text, more in zip(texts(3), texts(4), strict=True):
        cut = last_boundary(text)
        assert fold(text[:cut]) + fold(text[cut:] + more) == fold(text + more)


def test_no_composition_spans_a_boundary():
    for pair in tables().compositions:
        cut = last_boundary(pair)
        assert fold(pair[:cut]) + fold(pair[cut:]) == fold(pair), ascii(pair)


def test_a_skeleton_can_be_built_piece_by_piece():
    for a, b in zip(texts(5), texts(6), strict=True):
        decomposed = unicodedata.normalize("NFD", fold(a + b))
        assert skeleton(a) + skeleton(b) == "".join(char for char in decomposed if not unicodedata.combining(char))
        assert skeleton(a) + skeleton(b) == skeleton(a + b)


def test_lower_knows_a_final_sigma():
    assert lower("ΟΔΟΣ. Σ ΑΣ'Α İß") == "οδος. σ ασ'α i\u0307ß"


def test_letters_and_numbers_are_alphanumeric():
    assert all(map(is_alphanumeric, "a9é中½Ⅷ\U00010000\U00010d50"))
    assert not any(map(is_alphanumeric, "_ -\u0301😀\u200b\ud800\U0010ffff"))


def test_ascii_text_loads_no_table():
    program = """
import sys
from otari_guardrails.vm.text import folding as f
f.Folded("Ab").origin(0, 1), f.skeleton("A"), f.last_boundary("ab"), f.nfc("a"), f.lower("A"), f.is_alphanumeric("a")
print([name for name in sys.modules if "vm.text.unicode" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_folding_in_stretches_changes_nothing(monkeypatch):
    def traced(text):
        folded = Folded(text)
        return fold(text), folded.text, [folded.origin(at, at + 1) for at in range(len(folded.text))]

    samples = texts(11, count=500, longest=30)
    whole = list(map(traced, samples))
    for name, value in (("_STRETCH", 2), ("_STRETCHES_KEPT", 2), ("_AT_ONCE", 3)):
        monkeypatch.setattr(folding, name, value)
    assert list(map(traced, samples)) == whole
