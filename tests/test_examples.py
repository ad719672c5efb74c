"""The policies in examples/ are sound, and the support agent does what its guide says."""

import re

import pytest

from otari_guardrails.compiler import compile_policy
from tests.support.data import ROOT

SUPPORT = ROOT / "examples/support"


@pytest.mark.parametrize("suite", ["workspace", "travel", "banking", "slack"])
def test_an_agentdojo_policy_validates_alone_and_with_the_strict_rules(suite):
    policy, strict = (ROOT / f"examples/agentdojo/{name}.otari" for name in (suite, "strict"))
    assert len(compile_policy(policy, strict=True).checks) < len(compile_policy(policy, strict, strict=True).checks)


def test_the_guide_shows_the_support_policy():
    def checks(path):
        return re.findall(r"(?ms)^check .*?^}", path.read_text("utf-8"))

    assert checks(ROOT / "docs/guides/support-agent.md") == checks(SUPPORT / "policy.otari") != []
