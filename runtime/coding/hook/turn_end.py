"""The hook at the end of a turn: it decides the gates of every repository that the turn worked in.

An agent that cannot satisfy a gate must still get to stop, so the blocks of one turn are counted and capped.
"""

from __future__ import annotations

import gc
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ....vm.model import JUDGE_GATE, STOP_MOMENTS
from ....vm.program import Program
from ....vm.text.printable import printable
from ..delegates.options import JudgeOptions
from ..payloads import text_in
from ..scope import HookScope
from ..stop import evaluate_stop
from ..transcripts import Transcript
from .journal import Journal
from .report import HookReport, describe

if TYPE_CHECKING:
    from ..payloads import Fields

# One harness gives up without a word after eight, and another never does.
MOST_BLOCKED_STOPS = 7


def at_stop(payload: Fields, scope: HookScope, flags: Mapping[str, str | bool], report: HookReport) -> None:
    if os.environ.get("OTARI_HOOK_IN_JUDGE"):
        return
    gc.enable()  # unlike the other events, this one can be long
    options, notices = JudgeOptions.resolve(flags, os.environ, report.harness.judge_cli)
    report.notices += notices
    journal, path = scope.journal, text_in(payload, "transcript_path")
    transcript = Transcript(path, journal.deeds) if path else None
    repeated = payload.get("stop_hook_active") is True
    findings = []
    if any(map(_has_stop_gates, scope.programs())) and not journal.saved:
        report.notices.append("the state folder cannot be written, so commits made during this turn were not checked")
    for root, mark in journal.marks.items():
        program = scope.policy(root).program
        if program is None or not _has_stop_gates(program):
            continue
        found = evaluate_stop(program, root, mark, transcript, options)
        report.notices += found.notices
        for result in found.results:
            if not result.passed and result.index not in found.excused:
                report.add_gate(program, result)
                # A word to the agent forces another turn, so an advisory finding gets only one.
                if result.gate.kind is JUDGE_GATE and result.outcome == "fail" and not repeated:
                    findings.append(printable(describe(program, result)))
    if findings:
        advice = "\n".join(["A model reviewed this change. Consider its findings:", *findings])
        report.fields = report.harness.advice_at_stop(advice)
    _bound_repeats(journal, repeated, report)
    journal.forget_old_sessions()


def _has_stop_gates(program: Program) -> bool:
    return any(moment.name in program.entries for moment in STOP_MOMENTS)


def _bound_repeats(journal: Journal, repeated: bool, report: HookReport) -> None:
    if report.blocks:
        count = journal.blocked_stops + 1 if repeated else 1
        journal.note("blocked", str(count))
        if not repeated:
            return
        if count <= MOST_BLOCKED_STOPS and journal.saved:
            report.notices.append(
                f"this turn has been blocked before; after {MOST_BLOCKED_STOPS} times it goes to the user"
            )
            return
        why = (
            f"after {MOST_BLOCKED_STOPS} tries"
            if journal.saved
            else "and tries cannot be counted without a state folder"
        )
        report.notices.append(
            f"required gates still do not pass {why}, so the agent was allowed to stop: they need you"
        )
        report.lines = dict.fromkeys(report.lines, False)
    journal.note("end")
