"""`diff` decides by what is stopped."""

import json
import re

import pytest

from otari_guardrails.compiler import compile_policy
from otari_guardrails.compiler.prove.difference import Side, compare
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
