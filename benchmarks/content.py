"""Redacting the results that tools really return: nested, full of escapes, and with much to mask.

Clean, flat text never leaves the guard's fastest path, so it says nothing about these. The baseline is what a
programmer would write instead: a recursive walk that calls `re.sub` for each precompiled pattern on each string.
"""

import asyncio
import json
import re
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

from otari_guardrails.runtime import Guard

from .timing import duration, report, report_faster, report_within, side_by_side
from .workloads import MASK, NO_DATA, PERSONAL_DATA, agentdojo_results, redactor_of, source_code

_TICK_SECONDS = 0.001


def for_re(pattern: str) -> str:
    """The pattern with its ASCII word edges as Python's `re` writes them."""
    return pattern.replace("(?-u:", "(?a:")


def walk(mask: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict):
        return {key: walk(mask, item) for key, item in value.items()}
    if isinstance(value, list):
        return [walk(mask, item) for item in value]
    return value


def leaves(value: Any) -> list[object]:
    """The values without their keys, which the guard also redacts and the walk leaves alone."""
    if isinstance(value, dict | list):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)]
    return [value]


def re_sub_each(patterns: list[str]) -> Callable[[str], str]:
    compiled = [re.compile(for_re(pattern)) for pattern in patterns]

    def mask(text: str) -> str:
        for pattern in compiled:
            text = pattern.sub(MASK, text)
        return text

    return mask


def rows(count: int) -> list[dict[str, object]]:
    return [{"id": n, "name": f"Customer {n}", "note": f"Write to c{n}@example.com\nafter noon"} for n in range(count)]


def compare(work: str, guard: Guard, results: list[Any], at_least: float) -> None:
    if not results:
        return report(work, NO_DATA)
    mask = re_sub_each(PERSONAL_DATA)

    def ours() -> list[Any]:
        return [guard.tool_output_sync("read", result).text for result in results]

    def theirs() -> list[Any]:
        return [walk(mask, result) for result in results]

    report_faster(work, *side_by_side(ours, theirs), at_least)
    differing = sum(leaves(one) != leaves(other) for one, other in zip(ours(), theirs(), strict=True))
    return report("  Values that differ from the walk's", f"in {differing} of {len(results)}", not differing, "none")


def clean_source_file(characters: int) -> str:
    """The standard library's own code, less the few lines that hold an author's address or the like."""
    mask = re_sub_each(PERSONAL_DATA)
    lines = source_code(2 * characters).splitlines(keepends=True)
    text = "".join(line for line in lines if mask(line) == line)[:characters]
    assert mask(text) == text and set("\"'\\\n") <= set(text), "the file is not clean, ordinary source"
    return text


def rules_that_hit(count: int) -> Callable[[], object]:
    """Every rule hits and every row has one match, so the content and the matches are the same for any count."""
    guard = redactor_of(*([f"key{n:04}_[0-9a-f]{{8}}"] for n in range(count)))
    result = [{"id": n, "note": f"Use key{n % count:04}_{n:08x}\nafter noon"} for n in range(2000)]
    job = partial(guard.tool_output_sync, "read", result)
    decision = job()
    assert len(decision.hits) == count and all(row["note"] == f"Use {MASK}\nafter noon" for row in decision.text)
    return job


def report_memory(work: str, guard: Guard, result: object) -> None:
    """The peak of Python's own allocations, with the redacted copy, over the size of the result as compact JSON."""
    size = len(json.dumps(result, separators=(",", ":")))
    tracemalloc.start()
    decision = guard.tool_output_sync("read", result)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert decision.redacted
    report(work, f"{peak / 1e6:.1f} MB for {size / 1e6:.1f} MB: {peak / size:.1f} times", peak < 10 * size, "under 10")


async def stall_and_call(guard: Guard, result: object) -> tuple[float, float]:
    """The longest that another task had to wait during one call, and the length of that call."""
    start = tick = time.perf_counter()
    call = asyncio.create_task(guard.tool_output("read", result))
    longest = 0.0
    while not call.done():
        await asyncio.sleep(_TICK_SECONDS)
        previous, tick = tick, time.perf_counter()
        longest = max(longest, tick - previous)
    assert call.result().redacted
    return longest, tick - start


def report_stall(guard: Guard, result: object) -> None:
    stall, call = sorted(asyncio.run(stall_and_call(guard, result)) for _ in range(3))[1]
    figures = f"{duration(stall)} of {duration(call)}: {stall / call:.0%} of the call"
    work = f"An event loop's longest stall, on {len(json.dumps(result)) / 1e6:.0f} MB of rows"
    report(work, figures, stall <= call / 4, "at most 25%")


def main() -> None:
    guard, results = redactor_of(PERSONAL_DATA), agentdojo_results()
    compare(f"The {len(results)} tool results of AgentDojo" if results else "AgentDojo", guard, results, 3)
    compare("10,000 rows, each with an address and a line break", guard, [rows(10_000)], 1.2)
    source = {"path": "module.py", "content": clean_source_file(40_000)}
    compare("A clean 40 KB source file inside a dict", guard, [source], 12)

    ten, hundred, thousand = side_by_side(*map(rules_that_hit, (10, 100, 1000)))
    report_within("2,000 rows under 100 rules that hit, against 10", hundred, ten, 2)
    report_within("The same under 1,000 rules, against 10", thousand, ten, 5)

    report_memory("Peak memory while redacting 10,000 rows", guard, rows(10_000))
    report_memory("The same rows as JSON text", guard, json.dumps(rows(10_000)))
    report_stall(guard, rows(22_000))
