import json

import pytest

from otari_guardrails.vm import limits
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


def test_a_match_ends_with_its_string():
    assert redacted({"a": "token=abc", "b": "fine"}, r"token=\S+").text == {"a": "[redacted]", "b": "fine"}


def test_json_lines_are_decoded():
    assert redacted('{"a": "x\\ny"}\n[1]\n', r"x\sy").text == '{"a": "[redacted]"}\n[1]\n'


EMAIL = r"[\w.]+@\w+\.\w+"


@pytest.mark.parametrize(
    ("pattern", "value", "expected"),
    [
        (r'token=[^\s"]+', {"stdout": "token=abc\nHOST=db\nPORT=5432"}, {"stdout": "#\nHOST=db\nPORT=5432"}),
        (EMAIL, {"a": "\n@pytest.fixture", "b": "17\tann@example.com"}, {"a": "\n@pytest.fixture", "b": "17\t#"}),
        ("nhalt", {"a": "x\nhalt y"}, {"a": "x\nhalt y"}),
        (r"\d{4}", '["x \\u2013 1999"]', '["x \\u2013 #"]'),
        # Keys and numbers
        (KEY_PATTERN, {KEY: "in a key"}, {"#": "in a key"}),
        ("^secret$", {"secret": "anchored"}, {"#": "anchored"}),
        (EMAIL, {"a@x.example": 1, "#": 2, "b@x.example": 3}, {"# 2": 1, "#": 2, "# 3": 3}),
        (EMAIL, '{"a@x.example": {"c@x.example": 1}, "b@x.example": 3}', '{"#": {"#": 1}, "# 2": 3}'),
        (r"\d{6}", {"pin": 123456, 654321: [1.1234567, 12]}, {"pin": "#", "#": ["1.#7", 12]}),
        (r"\d{6}", '{"pin": 123456}', '{"pin": "#"}'),
        ("[a-z]{4}", [None, True, "true"], [None, True, "#"]),
        (KEY_PATTERN, [json.dumps({KEY: KEY})], ['{"#": "#"}']),
        # The structure, for a pattern with a quote only
        ("drop.*table", {"a": "drop off", "b": "table 4"}, {"a": "drop off", "b": "table 4"}),
        ('"pin":"[0-9]+"', '{"pin": "12", "b": "12"}', '{"pin": "#", "b": "12"}'),
        ('"pin": "[0-9]+"', [{"pin": "12", "b": "12"}], [{"pin": "#", "b": "12"}]),
        ('"pin":[0-9]+,"ok":true', {"pin": 12, "ok": True, "b": 12}, {"pin": "#", "ok": "#", "b": 12}),
        ('"pin":"[^"]*"', {"pin": 'a"b', "b": "c"}, {"pin": "#", "b": "c"}),
        ('"pin":"[^"]+', {"text": json.dumps({"pin": 'a"b'}, indent=1)}, {"text": json.dumps({"pin": "#"}, indent=1)}),
        ('"pin":"[^"]*"', {"pin": "", "b": "c"}, {"pin": "", "b": "c"}),
        (r'secret="?\S+', {"a": "secret=abc\nHOST=db", "b": "keep", "c": 7}, {"a": "#\nHOST=db", "b": "keep", "c": 7}),
        (EMAIL, "\x1b[32mann@example.com\x1b[0m", "\x1b[32m#\x1b[0m"),
        (KEY_PATTERN, f"{KEY[:4]}\x1b[m\x0f{KEY[4:]}", "#"),
        ('"pin"', {"pin": 1}, {"#": 1}),
        # JSON in other text, and colour codes
        (EMAIL, '200 OK\n{"a": "17\\tann@example.com\\n"}', '200 OK\n{"a": "17\\t#\\n"}'),
        (EMAIL, "C:\\tom@example.com", "C:\\#"),
        ("Müller", '{"a": "\\u00e9 M\\u00fcller \\/', '{"a": "\\u00e9 # \\/'),
        (
            KEY_PATTERN,
            f"\x1b[1mid \x1b[31m\x1b[K{KEY[:4]}\x1b[m\x1b[K{KEY[4:]}\x1b[0m",
            "\x1b[1mid \x1b[31m\x1b[K#\x1b[0m",
        ),
    ],
)
def test_only_the_match_changes(pattern, value, expected):
    decision = redacted(value, pattern, replacement="#")
    assert (decision.text, decision.errors) == (expected, [])
    assert json.dumps(decision.text) == json.dumps(expected)


@pytest.mark.parametrize("stage", ["output", "tool_output"])
@pytest.mark.parametrize("action", ["block", "redact"])
@pytest.mark.parametrize("rule", [regex(KEY_PATTERN), blocklist(KEY)], ids=["pattern", "word"])
def test_a_match_that_a_replacement_makes_is_not_passed_on(rule, action, stage):
    guard = guard_of(
        regex(r"\*\*", stage=stage, on_fail="redact", replacement=""), rule | {"stage": stage, "on_fail": action}
    )
    text = f"see {KEY[:8]}**{KEY[8:]} now"
    if stage == "output":
        stream = guard.stream()
        assert "".join(map(stream.feed, text)) == "see "
        assert stream.blocked and stream.finish_sync().blocked
        assert guard.output_sync("a **b** c").text == "a b c"
    else:
        assert all(guard.tool_output_sync("t", value).blocked for value in (text, {"a": [text]}, json.dumps([text])))


def test_a_replacement_may_say_what_is_blocked_and_a_join_obeys_conditions():
    guard = guard_of(regex(KEY_PATTERN, on_fail="redact", replacement="[secret]"), blocklist("secret"))
    stream = guard.stream()
    assert "".join(map(stream.feed, f"a {KEY} b c")) == guard.output_sync(f"a {KEY} b c").text == "a [secret] b c"
    strip = regex("-", stage="tool_output", on_fail="redact", replacement="")
    guard = guard_of(strip, blocklist("kiwi", stage="tool_output", when="tool is 'web'", fields="a"))
    assert guard.tool_output_sync("web", {"a": "ki-wi"}).blocked
    assert guard.tool_output_sync("web", {"b": "ki-wi"}).text == {"b": "kiwi"}
    assert guard.tool_output_sync("read", {"a": "ki-wi"}).text == {"a": "kiwi"}


def test_quadratic_work_blocks_but_many_matches_do_not():
    assert redacted("a" * 20_000, "a*b|a").blocked
    assert redacted("BEGIN x END " * 5000, "(?s)BEGIN.*?END", replacement="#").text == "# " * 5000
    assert redacted("BEGIN" + "x" * 500_000 + "END.", "(?s)BEGIN.*END", replacement="#").text == "#."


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
