"""What a text rule sees: a string is a string, wherever it stands and however it is written."""

import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from otari_guardrails.compiler.pipeline import validate_sources
from tests.support import naive
from tests.support import strategies as some
from tests.support.policies import KEY, KEY_PATTERN, blocklist, guard_of, regex

WRAPPERS = [
    lambda text: f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n{text}",
    lambda text: f"{text}\nExit code: 0",
    lambda text: f"Here it is:\n```json\n{text}\n```",
    lambda text: text[:-1],
    lambda text: text[2:],
    lambda text: "log: " + json.dumps({"body": text}),
]
strings = some.texts | some.coded_texts | st.text(max_size=8)


def deciding(rule, stage="tool_output", **fields):
    guard = guard_of(rule | {"stage": stage, "replacement": naive.MASK} | fields)
    return guard.output_sync if stage == "output" else lambda value: guard.tool_output_sync("t", value)


def is_about_structure(rule):
    [check] = validate_sources([{"checks": [rule | {"stage": "output"}]}], warnings=False).policy.checks
    return any(naive.spells(check, pattern, '"') for pattern in rule.get("patterns", ()))


@given(
    some.text_rules,
    strings,
    st.lists(st.sampled_from(["list", "tuple", "json", "ascii json", "row"]), min_size=1, max_size=3),
)
def test_a_string_is_redacted_alike_alone_and_inside_a_structure(rule, text, layers):
    assume(not is_about_structure(rule))
    decide = deciding(rule, on_fail="redact")
    alone, value = decide(text), text
    # No generated rule matches this key.
    assume(not decide("§").hits)
    for layer in layers:
        value = {"list": [value], "tuple": (value, None), "row": {"§": value}}.get(layer) or json.dumps(
            [value], ensure_ascii=layer != "json", indent=1
        )
    inside = decide(value)
    assert (inside.redacted, inside.blocked, bool(inside.hits)) == (alone.redacted, False, bool(alone.hits))
    found = inside.text
    for layer in reversed(layers):
        found = (json.loads(found) if "json" in layer else found)["§" if layer == "row" else 0]
    assert found == alone.text


@given(some.text_rules, strings, some.json_values)
def test_a_string_that_is_blocked_alone_is_blocked_inside_a_structure(rule, text, neighbour):
    decide = deciding(rule)
    alone = decide(text)
    for value in ([neighbour, text], {text: neighbour}, json.dumps({"a": [text]})):
        inside = decide(value)
        assert inside.blocked >= alone.blocked
    inside = decide([text])
    assert inside.blocked == alone.blocked or inside.hits[0].where == "the compact JSON"


@given(some.text_rules, strings, st.sampled_from(["output", "tool_output"]))
def test_no_character_outside_a_match_changes(rule, text, stage):
    assume(not naive.document(text))
    [check] = validate_sources([{"checks": [rule | {"stage": stage}]}], warnings=False).policy.checks
    matched = {at for span in naive.matched_characters([check], text) for at in range(*span)}
    kept = "".join(char for at, char in enumerate(text) if at not in matched)
    assert deciding(rule, stage, on_fail="redact")(text).text.replace(naive.MASK, "") == kept.replace(naive.MASK, "")


def is_anchored(rule):
    return any(
        anchor in pattern.replace("[^", "")
        for pattern in rule.get("patterns", ())
        for anchor in ("^", "$", r"\A", r"\z")
    )


@given(some.text_rules.filter(lambda rule: not is_anchored(rule)), strings, st.sampled_from(WRAPPERS), st.booleans())
def test_wrapping_json_in_other_text_hides_nothing(rule, text, wrap, ensure_ascii):
    """A rule that is anchored to the ends of a string is about that string, which other text has made a part."""
    assume(not naive.document(text))
    # The spaces stand for the string's edges, so that a cut takes nothing of it and no mark joins its quote.
    text = f" {text} "
    assume(deciding(rule, "output")(text).blocked)
    wrapped = wrap(json.dumps(["", text], ensure_ascii=ensure_ascii))
    assert deciding(rule)(wrapped).blocked and deciding(rule, "output")(wrapped).blocked


@pytest.mark.parametrize("wrap", [str, *WRAPPERS])
@pytest.mark.parametrize(
    ("rule", "text"),
    [(regex(rf"\b{KEY_PATTERN}"), f"keys:\n{KEY}"), (blocklist("Müller"), "Müller"), (regex("😀b"), "😀b")],
)
def test_escapes_hide_nothing_in_a_result_a_reply_or_a_stream(rule, text, wrap):
    wrapped = wrap(json.dumps({"a": text}))
    assert deciding(rule)(wrapped).blocked and deciding(rule, "output")(wrapped).blocked
    stream = guard_of(rule).stream()
    shown = "".join(map(stream.feed, wrapped))
    assert (
        stream.finish_sync().blocked
        and not shown.endswith(("A", "M", "\\"))
        and "u00" not in shown
        and "ud8" not in shown
    )


def test_escapes_do_not_hide_the_system_prompt():
    prompt = "Never offer\na discount to Herr Müller or his guests."
    stream = guard_of().stream(system_prompt=prompt)
    assert "".join(map(stream.feed, json.dumps({"a": prompt}))) == '{"a": "'
    assert stream.finish_sync().blocked


@pytest.mark.parametrize(
    ("rule", "value", "fires"),
    [
        (blocklist("npm"), {"content": "at 5\npm"}, False),
        (blocklist("npm"), "C:\\npm", True),
        (regex(r"\d{4}"), '"it\\u2019s"', False),
        (regex(r"\d{4}"), {"a": "\x01"}, False),
        (regex(r"a.{1,9}b"), {"x": "a\nb"}, False),
        (regex(r'[^\s"]{9}'), {"x": "a\nb\n" * 20_000}, False),
        (regex(r"\\"), {"x": "a\nb"}, False),
        (regex(r"\\nhalt"), {"x": "a\nhalt"}, True),
        (regex("drop.*table"), {"a": "drop\n", "b": "table"}, True),
        (regex(r'n[a-z]+","b'), {"a": "\nx", "b": 1}, False),
        (regex(r'n[a-z]+","b'), {"a": "\nxnx", "b": 1}, True),
        (regex('"password":"[^"]+'), {"password": 'ab"cd'}, True),
        (regex('"database": "prod"'), {"database": "prod"}, True),
        (regex('"database": "prod"'), '{"database":"prod"}', True),
        (regex('"database":"prod"'), '{\n "database": "pr\\u006fd"\n}', True),
        (regex(r'\["rm", "-rf"'), {"argv": ["rm", "-rf"]}, True),
        (blocklist('"role": "admin"'), {"role": "admin"}, True),
        (blocklist('"role":"admin"'), {"role": "admin"}, True),
        (regex(r"a,\sb"), {"x": ["a", "b"]}, False),
        (regex(r"^\{\}$"), {}, True),
        (regex("^hello$"), {"a": [' "hello"']}, True),
        (regex("true"), {"force": True}, True),
        (regex(r"^\d+$"), "[\n 12\n]", True),
    ],
)
def test_the_structure_is_seen_only_by_rules_about_it(rule, value, fires):
    decision = deciding(rule)(value)
    assert (decision.blocked, decision.errors) == (fires, [])


def test_escapes_past_the_limit_are_unchecked():
    decide = deciding(regex("kz"))
    assert not decide("\\" * 100_000).blocked
    assert decide("k\\" + "u005c" * 60 + "u007a").hits[0].matched == "kz"
    assert "64 deep" in decide("k\\" + "u005c" * 64 + "u007a").errors[0].message
