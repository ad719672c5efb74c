"""How close the public API comes to the engine's own limit, cold and warm, and on content that is harder."""

import random
import string
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from otari_guardrails.compiler import compile_policy
from otari_guardrails.runtime import Guard

from .streams import deltas_of, stream_all
from .timing import report, report_faster, report_within, side_by_side
from .workloads import (
    NO_DATA,
    TWELVE,
    bare_set,
    clean,
    gitleaks,
    guard_of,
    mixed_scripts,
    policy_of,
    prose,
    source_code,
    with_re,
)

# Each runs in a new process, where nothing is compiled or cached yet, and prints one figure.
_PRELUDE = """
import resource, sys, time
from otari_guardrails.runtime import Guard
text = open(sys.argv[2], encoding="utf-8").read()
def message(guard, text):
    stream = guard.stream()
    for at in range(0, len(text), 4):
        stream.feed(text[at : at + 4])
    assert not stream.finish_sync().hits
"""
_COLD_SCAN = """
start = time.perf_counter()
assert not Guard.load(sys.argv[1]).tool_output_sync("read", text).hits
print(time.perf_counter() - start)
"""
_FIRST_MESSAGE = """
guard = Guard.load(sys.argv[1])
start = time.perf_counter()
message(guard, text)
print(time.perf_counter() - start)
"""
# Linux's `ru_maxrss` would start at this process's own peak.
_MEMORY = """
guard = Guard.load(sys.argv[1])
for _ in range(8):
    guard.tool_output_sync("read", text)
message(guard, text[:100_000])
if sys.platform == "linux":
    print(int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) / 1000)
else:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


def in_new_process(code: str, program: bytes, text: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "policy").write_bytes(program)
        Path(folder, "text").write_text(text, "utf-8")
        command = [sys.executable, "-c", _PRELUDE + code, "policy", "text"]
        return min(float(subprocess.check_output(command, cwd=folder)) for _ in range(3))


def result_of(guard: Guard, text: str) -> partial[object]:
    assert not guard.tool_output_sync("read", text).hits, "the content is not clean"
    return partial(guard.tool_output_sync, "read", text)


def warm_scans(text: str, wide: str) -> None:
    for patterns in filter(None, (TWELVE, gitleaks())):
        guard, bare = guard_of(patterns, "tool_output"), partial(bare_set(patterns).Match, text.encode())
        ours, theirs, mixed = side_by_side(result_of(guard, text), bare, result_of(guard, wide))
        report_within(f"64 KiB, {len(patterns)} patterns, against a bare set", ours, theirs, 2)
        report_within("  with accents, CJK and emoji, against ASCII", mixed, ours, 4)


def word_lists(text: str, wide: str) -> None:
    dice = random.Random(1)
    words = ["".join(dice.choices(string.ascii_lowercase, k=dice.randint(7, 12))) for _ in range(50_000)]
    few, many = (
        Guard.load({"checks": [{"stage": "tool_output", "type": "blocklist", "words": w}]}) for w in (words[:50], words)
    )
    small, large, mixed = side_by_side(result_of(few, text), result_of(many, text), result_of(few, wide))
    report_within("64 KiB, 50,000 words, against 50", large, small, 5)
    report_within("50 words, with accents, CJK and emoji, against ASCII", mixed, small, 4)


def large_policy(patterns: list[str]) -> None:
    program, compiled = compile_policy(policy_of(patterns, "tool_output", "output")), with_re(gitleaks())
    texts = {"prose": clean(prose(1 << 20)), "source code": clean(source_code(1 << 20))}
    for name, text in texts.items():
        start = time.perf_counter()
        assert not any(pattern.search(text) for pattern in compiled)
        loop = time.perf_counter() - start
        report_faster(
            f"Cold: load and scan 1 MiB of {name}, against `re`",
            in_new_process(_COLD_SCAN, program.to_bytes(), text),
            loop,
            100,
        )

    message = texts["prose"][:16_000]
    deltas = deltas_of(message)
    small, large = side_by_side(
        *(partial(stream_all, each, deltas) for each in (guard_of(TWELVE, "output"), Guard(program)))
    )
    first = in_new_process(_FIRST_MESSAGE, program.to_bytes(), message)
    report_within("A delta, 221 patterns, first message, against 12", first / len(deltas), small / len(deltas), 50)
    report_within("A delta, 221 patterns, warm, against 12", large / len(deltas), small / len(deltas), 3)
    peak = in_new_process(_MEMORY, program.to_bytes(), "".join(texts.values()))
    report("Peak memory, 221 patterns on two stages, warm", f"{peak:.0f} MB", peak < 200, "under 200 MB")


def main() -> None:
    text = clean(prose(65536))
    wide = clean(mixed_scripts(text))
    warm_scans(text, wide)
    word_lists(text, wide)
    if patterns := gitleaks(all_of_them=True):
        large_policy(patterns)
    else:
        report("The gitleaks patterns", NO_DATA)
