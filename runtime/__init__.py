"""What a host calls to enforce a policy. Names load on first use, so a caller pays only for those it needs."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..vm.errors import ProgramError
    from ..vm.program import Program
    from ..vm.results import CheckError, Hit
    from .decision import Decision, Usage
    from .guard import Guard, MissingBackendError

_HOMES = {
    "CheckError": "..vm.results",
    "Decision": ".decision",
    "Guard": ".guard",
    "Hit": "..vm.results",
    "MissingBackendError": ".guard",
    "Program": "..vm.program",
    "ProgramError": "..vm.errors",
    "Usage": ".decision",
}
__all__ = ["CheckError", "Decision", "Guard", "Hit", "MissingBackendError", "Program", "ProgramError", "Usage"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(_HOMES[name], __name__), name)
