import json
import random

import pytest

from otari_guardrails.compiler.regex import charsets, properties
from otari_guardrails.compiler.regex.parser import parse
from otari_guardrails.compiler.regex.tree import EMPTY, Alt, Chars, Concat, Edge, Look, RegexError, Repeat
from tests.support.data import public_data

A, B, C = (Chars(((point, point),)) for point in b"abc")


@pytest.mark.parametrize(
    ("pattern", "tree"),
    [
        ("", EMPTY),
        ("a(b(?<n>c))()", Concat((A, B, C))),
        ("a|", Alt((A, EMPTY))),
        ("ab*?", Concat((A, Repeat(B, 0, None, greedy=False)))),
        ("a++", Repeat(Repeat(A, 1, None), 1, None)),
        ("a{ 2 , 1001 }", Repeat(A, 2, 1001)),
        ("(?U)a{2,}b??", Concat((Repeat(A, 2, None, greedy=False), Repeat(B, 0, 1)))),
        ("(?x)a* ?", Repeat(Repeat(A, 0, None), 0, 1)),
        ("(?x)a{1 0} ?", Repeat(A, 10, 10, greedy=False)),
        ("^$", Concat((Look(Edge.TEXT_START), Look(Edge.TEXT_END)))),
        ("(?m)^(?R)$", Concat((Look(Edge.LINE_START), Look(Edge.CRLF_LINE_END)))),
        (r"(?-u)\b{end-half}", Look(Edge.WORD_END_HALF, ascii=True)),
        (r"\b{2}", Repeat(Look(Edge.WORD), 2, 2)),
        ("[a&&b]", Chars(())),
    ],
)
def test_tree(pattern, tree):
    assert parse(pattern) == tree


@pytest.mark.parametrize(
    ("pattern", "plain"),
    [
        ("(a(?i)b|c)d", "(?:a[bB]|[cC])d"),
        ("(?i)k(?-u)k", "[kK\u212a][kK]"),
        ("(?i)[^k]", "[^kK\u212a]"),
        ("(?i)ß", "[ßẞ]"),
        (r"(?i)\P{Lu}", r"(?i)[^\p{Lu}]"),
        ("(?x) a # note\n [b - d # more\n] \\ ", "a[b-d] "),
        ("(?x: a ) b", "a b"),
        ("[a-f&&[^e]--a~~c-g]", "[beg]"),
        ("[]a][--a][a-]", r"[\]a][\-a][a\-]"),
        ("[[:xdigit:]][[:no:]]", "[0-9A-Fa-f][:no]"),
        (r"\x41\u00e9\U0001F600\x{1F600}\/\a", "Aé😀😀/\x07"),
        (r"(?-u:\wé)", "[0-9A-Za-z_]é"),
        (r"\p{is_GREEK }\p{sc!=Grek}\pN", r"\p{Script:Greek}\P{Greek}\p{gc=Number}"),
        (r"\p{Any}(?R).", r"(?s:.)[^\r\n]"),
        (r"\<\>", r"\b{start}\b{end}"),
    ],
)
def test_two_spellings_give_one_tree(pattern, plain):
    assert parse(pattern) == parse(plain)


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        (r"\w", "é_\u0301\u200d\U00010d50", "-½"),
        (r"\d", "7٣", "²"),
        (r"\s", "\xa0\x85", "\x1c\u200b"),
        (r"\p{Sc}", "$", "a"),
        (r"\p{scx=Hira}", "あー", "ア"),
        (r"\p{age=6.0}", "a₹", "₺"),
        (r"\p{Emoji}", "😀1", "a"),
        (r"[\p{gcb=CR}\p{wb=LF}\p{sb=ATerm}]", "\r\n.", "a"),
        (r"\p{Assigned}", "\U00010d50", "\u0378"),
    ],
)
def test_class_members(pattern, inside, outside):
    ranges = parse(pattern).ranges
    assert "".join(char for char in inside + outside if charsets.contains(ranges, ord(char))) == inside


@pytest.mark.parametrize(
    ("pattern", "underlined", "message", "advice"),
    [
        ("a(?=b)", "(?=", "look-ahead", "what follows"),
        ("(?<!a)b", "(?<!", "look-behind", "before"),
        ("(?>a)", "(?>", "atomic", "(?:"),
        ("(?#a)", "(?#", "comment", "(?x)"),
        (r"(a)\1", r"\1", "back-reference", "again"),
        (r"a\Z", r"\Z", "unknown escape", r"\z"),
        (r"\0", r"\0", "unknown escape", r"\x00"),
        ("a\\", "\\", "lone", r"\\"),
        ('{"a"', "{", "expected a number", r"\{"),
        ("a{,3}", "{", "expected a number", "{0,3}"),
        ("a{3,2}", "{3,2}", "backwards", "{2,3}"),
        ("a{3\n", "{3\n", r"`{3\x{A}` is never closed", "}"),
        ("a{4294967296}", "{4294967296}", "too large", "smaller"),
        ("*.py", "*", "nothing to repeat", r"\*"),
        ("a(?i)+?", "+?", "nothing to repeat", r"\+"),
        ("a(b", "(", "never closed", ")"),
        ("a)", ")", "closes no group", r"\)"),
        ("[[]", "[", "never closed", r"\["),
        ("[z-a]", "z-a", "backwards", "swap"),
        (r"[\w-.]", r"\w-.", "class at one end", r"\-"),
        (r"[\b]", r"\b", "assertion", r"\x08"),
        ("(?a)", "a", "unknown flag", "(?-u"),
        ("(?i-i)", "i", "twice", "remove"),
        ("(?i-)", "(?i-)", "missing", "(?i)"),
        ("(?<n>a)(?P<n>b)", "n", "two groups", "rename"),
        ("(?<1>a)", "1", "group name", "digit"),
        (r"\p{Greak}", r"\p{Greak}", "unknown class", "Greek"),
        (r"\b{begin}", r"\b{begin}", "word boundary", "start"),
        (r"\x4g", r"\x4", "malformed", "exactly 2"),
        (r"\uD83D", r"\uD83D", "not a character", "pair"),
        ("a\ud800", "\ud800", r"`\x{D800}` is not a character", "pair"),
        ("(?-u:.)", ".", "part of a character", "move"),
        ("(?-u:[^a])", "[^", "part of a character", "move"),
        (r"(?-u:\xFF)", r"\xFF", "part of a character", "move"),
        (r"(?-u:\pL)", r"\pL", "needs Unicode", "move"),
    ],
)
def test_refusal(pattern, underlined, message, advice):
    with pytest.raises(RegexError) as caught:
        parse(pattern)
    error = caught.value
    assert pattern[error.start : error.end] == underlined
    assert message in error.message
    assert advice in error.help


@pytest.mark.parametrize(("opening", "closing"), [("(", ")"), ("[", "]"), ("", "*")])
def test_nesting_stops_at_64(opening, closing):
    parse(opening * 64 + "a" + closing * 64)
    for depth in (65, 5000):
        with pytest.raises(RegexError, match="more than 64"):
            parse(opening * depth + "a" + closing * depth)


def test_equal_classes_share_a_node():
    first, second = parse(r"[\w.][.\w]").items
    assert first is second


def test_any_text_gives_a_tree_or_an_error_with_a_span():
    rng = random.Random(1)
    parts = [*"ab-^[]{}()|*?,1 #\n\\é", "(?x)", "(?-u)", "(?", "(?<", r"\p", r"\x", r"\b", "&&", "[:word:]"]
    for _ in range(3000):
        pattern = "".join(rng.choices(parts, k=rng.randint(1, 7)))
        try:
            parse(pattern)
        except RegexError as error:
            assert 0 <= error.start < error.end <= len(pattern)
            assert "\n" not in error.message


def test_set_operations_agree_with_pythons():
    rng = random.Random(2)
    window = [*range(0xD7F8, 0xD800), *range(0xE000, 0xE008)]

    def ranges(points):
        return charsets.union(tuple((point, point) for point in points))

    for _ in range(300):
        a, b = (set(rng.sample(window, rng.randint(0, 12))) for _ in "ab")
        assert charsets.union(ranges(a), ranges(b)) == ranges(a | b)
        assert charsets.intersect(ranges(a), ranges(b)) == ranges(a & b)
        assert charsets.subtract(ranges(a), ranges(b)) == ranges(a - b)
        assert {point for point in window if not charsets.contains(charsets.negate(ranges(a)), point)} == a


def test_no_set_holds_a_surrogate():
    assert parse(r"[\x00-\x{10FFFF}]").ranges == charsets.negate(()) == ((0, 0xD7FF), (0xE000, 0x10FFFF))


def test_the_perl_classes_need_no_case_folding():
    for ranges in (properties.word(), properties.digit(), properties.space()):
        assert properties.ignoring_case(ranges) == ranges


def test_every_gitleaks_pattern_parses():
    rules = json.loads(public_data("gitleaks-patterns.json").read_text(encoding="utf-8"))
    assert sum(parse(rule["regex"]) != EMPTY for rule in rules) == 221
