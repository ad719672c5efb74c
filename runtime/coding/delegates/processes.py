"""Runs other programs side by side, within limits of time and output, and leaves none of their processes behind."""

import os
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from ....vm.model import JUDGE_GATE, VERIFIER_GATE
from ....vm.outcome import Answer

_ERROR_BYTES = 4096
_CHUNK_BYTES = 65_536
# A process that left its group can hold a pipe open for ever.
_DRAIN_SECONDS = 1.0
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGHUP") if hasattr(signal, name)]
# Makes one call in at most so many seconds.
Job = Callable[["Processes", float], Answer]

AT_ONCE = 8
# For one call, and for all of a kind in one event.
SECONDS = {VERIFIER_GATE.name: (30.0, 60.0), JUDGE_GATE.name: (300.0, 480.0)}


class Finished(NamedTuple):
    """`code` is None after a time-out. `cut` says that there was more output than was kept."""

    code: int | None
    output: bytes
    errors: bytes
    cut: bool

    def failure(self, seconds: float) -> str:
        """How it ended, to follow its name in a sentence."""
        if self.code is None:
            return f"did not finish in {seconds:.3g} s"
        ending = f"was ended by signal {-self.code}" if self.code < 0 else f"exited with {self.code}"
        said = (self.errors.strip() or self.output[:_ERROR_BYTES].strip()).decode(errors="replace")
        return f"{ending}: {said}" if said else ending


class Processes:
    """Each program leads a process group of its own, which ends when the program does."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def run(
        self,
        command: Sequence[str],
        folder: str,
        seconds: float,
        most_bytes: int,
        given: bytes = b"",
        environment: Mapping[str, str] | None = None,
    ) -> Finished:
        """Standard input ends after `given`. Raises `OSError` if the program cannot start."""
        with self._lock:
            if self._closed:
                raise InterruptedError(0, "the run was interrupted")
            process = subprocess.Popen(
                command,
                bufsize=0,
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE if given else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
            self._running.add(process)
        output, errors, late = bytearray(), bytearray(), threading.Event()

        def expire() -> None:
            late.set()
            self._end(process)

        timer = threading.Timer(seconds, expire)
        readers = [
            threading.Thread(target=_drain, args=(process.stdout, output, most_bytes + 1)),
            threading.Thread(target=_drain, args=(process.stderr, errors, _ERROR_BYTES)),
        ]
        writers = [threading.Thread(target=_feed, args=(process.stdin, given))] if given else []
        try:
            for thread in (timer, *readers, *writers):
                thread.daemon = True
                thread.start()
            process.wait()
        finally:
            timer.cancel()
            self._end(process)
            process.wait()
        for reader in readers:
            reader.join(_DRAIN_SECONDS)
        code = None if late.is_set() else process.returncode
        return Finished(code, bytes(output[:most_bytes]), bytes(errors), len(output) > most_bytes)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in list(self._running):
                self._end(process)

    @contextmanager
    def ending_with_us(self) -> Iterator[None]:
        """Closes on the way out, and before a signal ends this process, since no signal of ours reaches the groups."""

        def pass_on(number: int, _: object) -> None:
            self.close()
            signal.signal(number, before[number])
            signal.raise_signal(number)

        numbers = _ENDING_SIGNALS if threading.current_thread() is threading.main_thread() else []
        before = {number: old for number in numbers if (old := signal.getsignal(number)) not in (None, signal.SIG_IGN)}
        try:
            for number in before:
                signal.signal(number, pass_on)
            yield
        finally:
            self.close()
            for number, handler in before.items():
                signal.signal(number, handler)

    def _end(self, process: subprocess.Popen[bytes]) -> None:
        with self._lock:
            if process in self._running:
                with suppress(OSError):
                    if hasattr(os, "killpg"):
                        os.killpg(process.pid, signal.SIGKILL)
                    else:
                        process.kill()
                self._running.discard(process)


def find_program(name: str) -> str | None:
    """Relative entries of PATH are passed over, since they would find a program that the repository brings."""
    suffixes = (".exe", ".cmd") if os.name == "nt" else ("",)
    for folder in filter(os.path.isabs, os.get_exec_path()):
        for path in (os.path.join(folder, name + suffix) for suffix in suffixes):
            if os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    return None


def _drain(pipe: IO[bytes], kept: bytearray, most_bytes: int) -> None:
    with pipe:
        while chunk := pipe.read(_CHUNK_BYTES):
            kept += chunk[: most_bytes - len(kept)]


def _feed(pipe: IO[bytes], data: bytes) -> None:
    rest = memoryview(data)
    with suppress(OSError), pipe:
        while rest:
            rest = rest[pipe.write(rest) :]


def run_jobs(jobs: Sequence[tuple[int, str, Job]]) -> dict[int, Answer]:
    """Each job comes with its gate's index and type. A type's budget runs from the start of its first job."""
    # Verifiers are short and may be required, so they never wait for a model.
    waiting = deque(sorted(jobs, key=lambda job: job[1] != VERIFIER_GATE.name))
    answers: dict[int, Answer] = {}
    deadlines: dict[str, float] = {}
    processes = Processes()

    def answer(kind: str, job: Job) -> Answer:
        each, in_all = SECONDS[kind]
        now = time.monotonic()
        left = deadlines.setdefault(kind, now + in_all) - now
        if left <= 0:
            return Answer("not_run", f"this event's {in_all:g} s for {kind} gates were used up")
        try:
            return job(processes, min(each, left))
        except Exception as error:  # one gate's fault must not cost the others their verdicts
            return Answer("error", f"{type(error).__name__}: {error}")

    def work() -> None:
        while True:
            try:
                index, kind, job = waiting.popleft()
            except IndexError:
                return
            answers[index] = answer(kind, job)

    workers = [threading.Thread(target=work, daemon=True) for _ in range(min(AT_ONCE, len(jobs)))]
    with processes.ending_with_us():
        try:
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
        finally:
            waiting.clear()
    return answers
