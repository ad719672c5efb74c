"""What the analysis claims, and what it must leave alone."""

import json
import subprocess
import sys

import pytest

from otari_guardrails.compiler.pipeline import validate_sources
from otari_guardrails.compiler.prove import findings
from tests.support.data import public_data
from tests.support.policies import blocklist, gate_file, regex
from tests.support.sources import analysed, check, underlined

PROVED = ("never-matches", "shadowed", "unbounded-hold-back")
USE = {"stage": "tool_use"}
REDACT = {"on_fail": "redact"}


def found(*checks, **top):
    analysis = validate_sources([{"checks": list(checks), **top}])
    assert analysis.loads
    return [finding for finding in analysis.diagnostics if finding.code in PROVED]


def codes(*checks, **top):
    return [finding.code for finding in found(*checks, **top)]


def tools(*globs, **fields):
    return {"stage": "tool_use", "type": "tool_pattern", "tools": list(globs), **fields}


@pytest.mark.parametrize(
    "pattern", ["a$b", "a^b", r"a\bb", r"é\bb", r"a\B ", r"\<\>", "[a&&b]", r"(?m)a$b", r"(?mR)\r$\n", r"\b{end}a"]
)
def test_patterns_that_never_match(pattern):
    assert codes(regex(pattern)) == ["never-matches"]


@pytest.mark.parametrize(
    "pattern",
    [r"(?m)a$\nb", r"é(?-u:\b)b", "a$|^c", "(?m)a$\n|c", "x(?:^|y)", "a(?:$b)?", r"\B-\B", r"\b-\b", "^$", r"a\Bé"],
)
def test_patterns_that_only_look_dead(pattern):
    assert codes(regex(pattern)) == []


@pytest.mark.parametrize("pattern", ["price|cost $5", "(?i)cost $5|price", r"\b(?:price|cost $5)\b"])
def test_a_dead_alternative_is_named(pattern):
    [finding] = found(regex(pattern, id="a"), regex("x", when='fired("a")'))
    assert (finding.code, "`cost $5` in" in finding.message, r"`\$`" in finding.help) == ("never-matches", True, True)


@pytest.mark.parametrize(
    ("phrases", "shadowed"),
    [(["make", "make test"], True), (["pytest", "uv run pytest"], True), (["make test", "make -s test"], False)],
)
def test_shadowed_requirements(phrases, shadowed):
    gate = {"id": "g", "type": "command_if_changed", "runs": "stop.session", "when_changed": "*", "require": phrases}
    assert codes(**gate_file(gate)) == ["shadowed"] * shadowed


def test_a_backspace_in_the_text_syntax_suggests_slashes():
    [finding] = analysed('check c on output { regex "\\bdrop\\b" }', "p.otari").diagnostics
    assert (finding.code, "`/.../`" in finding.help) == ("control-character", True)


def test_a_dollar_gets_its_hint_and_its_span():
    analysis = analysed(check("regex", "patterns: [ok, 'price $5']"))
    assert underlined(analysis) == [("never-matches", "'price $5'")]
    assert r"`\$`" in analysis.diagnostics[0].help


@pytest.mark.parametrize(
    ("when", "holds"),
    [
        ('tool is "a" and tool is "b"', False),
        ('tool is "a*" and tool is "*b"', True),
        ('tool is "ab*" and not tool is "a*"', False),
        ('args.a is "x" and not any args.a is "x"', False),
        ('args.a is "x" and not args.a is "x"', True),
        ('args.a is "x" and args.a is "y"', True),
        ('args.a is "xy" and not any args.a matches /y/', False),
        ("args.a matches /a$b/", False),
        ('calls("x") < 0', False),
        ('calls("x") > 3 and calls("x") < 2', False),
        ('calls("x") > 3 and calls("x") < 4', False),
        ('calls("x") > 3 and calls("x") < 5', True),
        ('calls("x") <= 1 and calls("x") not in [0, 1]', False),
        ('calls("x") > 3 and calls("*") < 2', False),
        ('calls("*") > 3 and calls("x") < 2', True),
        ("args.a > 3 and args.a < 4", True),
        ("args.a in [1] and not any args.a in [1.0, 2]", False),
        ('args.a in ["x"] and args.a not in ["x"]', True),
        ('fired("c")', False),
        ('not fired("c")', True),
        ('fired("c") or tool is "a"', True),
    ],
)
def test_conditions(when, holds):
    assert codes(regex("x", id="c", when=when, **USE)) == ([] if holds else ["never-matches"])


@pytest.mark.parametrize(
    "when",
    [
        "args.a > 5 and args.a < 3",
        'total("x", args.a) < 0',
        "context.a < context.b and context.b < context.a",
        "host(args.a) matches /[A-Z]/",
        'address(args.a) is "*@a.example" and not any domain(args.a) in ["*.example", "x"] and tool is "x"',
    ],
)
def test_a_condition_that_only_odd_values_meet_is_not_called_impossible(when):
    [finding] = found(regex("x", id="c", when=when, **USE), regex("y", when='fired("c")'))
    assert (finding.code, finding.message.startswith("no single value")) == ("never-matches", True)


def test_conditions_that_wait_for_each_other_or_exclude_the_tools():
    assert codes(regex("a", id="a", when='fired("b")'), regex("b", id="b", when='fired("a")')) == ["never-matches"] * 2
    assert codes(regex("a", id="a", when='fired("b")'), regex("b", id="b")) == []
    assert codes(tools("send_*", when='tool is "read*"')) == ["never-matches"]
    assert "`b*`" in found(tools("a*", "b*", when='tool is "a*"'))[0].message


@pytest.mark.parametrize(
    ("checks", "shadowed"),
    [
        ([regex("foo", r"foo\d+")], True),
        ([regex(r"foo\d+", "foo")], False),
        ([regex("a", "b", "[ab]c")], True),
        ([regex("[0-9]", r"\d")], False),
        ([regex(r"\d", "[0-9]")], True),
        ([regex("[kK]", "(?i)k")], False),
        ([regex(r"\bfoo\b", "foo")], False),
        ([regex("foo"), regex("food", on_fail="log")], False),
        ([regex("foo"), regex("food", **USE)], False),
        ([blocklist("Cafe", "cafeteria")], True),
        ([blocklist("cafe", "café")], False),
        ([blocklist("strasse", "Straße")], True),
        ([blocklist("cat", "category", whole_words=True)], False),
        ([blocklist("cat", "cat food", whole_words=True)], True),
        ([blocklist("cat", whole_words=True), blocklist("cat food")], False),
        ([blocklist("cat", case_sensitive=True), blocklist("cats")], False),
        ([blocklist("cafe"), regex("cafe")], False),
        ([blocklist("cafe"), regex("CAFE [0-9]")], True),
        ([regex("(?i)cafe"), blocklist("cafe")], False),
        ([regex("caf"), blocklist("cafe", case_sensitive=True)], True),
        ([tools("bash*", "bash_exec")], True),
        ([tools("bash_exec", "bash*")], False),
        ([regex("a", when='tool is "x"', **USE), regex("ab", **USE)], False),
        ([regex("a", when='tool is "x*"', **USE), regex("ab", when='tool is "xy"', **USE)], True),
        ([regex("a", fields="f", **USE), regex("ab", **USE)], False),
        ([regex("a", **USE), regex("ab", fields="f", **USE)], True),
        ([regex("^1$", **USE), regex("^1$", fields="f", **USE)], False),
        ([regex("foo", r"foo\d+", **REDACT)], False),
        ([regex("foo|bar", "(?:bar)", **REDACT)], True),
        ([regex("ba|aa", "aa", **REDACT)], False),
        ([blocklist("foo", "food", **REDACT)], False),
        ([blocklist("foo", "FOO", **REDACT)], True),
        ([regex("a"), regex("ab", id="x"), regex("c", when='fired("x")')], False),
        ([regex("a", id="x"), regex("a", id="x")], False),
        ([regex("a|", "b")], False),
        ([tools("a", when="args.n > 500"), tools("a", when="args.n > 1000")], True),
        ([tools("a", when="args.n > 1000"), tools("a", when="args.n > 500")], False),
        ([tools("a", when="args.n > 500", on_fail="ask"), tools("a", when="args.n > 1000")], False),
        ([tools("a", when="args.n > 500"), tools("a", when="not args.n <= 1000")], False),
        ([tools("a", when='total("a", args.n) > 500'), tools("a", when="args.n > 500")], True),
        ([tools("a", when='calls("a") >= 3'), tools("a", when='calls("a") >= 5')], True),
        ([tools("a", when='args.n not in ["x"]'), tools("a", when='args.n not in ["x", input]')], True),
        ([regex("a"), regex("ab", stage=["output", "input"])], False),
        ([regex("a", stage=["input", "output"]), regex("ab", "ac", stage=["output", "input"])], True),
        ([regex("a"), regex("a", stage="input"), regex("ab", stage=["output", "input"])], True),
    ],
)
def test_shadowed_checks(checks, shadowed):
    assert codes(*checks) == ["shadowed"] * shadowed


def test_a_whole_rule_draws_one_finding_that_names_its_cover():
    [finding] = found(regex("a", id="first"), regex("ab", "ac", id="second"))
    assert (finding.rule_id, "`first`" in finding.message) == ("second", True)


@pytest.mark.parametrize(
    ("type", "entries", "shadowed"),
    [
        ("path", ["src/**", "src/*/a.py"], True),
        ("path", ["src/*", "src/**"], False),
        ("path", ["**/.env", ".env"], False),
        ("path", ["**", "**/a", "a//b"], True),
        ("command", ["git push", "git push --force"], True),
        ("command", ["git push --force", "git push -f"], False),
        ("command", ["npm i", "npm install"], False),
        ("command", ["push --force", "git push --force"], False),
    ],
)
def test_shadowed_gates(type, entries, shadowed):
    runs = "stop.working_tree" if type == "path" else "pre_tool_use.command"
    gates = gate_file({"id": "g", "type": type, "runs": runs, "forbidden": entries})
    assert codes(**gates) == ["shadowed"] * shadowed


def test_a_gate_is_covered_only_at_all_its_moments_and_with_its_enforcement():
    first = {"id": "a", "type": "path", "runs": ["stop.working_tree"], "forbidden": "src/**"}
    second = first | {"id": "b", "forbidden": "src/a"}
    assert codes(**gate_file(first, second)) == ["shadowed"]
    assert codes(**gate_file(first | {"enforcement": "advisory"}, second)) == []
    assert codes(**gate_file(first, second | {"runs": ["stop.working_tree", "pre_tool_use.edit_target"]})) == []


@pytest.mark.parametrize("pattern", ["(?s)BEGIN.*END", "a.*b", r"(?:\w+\s+)+x", '"[^"]+"'])
def test_unbounded_hold_back(pattern):
    assert codes(regex(pattern)) == codes(regex(pattern, **REDACT)) == ["unbounded-hold-back"]
    assert codes(regex(pattern, on_fail="log")) == codes(regex(pattern, **USE)) == []
    assert codes(regex(pattern), mode="advisory") == []


@pytest.mark.parametrize("pattern", [r"\w+@\w+", r"ignore\s+previous", "a.{0,80}b", r"a\W+b", "x(?:^a )*"])
def test_bounded_hold_back(pattern):
    assert codes(regex(pattern)) == []


def test_each_can_be_accepted():
    findings = found(regex("a$b", "c.*d", "cd", accept_warnings=list(PROVED)))
    assert sorted((finding.code, finding.severity) for finding in findings) == [(code, "accepted") for code in PROVED]


def test_no_claim_outlives_its_budget(monkeypatch):
    monkeypatch.setattr(findings, "CLAIM_STEPS", 3)
    assert codes(regex("a$b", "c.*d", "cd")) == []


def test_a_real_policy_draws_nothing():
    assert not [found for found in validate_sources([public_data("otari-repo")]).diagnostics if found.code in PROVED]


def test_enforcing_never_imports_the_analysis():
    code = (
        "import sys; from otari_guardrails.runtime import Guard\n"
        f"Guard.load({json.dumps({'checks': [regex('a$b')]})})\n"
        "assert not [name for name in sys.modules if '.analysis' in name]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
