"""`diff` decides by what is stopped."""

import json
import re

import pytest

from otari_guardrails.compiler import compile_policy
from otari_guardrails.compiler.prove.difference import Side, compare
from otari_guardrails.vm.program import Program
from tests.support.data import public_data
from tests.support.policies import EVERY_KIND, blocklist, gate_file, regex

USE = {"stage": "tool_use"}
RESULT = {"stage": "tool_output"}
REDACT = {"on_fail": "redact"}
MIRROR = {"stricter": "looser", "looser": "stricter"}


def judge(prompt):
    return {"stage": "output", "type": "llm_judge", "prompt": prompt}


def tools(*globs, **fields):
    return {"stage": "tool_use", "type": "tool_pattern", "tools": list(globs), **fields}


def tainted(pattern, id="taint", when=""):
    return [regex(pattern, id=id, on_fail="log"), tools("send", when=f'{when}fired("{id}")')]


def changed(old, new):
    sides = [Side(compile_policy({"checks": each} if isinstance(each, list) else each)) for each in (old, new)]
    return [stage for stage in compare(*sides) if stage.relation != "same"]


def assert_relation(old, new, relation):
    for one, other, expected in ((old, new, relation), (new, old, MIRROR.get(relation, relation))):
        assert [stage.relation for stage in changed(one, other)] == [expected] * (expected != "same")


@pytest.mark.parametrize(
    ("old", "new", "relation"),
    [
        ([regex("foo|bar")], [regex("bar"), regex("foo")], "same"),
        ([regex("a+")], [regex("a")], "same"),
        ([regex("foo")], [blocklist("foo", case_sensitive=True)], "same"),
        ([blocklist("Foo", "food")], [blocklist("fOO")], "same"),
        ([regex("a")], [regex("a"), regex("b", on_fail="log")], "same"),
        ([regex("[0-9]")], [regex(r"\d")], "stricter"),
        ([regex(r"\bfoo\b")], [regex("foo")], "stricter"),
        ([blocklist("cat", whole_words=True)], [blocklist("cat")], "stricter"),
        ([blocklist("key1", case_sensitive=True)], [blocklist("key1")], "stricter"),
        ([blocklist("cafe", case_sensitive=True)], [blocklist("cafe")], "incomparable"),
        ([regex("(?i)cafe")], [blocklist("cafe")], "incomparable"),
        ([regex("a")], [regex("b")], "incomparable"),
        ([regex("a")], [regex("a", on_fail="log")], "looser"),
        ([regex("a")], {"mode": "advisory", "checks": [regex("a")]}, "looser"),
        ([regex("a")], [regex("a", **REDACT)], "looser"),
        ([regex("a", "b", **REDACT)], [regex("a", **REDACT)], "looser"),
        ([regex("foo|bar", **REDACT)], [regex("bar", "foo", **REDACT)], "same"),
        ([regex(r"key\w*", **REDACT)], [regex("key", **REDACT)], "looser"),
        ([regex(r"key\w*", **REDACT)], [regex(r"key\w*?", **REDACT)], "looser"),
        ([regex("ab|a", **REDACT)], [regex("a|ab", **REDACT)], "looser"),
        ([regex("token", **REDACT)], [regex("(?i)token", **REDACT)], "stricter"),
        ([regex("token", **REDACT, **RESULT)], [regex("(?i)token", **REDACT, **RESULT)], "stricter"),
        ([regex("sk-[a-z]{20,}", **REDACT)], [regex("sk-[a-z]{20,}", "sk-[a-z0-9]{20,}", **REDACT)], "stricter"),
        ([regex(r"\d{3}", **REDACT)], [regex(r"\d\d\d", **REDACT)], "same"),
        ([regex("[ab]c", **REDACT)], [regex("ac", **REDACT), regex("bc")], "stricter"),
        ([regex("id-[0-9]{20,}", **REDACT)], [regex("id-[0-9A-F]{16,}", **REDACT)], "stricter"),
        ([regex("a(?:b?)+", **REDACT)], [regex("ab*", **REDACT)], "unknown"),
        ([tools("a*")], [tools("ab*")], "looser"),
        ([tools("a*", "ab")], [tools("*", when='tool is "a*"')], "same"),
        ([regex("a", **USE)], [regex("a", when='tool is "sql"', **USE)], "looser"),
        ([regex("a", **USE)], [regex("a", when='not args.env is "dev"', **USE)], "looser"),
        ([regex("k", **USE)], [regex("k", fields="f", **USE)], "looser"),
        ([regex("k", fields=["f", "g"], **USE)], [regex("k", fields=f, **USE) for f in "gf"], "same"),
        ([regex("a", **USE)], [regex("a", when=w, **USE) for w in ('tool is "x"', 'not tool is "x"')], "same"),
        (tainted("a|b"), tainted("[ab]", id="renamed"), "same"),
        (tainted("a|b"), tainted("a"), "looser"),
        (tainted("a|b", when="not "), tainted("a", when="not "), "stricter"),
        (tainted("a"), tainted("b"), "incomparable"),
        (tainted("a|b"), tainted("a", id="renamed"), "looser"),
        ([judge("Be kind.")], [judge("Be nice.")], "unknown"),
        ([judge("Be kind."), regex("a")], [judge("Be kind.")], "looser"),
        (EVERY_KIND, EVERY_KIND, "same"),
    ],
)
def test_checks(old, new, relation):
    assert_relation(old, new, relation)


def when(condition, **fields):
    return [tools("pay", when=condition, **fields)]


LIMITS = 'args.n > {} or total("pay", args.n) > {}'
OUTSIDER = 'address(args.to) not in ["*@acme.example"{}]'


@pytest.mark.parametrize(
    ("old", "new", "relation"),
    [
        ("args.n > 500", "args.n > 1_000", "looser"),
        ("args.n > 500", "args.n > 5e2", "same"),
        ("args.n > 500", "args.n >= 500", "stricter"),
        ("args.n > 500", "args.n > 500.0000000000000000000000000000001", "looser"),
        ("args.n > 1e400", "args.n > 2e400", "looser"),
        ("args.n < -5", "args.n < -5.5", "looser"),
        ("args.n > 500", "not args.n <= 500", "stricter"),
        ("args.n > 500", "args.m > 500", "incomparable"),
        ("args.n > context.limit", "args.n >= context.limit", "stricter"),
        ("args.n > context.limit", "args.n > 500", "incomparable"),
        ("args.n not in [1, 2]", "args.n not in [2.0, 1, 3]", "looser"),
        ("args.n in [5]", 'args.n in ["5"]', "looser"),
        ('args.n in ["a", "b"]', 'args.n is "b" or args.n is "a"', "same"),
        ('not args.to is "a*"', 'not any args.to is "a*"', "looser"),
        ('host(args.u) not in ["a.example"]', 'host(args.u) not in ["b.example", "a.example"]', "looser"),
        ('host(args.u) not in ["a.test", "*.a.test"]', 'host(args.u) not in ["*.a.test", "A.test"]', "same"),
        ('host(args.u) not in ["*.a.test"]', 'host(args.u) not in ["*.a.test", "www.a.test"]', "same"),
        ('host(args.u) not in ["*.a.test"]', 'host(args.u) not in ["*a.test"]', "looser"),
        ('host(args.u) not in ["*.a.test"]', 'args.u not in ["https://*.a.test/*"]', "incomparable"),
        ('host(args.u) not in ["10.0.0.1"]', 'host(args.u) not in ["10.0.0.1", "::1"]', "looser"),
        (OUTSIDER.format(""), 'domain(args.to) not in ["acme.example"]', "same"),
        (OUTSIDER.format(""), 'args.to not in ["*@acme.example"]', "incomparable"),
        (OUTSIDER.format(""), OUTSIDER.format(", input"), "looser"),
        (OUTSIDER.format(", input"), OUTSIDER.format(', input, result("find*").email'), "looser"),
        (OUTSIDER.format(", context.a"), OUTSIDER.format(", context.b, context.a"), "looser"),
        (OUTSIDER.format(", context.a, input"), OUTSIDER.format(", input, context.a"), "same"),
        (OUTSIDER.format(', result("find").email'), OUTSIDER.format(', result("find*").email'), "unknown"),
        ('context.role not in ["admin"]', 'context.role not in ["admin", "ops"]', "looser"),
        ('calls("pay") >= 3', 'calls("pay") >= 5', "looser"),
        ('calls("pay") >= 3', 'calls("pay") > 2', "same"),
        ('calls("pay") >= 3', 'calls("p*") >= 3', "stricter"),
        ('calls("pay") >= 20000', 'calls("pay") >= 30000', "unknown"),
        # The old limit keeps a session from ever reaching the tenth call.
        ('calls("pay") >= 3', 'calls("pay") >= 3 and calls("pay") < 10', "unknown"),
        ('total("pay", args.n) > 100', 'total("pay", args.n) > 200', "looser"),
        ('total("pay", args.n) > 100', "args.n > 100", "looser"),
        (LIMITS.format(500, 1000), LIMITS.format(1000, 1000), "looser"),
        (LIMITS.format(500, 1000), LIMITS.format(500, 2000), "looser"),
        (LIMITS.format(1500, 1000), LIMITS.format(2500, 1000), "same"),
    ],
)
def test_numbers_lists_and_sessions(old, new, relation):
    assert_relation(when(old), when(new), relation)


@pytest.mark.parametrize(
    ("old", "new", "verdicts"), [("block", "ask", ("block", "ask")), ("ask", "log", ("ask", "log"))]
)
def test_asking_is_between_blocking_and_logging(old, new, verdicts):
    old, new = when("args.n > 5", on_fail=old), when("args.n > 5", on_fail=new)
    assert_relation(old, new, "looser")
    assert changed(old, new)[0].only_old.verdicts == verdicts


def test_asking_adds_nothing_to_a_block():
    assert_relation(when("args.n > 5"), when("args.n > 5") + when("args.n > 9", on_fail="ask"), "same")


def test_a_judge_that_blocks_on_an_error_is_not_covered_by_asking():
    asks = tools("*", on_fail="ask")
    assert_relation([asks, judge("Be kind.") | USE | {"on_fail": "ask", "on_error": "block"}], [asks], "unknown")


def test_a_stage_dropped_from_a_list():
    [stage] = changed([regex("a", stage=["input", "tool_output"])], [regex("a", stage="tool_output")])
    assert (stage.stage, stage.relation, stage.only_old.text) == ("input", "looser", "a")


def test_the_earlier_calls_get_past_the_other_rules():
    others = [*when('not args.unit is "EUR"'), *when("args.n > 500"), *when('calls("pay") >= 3')]
    [stage] = changed(others + when('total("pay", args.n) > 1200'), others + when('total("pay", args.n) > 1400'))
    calls = [json.loads(step.text) for step in stage.only_old.earlier for _ in range(step.times)]
    amounts = [call["n"] for call in (*calls, json.loads(stage.only_old.text))]
    assert (stage.relation, len(amounts)) == ("looser", 3)
    assert max(amounts) <= 500 and 1200 < sum(amounts) <= 1400


def path(*globs, **fields):
    return {"type": "path", "runs": "stop.working_tree", "forbidden": list(globs), **fields}


def command(*phrases):
    return {"type": "command", "runs": "pre_tool_use.command", "forbidden": list(phrases)}


def required(globs, phrases):
    return {"type": "command_if_changed", "runs": "stop.session", "when_changed": globs, "require": phrases}


def rubric(text):
    return {"type": "judge", "runs": "stop.session", "enforcement": "advisory", "rubric": text}


@pytest.mark.parametrize(
    ("old", "new", "relation"),
    [
        ([path("a/**")], [path("a/*"), path("a/*/**")], "same"),
        ([path("a/**")], [path("a/*")], "looser"),
        ([path("a")], [path("a", enforcement="advisory")], "looser"),
        ([command("git push --force")], [command("git push")], "stricter"),
        ([command("git push", "git push -f")], [command("git  'push'")], "same"),
        ([command("git push --force")], [command("git push -f")], "incomparable"),
        ([required("*.py", "make a")], [required("*.py", ["make a", "make b"])], "looser"),
        ([required("*.py", "make a")], [required("*", "make a")], "stricter"),
        ([required("*.py", "make")], [required("*.py", "make test")], "stricter"),
        ([required("*.py", "make test")], [required("*.py", "make test -j4")], "stricter"),
        ([required("*.py", "pytest")], [required("*.py", "uv run pytest")], "stricter"),
        ([required("*.py", "make test")], [required("*.py", "make -j4 test")], "incomparable"),
        ([command("sudo rm")], [command("rm")], "stricter"),
        ([command("sudo rm -rf")], [command("rm")], "stricter"),
        ([rubric("Tidy?")], [rubric("Neat?")], "unknown"),
    ],
)
def test_gates(old, new, relation):
    old, new = (gate_file(*({"id": f"g{n}", **gate} for n, gate in enumerate(gates))) for gates in (old, new))
    assert_relation(old, new, relation)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("ghp_[a-z]{36}", "gh[po]_[a-z]{36}"),
        ("AKIA[A-Z]{16}", "AKIA[A-Z0-9]{16}"),
        ("sk-[a-z]{20,}", "sk-[a-z0-9]{20,}"),
    ],
)
def test_a_wider_redaction_that_can_cut_the_next_match_short(old, new):
    [stage] = changed([regex(old, **REDACT)], [regex(new, **REDACT)])
    text = stage.only_old.text
    before, after = (
        {at for match in re.finditer(pattern, text) for at in range(*match.span())} for pattern in (old, new)
    )
    assert (stage.relation, before <= after) == ("incomparable", False)
    assert stage.only_old.passed_on == re.sub(new, "[redacted]", text)


def test_a_change_is_followed_through_a_chain_of_remembered_checks():
    def chain(*patterns):
        first = regex(*patterns, id="i", stage="tool_output", on_fail="log")
        return [first, regex("ok", id="j", on_fail="log", when='fired("i")'), tools("send*", when='fired("j")')]

    [stage] = changed(chain("inj", "evil"), chain("inj"))
    assert (stage.relation, stage.only_old.tool_name) == ("looser", "sendx")
    assert [(step.stage, step.text) for step in stage.only_old.earlier] == [("tool_output", "evil"), ("output", "ok")]


def test_an_undecided_direction_keeps_the_other_ones_input():
    [stage] = changed([regex("abc")], [judge("No abc.")])
    assert (stage.relation, stage.only_old.text, stage.only_new) == ("unknown", "abc", None)
    assert ("added", "No abc.") in [(change.change, change.value) for change in stage.changes]


@pytest.mark.parametrize("edit", [("{0,20}", "{0,10}"), ("{32}", "{33}")])
def test_one_changed_pattern_among_many(edit):
    patterns = [rule["regex"] for rule in json.loads(public_data("gitleaks-patterns.json").read_text())]
    index = next(index for index, pattern in enumerate(patterns) if "adobe" in pattern)
    edited = [pattern.replace(*edit) if at == index else pattern for at, pattern in enumerate(patterns)]
    [stage] = changed([regex(*patterns)], [regex(*edited)])
    assert stage.relation == ("looser" if edit[0] == "{0,20}" else "incomparable")


def test_a_program_of_format_1_has_the_meaning_that_it_had():
    source, kept = ({"checks": [tools("send", when=f'not {word}args.to is "a*"')]} for word in ("", "any "))
    document = json.loads(compile_policy(kept).to_bytes().partition(b"\n")[2].replace(b"any args", b"args"))
    stored = Side(Program(document))
    for new, relation in ((source, "stricter"), (kept, "same")):
        relations = {stage.relation for stage in compare(stored, Side(compile_policy(new)))}
        assert relations == {"same", relation}
