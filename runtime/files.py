"""Where the user's caches and state live, and how their files are read within a limit and written whole.

Nothing is ever kept in a repository, since the agent that is being guarded can write there.
"""

import os
from _blake2 import blake2b

from ..vm import limits

_NAME = "otari-guardrails"


class UnusableFile(Exception):
    """Its text completes a sentence about the file, or is a place in it, and repeats no value from it."""

    def about(self, name: str) -> str:
        return f"{name}{self}" if str(self).startswith(":") else f"{name} {self}"


def _folder(variable: str, *default: str) -> str:
    base = os.environ.get(variable, "")
    return os.path.join(base if os.path.isabs(base) else os.path.join(os.path.expanduser("~"), *default), _NAME)


def cache_folder() -> str:
    """For what can be rebuilt."""
    return _folder("XDG_CACHE_HOME", ".cache")


def state_folder() -> str:
    """For trust records, last good versions, sessions and logs."""
    return _folder("XDG_STATE_HOME", ".local", "state")


def name_for(*parts: str) -> str:
    """A file name that stands for these texts, whatever they hold."""
    return blake2b(repr(parts).encode(errors="backslashreplace"), digest_size=16).hexdigest()


def make_private_folder(path: str) -> None:
    """Each folder that this creates is for its owner alone, which `os.makedirs` ensures only for the last."""
    if not os.path.isdir(path):
        make_private_folder(os.path.dirname(path))
        os.makedirs(path, mode=0o700, exist_ok=True)


def write_private(path: str, data: bytes, mode: int = 0o600) -> None:
    make_private_folder(os.path.dirname(path))
    write_atomically(path, data, mode)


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


def read_limited(path: str) -> bytes:
    """Raises UnusableFile, also for a pipe or a device, since reading one may never end."""
    if not os.path.isfile(path):
        raise UnusableFile("is not a regular file" if os.path.exists(path) else "is missing")
    try:
        with open(path, "rb") as file:
            content = file.read(limits.SOURCE_BYTES + 1)
    except OSError as error:
        raise UnusableFile(f"cannot be read ({error.strerror})") from None
    if len(content) > limits.SOURCE_BYTES:
        raise UnusableFile(f"is over the limit of {limits.SOURCE_BYTES // limits.MIB} MiB")
    return content


def ignores_case(root: str) -> bool:
    """Whether the file system at `root` takes a name in another case for the same file."""
    for name in (os.path.join(root, ".git"), os.path.join(root, ".otari"), root):
        folder, last = os.path.split(name)
        if os.path.exists(name) and last.swapcase() != last:
            twin = os.path.join(folder, last.swapcase())
            return os.path.exists(twin) and os.path.samestat(os.lstat(name), os.lstat(twin))
    return False
