"""Turns a path as a tool or a person gives it into the forms that gates are matched against."""

from __future__ import annotations

import os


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
    wholes = [os.path.join(root, spelling) for spelling in dict.fromkeys((path, path.replace("\\", "/")))]
    targets = [os.path.normpath(whole) for whole in wholes]
    targets += [os.path.realpath(whole) for whole in wholes if "\0" not in whole]
    bases = [os.path.join(base, "") for base in (os.path.normpath(root), os.path.realpath(root))]
    forms = [
        target[len(base) :].replace(os.sep, "/")
        for target in targets
        for base in bases
        if target.startswith(base) or (ignore_case and target[: len(base)].lower() == base.lower())
    ]
    return [form for form in dict.fromkeys(forms) if form]
