"""What a plan says of each term, and of the session."""

import msgspec
import pytest

from otari_guardrails.cli.render.plan import print_plan
from otari_guardrails.cli.render.terminal import console
from otari_guardrails.compiler import compile_policy, wording
from otari_guardrails.compiler.plan import plan_of
from otari_guardrails.vm import limits, model


def planned(*conditions, **more):
    rule = {"stage": "tool_use", "type": "tool_pattern", "tools": "*", **more}
    return plan_of(compile_policy({"checks": [rule | {"id": f"c{n}", "when": w} for n, w in enumerate(conditions)]}))


def terms(rule):
    return [term for clause in rule.clauses for term in clause.terms or ()]


@pytest.mark.parametrize(
    "when, holds, undecided",
    [
        ('tool is "a*"', "the tool's name fits `a*`", None),
        ('args.a is "x"', "some value of the argument `a` is `x`", None),
        ('not args.a is "x"', "every value of the argument `a` is `x`, and there is at least one", None),
        ('not any args.a is "x"', "some value of the argument `a` is `x`", None),
        ("args.a.b >= 5", "some value of the argument `a.b` is at least 5", "a value is no number"),
        ("args.a < context.b", "is under the context's `b`", "the context has no `b`; or either side is no number"),
        ('calls("r") > 2', "calls of `r` that the session let through before this one is over 2", None),
        ('total("r", args.a) > 2', "counting this one, is over 2", "an amount was no number"),
        ('host(args.u) not in ["a", "b"]', "some URL in the argument `u` is not among `a` and `b`", "has no host"),
        ('address(args.t) in [result("s").e]', "earlier results of `s` held at `e`", "not clearly an address"),
        ("args.a in [input]", "the person wrote", "forget"),
    ],
)
def test_a_term_in_words(when, holds, undecided):
    [term] = terms(planned(when).stages[0].rules[0])
    assert holds in term.holds_if
    assert undecided in term.undecided_if if undecided else term.undecided_if is msgspec.UNSET


def test_each_rule_has_its_own_terms():
    rules = planned("args.a > 5", 'args.a > 50 or tool is "b"').stages[0].rules
    assert [[term.term for term in terms(rule)] for rule in rules] == [["args.a > 5"], ["args.a > 50", 'tool is "b"']]


def test_what_a_session_needs():
    session = planned(
        'calls("r") > context.most', 'fired("c0") and args.a in [input, context.a, result("s").b]'
    ).session
    assert {fact.term: fact.most_values for fact in session.remembers} == {
        'fired("c0")': 1,
        'calls("r")': 1,
        **dict.fromkeys(("input", 'result("s").b', "call ids"), limits.REMEMBERED_VALUES),
    }
    assert session.context == ["a", "most"]
    assert "session" not in msgspec.to_builtins(planned("args.a > 5"))


def test_the_printed_plan(capsys):
    print_plan(console(), planned('not args.a > context.most and calls("r") > 1', on_fail="ask"))
    text = " ".join(capsys.readouterr().out.split())
    for words in (
        "args.a > context.most holds if every value",
        "a condition that ends undecided makes the rule apply",
        "waits for a person's approval",
        "IF_COMPARE every args.a > context.most",
        "Remembers how many calls of `r` it let through",
        "Needs in context most",
    ):
        assert words in text


def test_every_source_has_its_words():
    assert set(wording._VALUES) == set(model.VALUES.values())
    assert set(wording._MEMBERS) == set(model.MEMBERS.values())
    assert set(wording._FACTS) == {each for each in (model.VALUES | model.MEMBERS).values() if each.is_remembered}
