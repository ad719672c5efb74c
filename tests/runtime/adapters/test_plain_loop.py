import subprocess
import sys

from tests.support.data import ROOT


def test_interleaved_calls_are_assembled_before_they_are_checked():
    example = ROOT / "examples/frameworks/plain_loop.py"
    shown, history = subprocess.check_output([sys.executable, example], text=True).split("The history:")
    assert shown.strip() == "The order belongs to [A guardrail withheld this response.]"
    _, _, refused, sibling, reply = history.strip().splitlines()
    assert "`no-dropped-tables` refused it" in refused
    assert sibling.strip() == 'tool: {"ran": "SELECT 1", "customer": "[email]"}'
    assert reply.strip() == "assistant: [A guardrail withheld this response.]"
