"""What someone who only loads a policy hears about it."""

import pytest

from otari_guardrails.compiler import PolicyError, compile_policy
from otari_guardrails.runtime import Guard
from tests.support.policies import blocklist, regex
from tests.support.sources import analysed, check, gate, gates, words, write

GOOD = check("blocklist", "words: quince")
CUT = [
    ("p.yml", "checks:"),
    ("p.yml", "\ufeff# rules\r\nchecks:\r\n  # - id: a\r\n"),
    ("p.yml", "mode: active\nchecks:\n"),
    ("p.yml", "mode:"),
    ("p.yml", "disable:\n"),
    ("p.yml", "guardrails:\n  checks:\n"),
    ("p.otari", 'policy shop\ndescription "Rules"\n'),
]
BACKSPACES = [
    ("p.yml", check("regex", r'patterns: "\bsecret\b"')),
    ("p.yml", check("blocklist", r'words: "C:\bin"')),
    ("p.yml", check("blocklist", r'words: a, when: "args.q matches /\bdrop/"', "tool_use")),
    ("p.yml", gates(gate("path", r'forbidden: "src\build"'))),
    ("p.json", r'{"checks": [{"type": "regex", "stage": "output", "patterns": ["\f\bsecret"]}]}'),
    ("p.otari", r'check on output { regex "\bsecret\b" }'),
    ("p.otari", r'check on tool_use { tools "a"; when args.q is "\bin" }'),
]


@pytest.mark.parametrize(
    ("name", "source", "code"),
    [(*each, "cut-short") for each in CUT] + [(*each, "control-character") for each in BACKSPACES],
)
def test_a_tolerated_error_fails_validation_and_loads_with_a_notice(tmp_path, caplog, name, source, code):
    assert [found.code for found in analysed(source, name).errors] == [code]
    path = write(tmp_path, {name: source}) / name
    Guard.load(path)
    assert f"[{code}]; help: " in caplog.text
    with pytest.raises(PolicyError, match=code):
        compile_policy(path, strict=True)


def test_an_accepted_backspace_is_no_error(caplog):
    Guard.load({"checks": [regex("\b", accept_warnings=["control-character"])]})
    assert caplog.text == ""


@pytest.mark.parametrize(("name", "source"), CUT)
def test_a_reload_does_not_take_a_file_that_is_cut_short(tmp_path, name, source):
    good = GOOD if name == "p.yml" else 'check on output { words "quince" }'
    guard = Guard.load(write(tmp_path, {name: good}) / name)
    write(tmp_path, {name: source, f"new-{name}": source})
    for sources in ([], [tmp_path / f"new-{name}"]):
        with pytest.raises(PolicyError, match="cut-short"):
            guard.reload(*sources)
        assert guard.output_sync("quince").blocked


def test_a_reload_keeps_gates_that_a_cut_would_drop(tmp_path):
    guard = Guard.load(write(tmp_path, {"p.yml": GOOD + gates(gate("path", "forbidden: a"))}))
    write(tmp_path, {"p.yml": GOOD + "gates:\n"})
    with pytest.raises(PolicyError, match="`gates:`"):
        guard.reload()


def test_a_file_that_never_had_rules_does_not_hold_up_a_reload(tmp_path):
    guard = Guard.load(write(tmp_path, {"a.yml": "checks:\n", "b.json": words("one")}))
    write(tmp_path, {"b.json": words("one", "two")})
    guard.reload()
    assert len(guard.program.checks) == 2


@pytest.mark.parametrize("empty", [{}, {"checks": []}, compile_policy({})])
def test_a_reload_to_no_checks_says_so(caplog, empty):
    guard = Guard.load({"checks": [blocklist("quince")]})
    guard.reload({"checks": [blocklist("pear")]})
    assert caplog.text == ""
    guard.reload(empty)
    assert "no rules left" in caplog.text
    assert not guard.output_sync("pear").blocked


def test_a_wrong_example_is_a_notice_at_each_load(caplog):
    source = {"checks": [regex("pear", examples={"fires": ["quince"]})]}
    guard = Guard.load(source)
    guard.reload()
    assert caplog.text.count("[wrong-example]") == 2
    assert guard.output_sync("pear").blocked
    with pytest.raises(PolicyError, match="wrong-example"):
        compile_policy(source, warnings=True)
