"""Decides a repository's gates at the end of an agent's turn."""

from __future__ import annotations

from ...vm.outcome import Answer
from ...vm.vocabulary import STOP_MOMENTS
from .evaluation import evaluate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...vm.outcome import GateResult
    from ...vm.program import Gate, Program
    from .delegates.options import JudgeOptions
    from .transcripts.history import Transcript


class StopReport:
    """`excused` has the indexes of gates that did not pass but must not block. `notices` tells the person why."""

    __slots__ = ("excused", "notices", "results")

    def __init__(self) -> None:
        self.results: list[GateResult] = []
        self.notices: list[str] = []
        self.excused: set[int] = set()


def evaluate_stop(
    program: Program, root: str, mark: str | None, transcript: Transcript | None, options: JudgeOptions
) -> StopReport:
    """`mark` is from `turn_mark`. Without one, no commit counts as the turn's."""
    report = StopReport()
    indexes = sorted(index for at in STOP_MOMENTS if at in program.entries for index in program.entries[at].rules)
    need_git = [index for index in indexes if program.gates[index].globs or program.gates[index].type == "judge"]
    change, fault = None, ""
    if need_git:
        from .git.changes import turn_change
        from .git.repository import GitError

        try:
            change = turn_change(root, mark, report.notices)
        except (GitError, OSError) as error:
            fault = " ".join(str(error).split())
            report.excused.update(need_git)
            unchecked = ", ".join(program.gates[index].id for index in need_git)
            report.notices.append(f"{fault}; these gates went unchecked: {unchecked}")

    def script_for(index: int, gate: Gate) -> str | Answer:
        if gate.user:
            from .delegates.verifiers import script_path

            return script_path(gate, root)
        from .delegates.trust import trusted_script

        path, notice = trusted_script(root, gate)
        if path is None:
            report.excused.add(index)
            notice = notice or f"the script of `{gate.id}` is not trusted, so it did not run"
        if notice:
            report.notices.append(notice)
        return path or Answer("not_run", "its script is not trusted")

    report.results = evaluate(
        program, root, change, options, transcript=transcript, script_for=script_for, notices=report.notices
    )
    for result in report.results:
        if fault and result.index in report.excused and result.index in need_git:
            result.outcome, result.detail = "unknown", fault
    return report
