"""Runs one event's judges and verifiers side by side, within their budgets."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from ....vm.model import JUDGE_GATE, VERIFIER_GATE
from ....vm.outcome import Answer
from .processes import Processes

# Makes one call in at most so many seconds.
Job = Callable[[Processes, float], Answer]

AT_ONCE = 8
# For one call, and for all of a kind in one event.
SECONDS = {VERIFIER_GATE.name: (30.0, 60.0), JUDGE_GATE.name: (300.0, 480.0)}


def run_jobs(jobs: Sequence[tuple[int, str, Job]]) -> dict[int, Answer]:
    """Each job comes with its gate's index and type. A type's budget runs from the start of its first job."""
    # Verifiers are short and may be required, so they never wait for a model.
    waiting = deque(sorted(jobs, key=lambda job: job[1] != VERIFIER_GATE.name))
    answers: dict[int, Answer] = {}
    deadlines: dict[str, float] = {}
    processes = Processes()

    def answer(kind: str, job: Job) -> Answer:
        each, in_all = SECONDS[kind]
        now = time.monotonic()
        left = deadlines.setdefault(kind, now + in_all) - now
        if left <= 0:
            return Answer("not_run", f"this event's {in_all:g} s for {kind} gates were used up")
        try:
            return job(processes, min(each, left))
        except Exception as error:  # one gate's fault must not cost the others their verdicts
            return Answer("error", f"{type(error).__name__}: {error}")

    def work() -> None:
        while True:
            try:
                index, kind, job = waiting.popleft()
            except IndexError:
                return
            answers[index] = answer(kind, job)

    workers = [threading.Thread(target=work, daemon=True) for _ in range(min(AT_ONCE, len(jobs)))]
    with processes.ending_with_us():
        try:
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        finally:
            waiting.clear()
    return answers
