"""Reading one source: what is accepted, what is refused, and where the carets go."""

import enum
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from otari_guardrails.compiler.codegen.lower import lower
from otari_guardrails.compiler.pipeline import validate_sources
from otari_guardrails.compiler.syntax import yaml as yaml_syntax
from otari_guardrails.vm import limits
from tests.support.sources import HEADER, analysed, check, gate, gates, underlined


@pytest.fixture(params=["native", "python"])
def each_yaml_parser(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(yaml_syntax, "LOADER", yaml.SafeLoader)


@pytest.mark.usefixtures("each_yaml_parser")
@pytest.mark.parametrize(
    ("source", "code", "text", "advice"),
    [
        (check("regex", "patterns: a, on_fail: blok"), "invalid-value", "blok", "`block`"),
        (check("regex", "pattern: a"), "unknown-field", "pattern", "`patterns`"),
        (check("regex", "patterns: a, case_sensitive: no"), "unknown-field", "case_sensitive", "(?i)"),
        (check("regex", "patterns: a, on_error: block"), "unknown-field", "on_error", "`llm_judge`"),
        (check("regex", "patterns: a, on_fail: redact", "tool_use"), "invalid-value", "redact", "`block`"),
        (check("llm_judge", "prompt: a, on_fail: redact"), "invalid-value", "redact", "one of"),
        (check("tool_pattern", "tools: bash"), "invalid-value", "output", "`tool_use`"),
        (check("llm_judge", "prompt: ' '"), "empty-value", "' '", "text"),
        (check("llm_judge", "prompt: a, engine: jev"), "invalid-value", "jev", "utility_llm"),
        (check("moderation", "threshold: 101"), "invalid-value", "101", "0 to 100"),
        (check("moderation", "threshold: 0.5"), "wrong-type", "0.5", "digits"),
        (check("blocklist", "words: [é😀, [a-z]]"), "wrong-type", "[a-z]", "quotes"),
        (check("blocklist", 'words: ["\\u200b"]'), "empty-value", '"\\u200b"', "case_sensitive"),
        (check("blocklist", "words: "), "missing-field", "words", "literal words"),
        (check("blocklist", "words: a, words: b"), "duplicate-key", "words", "policy.yml:2:"),
        (check("blocklist", "words: [!a b]"), "syntax-error", "!a b", "quotes"),
        (check("regex", r"patterns: ['é''(a)\1']"), "invalid-regex", r"\1", ""),
        (check("regex", r'patterns: ["\u00e9\t(a)\\1"]'), "invalid-regex", r"\\1", ""),
        ("checks:\n- type: regex\n  stage: output\n  patterns: |-\n    (a)\\1\n", "invalid-regex", r"\1", ""),
        ("\ufeff# é\r\n\r\nchekcs: []\r\n", "unknown-field", "chekcs", "`checks`"),
        ("mode: active\n---\nmode: advisory\n", "syntax-error", "---", "file of its own"),
        ("a: 'open\n", "syntax-error", "'", "close the quote"),
        ("a: b\x00", "syntax-error", "\x00", "UTF-16"),
        ("checks:\n\t- a", "syntax-error", "\t", "spaces"),
        ("```yaml\n{}\n```", "syntax-error", "`", "remove"),
        ("mode:\xa0active\nchecks: []", "syntax-error", "\xa0", "plain space"),
        ("checks:\n" + gate("path", "forbidden: a"), "invalid-value", "path", "`gates`"),
        ("a: &a [*a]", "syntax-error", "*a", "define"),
        (b"mode: caf\xe9\n", "not-utf8", "\ufffd", "UTF-8"),
        ("# nothing\n---\n", "empty-file", "", "{}"),
        (HEADER, "missing-field", 'schema_version: "1.0"', "rules"),
        ("name: bot\ncapabilities: [{ref: web}]", "no-policy", "capabilities", "guardrails"),
        ("capabilities: [{ref: guardrails}]", "no-policy", "{ref: guardrails}", "config"),
        ("name: bot\nguardrails:\n", "no-policy", "", "config"),
        (gates(gate("verifier", "verifier: /bin/true")), "invalid-value", "/bin/true", "root"),
        (gates(gate("command", 'forbidden: "a \'b"')), "invalid-phrase", '"a \'b"', "quoted"),
    ],
)
def test_a_mistake_draws_one_load_error(source, code, text, advice):
    analysis = analysed(source)
    assert underlined(analysis) == [(code, text)]
    assert advice in analysis.diagnostics[0].help
    assert not analysis.loads


@pytest.mark.parametrize(
    ("source", "code", "text"),
    [
        ('{"mode": "active",\n\t"mode": "advisory"}', "duplicate-key", '"mode"'),
        ('{"checks": [],}', "syntax-error", "}"),
        ('{"checks": [] // none\n}', "syntax-error", "/"),
        ('{"disable": ["\\d"]}', "syntax-error", "\\"),
        ("{} {}", "syntax-error", "{"),
        ('{"checks": [', "syntax-error", ""),
        ('{"disable": [404]}', "wrong-type", "404"),
        ('{"disable": ["\\ud800"]}', "invalid-value", '"\\ud800"'),
        ('{"mode": ' + "9" * 5000 + "}", "syntax-error", "9"),
        (
            '{"checks": [{"type": "regex", "stage": "output", "patterns": "\\ud83d\\ude00(a)\\\\1"}]}',
            "invalid-regex",
            "\\\\1",
        ),
        (" \n", "empty-file", ""),
    ],
    ids=range(11),
)
def test_json_is_read_as_json(source, code, text):
    assert underlined(analysed(source, "policy.json")) == [(code, text)]


@pytest.mark.parametrize("name", ["policy.json", "policy.yml"])
def test_json_with_tabs_and_surrogate_pairs(name):
    source = json.dumps({"checks": [{"type": "blocklist", "stage": "output", "words": ["😀"]}]}, indent="\t")
    assert [word.value for word in analysed(source, name).policy.checks[0].words] == ["😀"]


@pytest.mark.usefixtures("each_yaml_parser")
def test_habits_read_as_the_clean_form():
    analysis = analysed(
        "$schema: x\nmode: ADVISORY\nchecks:\n"
        "  - &a {type: Blocklist, stage: output, words: [no, 404, 1.10, null, 2024-13-45, no], whole_words: yes}\n"
        "  - {<<: *a, id: ~, words: one, replacement: '', on_fail: null, accept_warnings: []}\n"
    )
    first, second = analysis.policy.checks
    assert analysis.diagnostics == ()
    assert [word.value for word in first.words] == ["no", "404", "1.10", "null", "2024-13-45"]
    assert (second.id, second.on_fail, second.replacement) == ("blocklist#1", "block", "")
    assert ([word.value for word in second.words], second.whole_words, second.advisory) == (["one"], True, True)


@pytest.mark.parametrize("source", ["{}", "null", "checks: []", "checks: null", "guardrails: null", "guardrails: {}"])
def test_a_policy_with_no_rules(source):
    analysis = analysed(source)
    assert (analysis.diagnostics, analysis.policy.checks) == ((), ())


def test_a_config_inside_an_agent():
    config = {"checks": [{"type": "moderation", "stage": "output", "categories": []}]}
    for agent in ({"guardrails": config}, {"capabilities": ["web", {"ref": "guardrails", "config": config}]}):
        analysis = validate_sources([agent | {"model": 1}])
        assert analysis.diagnostics == ()
        assert analysis.policy.checks[0].categories[0] == "hate"


def test_every_problem_comes_in_one_run_and_none_follows_from_another():
    analysis = analysed(
        gates(
            gate("path", "forbidden: [/a]", "one", "[pre_tool_use.edit_target, stop.workingtree]"),
            gate("path", "forbidden: .env", "two", "pre_tool_use.read_target"),
            gate("shell", "forbidden: cat .env", "three", "pre_tool_use.command"),
            gate("command", "forbidden: npm", "four"),
        )
        + check("regexp", r"patterns: ['(a)\1'], on_fail: stop")
    )
    assert underlined(analysis) == [
        ("invalid-value", "stop.workingtree"),
        ("dead-glob", "/a"),
        ("invalid-value", "shell"),
        ("single-token-phrase", "npm"),
        ("invalid-value", "regexp"),
        ("invalid-regex", r"\1"),
        ("invalid-value", "stop"),
    ]
    assert [found.rule_id for found in analysis.diagnostics] == ["one", "one", "three", "four", "c", "c", "c"]


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
ALIAS_TOWER = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 70))


@pytest.mark.parametrize(
    ("source", "name", "named"),
    [
        pytest.param(ALIAS_BOMB, "p.yml", "1,000,000", id="alias-bomb"),
        pytest.param(ALIAS_TOWER, "p.yml", "64 levels", id="alias-tower"),
        pytest.param("[" * 100_000, "p.yml", "64 levels", id="deep-yaml"),
        pytest.param("[" * 100_000, "p.json", "64 levels", id="deep-json"),
        pytest.param("#" * (limits.SOURCE_BYTES + 1), "p.yml", "4 MiB", id="bytes"),
        pytest.param("checks: [" + "{}," * 1025 + "]", "p.yml", "1,024", id="checks"),
        pytest.param(check("regex", f"patterns: {list(range(1025))}"), "p.yml", "1,024", id="patterns"),
        pytest.param(check("blocklist", "words: " + "é" * 2049), "p.yml", "4,096", id="word"),
        pytest.param(json.dumps({"disable": [0] * 5000}), "p.json", "1,000 problems", id="flood"),
    ],
)
def test_limits_are_named(source, name, named):
    last = analysed(source, name).diagnostics[-1]
    assert last.code == "limit-exceeded"
    assert named in last.message


def test_the_most_words_on_one_line_share_that_line():
    config = {"checks": [{"type": "blocklist", "stage": "output", "words": [f"w{n}" for n in range(limits.WORDS)]}]}
    analysis = analysed(json.dumps(config), "p.json")
    # `w1` covers `w10`, and so on. A flood of such warnings ends in one that counts the rest.
    messages = [finding.message for finding in analysis.diagnostics]
    assert (len(messages), messages[-1]) == (21, "from here on, 99,970 more of this rule's entries add nothing")
    assert len({id(word.span.source_line) for word in analysis.policy.checks[0].words}) == 1
    config["checks"][0]["words"].append("last")
    assert underlined(analysed(json.dumps(config), "p.json")) == [("limit-exceeded", '"last"')]


def test_mappings():
    stage = enum.Enum("Stage", {"OUT": "output"}, type=str).OUT
    analysis = validate_sources([{"checks": ({"type": "blocklist", "stage": stage, "words": ["a", True, b"b"]},)}])
    assert [found.place for found in analysis.diagnostics] == [f"<config>:checks[0].words[{n}]" for n in (1, 2)]
    cycle = {}
    cycle["guardrails"] = cycle
    assert [found.code for found in validate_sources([cycle]).diagnostics] == ["limit-exceeded"]


SAMPLE = gates(gate("path", "forbidden: ['**/a', a]"), gate("judge", "rubric: r", "j")) + check("regex", "patterns: a+")


@given(st.sampled_from(["p.yml", "p.json"]), st.lists(st.tuples(st.integers(0, 400), st.text(max_size=2)), max_size=3))
def test_a_damaged_source_is_refused_or_compiles(name, edits):
    source = SAMPLE if name == "p.yml" else json.dumps(yaml.safe_load(SAMPLE))
    for offset, text in edits:
        source = source[:offset] + text + source[offset + 1 :]
    analysis = analysed(source, name)
    assert all(found.help and found.message.isprintable() for found in analysis.diagnostics)
    if analysis.loads:
        assert len(lower(analysis.policy).gates) == len(analysis.policy.gates)
