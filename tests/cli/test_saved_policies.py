"""The example policies, as people save them: each gives the clean file's result, or a message that names the cause."""

import json
import os
import re
import subprocess
import unicodedata
from functools import cache

import pytest
from click.testing import CliRunner

from otari_guardrails.cli.app import otari
from otari_guardrails.compiler.printing.convert import convert
from otari_guardrails.runtime.coding.hook.dispatch import handle
from tests.support.agent import OTARI, Agent
from tests.support.data import ROOT
from tests.support.repos import Repo

EXAMPLES = ["coding-agent.yml", "support-agent.yml", "operations-agent.otari"]
SYNTAXES = ["yaml", "json", "otari"]
ARGUMENTS = {"database": "prod", "query": "DROP TABLE cafés"}
COMMANDS = [
    ["validate", "--command", "git push -f", "--path", "vendor/a.py"],
    ["plan"],
    ["dry-run", "--stage", "tool_use", "--tool-name", "sql", "--text", json.dumps(ARGUMENTS)],
    ["dry-run", "--stage", "output", "--text", "Kestrel and bluebird"],
]
CALLS = [("Bash", {"command": "git push -f"}), ("sql", ARGUMENTS), ("Read", {"file_path": "a"})]
# What says where a rule stands, or quotes its source.
PLACES = {"file", "files", "line", "column", "end_column", "source"}
ENUMS = r"\b(?:output|tool_use|tool_output|required|pre_tool_use\.\w+|stop\.\w+)\b"
TYPES = r'((?:type|on_fail)"?: "?)(\w+)'

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom-crlf-no-last-newline": lambda text: text.rstrip().replace("\n", "\r\n").encode("utf-8-sig"),
    "blank-lines-around": lambda text: f"\n\n{text}\n  \n".encode(),
    "upper-case": lambda text: recased(text, str.upper).encode(),
    "capitalised": lambda text: recased(text, str.capitalize).encode(),
}
NAMED = {
    "upper-case-suffix": ("shop", ".otari/guardrails/Rules.{SUFFIX}"),
    "decomposed-name": ("shop", unicodedata.normalize("NFD", ".otari/guardrails/règles d'été.{suffix}")),
    "odd-folders": ('My "shop" (Zoë\'s) [1] $x 100% 店', ".otari/guardrails/a b/é & #/-rules.{suffix}"),
}
LOCALES = {
    "c": {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
    "latin-1": {"LC_ALL": "de_DE.ISO-8859-1", "PYTHONUTF8": "0", "PYTHONIOENCODING": "latin-1"},
}

each_example = pytest.mark.parametrize("example", EXAMPLES)
each_syntax = pytest.mark.parametrize("syntax", SYNTAXES)


def recased(text, change):
    text = re.sub(TYPES, lambda found: found[1] + change(found[2]), text)
    return re.sub(ENUMS, lambda found: change(found[0]), text)


@cache
def written(example, syntax):
    return convert({example: (ROOT / "examples" / example).read_bytes()}, syntax).text


def without_places(value):
    if isinstance(value, dict):
        return {key: without_places(item) for key, item in value.items() if key not in PLACES}
    return [without_places(item) for item in value] if isinstance(value, list) else value


def run(*arguments):
    return CliRunner().invoke(otari, ["guardrails", *arguments], catch_exceptions=False)


def hook(tool, arguments):
    payload = {"hook_event_name": "PreToolUse", "cwd": os.getcwd(), "tool_name": tool, "tool_input": arguments}
    return handle(json.dumps(payload).encode(), {}, []).render()


def results():
    done = [run(*command, "--format", "json") for command in COMMANDS]
    assert [result.exit_code for result in done] == [0] * len(done), done[0].output
    replies = [hook(*call) for call in CALLS]
    assert any(code == 2 for code, _, _ in replies)
    return [without_places(json.loads(result.stdout)) for result in done], replies


@pytest.fixture
def save(tmp_path, monkeypatch, syntax):
    def save(data, folder="shop", name=".otari/guardrails/rules.{suffix}"):
        repo = Repo(tmp_path / folder)
        repo.write({name.format(suffix=syntax, SUFFIX=syntax.upper()): data})
        monkeypatch.chdir(repo.path)
        return repo.path

    return save


@each_example
@each_syntax
def test_habits_give_the_clean_result(example, syntax, save):
    text = written(example, syntax)
    save(text, "clean")
    clean = results()
    for habit, rewrite in SAVED.items():
        assert rewrite(text) != text.encode()
        save(rewrite(text), habit)
        assert results() == clean, habit
    for habit, (folder, name) in NAMED.items():
        save(text, f"{habit}/{folder}", name)
        assert results() == clean, habit


@pytest.mark.parametrize("syntax", ["otari"])
def test_blanks_at_the_ends_of_lines(save):
    text = (ROOT / "examples" / EXAMPLES[2]).read_text("utf-8")
    save(text, "clean")
    clean = results()
    save(text.replace("\n", " \t\n"))
    assert results() == clean


@each_example
@each_syntax
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_accents_in_ids(example, syntax, form, save):
    text, prefix = written(example, syntax), unicodedata.normalize(form, "évité-")
    save(text, "clean")
    clean = results()
    save(re.sub(r"\bno-", prefix, text))
    accented = results()
    assert accented[0] != clean[0]
    reports = json.dumps(accented[0], ensure_ascii=False).replace(prefix, "no-")
    assert json.loads(reports) == clean[0]
    assert [code for code, _, _ in accented[1]] == [code for code, _, _ in clean[1]]


@each_syntax
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_another_encoding_is_named(syntax, encoding, save):
    text = written(EXAMPLES[0], syntax)
    save((text.replace("Use", "Déjà") if encoding == "cp1252" else text).encode(encoding))
    for command in COMMANDS:
        result = run(*command)
        assert result.exit_code == 1
        assert "UTF-8" in result.output
    assert "UTF-8" in hook(*CALLS[0])[1]


@pytest.mark.parametrize(("locale", "syntax"), [("c", "yaml"), ("c", "otari"), ("latin-1", "json")])
def test_another_locale(locale, syntax, save):
    text = written(EXAMPLES[2], syntax).replace("Use --force", "Évite ✋ --force").replace("unicode_tables", "clé")
    root = save(text, *NAMED["odd-folders"])
    clean, replies = results()
    environment = os.environ | LOCALES[locale]
    for command, expected in zip(COMMANDS, clean, strict=True):
        done = subprocess.run([OTARI, "guardrails", *command, "--format", "json"], env=environment, capture_output=True)
        assert without_places(json.loads(done.stdout)) == expected
    done = subprocess.run([OTARI, "guardrails", "plan"], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    agent = Agent(root)
    agent.env = LOCALES[locale]
    assert agent.run("git push -f").err.rstrip() == replies[0][2]
    assert agent.edit(root / "vm" / "clé.json").code == 2
