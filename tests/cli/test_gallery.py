"""`examples` and `adopt`, as a user runs them."""

import json
import shutil

import pytest
from click.testing import CliRunner

from otari_guardrails.cli.app import otari
from otari_guardrails.compiler import compile_policy
from otari_guardrails.compiler.presets.gallery import names, preset
from tests.support.data import public_data
from tests.support.repos import Repo


@pytest.fixture(autouse=True)
def repo(tmp_path, monkeypatch):
    monkeypatch.chdir(Repo(tmp_path / "repo").path)
    return tmp_path / "repo"


def run(*arguments, status=0):
    result = CliRunner().invoke(otari, ["guardrails", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_examples_lists_and_shows():
    assert all(name in run("examples") for name in names())
    assert run("examples", "git-safety") == preset("git-safety").text
    listed = json.loads(run("examples", "--format", "json"))["examples"]
    assert [entry["name"] for entry in listed] == names()
    assert all(compile_policy(entry["config"]).entries for entry in listed)


@pytest.mark.parametrize("command", ["examples", "adopt"])
def test_an_unknown_name_gets_a_suggestion(command):
    assert "did you mean `git-safety`" in run(command, "git-safty", status=2)
    assert "choose from" in run(command, "../x", status=2)


@pytest.mark.parametrize("name", names())
def test_each_preset_is_written_as_shipped_and_is_strictly_valid(name, repo, monkeypatch):
    (repo / "src").mkdir()
    monkeypatch.chdir(repo / "src")
    said = run("adopt", name)
    assert (repo / f".otari/guardrails/{name}.yml").read_text(encoding="utf-8") == preset(name).text
    assert ("to the judge model" if name == "secret-leak-judge" else "Nothing leaves the process") in said
    run("validate", "--strict")
    assert "already adopted" in run("adopt", name)


def test_all_presets_and_the_starter_are_strictly_valid_together():
    run("init")
    for name in names():
        run("adopt", name)
    run("validate", "--strict")


def test_the_presets_join_a_real_policy(repo):
    shutil.copytree(public_data("otari-repo"), repo, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for folder in (repo, *repo.glob(".otari/**/")):
        folder.chmod(0o755)
    assert all(run("adopt", name).startswith("Added") for name in names())


@pytest.mark.parametrize("text", ["", "# mine\n{}\n", preset("profanity-filter").text.replace("crap, ", "")])
def test_a_file_that_differs_is_never_overwritten(text, repo):
    Repo(repo).write({".otari/guardrails/profanity-filter.yml": text})
    assert "nothing was written" in run("adopt", "profanity-filter", status=1)
    assert (repo / ".otari/guardrails/profanity-filter.yml").read_text() == text


def test_rules_in_another_file_of_the_policy_are_not_repeated(repo):
    run("init")
    run("adopt", "git-safety", "--into", ".otari/guardrails.yml")
    assert "already adopted, in .otari/guardrails.yml" in run("adopt", "git-safety")
    assert not (repo / ".otari/guardrails").exists()
    run("validate", "--strict")


def test_into_follows_a_link_keeps_permissions_and_points_out_advisory_mode(repo):
    (repo / "real.json").write_text('{"mode": "advisory"}')
    (repo / "real.json").chmod(0o600)
    (repo / "agent.json").symlink_to("real.json")
    assert "advisory" in run("adopt", "block-shell-access", "--into", "agent.json")
    assert json.loads((repo / "real.json").read_text())["checks"][0]["id"] == "no-shell"
    assert (repo / "real.json").stat().st_mode & 0o777 == 0o600


def test_into_makes_a_new_file_and_leaves_a_broken_one(repo):
    run("adopt", "pii-detection", "--into", "new/agent.json")
    run("validate", "--strict", "new/agent.json")
    (repo / "bad.yml").write_text("checks: [")
    assert "bad.yml:1" in run("adopt", "pii-detection", "--into", "bad.yml", status=1)
    assert (repo / "bad.yml").read_text() == "checks: ["
    assert "not a regular file" in run("adopt", "pii-detection", "--into", "new", status=1)
