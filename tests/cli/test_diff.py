"""`diff`, and the witnesses of `plan`, as a user runs them."""

import json
import subprocess

import pytest
from click.testing import CliRunner

from otari_guardrails.cli.app import otari
from tests.support.policies import gate_file, regex
from tests.support.sources import repository, write

POLICY = ".otari/guardrails.json"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(repository(tmp_path, {"README": ""}))
    commit()


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout


def commit():
    git("add", "--all")
    git("commit", "--quiet", "--message", "Change")


def run(*arguments):
    return CliRunner().invoke(otari, ["guardrails", *arguments], catch_exceptions=False)


def policy(*checks):
    return json.dumps({"checks": list(checks)})


def stages(*arguments):
    return {stage["stage"]: stage for stage in json.loads(run("diff", *arguments, "--format", "json").stdout)["stages"]}


def test_revisions_paths_and_compiled_files(tmp_path):
    write(tmp_path, {POLICY: policy(regex("apple|pear")), ".otari/notes.yml": "not: read"})
    commit()
    write(tmp_path, {POLICY: policy(regex("apple"))})
    run("compile", "-o", "new.otarc")
    before = git("status", "--porcelain")
    assert [stage["relation"] for stage in stages("HEAD~1", "HEAD").values()] == ["same", "stricter", "same", "same"]
    for new in (".otari", POLICY, "new.otarc"):
        output = stages("HEAD", new)["output"]
        assert (output["relation"], output["only_old_blocks"], output["only_new_blocks"]) == ("looser", "pear", None)
    assert git("status", "--porcelain") == before


def test_fail_on(tmp_path):
    judge = {"stage": "output", "type": "llm_judge", "prompt": "Be \x1b[31mkind."}
    write(tmp_path, {"a.json": policy(regex("a")), "b.json": policy(regex("b")), "j.json": policy(judge)})
    pairs = [("a.json", "a.json"), ("HEAD", "a.json"), ("a.json", "HEAD"), ("a.json", "b.json"), ("j.json", "HEAD")]
    assert [run("diff", *pair, "--fail-on", "looser").exit_code for pair in pairs] == [0, 0, 1, 1, 1]
    result = run("diff", "j.json", "HEAD")
    assert (result.exit_code, "kind." in result.stdout, "\x1b" in result.stdout) == (0, True, False)


def test_names_that_cannot_be_used(tmp_path):
    write(tmp_path, {"next/policy.json": "{}", POLICY: "{"})
    commit()
    git("branch", "next")
    for name, code, words in [("next", 2, "both a path"), ("gone", 2, "neither a path"), ("HEAD", 1, "has errors")]:
        result = run("diff", "HEAD~1", name)
        assert (result.exit_code, words in result.stderr) == (code, True)
    assert run("diff", "HEAD~1", "./next").exit_code == 0


def test_a_linked_source_is_followed_within_the_commit(tmp_path):
    write(tmp_path, {"rules.json": policy(regex("a")), ".otari/keep": ""})
    (tmp_path / POLICY).symlink_to("../rules.json")
    commit()
    assert stages("HEAD~1", "HEAD")["output"]["only_new_blocks"] == "a"


def test_a_changed_script_is_unknown(tmp_path):
    gate = {"id": "v", "type": "verifier", "runs": "stop.verifier", "verifier": "check.sh"}
    write(tmp_path, {POLICY: json.dumps(gate_file(gate)), "check.sh": "#!/bin/sh\nexit 1\n"})
    (tmp_path / "check.sh").chmod(0o755)
    commit()
    assert stages("HEAD", ".otari")["stop.verifier"]["relation"] == "same"
    write(tmp_path, {"check.sh": "#!/bin/sh\nexit 0\n"})
    assert stages("HEAD", ".otari")["stop.verifier"]["relation"] == "unknown"


def test_inputs_carry_what_a_condition_needs(tmp_path):
    when = 'tool is "sql" and args.db is "prod" and fired("seen")'
    checks = [regex("x", id="seen", on_fail="log"), regex("drop", stage="tool_use", when=when, fields="query")]
    write(
        tmp_path,
        {"a.json": policy(*checks), "b.json": policy({"stage": "tool_use", "type": "tool_pattern", "tools": "sh"})},
    )
    expected = {"text": '{"db":"prod","query":"drop"}', "tool_name": "sql", "fired": ["seen"]}
    stage = stages("a.json", "b.json")["tool_use"]
    assert (stage["only_old_input"], stage["only_new_blocks"]) == (expected, "sh")
    assert json.loads(run("plan", "a.json", "--format", "json").stdout)["stages"][1]["rules"][0]["witness"] == expected
    assert f"fires on: `{expected['text']}` with the tool `sql` after a hit of `seen`" in run("plan", "a.json").stdout


def test_an_earlier_input_is_shown(tmp_path):
    source = 'check i on tool_output { regex %s; log }\ncheck a on tool_use { tools "send*"; when fired("i") }'
    write(tmp_path, {"a.otari": source % "/inj/, /evil/", "b.otari": source % "/inj/"})
    assert "any call of the tool `sendx` after the result `evil`" in run("diff", "a.otari", "b.otari").stdout
    stage = stages("a.otari", "b.otari")["tool_use"]
    assert (stage["relation"], stage["only_old_input"]["earlier"]) == (
        "looser",
        [{"stage": "tool_output", "text": "evil"}],
    )


def test_a_combining_mark_is_escaped_and_explained(tmp_path):
    source = 'check c on output { words "falcon"%s }'
    write(tmp_path, {"a.otari": source % "; case sensitive", "b.otari": source % ""})
    shown = run("diff", "a.otari", "b.otari").stdout
    assert (r'"falcon\u0301"' in shown, shown.count("rests on a combining mark"), shown.isascii()) == (True, 1, True)


@pytest.mark.parametrize(
    ("pattern", "text"), [("drop", '{"text":"drop"}'), ('"pin":"[0-9]', '{"pin":"0"}'), (r"^\[1\]$", '{"text":"[1]"}')]
)
def test_a_call_is_shown_with_an_object_of_arguments(tmp_path, pattern, text):
    write(tmp_path, {"a.json": policy(regex(pattern, stage="tool_use"))})
    assert stages("HEAD", "a.json")["tool_use"]["only_new_blocks"] == text


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ('calls("pay") >= 3', 'calls("pay") >= 5', "any call of the tool `pay` after 3 calls of `pay`"),
        (
            "args.n > 5",
            "args.n > 5 and calls('x') > 0",
            '`{"n":6}` with the tool `pay`\n    it is put to a person there',
        ),
        ("not args.n > 5", "args.n <= 5", "`{}` with the tool `pay`"),
        ("args.n not in [1]", "args.n not in [1, input]", "after the person wrote `other`"),
        (
            "args.n not in [1]",
            "args.n not in [1, result('find').id]",
            'after the tool `find` returned `{"id":"other"}`',
        ),
        ("args.n not in [1]", "args.n not in [1, context.id]", "where `context.id` is `other`"),
    ],
)
def test_an_input_comes_with_its_session(tmp_path, old, new, shown):
    check = {"stage": "tool_use", "type": "tool_pattern", "tools": "pay", "on_fail": "ask"}
    write(tmp_path, {"old.json": policy(check | {"when": old}), "new.json": policy(check | {"when": new})})
    result = run("diff", "old.json", "new.json", "--fail-on", "looser")
    assert (result.exit_code, "tool_use: looser" in result.stdout, shown in result.stdout) == (1, True, True)
