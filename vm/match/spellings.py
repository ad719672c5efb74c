"""Turns a path as a tool or a person gives it into the forms that gates are matched against."""

from __future__ import annotations

import os
import sys


def native(path: str) -> str:
    """A path from a payload or a policy, which are UTF-8, as this process's file functions take it."""
    if sys.platform == "win32":
        return _with_drive(path)
    return path if path.isascii() else os.fsdecode(_bytes_of(path))


def _bytes_of(path: str) -> bytes:
    try:
        return path.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return path.encode(errors="replace")


def has_drive(path: str) -> bool:
    return path[1:3] in (":/", ":\\")


def _with_drive(path: str) -> str:
    """Git Bash writes `C:\\repo` as `/c/repo`."""
    path = path.removeprefix("\\\\?\\")
    return f"{path[1]}:{path[2:] or '/'}" if path[:1] == "/" and path[1:2].isalpha() and path[2:3] in "/" else path


def without_folder(command: str, folder: str) -> str:
    """The command with paths below `folder` made relative to it."""
    for spelling in (folder, "$PWD", "${PWD}", "$(pwd)"):
        for lead in " \"'=":
            command = command.replace(f"{lead}{spelling}/", lead)
    return command


def ignores_case(root: str) -> bool:
    """Whether the file system at `root` takes a name in another case for the same file."""
    for name in (os.path.join(root, ".git"), os.path.join(root, ".otari"), root):
        folder, last = os.path.split(name)
        if os.path.exists(name) and last.swapcase() != last:
            twin = os.path.join(folder, last.swapcase())
            return os.path.exists(twin) and os.path.samestat(os.lstat(name), os.lstat(twin))
    return False


def forms_within(root: str, path: str, ignore_case: bool = False) -> list[str]:
    """The path from `root`, normalised and also with links resolved. A form that lies outside `root` is left out."""
    if sys.platform != "win32" and (has_drive(root) or has_drive(path)):
        return _windows_forms(root, path)
    wholes = [os.path.join(root, spelling) for spelling in dict.fromkeys((path, path.replace("\\", "/")))]
    targets = [os.path.normpath(whole) for whole in wholes]
    targets += [os.path.realpath(whole) for whole in wholes if "\0" not in whole]
    bases = [os.path.join(base, "") for base in (os.path.normpath(root), os.path.realpath(root))]
    forms = [
        os.fsencode(target[len(base) :].replace(os.sep, "/")).decode(errors="surrogateescape")
        for target in targets
        for base in bases
        if target.startswith(base) or (ignore_case and target[: len(base)].lower() == base.lower())
    ]
    return [form for form in dict.fromkeys(forms) if form]


def _windows_forms(root: str, path: str) -> list[str]:
    """For a Python that is not Windows' own, such as that of MSYS, given a Windows path."""
    import ntpath

    base = ntpath.join(ntpath.normpath(_with_drive(root)), "")
    target = ntpath.normpath(ntpath.join(base, _with_drive(path)))
    inside = base[1:2] == ":" and target[: len(base)].lower() == base.lower()
    return [target[len(base) :].replace("\\", "/")] if inside else []
