"""Lint errors, warnings and the limits of a stage."""

import json

import pytest

from otari_guardrails.compiler.pipeline import validate_sources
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
        (gates(gate("path", r'forbidden: "src\tests"')), "control-character", r"\t", "`/`"),
        (check("regex", r"patterns: '\\bsecret\\b'"), "doubled-backslash", r"\\b", r"`\bsecret\b`"),
        (check("regex", r"patterns: '(?i)\\bsecret'"), "doubled-backslash", r"\\b", r"`(?i)\bsecret`"),
        (check("regex", r'patterns: "id\\\\d+"'), "doubled-backslash", r"\\\\d", r"`id\d+`"),
        (check("regex", r"patterns: 'acme\\.example'"), "doubled-backslash", r"\\.", r"`acme\.example`"),
        (check("regex", "patterns: '/secret/i'"), "literal-regex-syntax", "'/secret/i'", "`(?i)secret`"),
        (check("regex", r"patterns: '/\bkey\b/'"), "literal-regex-syntax", r"'/\bkey\b/'", r"`\bkey\b`"),
        (check("blocklist", "words: /secret/gi"), "literal-regex-syntax", "/secret/gi", "`regex`"),
        (check("blocklist", r"words: '\bkey\b'"), "literal-regex-syntax", r"'\bkey\b'", "`whole_words`"),
        (check("blocklist", "words: 'secret, heron'"), "joined-entries", "'secret, heron'", "['secret', 'heron']"),
        (check("regex", "patterns: 'secret, heron'"), "joined-entries", "'secret, heron'", "['secret', 'heron']"),
        (check("tool_pattern", "tools: [Bash|Edit]", "tool_use"), "joined-entries", "Bash|Edit", "['Bash', 'Edit']"),
        (gates(gate("path", "forbidden: '*.pem,*.key'")), "joined-entries", "'*.pem,*.key'", "['*.pem', '*.key']"),
        (gates(gate("command", "forbidden: 'a b, c d'")), "joined-entries", "'a b, c d'", "['a b', 'c d']"),
        (
            "checks:\n- type: blocklist\n  stage: output\n  words: |-\n    a\n    b\n",
            "joined-entries",
            "a",
            "['a', 'b']",
        ),
        (gates(gate("command", "forbidden: aws * delete-*")), "literal-wildcard", "*", "leave `*` out"),
        (gates(gate("command", "forbidden: 'git push:*'")), "literal-wildcard", "*", "leave `*` out"),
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


@pytest.mark.parametrize(
    "source",
    [
        check("regex", r"patterns: ['C:\\bin', '\\Windows\\System32', 'a(?:[^q\\]|\\.)q', 'key\\[nr]']"),
        check("regex", "patterns: [/admin/, /bin/su, /api/ui, /etc/ssh/i, 'a{1,2}, b']"),
        check("blocklist", "words: ['Hello, world']"),
        check("blocklist", "words: '1,000'"),
        gates(gate("command", "forbidden: [cat .env, cat .env*, rm rules/*.yml]")),
        "checks:\n- type: blocklist\n  stage: output\n  words:\n  - Hello, world\n",
        gates(gate("command", "forbidden: [rm -rf *, rm -rf /*, git add *, \"psql -c 'select * from t'\"]")),
    ],
)
def test_what_only_looks_like_another_tools_habit_draws_nothing(source):
    assert analysed(source).diagnostics == ()


def test_habits_are_found_in_every_syntax():
    source = r'check on tool_use { words "a, b"; when args.q matches /\\d+/ }'
    assert [found.code for found in analysed(source, "p.otari").warnings] == ["joined-entries", "doubled-backslash"]
    assert analysed('check on output { words ["a, b"] }', "p.otari").diagnostics == ()
    for value, codes in (("a, b", ["joined-entries"]), (["a, b"], [])):
        config = {"checks": [{"type": "blocklist", "stage": "output", "words": value}]}
        for analysis in (validate_sources([config]), analysed(json.dumps(config, indent=1), "p.json")):
            assert [found.code for found in analysis.diagnostics] == codes


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        (gate("path", "forbidden: migrations"), ["`migrations/**`"]),
        (gate("path", "forbidden: 'app/gen*'"), ["`app/gen*/**`"]),
        (gate("path", "forbidden: generated"), ["`**/generated/**`"]),
        (gate("path", "forbidden: built"), ["`built/**`"]),
        (gate("judge", "rubric: r, when_changed: migrations"), ["`migrations/**`"]),
        (gate("path", "forbidden: [migrations, migrations/**, Makefile, absent, '*file']"), []),
    ],
)
def test_a_glob_that_names_a_folder(tmp_path, rule, advice):
    files = ["migrations/1.sql", "app/generated/a.py", "Makefile", "built/a"]
    repository(tmp_path, dict.fromkeys(files, "") | {".gitignore": "built"})
    findings = analysed(gates(rule), root=tmp_path).diagnostics
    assert [(found.code, found.help) for found in findings] == [
        ("glob-names-folder", f"did you mean {glob}?") for glob in advice
    ]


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
    assert validate_sources([{"checks": calls[:4]}]).diagnostics == ()
    assert [(found.code, found.rule_id) for found in validate_sources([{"checks": calls}]).errors] == [
        ("too-many-calls", "m4")
    ]


def test_a_stage_has_a_compiled_size():
    patterns = [f"(?:{letter}{{200}}){{200}}" for letter in "abcdefghijklmn"]
    analysis = validate_sources([{"checks": [{"type": "regex", "stage": "output", "patterns": patterns}]}])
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
    assert all(
        fault in found.message for fault, found in zip(faults, validate_sources(cwd=tmp_path).diagnostics, strict=True)
    )
