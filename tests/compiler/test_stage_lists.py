"""A check that lists several stages is one check to whoever wrote it."""

import json

import pytest

from otari_guardrails.compiler import compile_policy
from otari_guardrails.compiler.plan import plan_of
from otari_guardrails.compiler.printing.convert import convert
from otari_guardrails.runtime import Guard
from tests.support.sources import analysed, underlined

HERON = {"type": "blocklist", "stage": ["input", "tool_output"], "words": ["heron"]}


def test_it_runs_on_each_stage_and_fired_sees_both():
    after = {"type": "tool_pattern", "stage": "tool_use", "tools": ["*"], "when": 'fired("h")', "on_fail": "ask"}
    guard = Guard.load({"checks": [HERON | {"id": "h"}, after]})
    assert not guard.session().output_sync("heron").blocked
    for show in (lambda session: session.input_sync("heron"), lambda session: session.tool_output_sync("t", "heron")):
        session = guard.session()
        assert session.tool_use_sync("t", {}).verdict == "allow"
        assert [hit.check_id for hit in show(session).hits] == ["h"]
        assert session.tool_use_sync("t", {}).verdict == "ask"


def test_labels_count_checks_as_written():
    program = compile_policy({"checks": [HERON, HERON]}, {"checks": [HERON | {"stage": "output"}]})
    assert [check.id for check in program.checks] == [f"blocklist#{n}" for n in (0, 0, 1, 1, 2)]


def test_disable_removes_every_stage():
    assert compile_policy({"checks": [HERON | {"id": "h"}]}, {"disable": ["h"]}).checks == []


@pytest.mark.parametrize(
    "stages, body, code, under, said",
    [
        ("input, output", "regex /a(/", "invalid-regex", "(", ""),
        ("input, output", "regex /a|/", "matches-everything", "/a|/", ""),
        ("input, output", 'words "a"; when fired("d")', "unknown-check", "d", ""),
        ("input, tool_output", 'words "a"; quiet on "a"', "wrong-example", '"a"', ""),
        ("input, tool_output", 'words "a"; fires on tool "t" args {"q": "b"}', "wrong-example", "tool", ""),
        ("input, output", 'words "a"; fires on "a" tool "t"', "invalid-value", "tool", "no `tool` on `input`"),
        ("input, outptu", 'words "a"', "invalid-value", "outptu", "did you mean `output`?"),
        ("tool_use, input", 'tools "a"', "invalid-value", "input", "do not run there"),
        ("input, tool_use", 'words "a"; redact', "invalid-value", "redact", "on `tool_use`"),
        ("input, tool_use, output", 'words "a"; ask', "invalid-value", "ask", "on `input` or `output`"),
        ("tool_output, input", 'words "a"; fields b', "invalid-value", "b", "on `input`"),
        ("tool_output, input", 'words "a"; when tool is "b"', "invalid-condition", "b", "on `input`"),
        ("input, output", "regex /ab/, /abc/", "shadowed", "/abc/", ""),
        ("input, output", 'words "a"; when fired("c") and not fired("c")', "never-matches", None, ""),
    ],
)
def test_one_mistake_is_one_finding(stages, body, code, under, said):
    analysis = analysed(f"check c on {stages} {{ {body} }}", "p.otari")
    [(found_code, found_under)] = underlined(analysis)
    assert (found_code, found_under) == (code, under or found_under)
    assert said in f"{analysis.diagnostics[0].message} {analysis.diagnostics[0].help}"


def test_examples_run_where_they_fit():
    text = 'check c on input, tool_output { words "a"; fires on "a"; fires on tool "t" args ["a"]; quiet on "b" }'
    assert analysed(text, "p.otari").diagnostics == ()


def test_convert_writes_the_list_back():
    text = convert({"p.json": json.dumps({"checks": [HERON]}).encode()}, "otari").text
    assert text.startswith("check on input, tool_output {")
    assert "stage: [input, tool_output]" in convert({"p.otari": text.encode()}, "yaml").text


def test_a_plan_counts_it_once_and_names_its_other_stages():
    plan = plan_of(compile_policy({"checks": [HERON]}))
    assert plan.checks == 1
    assert {stage.stage: stage.rules[0].clauses[-1].words for stage in plan.stages} == {
        "input": "the same check also runs on tool_output",
        "tool_output": "the same check also runs on input",
    }
