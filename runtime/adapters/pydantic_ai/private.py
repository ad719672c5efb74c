"""What Pydantic AI keeps private: how a stream is built, deferred calls, and what a run knows of itself."""

from abc import abstractmethod
from collections.abc import AsyncIterator
from operator import attrgetter
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai._run_context import _TOOL_FUNCTION_RUN_CONTEXT
from pydantic_ai._tool_status import FINAL_RESULT_PROCESSED
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponseStreamEvent
from pydantic_ai.models import StreamedResponse
from pydantic_ai.tool_manager import _ValidationDeferral

from ..common import require_private

require_private(AbstractCapability, "_handles_deferred_tool_calls")
require_private(StreamedResponse, "_get_event_iterator", "_response_without_parts")
require_private(RunContext, "_output_submitter", "_enclosing_runs")

ValidationDeferral = _ValidationDeferral
FINAL_RESULT = FINAL_RESULT_PROCESSED


def is_nested(ctx: RunContext[Any]) -> bool:
    """Whether a tool or a hook of another run started this one."""
    return bool(ctx._enclosing_runs) or _TOOL_FUNCTION_RUN_CONTEXT.get() is not None


def run_settings(ctx: RunContext[Any]) -> Any:
    submitter: Any = ctx._output_submitter
    return submitter.ctx.deps


def can_pause(ctx: RunContext[Any]) -> bool:
    """Whether `DeferredToolRequests` is among the run's output types. A realtime session has none."""
    return ctx._output_submitter is not None and bool(run_settings(ctx).output_schema.allows_deferred_tools)


def answers_in_text(ctx: RunContext[Any]) -> bool:
    schema = run_settings(ctx).output_schema
    return schema.text_processor is not None and schema.object_def is None


def output_tools(ctx: RunContext[Any]) -> set[str]:
    toolset = run_settings(ctx).output_schema.toolset
    return set(toolset.processors) if toolset else set()


def set_prompt(ctx: RunContext[Any], prompt: object) -> None:
    """Instructions and tools read it as `ctx.prompt`."""
    run_settings(ctx).prompt = prompt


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
