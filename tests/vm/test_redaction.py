import json

import pytest
from hypothesis import given

from otari_guardrails.vm import limits
from tests.support import naive
from tests.support import strategies as some
from tests.support.policies import KEY, KEY_PATTERN, blocklist, guard_of, regex


def redacted(value, *patterns, **fields):
    guard = guard_of(regex(*patterns, stage="tool_output", on_fail="redact", **fields))
    return guard.tool_output_sync("read", value)


@pytest.mark.parametrize(
    ("patterns", "text", "expected"),
    [
        (["abc", "bcd"], "xabcdx", "x#x"),
        (["ab"], "abab", "##"),
        (["q*"], "aqqb", "a#b"),
        (["q*"], "ab", "ab"),
        ([r"\bé\w+"], "un été 😀 élan", "un # 😀 #"),
    ],
)
def test_text(patterns, text, expected):
    assert redacted(text, *patterns, replacement="#").text == expected


def test_a_folded_word_is_replaced_as_it_was_written():
    guard = guard_of(blocklist("straße", "bluebird", on_fail="redact"))
    assert guard.output_sync("ﬁ STRASSE, ｂlue\u00adbird.").text == "ﬁ [redacted], [redacted]."


def test_a_structured_result_keeps_its_shape_and_the_original_is_untouched():
    result = {"rows": [(1, f"a\n{KEY} b")], 7: None, "inner": json.dumps({"deep": f'"{KEY}'}, indent=1)}
    decision = redacted(result, KEY_PATTERN, replacement='<"x">')
    assert decision.text == {"rows": [(1, 'a\n<"x"> b')], 7: None, "inner": json.dumps({"deep": '"<"x">'}, indent=1)}
    assert KEY in result["rows"][0][1]
    assert (decision.blocked, decision.redacted, decision.hits[0].action) == (False, True, "redact")


def test_escapes_and_repeated_keys_hide_nothing():
    assert redacted('{"a": "\\u0041' + KEY[1:] + '", "a": 1}', KEY_PATTERN).text == '{"a": "[redacted]", "a": 1}'


def test_a_match_that_exists_only_in_the_escaped_form_takes_the_whole_escape():
    assert redacted({"a": "x\nhalt y"}, "nhalt").text == {"a": "x[redacted] y"}


def test_the_digits_of_an_escape_are_not_text():
    assert redacted('["x \\u2013 1999"]', r"\d{4}").text == '["x – [redacted]"]'


def test_a_match_may_take_in_the_punctuation_round_its_string():
    assert redacted({"b": "fine", "a": "token=abc"}, r"token=\S+").text == {"b": "fine", "a": "[redacted]"}


def test_json_lines_are_decoded():
    assert redacted('{"a": "x\\ny"}\n[1]\n', r"x\sy").text == '{"a": "[redacted]"}\n[1]\n'


@pytest.mark.parametrize(
    ("pattern", "value"),
    [
        (KEY_PATTERN, {KEY: "in a key"}),
        ("^secret$", {"secret": "anchored in a key"}),
        (r"\d{6}", {"pin": 123456}),
        ("(?s)BEGIN.*?(?:END|$)", ["BEGIN", "body", "END"]),
        ("drop.*table", {"a": "drop off", "b": "table 4"}),
        ('"pin":"[0-9]+"', '{"pin": "12"}'),
        (KEY_PATTERN, [json.dumps({KEY: KEY})]),
    ],
)
def test_a_match_that_cannot_be_replaced_in_place_blocks(pattern, value):
    decision = redacted(value, pattern, replacement="***")
    assert decision.blocked
    assert "withheld" in decision.text
    assert [error.kind for error in decision.errors] == ["cannot_redact"]


def test_quadratic_work_blocks_but_many_matches_do_not():
    assert redacted("a" * 20_000, "a*b|a").blocked
    assert redacted("BEGIN x END " * 5000, "(?s)BEGIN.*?END", replacement="#").text == "# " * 5000
    assert redacted("BEGIN" + "x" * 500_000 + "END.", "(?s)BEGIN.*END", replacement="#").text == "#."


@given(some.patterns, some.json_values)
def test_a_structured_result_is_blocked_or_has_every_match_in_its_strings_replaced(pattern, value):
    decision = redacted([value], pattern, replacement="\ue000")
    if not decision.blocked:
        for before, after in zip(naive._strings([value]), naive._strings(decision.text), strict=True):
            hidden = sum(end - start for start, end in naive.regex_spans(pattern, before))
            assert len(after.replace("\ue000", "")) <= len(before) - hidden


def test_content_past_the_limit_is_never_passed_as_checked():
    huge = "x" * (limits.CONTENT_BYTES + 1)
    decision = redacted(huge, KEY_PATTERN)
    assert decision.blocked
    assert "64 MiB" in decision.text
    logged = guard_of(regex(KEY_PATTERN, on_fail="log")).output_sync(huge)
    assert not logged.blocked
    assert "64 MiB" in logged.errors[0].message


def test_a_long_list_of_words_that_are_prefixes_of_each_other():
    guard = guard_of(blocklist(*(f"w{n}" for n in range(5000)), on_fail="redact", whole_words=True))
    assert guard.output_sync("\0" * 400 + " w0 w4999 w5000").text == "\0" * 400 + " [redacted] [redacted] w5000"
