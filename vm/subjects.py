"""What gates are decided on. The runtime collects it; the VM only reads it."""

from __future__ import annotations

from .limits import DEFAULT_JUDGE_GATES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    # What the agent did, oldest first: ("command", text) for one that ran and did not fail, or ("edit", path).
    History = Sequence[tuple[str, str]]


class Evidence:
    """None stands for evidence that could not be collected, which leaves the gates that need it `unknown`.

    Paths are relative to the repository's root. `history` is called only if a gate needs it, and at most once a run.
    """

    __slots__ = ("command", "history", "ignore_case", "max_judges", "paths")

    def __init__(
        self,
        *,
        paths: Sequence[str] | None = None,
        command: str | None = None,
        history: Callable[[], History | None] | None = None,
        ignore_case: bool = False,
        max_judges: int = DEFAULT_JUDGE_GATES,
    ) -> None:
        self.paths = paths
        self.command = command
        self.history = history
        self.ignore_case = ignore_case
        self.max_judges = max_judges
