"""`dry-run`, `plan` and `compile`, as a user runs them."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from otari_guardrails.cli.app import otari
from tests.support.data import ROOT, cases
from tests.support.policies import EVERY_KIND, blocklist, on_tool, regex


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.json").write_text(json.dumps(EVERY_KIND, indent=1))


def run(*arguments, **options):
    return CliRunner().invoke(otari, ["guardrails", *arguments], catch_exceptions=False, **options)


@pytest.mark.parametrize("row", cases("checks"))
def test_the_checks_table(row, tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(row["config"]))
    named = ["--tool-name", row["tool_name"]] if "tool_name" in row else []
    result = run("dry-run", "policy.json", "--stage", row["stage"], "--text", row["text"], *named, "--format", "json")
    if row["expect"].get("invalid"):
        assert (result.exit_code, result.stdout) == (1, "")
        assert "policy.json:1:" in result.stderr
        return
    response = json.loads(result.stdout)
    assert result.exit_code == 0
    assert response["blocked"] == row["expect"]["blocked"]
    expected = row["expect"]["hits"]
    assert [{key: hit[key] for key in want} for hit, want in zip(response["hits"], expected, strict=True)] == expected


def test_a_dry_run_shows_a_redaction_as_a_log_and_lists_what_it_skipped():
    response = json.loads(run("dry-run", "policy.json", "--stage", "output", "--format", "json", input="a kiwi").stdout)
    assert [(hit["action"], hit["redacted"]) for hit in response["hits"]] == [("log", True)]
    assert response["skipped"] == ["calm"]


def test_a_trace_shows_the_path_taken_and_why():
    out = run("dry-run", "policy.json", "--stage", "tool_use", "--tool-name", "bash2", "--text", "{}", "--trace").stdout
    assert "tool_use: blocked" in out
    assert "`bash*` matches the tool's name, `bash2`" in out
    taken = [line.split()[1] for line in out.splitlines() if line.strip()[:4].isdigit()]
    assert taken == ["SCAN_TOOL", "SCAN_TEXT", "IF_ANY", "IF_MATCH", "HIT", "IF_MATCH", "IF_ALLOWED", "RETURN"]


def test_the_plan_has_rules_egress_bound_and_source_lines():
    out = run("plan", "policy.json", "--stage", "tool_use").stdout
    for part in (
        "the tool's name matches this glob",
        "MCP server `scanner`",
        "2 outside calls",
        "; policy.json:",
    ):
        assert part in out
    assert "quince" not in out
    assert "\x1b[" not in out
    assert "\x1b[" in run("plan", "policy.json", env={"FORCE_COLOR": "1", "TERM": "xterm"}).stdout


def test_policy_text_stays_text(tmp_path):
    check = blocklist("[red]x\x1b[2J", "::error::x", id="a\n::warning::b", replacement="##[group]\u202e")
    (tmp_path / "policy.json").write_text(json.dumps({"checks": [check]}))
    out = (
        run("plan", "policy.json").output
        + run("dry-run", "policy.json", "--stage", "output", input="::error::x").output
    )
    assert "[red]x\\x1b[2J" in out
    assert not any(bad in out for bad in ("\x1b", "\u202e", "##["))
    assert not any(line.strip().startswith("::") for line in out.splitlines())


def test_a_compiled_file_plans_and_runs_as_its_source_does():
    assert run("compile", "policy.json", "-o", "policy.otarc").exit_code == 0
    for command in (["plan"], ["plan", "--format", "json"], ["dry-run", "--stage", "output", "--text", "quince"]):
        assert run(*command, "policy.otarc").stdout == run(*command, "policy.json").stdout


def test_the_same_source_gives_the_same_bytes_anywhere(tmp_path):
    for seed, newline in (("1", "\n"), ("2", "\r\n")):
        folder = tmp_path / seed / ".otari"
        folder.mkdir(parents=True)
        (folder / "guardrails.yml").write_text(
            (ROOT / "examples/support-agent.yml").read_text("utf-8"), "utf-8", newline=newline
        )
        command = [sys.executable, "-c", "from otari_guardrails.cli import main; main()", "guardrails", "compile"]
        subprocess.run([*command, folder, "-o", f"{seed}.otarc"], env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
    assert (tmp_path / "1.otarc").read_bytes() == (tmp_path / "2.otarc").read_bytes()


@pytest.mark.parametrize("keep", [3, 40, -10])
@pytest.mark.parametrize("command", [["validate"], ["plan"], ["dry-run", "--stage", "output", "--text", "x"]])
def test_a_truncated_compiled_file_is_named(tmp_path, command, keep):
    run("compile", "policy.json", "-o", "policy.otarc")
    (tmp_path / "policy.otarc").write_bytes((tmp_path / "policy.otarc").read_bytes()[:keep])
    result = run(*command, "policy.otarc")
    assert result.exit_code == 1
    assert "policy.otarc" in result.output
    assert "cut short" in result.output


def test_a_failed_compile_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    run("compile", "policy.json", "-o", "policy.otarc")
    (tmp_path / "bad.json").write_text(json.dumps({"checks": [regex("(")]}))
    (tmp_path / "other.json").write_text("{}")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert run("compile", "bad.json", "-o", "policy.otarc").exit_code == 1
    assert "would be lost" in run("compile", "policy.json", "-o", "policy.json").stderr

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in run("compile", "other.json", "-o", "policy.otarc").stderr
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_sample_that_is_not_utf8_is_named(tmp_path):
    (tmp_path / "sample.txt").write_text("quince", "utf-16")
    result = run("dry-run", "policy.json", "--stage", "output", "--file", "sample.txt")
    assert result.exit_code == 1
    assert "`sample.txt` is not UTF-8" in result.stderr


def test_a_dry_run_asks_and_takes_an_approval_and_a_context(tmp_path):
    check = on_tool("pay", "args.n > context.limit", id="big", on_fail="ask")
    (tmp_path / "policy.json").write_text(json.dumps({"checks": [check]}))
    call = ["dry-run", "policy.json", "--stage=tool_use", "--tool-name=pay", '--text={"n": 2}']

    def verdict(*more):
        return json.loads(run(*call, *more, "--format=json").stdout)["verdict"]

    assert [verdict("--context=limit=1"), verdict("--context=limit=2"), verdict("--approved")] == [
        "ask",
        "allow",
        "allow",
    ]
    assert "tool_use: put to a person" in (printed := run(*call).stdout)
    assert "undecided big: `args.n > context.limit`" in printed
    assert run(*call, "--context=limit").exit_code == run(*call, "--stage=input", "--approved").exit_code == 2
