"""Loads one side of a comparison: a path, or the `.otari/` of a Git revision, which is never checked out."""

import os
import posixpath
import tempfile
from contextlib import suppress
from pathlib import Path

import click

from ..compiler.codegen.lower import lower
from ..compiler.loading import load_bytes
from ..compiler.pipeline import validate_loaded
from ..compiler.prove.difference import Side
from ..compiler.sources import discovery
from ..runtime.coding.git.repository import Git, GitError
from ..vm import limits
from .loading import load, report


def load_side(name: str) -> Side:
    exists, git, commit, why = os.path.exists(name), None, "", ""
    # Git takes `x/` and `./x` for no revision, and `HEAD:file` is a file rather than a commit.
    if name and not name.startswith(("-", ".", "/")):
        try:
            git = Git(discovery.repository_root(os.curdir))
            commit = git.commit(name)
        except GitError as problem:
            why = f" ({problem})"
    if exists and commit:
        advice = f"write `./{name}` for the path, or `{name}^0` for the revision"
        raise click.UsageError(f"`{name}` is both a path and a Git revision: {advice}")
    if exists:
        return _from_path(name)
    if git is None or not commit:
        raise click.UsageError(f"`{name}` is neither a path nor a Git revision{why}")
    try:
        return _from_commit(git, commit, name)
    except GitError as problem:
        raise click.ClickException(f"cannot read the policy at `{name}`: {problem}") from None


def _from_path(path: str) -> Side:
    program, scripts = load([path]), {}
    root = discovery.list_paths([path], os.curdir)[0].root
    for name in {gate.verifier for gate in program.gates if gate.verifier}:
        script = os.path.realpath(os.path.join(root, name))
        if discovery.is_within(script, root) and os.path.isfile(script):
            with suppress(OSError), open(script, "rb") as file:
                scripts[name] = file.read(limits.SOURCE_BYTES + 1)
    return Side(program, scripts)


def _from_commit(git: Git, commit: str, revision: str) -> Side:
    prefix = os.fsdecode(git.prefix)
    listed = git.fields("ls-tree", "-r", "-z", "--name-only", commit, "--", prefix + discovery.FOLDER)
    names = [os.fsdecode(name).removeprefix(prefix) for name in listed]
    if names == [discovery.FOLDER]:
        raise GitError(f"`{discovery.FOLDER}` is a link or a submodule there, so compare checked-out copies")
    files = []
    for name in _sources_among(names):
        if (data := _blob(git, commit, prefix + name)) is None:
            raise GitError(f"`{name}` is a link that leads out of the repository, or to nothing")
        files.append(load_bytes(data, name))
    validation = validate_loaded(files, None, warnings=False)
    report(validation.diagnostics)
    if not validation.loads:
        raise click.ClickException(f"the policy at `{revision}` has errors")
    program = lower(validation.policy)
    verifiers = {gate.verifier for gate in program.gates if gate.verifier}
    return Side(program, {name: _blob(git, commit, posixpath.normpath(prefix + name)) or b"" for name in verifiers})


def _sources_among(names: list[str]) -> list[str]:
    """Runs discovery over empty stand-ins, so that a revision is read by the rules of a work tree."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / discovery.FOLDER).mkdir()
        try:
            for name in (name for name in names if ".." not in Path(name).parts):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).touch()
        except OSError as error:
            raise GitError(f"one of its names cannot be used here: {error.strerror}") from None
        sources = [file.name for file in discovery.list_paths([str(root)], str(root))[0].files]
    if len(sources) > limits.SOURCE_FILES:
        raise GitError(f"it has more files than the limit of {limits.SOURCE_FILES}")
    return sources


def _blob(git: Git, commit: str, path: str) -> bytes | None:
    """Follows links within the commit. The content is cut just past the limit on a source."""
    if "\n" in path or path.startswith(("../", "/")):
        return None
    asked = ("cat-file", "--batch", "--follow-symlinks")
    header, _, rest = git.run(*asked, given=f"{commit}:{path}\n", most_bytes=2 * limits.SOURCE_BYTES).output.partition(
        b"\n"
    )
    fields = header.split(b" ")
    return rest[: min(int(fields[2]), limits.SOURCE_BYTES + 1)] if fields[1:-1] == [b"blob"] else None
