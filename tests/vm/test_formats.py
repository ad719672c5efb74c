"""A program that a release compiled runs in every later one. Never regenerate these files: add one for each format."""

from pathlib import Path

import pytest

from otari_guardrails.runtime import Guard
from otari_guardrails.vm.program import FORMAT_VERSION
from tests.support.machine import gate_results


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_program_still_runs(version):
    guard = Guard.load(Path(__file__).with_name("formats") / f"version-{version}.otarc", allow_missing_backends=True)
    session = guard.session()
    assert "".join(session.filter(["un é", "té ki", "wi"])) == "un été [redacted]"
    assert session.output_sync("QUINCE").blocked
    assert [hit.action for hit in session.tool_use_sync("bash", {"a": "kiwi"}).hits] == ["block", "log"]
    for moment, evidence in {
        "pre_tool_use.command": {"command": "sudo git push"},
        "stop.working_tree": {"paths": ["go.sum"]},
        "stop.session": {"paths": ["go.mod"], "history": list},
    }.items():
        assert gate_results(guard.program, moment, **evidence)[0].outcome == "fail"
