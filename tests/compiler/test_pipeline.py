"""Discovery, composition and `compile_policy`."""

import os
import pickle
import subprocess
import sys

import pytest

from otari_guardrails.compiler import PolicyError, compile_policy
from otari_guardrails.compiler.pipeline import validate_sources
from tests.support.sources import check, gate, gates, repository, underlined, words, write

NO_NPM = gates(gate("command", "forbidden: npm ci"))


def codes(analysis):
    return [found.code for found in analysis.diagnostics]


def test_the_order_of_files(tmp_path, home):
    names = ["guardrails.json", "guardrails.yml", "guardrails/a-b.YML", "guardrails/a/z.yaml", "guardrails/b.json"]
    repository(tmp_path, {f".otari/{name}": "{}" for name in names} | {"src/a": "", ".otari/guardrails/README.md": ""})
    write(home, {".otari/guardrails.yml": NO_NPM, ".otari/servers.json": "[]"})
    analysis = validate_sources(cwd=tmp_path / "src")
    assert analysis.policy.files == (*(f".otari/{name}" for name in names), "~/.otari/guardrails.yml")
    assert (analysis.diagnostics, analysis.root, analysis.policy.gates[0].id) == ((), str(tmp_path), "user:g")
    assert validate_sources(cwd=tmp_path, include_user=False).policy.gates == ()


def test_a_file_that_is_also_the_users_counts_once(tmp_path, home):
    repository(home, {".otari/guardrails.yml": NO_NPM})
    repository(tmp_path, {".otari/README": ""})
    (tmp_path / ".otari/guardrails.yml").symlink_to(home / ".otari/guardrails.yml")
    for cwd in (tmp_path, home):
        assert [gate.id for gate in validate_sources(cwd=cwd).policy.gates] == ["user:g"]


@pytest.mark.parametrize(
    "name", [".otari-guardrails.yml", ".otari/guardrail.yml", ".otari/guardrail/a.yml", ".otari/guardrails/a.ymal"]
)
def test_a_near_miss_is_not_silent(tmp_path, name):
    repository(tmp_path, {name: NO_NPM})
    assert codes(validate_sources(cwd=tmp_path)) == ["no-policy", "unread-file"]
    write(tmp_path, {".otari/guardrails.yml": NO_NPM})
    assert codes(validate_sources(cwd=tmp_path)) == ["unread-file"]


@pytest.mark.parametrize("make", [repository, write])
def test_a_policy_below_the_root_is_not_silent(tmp_path, make):
    nested = ["services/api/.otari/guardrails.yml", "web/.otari/guardrails/a.yml", "web/.otari/guardrails/b.yml"]
    make(tmp_path, dict.fromkeys([".otari/guardrails.yml", *nested], NO_NPM) | {"docs/.otari/notes.txt": ""})
    repository(tmp_path / "vendor", {".otari/guardrails.yml": NO_NPM})
    for sources in ([], ["."], [".otari"]):
        findings = validate_sources(sources, cwd=tmp_path).diagnostics
        assert [(found.code, found.span.file) for found in findings] == [("unread-file", name) for name in nested[:2]]
    assert codes(validate_sources([".otari/guardrails.yml"], cwd=tmp_path)) == []
    assert "unread-file" not in codes(validate_sources([".", "services/api", "web"], cwd=tmp_path))


def test_loading_looks_for_a_policy_below_the_root_only_on_the_way_to_the_working_folder(tmp_path, monkeypatch):
    repository(tmp_path, {".otari/guardrails.yml": NO_NPM, "api/.otari/guardrails.yml": NO_NPM, "api/src/a": ""})
    monkeypatch.setattr(subprocess, "run", None)
    assert codes(validate_sources(cwd=tmp_path, warnings=False, notices=True)) == []
    assert codes(validate_sources(cwd=tmp_path / "api/src", warnings=False, notices=True)) == ["unread-file"]


def test_links_pipes_and_an_empty_file(tmp_path):
    repository(tmp_path, {".otari/guardrails/a.otari": "", "shared/b.yml": NO_NPM})
    (tmp_path / ".otari/guardrails/linked").symlink_to(tmp_path / "shared")
    (tmp_path / ".otari/guardrails/broken.yml").symlink_to("absent")
    os.mkfifo(tmp_path / ".otari/guardrails/pipe.yml")
    assert codes(validate_sources(cwd=tmp_path)) == ["unread-file", "unread-file", "empty-file", "unreadable-file"]


@pytest.mark.parametrize("path", ["r", "r/.otari", "r/.otari/", "r/.otari/guardrails", "r/.otari/guardrails/a.yml"])
def test_a_path_finds_its_root_without_git(tmp_path, path):
    write(tmp_path, {"r/.otari/guardrails/a.yml": NO_NPM, "r/package.json": "[]"})
    analysis = validate_sources([path], cwd=tmp_path)
    assert (analysis.root, analysis.policy.files) == (str(tmp_path / "r"), (".otari/guardrails/a.yml",))


def test_no_policy_is_an_error(tmp_path):
    repository(tmp_path / "repo", {"package.json": "{}"})
    (tmp_path / "empty").mkdir()
    for sources in ([], ["repo"], ["empty"]):
        assert codes(validate_sources(sources, cwd=tmp_path)) == ["no-policy"]
    for source in ("absent.yml", "", "checks:\n  - a"):
        assert codes(validate_sources([source], cwd=tmp_path)) == ["unreadable-file"]


def test_too_many_files(tmp_path):
    write(tmp_path, {f"{n}.yml": "{}" for n in range(257)})
    assert codes(validate_sources([tmp_path])) == ["limit-exceeded"]


def test_a_program_does_not_depend_on_the_working_folder(tmp_path, monkeypatch):
    write(tmp_path, {"rules/a.yml": check("regex", "patterns: a*")})
    programs = {compile_policy(tmp_path / "rules/a.yml"), compile_policy(tmp_path / "rules")}
    for cwd, path in ((tmp_path, "rules/a.yml"), (tmp_path / "rules", "a.yml")):
        monkeypatch.chdir(cwd)
        programs.add(compile_policy(path))
        assert validate_sources([path]).diagnostics[0].span.file == path
    assert len(programs) == 1


def test_disable_and_numbering(tmp_path):
    write(tmp_path, {"1.json": words("a", "b", mode="advisory"), "2.json": words("a", None, disable="a")})
    analysis = validate_sources([tmp_path])
    assert [finding.code for finding in analysis.diagnostics] == ["shadowed"]
    assert [(check.id, check.index, check.advisory) for check in analysis.policy.checks] == [
        ("b", 0, True),
        ("a", 1, False),
        ("blocklist#2", 2, False),
    ]


def test_disable_of_nothing_is_an_error_unless_an_earlier_file_is_unread(tmp_path):
    write(tmp_path, {"1.json": words("profanity"), "2.json": words(disable="profanty")})
    analysis = validate_sources([tmp_path])
    assert underlined(analysis) == [("invalid-disable", '"profanty"')]
    assert "`profanity`" in analysis.errors[0].help
    write(tmp_path, {"1.json": "{"})
    assert codes(validate_sources([tmp_path])) == ["syntax-error"]


def test_a_repository_cannot_disable_the_users_check(tmp_path, home):
    repository(tmp_path, {".otari/guardrails.json": words("soft", disable="mine")})
    write(home, {".otari/guardrails.json": words("mine", disable=["soft", "elsewhere"])})
    analysis = validate_sources(cwd=tmp_path)
    assert [check.id for check in analysis.policy.checks] == ["mine"]
    assert underlined(analysis) == [("invalid-disable", '"mine"'), ("unused-disable", '"elsewhere"')]
    assert [check.id for check in validate_sources([home / ".otari", tmp_path]).policy.checks] == ["mine", "soft"]


def test_repeated_ids_name_both_files(tmp_path):
    write(tmp_path, {name: NO_NPM + check("regex", "patterns: a") for name in ("a.yml", "b.yml")})
    analysis = validate_sources(["."], cwd=tmp_path)
    assert underlined(analysis) == [("duplicate-gate-id", "g"), ("duplicate-check-id", "c")]
    assert all(found.span.file == "b.yml" and "a.yml" in found.message for found in analysis.diagnostics)


def test_compile_policy_takes_paths_mappings_lists_and_none(tmp_path, home, monkeypatch):
    monkeypatch.chdir(repository(tmp_path, {".otari/guardrails.yml": NO_NPM, "more.json": words("a")}))
    write(home, {".otari/guardrails.json": words("mine")})
    assert (len(compile_policy().gates), len(compile_policy().checks)) == (1, 0)
    assert not compile_policy(None).gates
    assert len(compile_policy(["more.json", {}]).checks) == 1
    assert not compile_policy(tmp_path / "more.json", {"disable": "a"}).checks
    with pytest.raises(PolicyError, match="empty"):
        compile_policy([])


def test_strict_and_the_error_that_is_raised():
    config = {"checks": [{"type": "regex", "stage": "output", "patterns": ["a*"]}]}
    assert len(compile_policy(config).checks) == 1
    with pytest.raises(PolicyError) as raised:
        compile_policy(config, strict=True)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert copy.diagnostics == raised.value.diagnostics
    assert str(copy).startswith("<config>:checks[0].patterns[0]: check 'regex#0': the pattern `a*`")


def test_a_mapping_leaves_the_disk_alone(monkeypatch):
    judge = {"id": "j", "type": "judge", "runs": "stop.session", "enforcement": "advisory", "rubric": "r"}
    config = {"schema_version": "1.0", "policy": {"id": "p"}, "gates": [judge | {"when_changed": "absent"}]}
    with monkeypatch.context() as patch:
        for module, name in ((os, "stat"), (os, "lstat"), (os, "getcwd"), (subprocess, "run")):
            patch.setattr(module, name, None)
        analysis = validate_sources([config])
    assert analysis.diagnostics == ()


def test_discovery_is_light():
    code = (
        "import sys; before = set(sys.modules); import otari_guardrails.compiler.sources.discovery\n"
        "print(*(name for name in set(sys.modules) - before if not name.startswith(('otari_guardrails', '__'))))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split() == []
