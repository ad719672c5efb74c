"""Lint errors, warnings and the limits of a stage."""

import pytest

from otari_guardrails.compiler.pipeline import analyse
from tests.support.sources import analysed, check, gate, gates, repository, underlined, write


@pytest.mark.parametrize(
    ("source", "code", "text", "advice"),
    [
        (gates(gate("path", "forbidden: [a, ./dist/]")), "dead-glob", "./dist/", "`dist/**`"),
        (gates(gate("path", r"forbidden: 'a\b'")), "backslash-in-glob", "\\", "`/`"),
        (gates(gate("path", "forbidden: '*.{a,b}'")), "literal-wildcard", "{a,b}", "entry"),
        (gates(gate("path", "forbidden: a/**/b")), "glob-misses-shallower-depth", "a/**/b", "`a/b`"),
        (gates(gate("command", "forbidden: a | b")), "separator-in-phrase", "a | b", "entry"),
        (gates(gate("path", "forbidden: a", runs="pre_tool_use.edit_target")), "shell-write-unseen", "g", "runs"),
        (gates(gate("path", "forbidden: a")) + "mode: advisory", "unused-mode", "advisory", "enforcement"),
        (gates(gate("command", "forbidden: git push\xa0-f")), "control-character", "\xa0", "plain space"),
        (check("tool_pattern", "tools: 'job?'", "tool_use"), "literal-wildcard", "?", "`*`"),
        (check("regex", "patterns: [a, 'b|']"), "matches-everything", "'b|'", "`|`"),
        (check("regex", r'patterns: "key\b"'), "control-character", r"\b", "single quotes"),
        ("checks:\n- type: regex\n  stage: output\n  patterns: |\n    key\n", "control-character", "key", "`|-`"),
    ],
)
def test_a_rule_that_loads_but_misleads(source, code, text, advice):
    analysis = analysed(source)
    assert underlined(analysis) == [(code, text)]
    assert advice in analysis.diagnostics[0].help
    assert analysis.loads


def test_deliberate_line_breaks_draw_nothing():
    assert analysed(check("blocklist", r'words: "end\n"')).diagnostics == ()
    assert analysed("checks:\n- type: regex\n  stage: output\n  patterns: |\n    (?x) a b\n").diagnostics == ()


def test_a_check_accepts_warnings():
    analysis = analysed(check("regex", "patterns: a*, accept_warnings: matches-everything"))
    assert [found.severity for found in analysis.diagnostics] == ["accepted"]


def test_the_cap_follows_priority_and_needs_every_acceptance():
    judges = [gate("judge", "rubric: r, accept_warnings: judge-gate-cap", f"j{n}") for n in range(5)]
    low, high = (gate("judge", f"rubric: r, priority: {priority}", "extra") for priority in (-1, 1))
    (finding,) = analysed(gates(low, *judges)).diagnostics
    assert (finding.severity, finding.rule_id, finding.message.split()[-1]) == ("warning", None, "extra")
    (finding,) = analysed(gates(*judges, high)).diagnostics
    assert (finding.severity, finding.message.split()[-1]) == ("accepted", "j4")


def test_a_stage_has_four_calls():
    calls = [{"id": f"m{n}", "type": "mcp", "stage": "tool_use", "server": "s", "tool": f"t{n}"} for n in range(6)]
    assert analyse([{"checks": calls[:4]}]).diagnostics == ()
    assert [(found.code, found.rule_id) for found in analyse([{"checks": calls}]).errors] == [("too-many-calls", "m4")]


def test_a_stage_has_a_compiled_size():
    patterns = [f"(?:{letter}{{200}}){{200}}" for letter in "abcdefghijklmn"]
    analysis = analyse([{"checks": [{"type": "regex", "stage": "output", "patterns": patterns}]}])
    assert [found.code for found in analysis.errors] == ["pattern-too-large"]


def test_a_glob_and_its_twin_are_one_finding(tmp_path):
    repository(tmp_path, {".gitignore": "built\n", "built/a.go": ""})
    source = gates(gate("judge", "rubric: r, when_changed: ['*.go', '**/*.go', .gitignore]"))
    assert underlined(analysed(source, root=tmp_path)) == [("glob-matches-no-file", "'**/*.go'")]


def test_a_verifier_may_not_link_out_of_the_repository(tmp_path):
    write(tmp_path, {"outside.sh": "", "repo/README": ""})
    (tmp_path / "outside.sh").chmod(0o755)
    (tmp_path / "repo/check.sh").symlink_to("../outside.sh")
    (finding,) = analysed(gates(gate("verifier", "verifier: check.sh")), root=tmp_path / "repo").diagnostics
    assert "outside the repository" in finding.message


@pytest.mark.parametrize(
    ("script", "mode", "faults"),
    [(".otari/verifiers/a", 0o755, []), (".otari/verifiers/a", 0o775, ["other users"]), ("bin/a", 0o755, ["outside"])],
)
def test_the_users_verifier(home, tmp_path, script, mode, faults):
    write(home, {script: "", ".otari/guardrails.yml": gates(gate("verifier", f"verifier: {script}"))})
    (home / script).chmod(mode)
    assert all(fault in found.message for fault, found in zip(faults, analyse(cwd=tmp_path).diagnostics, strict=True))
