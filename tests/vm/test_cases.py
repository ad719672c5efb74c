"""The path and command tables, through the compiler and the VM."""

import pytest

from otari_guardrails.compiler.codegen.lower import lower
from otari_guardrails.compiler.pipeline import validate_sources
from otari_guardrails.vm import limits
from tests.support.data import cases
from tests.support.machine import gate_results
from tests.support.policies import gate_file


def outcome(kind, moment, forbidden, **evidence):
    source = gate_file({"id": "g", "type": kind, "runs": [moment], "forbidden": forbidden})
    [result] = gate_results(lower(validate_sources([source]).policy), moment, **evidence)
    return result.outcome


@pytest.mark.parametrize("row", cases("paths"))
def test_paths(row):
    found = outcome("path", "stop.working_tree", row["forbidden"], paths=[row["path"]])
    assert found == ("fail" if row["fires"] else "pass")


@pytest.mark.parametrize("row", cases("commands"))
def test_commands(row):
    found = outcome("command", "pre_tool_use.command", row["forbidden"], command=row["command"])
    assert found == ("fail" if row["fires"] else "pass")


@pytest.mark.parametrize(("glob", "path"), [("conf/*.env", "CONF\\a.ENV"), ("Café", "CAFE\u0301")])
def test_case_is_ignored_only_where_the_file_system_ignores_it(glob, path):
    assert outcome("path", "stop.working_tree", [glob], paths=[path], ignore_case=True) == "fail"
    assert outcome("path", "stop.working_tree", [glob], paths=[path]) == "pass"


def test_missing_or_oversized_evidence_is_unknown():
    assert outcome("path", "stop.working_tree", ["a"]) == "unknown"
    assert outcome("command", "pre_tool_use.command", ["a b"], command="x" * (limits.COMMAND_BYTES + 1)) == "unknown"
