"""`check`, as a user or a CI job runs it."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from otari_guardrails.cli.app import otari
from tests.support.repos import Programs, Repo, verdict
from tests.support.sources import gate, gates, write

POLICY = ".otari/guardrails.yml"
GATES = gates(
    gate("path", "forbidden: ['gen/**'], message: Generate it.", "generated").replace("advisory", "required"),
    gate("path", "forbidden: [lock]", "lock"),
    gate("path", "forbidden: [a]", "edits", "pre_tool_use.edit_target"),
    gate("command", "forbidden: [git push]", "push"),
    gate("verifier", "verifier: v.sh", "script").replace("advisory", "required"),
    gate("judge", "rubric: Be tidy., when_changed: [a]", "tidy"),
)


@pytest.fixture(autouse=True)
def claude(tmp_path, monkeypatch):
    programs = Programs(tmp_path / "bin")
    monkeypatch.setenv("PATH", programs.path)
    return programs.judge(reply=verdict("fail", "one\ntwo"))


@pytest.fixture(autouse=True)
def repo(tmp_path, monkeypatch):
    repo = Repo(tmp_path / "repo", {POLICY: GATES, "v.sh": "#!/bin/sh\n", "a": "one\n", "gen/old": "x"})
    repo.git("checkout", "-qb", "change")
    monkeypatch.chdir(repo.path)
    return repo


def check(*arguments):
    return CliRunner().invoke(otari, ["guardrails", "check", *arguments], catch_exceptions=False)


def outcomes(*arguments):
    return {row["id"]: row["outcome"] for row in json.loads(check("--format=json", *arguments).stdout)["results"]}


def test_the_text_layout(repo):
    base = repo.git("rev-parse", "HEAD")
    repo.git("mv", "gen/old", "moved")
    repo.commit({"a": "two\n"})
    repo.write({"gen/new": ""})
    result = check("--base", "main")
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        ".otari/guardrails.yml: 6 gate(s), schema 1.0.",
        f"4 changed path(s) since main (merge base {base[:12]}), up to the working tree.",
        "",
        "  fail        generated (path, required)",
        "              Generate it.",
        "                gen/new, gen/old",
        "  pass        lock (path, advisory)",
        "  pass        script (verifier, required)",
        "  fail        tidy (judge, advisory)",
        "              a model found that the change misses the rubric",
        "                one",
        "                two",
        "  1 gate(s) do not apply to this change.",
        "  1 command or command_if_changed gate(s) cannot run against a change, which carries no commands: push.",
        "",
        "1 required gate(s) did not pass, 1 advisory gate(s) did not pass.",
    ]


def test_a_head_ignores_the_working_tree_and_what_the_base_gained(repo, claude):
    repo.commit({"a": "committed\n"})
    repo.git("checkout", "-q", "main")
    repo.commit({"gen/theirs": "x"})
    repo.write({"a": "uncommitted\n", "v.sh": "#!/bin/sh\ntouch ran\n"})
    result = check("--base=main", "--head=change")
    assert result.exit_code == 0 and "  cannot run  script (verifier, required)\n" in result.stdout
    assert "+committed" in claude.calls[0]["prompt"] and not (repo.path / "ran").exists()


def test_types_left_out_are_invisible_and_not_run(repo, claude):
    repo.write({"a": "two\n", "v.sh": "#!/bin/sh\nexit 1\n"})
    result = check("--type=path")
    assert result.exit_code == 0 and not claude.calls
    assert "script" not in result.stdout and "push" not in result.stdout
    assert check("--type=path", "--type=judge", "--type=verifier", "--head=HEAD").stdout == check("--head=HEAD").stdout


def test_trusted_gates_and_scripts_come_from_the_named_folder_alone(repo, home):
    repo.write({f"base/{POLICY}": GATES, "base/v.sh": "#!/bin/sh\ntest ! -e gen/new\n"})
    repo.write({POLICY: "gates: [", "v.sh": "#!/bin/sh\ntouch ran\n", "gen/new": ""})
    write(home, {POLICY: gates(gate("path", "forbidden: ['**']", "mine"))})
    found = outcomes("--guardrails-from=base")
    assert (found["generated"], found["script"], len(found)) == ("fail", "fail", 5)
    assert check("--guardrails-from=base").stdout.startswith(".otari/guardrails.yml from base: 6 gate(s)")
    assert not (repo.path / "ran").exists()


def test_a_script_outside_the_repository_is_an_error(repo, tmp_path):
    (repo.path / "v.sh").rename(tmp_path / "v.sh")
    os.symlink(tmp_path / "v.sh", repo.path / "v.sh")
    assert outcomes()["script"] == "error" and check().exit_code == 1


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github"])
def test_paths_and_output_stay_text(repo, form):
    script = "#!/bin/sh\nprintf '::stop-commands::x\\n##[error]\\033[2J\\n  fail x'; exit 1\n"
    repo.write({"gen/a,b\n::notice::x": "", os.fsdecode(b"gen/\xff"): "", "v.sh": script})
    output = check(f"--format={form}").stdout
    assert "\x1b" not in output and "##[" not in output and "\\udcff" not in output * (form == "json")
    commands = [line for line in output.splitlines() if line.lstrip().startswith("::")]
    assert [line.split()[0] for line in commands] == ["::error"] * 3 * (form == "github")
    assert sum(line.startswith("  fail ") for line in output.splitlines()) == 2 * (form in ("text", "github"))


def test_sarif_puts_findings_on_paths_and_on_gates(repo):
    repo.write({"gen/a b": "", "a": "two\n"})
    [run] = json.loads(check("--format=sarif").stdout)["runs"]
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert [(p["artifactLocation"]["uri"], p["region"]["startLine"]) for p in places] == [("gen/a%20b", 1), (POLICY, 9)]
    assert [(r["ruleId"], r["level"]) for r in run["results"]] == [("generated", "error"), ("tidy", "warning")]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["generated", "tidy"]


def test_a_locale_that_is_not_utf8(repo):
    repo.commit({POLICY: gates(gate("path", "forbidden: [é]"), gate("judge", "rubric: é", "j"))})
    repo.write({"é": "ü\n"})
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", "from otari_guardrails.cli import main; main()", "guardrails", "check"]
    done = subprocess.run(command, env=environment, capture_output=True)
    assert (done.returncode, done.stderr, done.stdout.count(b"  fail ")) == (0, b"", 2)


@pytest.mark.parametrize(
    "arguments",
    [
        "--base=-x",
        "--head=",
        "--type=command",
        "--max-judges=0",
        "--judge-cli=other",
        "--guardrails-from=no",
        "--type=verifier --head=HEAD",
    ],
)
def test_bad_usage(arguments):
    assert check(*arguments.split()).exit_code == 2


def test_failures_name_their_cause(repo, tmp_path, monkeypatch):
    def error(*arguments):
        result = check(*arguments)
        assert (result.exit_code, result.stdout) == (1, "")
        return result.stderr.partition("Error: ")[2]

    assert "`nowhere` names no commit" in error("--base=nowhere")
    assert "has no .otari/" in error("--guardrails-from=gen")
    repo.git("checkout", "-q", "--orphan", "apart")
    repo.commit({"other": ""})
    assert "no merge base" in error("--base=main")
    (tmp_path / "bin/git").unlink()
    assert "Git is not on PATH" in error()
    repo.write({POLICY: "gates: ["})
    assert POLICY in error()
    repo.write({POLICY: None})
    assert error()
    monkeypatch.chdir(tmp_path)
    assert "Not inside a Git repository" in error()
