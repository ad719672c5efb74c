"""`convert`, and `adopt` into a `*.otari` file, as a user runs them."""

import json

import pytest
from click.testing import CliRunner

from otari_guardrails.cli.app import otari
from tests.support.sources import words, write

RULE = 'check a on output {\n  words "x"\n  block\n}\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, status=0):
    result = CliRunner().invoke(otari, ["guardrails", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.mark.parametrize(
    "name, text, note",
    [
        ("p.json", words("a"), ""),
        ("p.json", f'{{"name": "bot", "guardrails": {words("a")}}}', "agent's config"),
        ("p.yml", f"{words('a')} # why", "comments"),
        ("p.otari", f"# why\n{RULE}", "comments"),
    ],
)
def test_the_policy_goes_to_standard_output_and_notes_do_not(tmp_path, name, text, note):
    write(tmp_path, {name: text})
    result = run("convert", name, "--to", "otari")
    assert result.stdout == RULE
    assert note in result.stderr if note else not result.stderr


@pytest.mark.parametrize("name, text", [("p.yml", words("#")), ("p.otari", RULE.replace("x", "#"))])
def test_a_hash_in_text_is_no_comment(tmp_path, name, text):
    write(tmp_path, {name: text})
    assert not run("convert", name, "--to", "json").stderr


def test_a_folder_is_joined(tmp_path):
    write(tmp_path, {"p/a.otari": RULE, "p/b.json": words("b")})
    assert [check["id"] for check in json.loads(run("convert", "p", "--to", "json").stdout)["checks"]] == ["a", "b"]


@pytest.mark.parametrize(
    "files, said",
    [
        ({}, "cannot read"),
        ({"p/notes.txt": ""}, "no policy found"),
        ({"p/a.otari": "chek"}, "did you mean `check`?"),
        ({"p/a.otari": RULE, "p/b.json": words("b", mode="advisory")}, "`mode`"),
        ({"p/a.otari": RULE, "p/b.otari": "disable a"}, "`disable`"),
    ],
)
def test_refusals(tmp_path, files, said):
    write(tmp_path, files)
    result = run("convert", "p", "--to", "yaml", status=1)
    assert said in result.stderr and not result.stdout


@pytest.mark.parametrize("old", ["", f"# Mine.\n{RULE}# No line break"])
def test_adopt_appends_once(tmp_path, old):
    write(tmp_path, {"p.otari": old})
    for name in ("git-safety", "dangerous-shell-commands"):
        assert "Added" in run("adopt", name, "--into", "p.otari").stdout
        assert "already adopted" in run("adopt", name, "--into", "p.otari").stdout
    assert (tmp_path / "p.otari").read_text(encoding="utf-8").startswith(old)
    run("validate", "p.otari")
