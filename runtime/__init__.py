"""What a host calls to enforce a policy. Names load on first use, so a caller pays only for those it needs."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..vm.errors import ProgramError as ProgramError
    from ..vm.program import Program as Program
    from ..vm.results import CheckError as CheckError
    from ..vm.results import Hit as Hit
    from .decision import Decision as Decision
    from .decision import Usage as Usage
    from .enforcer import SessionRequiredError as SessionRequiredError
    from .events import Event as Event
    from .events import JsonLinesSink as JsonLinesSink
    from .guard import Guard as Guard
    from .guard import MissingBackendError as MissingBackendError
    from .remote.errors import CallFailed as CallFailed
    from .remote.judges import AnthropicJudge as AnthropicJudge
    from .remote.judges import Judge as Judge
    from .remote.judges import OpenAIJudge as OpenAIJudge
    from .remote.mcp import McpServers as McpServers
    from .remote.protocol import Prompt as Prompt
    from .remote.protocol import Reply as Reply
    from .session import Session as Session
    from .stream import Stream as Stream
else:
    _HOMES = {
        "AnthropicJudge": ".remote.judges",
        "CallFailed": ".remote.errors",
        "CheckError": "..vm.results",
        "Decision": ".decision",
        "Event": ".events",
        "Guard": ".guard",
        "Hit": "..vm.results",
        "JsonLinesSink": ".events",
        "Judge": ".remote.judges",
        "McpServers": ".remote.mcp",
        "MissingBackendError": ".guard",
        "OpenAIJudge": ".remote.judges",
        "Program": "..vm.program",
        "ProgramError": "..vm.errors",
        "Prompt": ".remote.protocol",
        "Reply": ".remote.protocol",
        "Session": ".session",
        "SessionRequiredError": ".enforcer",
        "Stream": ".stream",
        "Usage": ".decision",
    }
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(_HOMES[name], __name__), name)
