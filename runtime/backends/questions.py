"""Asks a judge one free-form question, outside any policy."""

from __future__ import annotations

from functools import partial
from typing import Any

from .budget import Budget
from .protocol import Judge, Prompt, Reply
from .worker import run_apart

_TOKENS = 4096


async def ask(
    judge: Judge,
    question: str,
    *,
    seconds: float,
    system: str = "",
    schema: dict[str, Any] | None = None,
    max_tokens: int = _TOKENS,
) -> Reply:
    """Retries as a check does, within `seconds`. Raises `CallFailed` if no text comes."""
    budget = Budget(seconds)
    budget.reserve()
    text = await budget.spend(partial(budget.text_from, judge, Prompt(system, question, schema, max_tokens)))
    return Reply(text, budget.usage.input_tokens, budget.usage.output_tokens)


def ask_sync(
    judge: Judge,
    question: str,
    *,
    seconds: float,
    system: str = "",
    schema: dict[str, Any] | None = None,
    max_tokens: int = _TOKENS,
) -> Reply:
    return run_apart(
        partial(ask, judge, question, seconds=seconds, system=system, schema=schema, max_tokens=max_tokens)
    )
