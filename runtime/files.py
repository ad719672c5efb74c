"""Writing a file so that a reader sees the old content or the new, and never part of either."""

from __future__ import annotations

import os


def write_atomically(path: str | os.PathLike[str], data: bytes, mode: int = 0o666) -> None:
    """A link is followed, and a file that exists keeps its permissions. A new one gets `mode`, less the umask."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(0, "it is not a regular file")
    temporary = os.path.join(os.path.dirname(target), f".otari-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if os.path.exists(target):
                os.chmod(temporary, os.stat(target).st_mode & 0o7777)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        if os.path.exists(temporary):
            os.unlink(temporary)
