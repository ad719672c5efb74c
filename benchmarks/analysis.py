"""A whole `validate` process with and without the analysis, and `diff` on one changed pattern among many."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from .timing import duration, report, report_within, side_by_side
from .workloads import NO_DATA, PUBLIC_DATA, gitleaks, policy_of

_OTARI = "from otari_guardrails.cli import main; main()"
_WITHOUT = (
    "import sys, types\n"
    "name = 'otari_guardrails.compiler.prove.findings'\n"
    "sys.modules[name] = types.SimpleNamespace(proved_warnings=lambda policy: ())\n"
)


def run(prelude: str, *arguments: object) -> str:
    command = [sys.executable, "-c", prelude + _OTARI, "guardrails", *map(str, arguments), "--format", "json"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def compare(work: str, path: Path, at_most: float) -> None:
    jobs = [partial(run, prelude, "validate", path) for prelude in ("", _WITHOUT)]
    assert all("findings" in json.loads(job()) for job in jobs)
    report_within(work, *side_by_side(*jobs), at_most)


def main() -> None:
    if not (patterns := gitleaks(all_of_them=True)):
        return report("validate and diff", NO_DATA)
    compare("validate, 38 gates", PUBLIC_DATA / "otari-repo", 2)
    with tempfile.TemporaryDirectory() as folder:
        old, new = Path(folder, "old.json"), Path(folder, "new.json")
        old.write_text(json.dumps(policy_of(patterns, "output")))
        compare(f"validate, {len(patterns)} gitleaks patterns", old, 5)
        patterns[3] = patterns[3].replace("{0,20}", "{0,10}")
        new.write_text(json.dumps(policy_of(patterns, "output")))
        diff = partial(run, "", "diff", old, new)
        relation = next(stage["relation"] for stage in json.loads(diff())["stages"] if stage["stage"] == "output")
        return report("diff, one of them narrowed", f"{duration(*side_by_side(diff))}: {relation}")
