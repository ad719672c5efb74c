"""The Stop event."""

from __future__ import annotations

import gc
import os

from ....vm.match.spellings import forms_within, without_folder
from ....vm.text.printable import printable
from ....vm.vocabulary import STOP_MOMENTS
from ..delegates.options import JudgeOptions
from ..stop import evaluate_stop
from ..transcripts.history import Transcript
from .report import describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ....vm.subjects import History
    from ..harnesses.harness import Harness
    from ..scope import Scope
    from .journal import Session
    from .report import Report

# Claude Code gives up without a word after eight, and Codex never does.
MOST_BLOCKED_STOPS = 7


class _SessionTranscript(Transcript):
    """The transcript, and after it what only the hook saw. That runs up to now, so any overlap is harmless."""

    def __init__(self, path: str, session: Session) -> None:
        super().__init__(path)
        self._seen = session.steps

    def history(self, root: str) -> History | None:
        recorded = super().history(root)
        if recorded is None:
            return None
        seen = [
            (kind, text)
            for kind, step in self._seen
            for text in (forms_within(root, step) if kind == "edit" else [step])
        ]
        return [
            (kind, without_folder(text, root) if kind == "command" and root in text else text)
            for kind, text in (*recorded, *seen)
        ]


def at_stop(
    payload: dict[str, Any], harness: Harness, scope: Scope, flags: dict[str, str | bool], report: Report
) -> None:
    if os.environ.get("OTARI_HOOK_IN_JUDGE"):
        return
    gc.enable()  # unlike the other events, this one can be long
    options, notices = JudgeOptions.resolve(flags, os.environ, harness.judge_cli)
    report.notices += notices
    path = payload.get("transcript_path")
    transcript = _SessionTranscript(path, scope.session) if isinstance(path, str) and path else None
    repeated = payload.get("stop_hook_active") is True
    findings = []
    gated = any(
        moment in policy.program.entries for policy in scope.policies() if policy.program for moment in STOP_MOMENTS
    )
    if gated and not scope.session.saved:
        report.notices.append("the state folder cannot be written, so commits made during this turn were not checked")
    for root, mark in scope.session.marks.items():
        program = scope.policy(root).program
        if program is None or not any(moment in program.entries for moment in STOP_MOMENTS):
            continue
        found = evaluate_stop(program, root, mark, transcript, options)
        report.notices += found.notices
        for result in found.results:
            if not result.passed and result.index not in found.excused:
                report.add_gate(program, result, result.gate.required)
                # A word to the agent forces another turn, so an advisory finding gets only one.
                if result.gate.type == "judge" and result.outcome == "fail" and not repeated:
                    findings.append(printable(describe(program, result)))
    if findings:
        report.reply = harness.advice_at_stop(
            "\n".join(["A model reviewed this change. Consider its findings:", *findings])
        )
    _bound_repeats(scope.session, repeated, report)
    scope.session.forget_old_sessions()


def _bound_repeats(session: Session, repeated: bool, report: Report) -> None:
    if report.blocks:
        count = session.blocked_stops + 1 if repeated else 1
        session.note("blocked", str(count))
        if not repeated:
            return
        if count <= MOST_BLOCKED_STOPS and session.saved:
            report.notices.append(
                f"this turn has been blocked before; after {MOST_BLOCKED_STOPS} times it goes to the user"
            )
            return
        why = (
            f"after {MOST_BLOCKED_STOPS} tries"
            if session.saved
            else "and tries cannot be counted without a state folder"
        )
        report.notices.append(
            f"required gates still do not pass {why}, so the agent was allowed to stop: they need you"
        )
        report.lines = dict.fromkeys(report.lines, False)
    session.note("end")
