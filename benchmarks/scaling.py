"""Time and memory at a usual size and at ten times that.

Memory is the peak of Python's own allocations during the work, so it leaves out the native matchers' tables.
"""

import gc
import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from otari_guardrails import vm
from otari_guardrails.compiler import compile_policy
from otari_guardrails.runtime import Guard
from otari_guardrails.vm.model import MOMENTS
from otari_guardrails.vm.subjects import Evidence

from .timing import duration, report
from .workloads import TWELVE, guard_of, mixed_scripts, prose

Job = Callable[[], object]

_ROUNDS = 5
# Tenfold, with room for caches that the larger size no longer fits.
_AT_MOST = 13
# The compiler remembers patterns, so each round needs new ones.
_fresh = count()


def _check(kind: str, entries: list[str], on_fail: str = "block", stage: str = "output") -> dict[str, object]:
    return {"stage": stage, "type": kind, "patterns" if kind == "regex" else "words": entries, "on_fail": on_fail}


def rules(size: int) -> Job:
    def job() -> object:
        tokens = [f"key{next(_fresh):06}_" for _ in range(size)]
        guard = Guard.load({"checks": [_check("regex", [token + "[0-9a-f]{8}"], "log") for token in tokens]})
        return guard.output_sync(f"{tokens[-1]}0123abcd")

    return job


def words(size: int) -> Job:
    policy = {"checks": [_check("blocklist", [f"w{n:06}z" for n in range(size)])]}
    return lambda: Guard.load(policy).output_sync("w000001z")


def files(folder: Path, size: int) -> Job:
    (folder := folder / str(size)).mkdir()
    for n in range(size):
        check = _check("blocklist", [f"w{n:06}z"]) | {"id": f"c{n}"}
        (folder / f"{n}.json").write_text(json.dumps({"checks": [check]}))
    return partial(compile_policy, folder)


def text(size: int) -> Job:
    guard = Guard.load({"checks": [_check("regex", TWELVE), _check("blocklist", ["quince"])]})
    # One sample at both sizes, since text with an escape is read a second time, decoded.
    return partial(guard.output_sync, mixed_scripts(prose(50_000)) * (size // 50_000) + " quince\\n123-45-6789")


def strings(size: int) -> Job:
    content = json.dumps([{"id": f"row {n}"} for n in range(size // 2)])
    return partial(guard_of(TWELVE, "tool_output").tool_output_sync, "query", content)


def deltas(guard: Guard, opening: str, size: int) -> Job:
    message = opening + prose(4 * size)

    def job() -> object:
        stream = guard.stream()
        for at in range(0, len(message), 4):
            stream.feed(message[at : at + 4])
        return stream.finish_sync()

    return job


def redactions(kind: str, size: int) -> Job:
    guard = Guard.load({"checks": [_check(kind, ["quince"], "redact", "tool_output")]})
    return partial(guard.tool_output_sync, "read", {"text": "Straße, quince\n" * size})


def _gate(kind: str, moment: str, forbidden: list[str], **evidence: Any) -> Job:
    gate = {"id": "g", "type": kind, "runs": [moment], "enforcement": "required", "forbidden": forbidden}
    program = compile_policy({"schema_version": "1.0", "policy": {"id": "scaling"}, "gates": [gate]})
    return partial(vm.run, program, Evidence(MOMENTS[moment], **evidence))


def paths(size: int) -> Job:
    changed = [f"src/part{n % 50}/file{n}.{'pem' if n % 10 == 0 else 'py'}" for n in range(size)]
    return _gate("path", "stop.working_tree", ["**/*.pem", "vendor/**"], paths=changed)


def command(size: int) -> Job:
    line = 'git -C "$HOME" log | head -n 3; '
    return _gate("command", "pre_tool_use.command", ["git push"], command=line * (size // len(line)))


def _seconds(job: Job) -> float:
    gc.collect()
    start = time.process_time()
    job()
    return time.process_time() - start


def _peak_bytes(job: Job) -> int:
    gc.collect()  # this empties the free lists, whose objects would not be counted
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def compare(noun: str, build: Callable[[int], Job], usual: int) -> None:
    jobs = build(usual), build(10 * usual)
    small, large = map(min, zip(*([_seconds(job) for job in jobs] for _ in range(_ROUNDS)), strict=True))
    memory = _peak_bytes(jobs[1]) / _peak_bytes(jobs[0])
    figures = f"{duration(small)} to {duration(large)}: time {large / small:.1f} times, memory {memory:.1f} times"
    report(
        f"{usual:,} to {10 * usual:,} {noun}", figures, max(large / small, memory) <= _AT_MOST, f"at most {_AT_MOST}"
    )


def main() -> None:
    compare("rules, compiled and run", rules, 50)
    compare("words, compiled and run", words, 2000)
    with tempfile.TemporaryDirectory() as folder:
        compare("files, compiled", partial(files, Path(folder)), 25)
    compare("bytes of mixed scripts, with hits", text, 100_000)
    compare("strings of JSON", strings, 5000)
    compare("deltas", partial(deltas, guard_of(TWELVE, "output"), ""), 2000)
    compare("deltas, all held back", partial(deltas, guard_of(["(?s)BEGIN.*ENDED"], "output"), "BEGIN"), 2000)
    compare("matches of a pattern to redact", partial(redactions, "regex"), 1000)
    compare("matches of a word to redact", partial(redactions, "blocklist"), 1000)
    compare("changed paths", paths, 2000)
    compare("bytes of command", command, 5000)
