"""Policy sources in, a verified program out."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .diagnostics.findings import PolicyError
    from .pipeline import compile_policy

__all__ = ["PolicyError", "compile_policy"]


def __getattr__(name: str) -> object:
    # Loaded on first use, because the hook imports `discovery` at every tool call and needs nothing else from here.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .diagnostics.findings import PolicyError
    from .pipeline import compile_policy

    globals().update(PolicyError=PolicyError, compile_policy=compile_policy)
    return globals()[name]
