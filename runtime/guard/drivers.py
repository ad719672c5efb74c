"""Lets logic that must wait for something be written once, for callers with an event loop and without.

The logic is a generator. Where it must wait it yields both ways to do so, and is sent the result:

    def steps():
        decision = yield partial(guard.output_sync, text), partial(guard.output, text)
        return decision.text

    drive_sync(steps())        await drive(steps())
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Generator
    from typing import Any, TypeVar

    T = TypeVar("T")
    Steps = Generator[tuple[Callable[[], Any], Callable[[], Awaitable[Any]]], Any, T]
else:
    Steps = object  # so that other modules can import the name for their annotations


def drive_sync(steps: Steps[T]) -> T:
    resume, news = steps.send, None  # type: Callable[[Any], Any], Any
    while True:
        try:
            now, _ = resume(news)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            resume, news = steps.send, now()
        except BaseException as problem:
            resume, news = steps.throw, problem


async def drive(steps: Steps[T]) -> T:
    resume, news = steps.send, None  # type: Callable[[Any], Any], Any
    while True:
        try:
            _, later = resume(news)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            resume, news = steps.send, await later()
        except BaseException as problem:
            resume, news = steps.throw, problem
