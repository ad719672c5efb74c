"""Processes for work that could hold the GIL, or keep RE2 busy, for long.

The standard library's pools cannot end one job alone, and import the host's main module again.
"""

import json
import pickle
import subprocess
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import anyio.to_thread

from ...vm import limits
from . import jobs
from .bodies import Problem

T = TypeVar("T")

_START = f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); from {jobs.__name__} import main; main()"


class _Process:
    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", _START, json.dumps([str(entry) for entry in sys.path if entry])]
        # In a session of its own, so that Ctrl-C reaches only the server, which first finishes its requests.
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        self._kept: tuple[object, ...] = ()
        self.kill = self._child.kill
        # A mounted app is told of no shutdown, so this also runs when it is dropped or Python exits.
        self.close = weakref.finalize(self, _reap, self._child)

    def call(self, function: object, kept: tuple[object, ...], arguments: object, seconds: float) -> tuple[Any, bool]:
        assert self._child.stdin and self._child.stdout
        fresh, self._kept = None if kept == self._kept else kept, kept
        jobs.send(self._child.stdin, (function, fresh, arguments, seconds))
        result, retiring = pickle.load(self._child.stdout)
        return result, retiring

    def has_ended(self) -> bool:
        return self._child.poll() is not None


def _reap(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    with suppress(OSError), child:
        pass


class Pool:
    """Starts processes as they are needed. Their number, the queue, and each job's time and memory are bounded."""

    def __init__(self) -> None:
        self._idle: list[_Process] = []
        self._turns = anyio.Semaphore(limits.HTTP_JOB_PROCESSES, fast_acquire=True)
        self._threads = anyio.CapacityLimiter(2 * limits.HTTP_JOB_PROCESSES)
        self._admitted = 0

    async def run(self, function: Callable[..., T], *arguments: object, kept: tuple[object, ...] = ()) -> T:
        """`function(*kept, *arguments)`. A process is sent `kept` only when that changes."""
        if self._admitted >= limits.HTTP_JOB_PROCESSES + limits.HTTP_JOB_QUEUE:
            raise _busy()
        self._admitted += 1
        try:
            with anyio.move_on_after(limits.HTTP_JOB_QUEUE_SECONDS) as waiting:
                await self._turns.acquire()
            if waiting.cancelled_caught:
                raise _busy()
            try:
                result: T | Problem = await self._call(function, kept, arguments)
            finally:
                self._turns.release()
        finally:
            self._admitted -= 1
        if isinstance(result, Problem):
            raise result
        return result

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def _call(self, function: object, kept: tuple[object, ...], arguments: object) -> Any:
        process, seconds, retiring = self._take(), limits.HTTP_JOB_SECONDS, True
        try:
            with anyio.move_on_after(seconds):
                result, retiring = await anyio.to_thread.run_sync(
                    process.call, function, kept, arguments, seconds, abandon_on_cancel=True, limiter=self._threads
                )
                return result
            raise _too_costly(f"the work took longer than the limit of {seconds:g} seconds")
        except (EOFError, pickle.UnpicklingError, OSError):
            memory = f"{limits.HTTP_JOB_MEMORY_BYTES // limits.MIB} MiB"
            raise _too_costly(f"the work's process ended, most likely at the memory limit of {memory}") from None
        finally:
            if retiring:
                process.kill()
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(process.close, limiter=self._threads)
            else:
                self._idle.append(process)

    def _take(self) -> _Process:
        while self._idle:
            if not (process := self._idle.pop()).has_ended():
                return process
            process.close()
        return _Process()


def _busy() -> Problem:
    return Problem(429, "busy", "too many costly requests are waiting: try again", headers={"retry-after": "1"})


def _too_costly(cause: str) -> Problem:
    return Problem(422, "too_costly", f"{cause}, so nothing was decided: use less text or simpler patterns")
