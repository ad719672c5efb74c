"""Asks a judge one free-form question, outside any policy."""

from functools import partial
from typing import Any

from .budget import CallBudget
from .protocol import JsonObject, Judge, Prompt, Reply
from .worker import run_apart


async def ask(
    judge: Judge,
    question: str,
    *,
    seconds: float,
    system: str = "",
    schema: JsonObject | None = None,
    max_tokens: int = 4096,
) -> Reply:
    """Retries as a check does, within `seconds`. Raises `CallFailed` if no text comes."""
    budget = CallBudget(seconds)
    budget.reserve()
    text = await budget.spend(partial(budget.text_from, judge, Prompt(system, question, schema, max_tokens)))
    return Reply(text, budget.usage.input_tokens, budget.usage.output_tokens)


def ask_sync(judge: Judge, question: str, **options: Any) -> Reply:
    return run_apart(partial(ask, judge, question, **options))
