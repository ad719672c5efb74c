"""The parts of Pydantic AI that are not public: how a stream is built, and how a capability takes deferred calls."""

from abc import abstractmethod
from collections.abc import AsyncIterator
from operator import attrgetter
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponseStreamEvent
from pydantic_ai.models import StreamedResponse
from pydantic_ai.tool_manager import _ValidationDeferral

from ..common import require_private

require_private(AbstractCapability, "_handles_deferred_tool_calls")
require_private(StreamedResponse, "_get_event_iterator", "_response_without_parts")

ValidationDeferral = _ValidationDeferral


def takes_deferred_calls(capability: AbstractCapability[Any], ctx: RunContext[Any]) -> bool:
    return capability._handles_deferred_tool_calls(ctx)


class DeferralAware(AbstractCapability[Any]):
    """Unless a capability claims them, `run_stream` hands deferred calls to its caller before any tool hook runs."""

    @abstractmethod
    def claims_deferred_calls(self) -> bool: ...

    def _handles_deferred_tool_calls(self, ctx: RunContext[Any]) -> bool:
        return self.claims_deferred_calls()


class Mirror(StreamedResponse):
    """A stream that is its `source` in all but its events, which it builds with `parts`."""

    usage: Any = property(attrgetter("source.usage"))
    model_name: Any = property(attrgetter("source.model_name"))
    provider_name: Any = property(attrgetter("source.provider_name"))
    provider_url: Any = property(attrgetter("source.provider_url"))
    timestamp: Any = property(attrgetter("source.timestamp"))
    close_stream: Any = property(attrgetter("source.cancel"))
    get_stream_cancel_errors: Any = property(attrgetter("source.get_stream_cancel_errors"))
    _response_without_parts: Any = property(attrgetter("source._response_without_parts"))

    def __init__(self, source: StreamedResponse) -> None:
        super().__init__(source.model_request_parameters)
        self.source, self.canonical_system, self.parts = source, source.canonical_system, self._parts_manager

    @abstractmethod
    def events(self) -> AsyncIterator[ModelResponseStreamEvent]: ...

    def _get_event_iterator(self) -> AsyncIterator[ModelResponseStreamEvent]:
        return self.events()
