"""Runs the three Stop moments on a change, and performs the calls on which their machines suspend."""

from __future__ import annotations

from functools import partial

from ...vm import limits, run
from ...vm.match.spellings import ignores_case
from ...vm.model import STOP_MOMENTS
from ...vm.outcome import Answer
from ...vm.subjects import Evidence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection

    from ...vm.outcome import GateResult
    from ...vm.program import Gate, Program
    from .delegates.jobs import Job
    from .delegates.options import JudgeOptions
    from .git.changes import Change
    from .transcripts.history import Transcript

DETAIL_CHARACTERS = 4096


def evaluate(
    program: Program,
    root: str,
    change: Change | None,
    options: JudgeOptions,
    *,
    transcript: Transcript | None = None,
    script_for: Callable[[int, Gate], str | Answer],
    calls: Collection[str] = ("judge", "verifier"),
    notices: list[str],
) -> list[GateResult]:
    """The results in declaration order. Only the types in `calls` are called, and the others stay `not_run`.

    `script_for` gives a verifier gate's file, or the answer that stands in for running it.
    """
    ignore_case = ignores_case(root)
    evidence = partial(
        Evidence,
        paths=change.paths if change else (),
        history=partial(transcript.history, root) if transcript else None,
        ignore_case=ignore_case,
        max_judges=options.max_judges,
    )
    outcomes = [run(program, evidence(moment)) for moment in STOP_MOMENTS]
    suspended = [outcome for outcome in outcomes if outcome.requests]
    asked = [request.rules[0] for outcome in suspended for request in outcome.requests if request.kind in calls]
    pending = {result.index: result for outcome in suspended for result in outcome.gates}
    notices += _cap_notices([result for index, result in pending.items() if index not in asked], calls, options)

    plans: dict[int, Job | Answer] = {}
    if verifiers := [index for index in asked if program.gates[index].type == "verifier"]:
        from .delegates.verifiers import run_script

        for index in verifiers:
            script = script_for(index, gate := program.gates[index])
            plans[index] = partial(run_script, gate, script, root) if isinstance(script, str) else script
    if change and (judged := [index for index in asked if program.gates[index].type == "judge"]):
        from .delegates.judges import REPLY_CHARACTERS, Judges

        replies = transcript.replies(REPLY_CHARACTERS) if transcript else ""
        judges = Judges(program, change, replies, options, ignore_case, notices)
        for index in judged:
            plans[index] = judges.prepare(program.gates[index], [path for _, path in pending[index].touches])

    answers = _perform(program, plans)
    outcomes = [outcome.resume(answers) if outcome.requests else outcome for outcome in outcomes]
    return sorted((result for outcome in outcomes for result in outcome.gates), key=lambda result: result.index)


def _perform(program: Program, plans: dict[int, Job | Answer]) -> dict[int, Answer]:
    answers = {index: plan for index, plan in plans.items() if isinstance(plan, Answer)}
    if jobs := [(i, program.gates[i].type, plan) for i, plan in plans.items() if not isinstance(plan, Answer)]:
        from .delegates.jobs import run_jobs

        answers |= run_jobs(jobs)
    for answer in answers.values():
        answer.detail = answer.detail.rstrip()[:DETAIL_CHARACTERS]
    return answers


def _cap_notices(unasked: list[GateResult], calls: Collection[str], options: JudgeOptions) -> list[str]:
    notices = []
    for kind, cap in (("judge", options.max_judges), ("verifier", limits.VERIFIER_GATES)):
        left_out = [result.gate.id for result in unasked if result.gate.type == kind and result.outcome == "not_run"]
        if left_out and kind in calls:
            notices.append(f"past the cap of {cap} {kind} gate(s), these were left out: {', '.join(left_out)}")
    return notices
