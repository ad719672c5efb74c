"""Conditions as people type them: what they mean, and what is said of one that cannot work."""

import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otari_guardrails.compiler.conditions import parse_condition
from otari_guardrails.runtime import Guard
from tests.support.sources import analysed, underlined


def rule(when, stage="tool_use"):
    return analysed(f'check c on {stage} {{\n  words "w"\n  when {when}\n}}\n', "p.otari")


def assert_one(analysis, code, under, said):
    assert underlined(analysis) == [(code, under)]
    assert said in f"{analysis.diagnostics[0].message} {analysis.diagnostics[0].help}"


@pytest.mark.parametrize(
    "short, long",
    [
        ('tool in ["a"]', 'tool is "a"'),
        ('tool in ["a", "b*",]', 'tool is "a" or tool is "b*"'),
        ('tool not in ["a", "b"] and fired("c")', 'not (tool is "a" or tool is "b") and fired("c")'),
    ],
)
def test_a_list_of_tools(short, long):
    assert parse_condition(short).tree == parse_condition(long).tree


@pytest.mark.parametrize(
    "when, under, said",
    [
        ('args.a > "500"', '"500"', "did you mean `500`"),
        ('args.a > "2030-01-01"', '"2030-01-01"', "text has no order"),
        ("args.a == 5", "==", "`in [5]`"),
        ('args.a="x"', "=", '`is "x"`'),
        ("args.a = true", "=", '`is "true"`'),
        ("args.a!=5", "!=", "`not in [5]`"),
        ('tool != "x"', "!=", '`not in ["x"]`'),
        ('args.a is not "x"', "is not", '`not in ["x"]`'),
        ("args.a => 5", "=>", "`>=`"),
        ("args.a > 5 && args.b > 5", "&&", "`and`"),
        ("args.a > 5 OR args.b > 5", "OR", "`or`"),
        ("adress(args.to) in [input]", "adress", "did you mean `address`"),
        ('count("x") > 3', "count", "did you mean `calls`"),
        ('args.a > 1 or\n  sum("x", args.a) > 3', "sum", "did you mean `total`"),
        ("len(args.a) > 3", "len", "the functions are"),
        ('total("x") > 3', 'total("x")', '`total("refund", args.amount)`'),
        ("args.a in []", "[]", "empty"),
        ("args.a > 1,000.50", "1,000.50", "`1000.50`"),
        ("args.a > 1,5", "1,5", "`.` before a fraction"),
        ("args.a > $500", "$500", "`500`"),
        ("args.a > args.b", "args.b", "a limit is a number"),
        ("500 < args.a", "500", "tested first"),
        ('input in ["a"]', "input", "`args.to not in [input]`"),
        ('result("a").b is "x"', "result", "not a value"),
        ("args.a not in input", "input", "`in [input"),
        ('args.a in ("a", "b")', "(", "square brackets"),
        ("args.a is context.b", "context.b", "`in [context.b]`"),
        ("args.a in [args.b]", "args", "cannot be a member"),
        ("host(args.a) in [acme.example]", "acme", "in quotes"),
        ("amount > 5", "amount", "`args.amount`"),
        ("args.items[0] > 5", "[0]", "`.0`"),
        ('host(args.u) in ["b.example", "https://a.example/"]', "https://a.example/", "did you mean `a.example`?"),
        ('host(args.u) is "*.a.example:8080"', "*.a.example:8080", "did you mean `*.a.example`?"),
        ('host(args.u) in [".a.example"]', ".a.example", "did you mean `*.a.example`?"),
        ('host(args.u) in ["a.example, b.example"]', "a.example, b.example", "one host for each member"),
        ('domain(args.to) in ["*@a.example"]', "*@a.example", "did you mean `a.example`?"),
        ('address(args.to) in ["acme.example"]', "acme.example", "did you mean `*@acme.example`?"),
        ('address(args.to) in ["A <a@b.example>"]', "A <a@b.example>", "did you mean `a@b.example`?"),
        ('address(args.to) not in ["input"]', "input", "without quotes"),
        ("address(args.to) > 5", "address(args.to) > 5", "never a number"),
        ('calls("x") is "a"', "a", "is a number"),
        ('calls("") > 1', 'calls("") > 1', "empty"),
        ("args.a in [500, 1,000]", "1,000", "write `1000`"),
    ],
)
def test_what_cannot_work_is_one_error_in_place(when, under, said):
    assert_one(analysis := rule(when), "invalid-condition", under, said)
    assert not analysis.loads


@pytest.mark.parametrize("opening", [">\n    ", "|-\n    ", ""])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_error_is_placed_on_its_own_line_of_yaml(opening, newline):
    text = "checks:\n- type: regex\n  stage: tool_use\n  patterns: a\n"
    text += f"  when: {opening}args.a > 1\n    or args.b > 1,000\n"
    assert_one(analysed(text.replace("\n", newline)), "invalid-condition", "1,000", "`1000`")


@pytest.mark.parametrize("value", ["args.a", "address(args.a)", "domain(args.a)", "host(args.a)", 'total("t", args.a)'])
def test_a_term_is_named_on_a_stage_that_cannot_have_it(value):
    name, when = value.replace(".", "(").partition("(")[0], f"{value} in [context.a]"
    said = f"`{name}` can never hold on `input` or `tool_output`"
    assert_one(rule(when, "input, tool_use, tool_output"), "invalid-condition", when, said)


@pytest.mark.parametrize(
    "when, code, under, said",
    [
        ('args.to is "*@a.example"', "glob-on-raw-text", "*@a.example", '`address(args.to) is "*@a.example"`'),
        ('args.u not in ["https://*.a.example/*"]', "glob-on-raw-text", "https://*.a.example/*",
         '`host(args.u) not in ["*.a.example"]`'),
        ('args.u is "https://a.example*"', "glob-on-raw-text", "https://a.example*", '`host(args.u) is "a.example"`'),
        ('args.url is "*a.example*"', "glob-on-raw-text", "*a.example*", '`host(args.url) is "a.example"`'),
        ('calls("a|b") > 1', "joined-entries", "a|b", "one name"),
        ('tool in ["a, b"]', "joined-entries", "a, b", "one name"),
        ("args.a in [1,500]", "split-number", "1,500", "write `1500`"),
    ],
)  # fmt: skip
def test_what_may_mislead_is_a_warning(when, code, under, said):
    assert_one(analysis := rule(when), code, under, said)
    assert analysis.loads


@pytest.mark.parametrize(
    "when",
    [
        'host(args.u) in ["A.example", "*.a.example", "10.*", "127.0.0.1", "::1", "fe80:*", "localhost"]',
        'address(args.to) in ["*@A.example", "*.a.example", "admin*", "a+b@*", "o\'neil@a.example"]',
        'domain(args.to) not in ["a.example", "*.a.example", context.domain, input]',
        'args.url in ["https://a.example/*", "*.pdf", "https://*"]',
        'args.p in ["lodash@4.*", "@types/*", "a@b.example", "git@github.com:acme/*"]',
        'args.n in [200,404,500, 1,2,3, "1,000"]',
        'calls("a*") in [1, 2] or context.plan is "free"',
    ],
)
def test_what_works_draws_nothing(when):
    assert rule(when).diagnostics == ()


def test_a_glob_on_raw_text_still_loads_and_says_so(caplog):
    check = {"stage": "tool_use", "type": "tool_pattern", "tools": "*", "when": 'not args.to is "*@a.example"'}
    with caplog.at_level(logging.WARNING, "otari_guardrails"):
        guard = Guard.load({"checks": [check]})
    assert "glob-on-raw-text" in caplog.text
    assert guard.tool_use_sync("send", {"to": ["x@b.example", "y@a.example"]}).blocked


WORDS = [
    *("args.a", "tool", "is", "not", "in", "any", "and", "input", "result", "calls", "total", "host", "context.a"),
    *("address", "sum", '"a"', '"*@a.b"', "''", "1", "000", "/a/", *"()[],<>=!$.& "),
]


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=8), st.sampled_from(["", " "]))
def test_any_words_get_findings_that_stand_in_the_condition(words, joint):
    when = f"args.z > 1 and {joint.join(words)}"
    for found in rule(when).diagnostics:
        assert found.help
        assert found.span.line == 3
        assert len("  when ") < found.span.column <= found.span.end_column <= len(f"  when {when}") + 1
