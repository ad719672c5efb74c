"""Work done in a child process whose memory and CPU time are capped, so that a runaway fails one test and no more."""

import resource
import sys

from otari_guardrails.compiler.codegen.lower import lower
from otari_guardrails.compiler.pipeline import validate_sources
from otari_guardrails.runtime import Guard
from otari_guardrails.vm import limits
from tests.support.machine import gate_results

MEMORY_BYTES = 3 << 30
CPU_SECONDS = 120


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    if sys.platform == "linux":  # macOS refuses this limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))


def refusal(source):
    """What stops the policy from loading; empty if it loads."""
    analysis = validate_sources([source])
    return "" if analysis.loads else "\n".join(found.message for found in analysis.diagnostics)


def _program(source):
    analysis = validate_sources([source])
    assert analysis.loads, [found.message for found in analysis.diagnostics]
    return lower(analysis.policy)


def decided(source, text, stage="output", lowered=(), delta=None):
    """The decision in plain values. `lowered` replaces limits that take too long to reach; `delta` streams the text."""
    vars(limits).update(lowered)
    guard, shown = Guard(_program(source)), ""
    if delta:
        stream = guard.stream()
        shown = "".join(stream.feed(text[at : at + delta]) for at in range(0, len(text), delta))
        decision = stream.finish_sync()
    else:
        decision = guard.output_sync(text) if stage == "output" else guard.tool_output_sync("tool", text)
    return {
        "blocked": decision.blocked,
        "text": decision.text,
        "shown": shown,
        "hits": [hit.check_index for hit in decision.hits],
        "errors": "\n".join(error.message for error in decision.errors),
    }


def gated(source, command):
    results = gate_results(_program(source), "pre_tool_use.command", command=command)
    return [(result.outcome, result.detail) for result in results]


def packed(source):
    """The first check's or gate's fields, as compiled."""
    program = _program(source)
    rule = (program.checks or program.gates)[0]
    return {name: getattr(rule, name, None) for name in ("id", "replacement", "prompt", "rubric")}
