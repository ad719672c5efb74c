"""A guard that remembers which checks have fired, for conditions that use `fired`."""

from __future__ import annotations

from .guard import Guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from ...vm.program import Program
    from .enforcer import Enforcer
    from .loading import Source

STATE_VERSION = 1


def state_of(fired: set[str]) -> dict[str, object]:
    return {"version": STATE_VERSION, "fired": sorted(fired)}


def fired_in(state: object) -> set[str]:
    """`{}` is the state of a new session. Raises ValueError for anything that is not a state."""
    if not isinstance(state, dict) or not set(state) <= {"version", "fired"}:
        raise ValueError("a session's state is the object that an earlier decision or `session.state` gave, or `{}`")
    if state.get("version", STATE_VERSION) != STATE_VERSION:
        raise ValueError(f"this session's state is from another release: this one reads version {STATE_VERSION}")
    fired = state.get("fired", [])
    if not isinstance(fired, list) or not all(isinstance(check_id, str) for check_id in fired):
        raise ValueError("`fired` in a session's state is a list of check ids")
    return set(fired)


class Session(Guard):
    """One conversation. It shares its guard's policy, connections and sinks, and follows a reload."""

    _fired: set[str]

    def __init__(self, guard: Guard, state: Mapping[str, object] | None = None) -> None:
        self._guard: Guard = guard._guard if isinstance(guard, Session) else guard
        self._fired = set() if state is None else fired_in(state)

    @property
    def _enforcer(self) -> Enforcer:  # type: ignore[override]
        return self._guard._enforcer

    @property
    def fired(self) -> frozenset[str]:
        return frozenset(self._fired)

    @property
    def state(self) -> dict[str, object]:
        """Plain JSON, which `guard.session(state)` restores. It holds check ids and no content."""
        return state_of(self._fired)

    def reload(self, *sources: Source | Program) -> None:
        self._guard.reload(*sources)

    def close(self) -> None:
        """The connections are the guard's, and other sessions use them."""
