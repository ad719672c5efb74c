"""Whole content through `Guard`, beside a loop over precompiled `re` patterns.

The loop is handed the call already serialised. The guard serialises it, inside the time measured.
"""

import json
from functools import partial

from .timing import report, report_faster, side_by_side
from .workloads import NO_DATA, TOOL_CALL, TWELVE, gitleaks, guard_of, prose, with_re


def compare(work: str, patterns: list[str], stage: str, content: object, at_least: float) -> None:
    if not patterns:
        return report(work, NO_DATA)
    text = content if isinstance(content, str) else json.dumps(content, separators=(",", ":"))
    ours = partial(getattr(guard_of(patterns, stage), f"{stage}_sync"), "bash", content)
    compiled = with_re(patterns)

    def loop() -> bool:
        return any(pattern.search(text) for pattern in compiled)

    assert not ours().hits and not loop(), "the content is not clean"
    return report_faster(work, *side_by_side(ours, loop), at_least)


def main() -> None:
    size = len(json.dumps(TOOL_CALL, separators=(",", ":")))
    compare(f"A {size}-byte tool call, 12 patterns", TWELVE, "tool_use", TOOL_CALL, 2)
    compare(f"The same call, {len(gitleaks())} gitleaks patterns", gitleaks(), "tool_use", TOOL_CALL, 100)
    compare("64 KiB of prose as a tool result, 12 patterns", TWELVE, "tool_output", prose(65536), 20)
