"""A job's process: reads a pickled call from its parent, answers it, and ends when the parent does."""

import faulthandler
import os
import pickle
import sys
import traceback
from contextlib import suppress
from typing import IO

from ...vm import limits
from .bodies import Problem, internal_error

# The compiler's caches bound their entries and not their bytes, so a process that has grown this large is replaced.
_RETIRING_BYTES = 256 * limits.MIB


def send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def main() -> None:
    calls, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _restrain()
    kept: tuple[object, ...] = ()
    with open(os.devnull, "w") as nowhere, suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        while True:
            function, fresh, arguments, seconds = pickle.load(calls)
            kept = kept if fresh is None else fresh
            # The parent ends a slow job. This does so if the parent was killed, and needs no GIL.
            faulthandler.dump_traceback_later(2 * seconds, exit=True, file=nowhere)
            try:
                result = function(*kept, *arguments)
            except Problem as problem:
                result = problem
            except MemoryError:
                os._exit(1)
            except Exception as error:
                # An exception's message could hold the content.
                print(*traceback.format_tb(error.__traceback__), type(error).__name__, sep="", file=sys.stderr)
                result = internal_error()
            faulthandler.cancel_dump_traceback_later()
            send(answers, (result, _resident_bytes() > _RETIRING_BYTES))
            del arguments, result


def _restrain() -> None:
    if sys.platform != "win32":
        import resource

        with suppress(OSError, ValueError):
            os.nice(5)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_DATA, (limits.HTTP_JOB_MEMORY_BYTES, limits.HTTP_JOB_MEMORY_BYTES))


def _resident_bytes() -> int:
    if sys.platform == "linux":
        # There `getrusage` would count the parent's peak as this process's own.
        with suppress(OSError), open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    elif sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 0
