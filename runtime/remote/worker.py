"""An event loop on a background thread, where a back end keeps its connections.

A connection belongs to the loop that opened it, while a guard is called from any thread and any loop.
"""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from typing import Any, Generic, TypeVar

import anyio
import anyio.lowlevel

from .errors import CallFailed

T = TypeVar("T")

# How long cancelled work may take to clean up, such as by ending a child process.
_GRACE_SECONDS = 8.0


class Worker:
    """Starts at first use, and afresh after `close` or a fork.

    Work can tell a fresh start by `asyncio.get_running_loop()`. It is cancelled through an anyio scope, so clean-up
    that awaits must be shielded.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: _LoopThread | None = None
        _workers.add(self)

    async def call(self, function: Callable[..., Awaitable[T]], *args: Any) -> T:
        """Runs `function` on the worker and waits in the caller's loop. Cancelling the caller cancels the work."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        done = anyio.Event()
        home: Any = anyio.lowlevel.current_token().native_token
        schedule = home.call_soon_threadsafe if isinstance(home, asyncio.AbstractEventLoop) else home.run_sync_soon

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # the caller's loop has ended
                schedule(done.set)

        job = self._submit(function, args)
        job.outcome.add_done_callback(wake)
        try:
            await done.wait()
        finally:
            job.cancel()
        return job.outcome.result()

    def call_sync(self, function: Callable[..., Awaitable[T]], *args: Any) -> T:
        if threading.current_thread() is self._thread:
            raise RuntimeError("a worker cannot wait for itself")
        job = self._submit(function, args)
        try:
            return job.outcome.result()
        finally:
            job.cancel()

    def start_soon(self, function: Callable[..., Awaitable[object]], *args: Any) -> None:
        """Starts a task that lasts until it returns or the worker closes. It must deal with its own errors."""
        current = threading.current_thread()
        if isinstance(current, _LoopThread) and current.owner() is self:
            # Work that is being closed must not start the worker again.
            current.submit(function, args)
        else:
            self._submit(function, args)

    def close(self) -> None:
        """Cancels what is left and waits for the thread. Callers still waiting get `CallFailed`."""
        with self._lock:
            thread, self._thread = self._thread, None
        if thread is not None:
            thread.stop()
            thread.wait()

    def _submit(self, function: Callable[..., Awaitable[T]], args: tuple[Any, ...]) -> _Job[T]:
        with self._lock:
            if self._thread is None or not self._thread.is_alive():
                thread = _LoopThread(self)
                thread.start()
                self._thread = thread
            return self._thread.submit(function, args)


def run_apart(function: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Runs `function` on a thread that ends with it, since the caller's may already be running a loop."""
    worker = Worker()
    try:
        return worker.call_sync(function, *args)
    finally:
        worker.close()


class _Job(Generic[T]):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.outcome: Future[T] = Future()
        self.scope: anyio.CancelScope | None = None
        self._loop = loop
        self._cancelled = False

    async def run(self, function: Callable[..., Awaitable[T]], args: tuple[Any, ...]) -> None:
        try:
            with anyio.CancelScope() as self.scope:
                if not self._cancelled:
                    self.outcome.set_result(await function(*args))
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            self.outcome.set_exception(error)
        finally:
            if not self.outcome.done():
                self.outcome.set_exception(CallFailed("closed", "the back end was closed during the call"))

    def cancel(self) -> None:
        """From any thread."""
        if not self.outcome.done():
            with suppress(RuntimeError):  # the loop has ended
                self._loop.call_soon_threadsafe(self.cancel_here, context=Context())

    def cancel_here(self) -> None:
        self._cancelled = True
        if self.scope is not None:
            self.scope.cancel()


class _LoopThread(threading.Thread):
    def __init__(self, owner: Worker) -> None:
        super().__init__(name="otari-worker", daemon=True)
        self.owner = weakref.ref(owner, lambda _: self.stop())
        self._pid = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._jobs: dict[asyncio.Task[None], _Job[Any]] = {}
        _threads.add(self)

    def run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._serve())
        finally:
            _threads.discard(self)

    def submit(self, function: Callable[..., Awaitable[T]], args: tuple[Any, ...]) -> _Job[T]:
        job: _Job[T] = _Job(self._loop)
        # An empty context, because the caller's may say that the running library is Trio.
        self._loop.call_soon_threadsafe(self._begin, job, function, args, context=Context())
        return job

    def stop(self) -> None:
        if self._pid == os.getpid():
            with suppress(RuntimeError):  # the loop has ended
                self._loop.call_soon_threadsafe(self._stopping.set, context=Context())

    def wait(self) -> None:
        if threading.current_thread() is not self:
            self.join(_GRACE_SECONDS + 1)

    def _begin(self, job: _Job[T], function: Callable[..., Awaitable[T]], args: tuple[Any, ...]) -> None:
        if self._stopping.is_set():
            job.cancel_here()
        task = self._loop.create_task(job.run(function, args))
        self._jobs[task] = job
        task.add_done_callback(self._jobs.pop)

    async def _serve(self) -> None:
        await self._stopping.wait()
        for job in self._jobs.values():
            job.cancel_here()
        if self._jobs:
            await asyncio.wait(list(self._jobs), timeout=_GRACE_SECONDS)


_workers: weakref.WeakSet[Worker] = weakref.WeakSet()
_threads: set[_LoopThread] = set()
# A child shares these loops' descriptors with its parent. Collecting one would unregister the parent's sockets.
_inherited: list[_LoopThread] = []


@atexit.register
def _stop_all() -> None:
    threads = list(_threads)
    for thread in threads:
        thread.stop()
    for thread in threads:
        if thread.is_alive():
            thread.wait()


def _forget_parent() -> None:
    _inherited.extend(_threads)
    _threads.clear()
    for worker in _workers:
        worker._lock, worker._thread = threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
