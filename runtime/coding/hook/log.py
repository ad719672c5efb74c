"""The hook's local record of what fired, for reviewing advisory rules."""

from __future__ import annotations

import os
import time

from ...files import make_private_folder, state_folder
from ...guard.events import JsonLinesSink

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .report import Report


def write_log(report: Report, payload: dict[str, Any], root: str) -> None:
    context = {"time": time.time(), "event": payload["hook_event_name"], "root": root}
    if isinstance(payload.get("session_id"), str):
        context["session_id"] = payload["session_id"]
    sink = JsonLinesSink(os.path.join(state_folder(), "events.jsonl"))
    try:
        make_private_folder(state_folder())
        for fields in report.log:
            sink.write(context | fields)
    except OSError as problem:
        report.notices.append(f"the event log `{sink.path}` cannot be written: {problem.strerror}")
