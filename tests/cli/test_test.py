"""`otari guardrails test`. The commands are data, and are never run."""

import json

import pytest
from click.testing import CliRunner

from otari_guardrails.cli.app import otari

POLICY = """
schema_version: "1.0"
policy: {id: p}
checks:
  - {id: fruit, type: regex, stage: output, patterns: [apple, app, pear], examples: {fires: apple}}
  - {id: words, type: blocklist, stage: output, words: [one, two, three], on_fail: redact}
  - {id: judge, type: llm_judge, stage: tool_use, prompt: p}
gates:
  - {id: push, type: command, runs: pre_tool_use.command, enforcement: required, forbidden: [git push -f, git gc]}
  - {id: tested, type: command_if_changed, runs: stop.session, enforcement: required, when_changed: ["*.py", "*.c"],
     require: [make test, make check]}
"""


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    (tmp_path / ".otari/tests").mkdir(parents=True)
    (tmp_path / ".otari/guardrails.yml").write_text(POLICY)
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(otari, ["guardrails", *arguments], catch_exceptions=False)


def report(cases, name="a.yml"):
    with open(f".otari/tests/{name}", "w") as file:
        file.write(cases)
    result = run("test", "--format", "json")
    document = json.loads(result.stdout)
    assert result.exit_code == (not document["ok"])
    return document


def test_what_nothing_exercised_is_listed():
    document = report("""
- {stage: output, text: one, verdict: redact, fires: words}
- {moment: pre_tool_use.command, text: git push --force, verdict: block}
- {moment: stop, changed: a.py, commands: make test, fires: []}
""")
    assert (document["ok"], document["cases"]["passed"], document["examples"]["passed"]) == (True, 3, 1)
    assert [
        (rule["id"], rule["fired"], rule["patterns"] + rule["globs"] + rule["phrases"], rule["words"])
        for rule in document["unexercised"]
    ] == [
        ("fruit", True, ["pear"], 0),
        ("words", True, [], 2),
        ("judge", False, [], 0),
        ("push", True, ["git gc"], 0),
        ("tested", False, ["*.c", "make check"], 0),
    ]
    result = run("test", "--fail-on-unexercised")
    assert result.exit_code == 1
    assert "pattern `pear`" in result.stdout
    assert "2 of 3 words" in result.stdout


@pytest.mark.parametrize(
    ("case", "says"),
    [
        ("{stage: output, text: pear, verdict: allow}", "the verdict is `block`"),
        ("{stage: output, text: pear one, fires: fruit}", "`words` fires"),
        ("{stage: output, text: plum, fires: fruit}", "`fruit` does not fire"),
        ("{stage: output, text: pear, fires: friut}", "did you mean `fruit`?"),
        ("{stage: output, text: pear, verdikt: block}", "did you mean `verdict`?"),
        ("{stage: output, text: pear}", "needs one of `verdict`"),
        ("{text: pear, fires: []}", "needs one of `stage`"),
        ("{stage: tool_use, text: a, fires: judge}", "under `asks`"),
        ("{stage: tool_use, text: a, asks: []}", "`judge` would be asked"),
        ("[]", "no case"),
    ],
)
def test_a_wrong_case_fails(case, says):
    [failure] = report(case)["failures"]
    assert says in f"{failure['message']} {failure['help']}"


def test_a_verdict_that_a_judge_would_settle_neither_passes_nor_fails():
    cases = [{"stage": "tool_use", "text": "a", "verdict": verdict} for verdict in ("allow", "block")]
    document = report(json.dumps({"cases": [*cases, cases[0] | {"asks": ["judge"]}]}), "a.json")
    assert document["cases"] == {"passed": 1, "failed": 0, "undecided": 2}


def test_json_lines_keep_their_numbers():
    document = report('{"stage": "output", "text": "a", "fires": []}\n\n{"stage"\n', "a.jsonl")
    assert (document["cases"]["passed"], [failure["line"] for failure in document["failures"]]) == (1, [3])


def test_a_missing_case_file_fails():
    assert run("test", "--cases", "absent.yml").exit_code == 1


def test_a_wrong_example_fails_the_commands_that_run_examples(tmp_path):
    (tmp_path / ".otari/guardrails.yml").write_text(POLICY.replace("fires: apple", "fires: plum"))
    commands = (["test"], ["validate"], ["compile", "-o", "out"], ["dry-run", "--stage", "output", "--text", "a"])
    assert [run(*command).exit_code for command in commands] == [1, 1, 1, 0]
