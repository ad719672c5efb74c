"""Judges over HTTP, against a server on loopback that takes a fixed time to answer."""

import time

from otari_guardrails.runtime import Guard
from tests.support.judge_server import ALLOW, JudgeServer, says

from .timing import duration, report, report_within, side_by_side
from .workloads import TOOL_CALL


def guard_with(count: int, server: JudgeServer) -> Guard:
    checks = [{"stage": "tool_use", "type": "llm_judge", "prompt": f"Rule {n}."} for n in range(count)]
    return Guard.load({"checks": checks}, judge=server.judge())


def seconds_to_decide(guard: Guard) -> float:
    start = time.perf_counter()
    decision = guard.tool_use_sync("bash", TOOL_CALL)
    assert decision.usage.calls and not decision.errors, "the judges did not all answer"
    return time.perf_counter() - start


def main() -> None:
    with JudgeServer(says(ALLOW, after=1)) as server:
        guards = [guard_with(count, server) for count in (1, 4, 12)]
        rounds = [[seconds_to_decide(guard) for guard in guards] for _ in range(2)]
    one, four, twelve = map(min, zip(*rounds, strict=True))
    report_within("Four judges that each take 1 s, against one", four, one, 1.1)
    report_within("Twelve, packed into four calls, against one", twelve, one, 1.1)
    with JudgeServer() as server:
        guard = guard_with(1, server)
        report("One judge that answers at once", duration(*side_by_side(lambda: seconds_to_decide(guard))))
