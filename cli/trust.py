"""Shows a repository's verifier scripts to the person, and trusts those that they accept."""

from __future__ import annotations

import difflib
import sys
from collections.abc import Iterator

import click

from ..compiler.ir import Policy, VerifierGate
from ..runtime.coding.delegates.trust import TrustError, TrustStore, read_script, script_name
from .render.terminal import printable

_DIFF_LINES = 2000  # comparing can take quadratic time, so a longer script is shown whole


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def script_names(policy: Policy) -> list[str]:
    gates = [gate for gate in policy.gates if isinstance(gate, VerifierGate) and not gate.user]
    return list(dict.fromkeys(script_name(gate.verifier.value) for gate in gates if gate.verifier.value))


def review(root: str, names: list[str], yes: bool) -> bool:
    """Whether all of them are trusted in the end. Each is read once, so what is stored is what was shown."""
    store = TrustStore(root)
    try:
        digests = store.digests()
    except TrustError as problem:
        click.echo(printable(f"The trust record {store.record_path} {problem}, so every script counts as new."))
        digests = {}
    untrusted = 0
    for name in names:
        try:
            content = read_script(root, name)
        except TrustError as problem:
            click.echo(printable(f"Cannot trust {name}: it {problem}."))
            untrusted += 1
            continue
        before = store.kept(name, digests[name]) if name in digests else None
        if content == before:
            click.echo(printable(f"Already trusted: {name}"))
            continue
        _show(name, before, content)
        if yes or (at_terminal() and click.confirm(printable(f"Let the hook run {name}, with your permissions?"))):
            _trust(store, name, content)
        else:
            advice = "" if at_terminal() else " There is no terminal: run `otari hook trust` at one, or add --yes."
            click.echo(printable(f"Not trusted: {name}.{advice}"))
            untrusted += 1
    return not untrusted


def _trust(store: TrustStore, name: str, content: bytes) -> None:
    try:
        store.trust({name: content})
    except OSError as error:
        raise click.ClickException(printable(f"cannot write to {store.folder}: {error.strerror}")) from None
    click.echo(printable(f"Trusted {name}. That does not cover the files and programs that it calls."))


def _show(name: str, before: bytes | None, content: bytes) -> None:
    state = "New script" if before is None else "Changed script"
    click.secho(printable(f"{state}: {name} ({len(content):,} bytes)"), bold=True)
    for line in _listing(before, content):
        # The bar keeps a script's lines from posing as ours.
        click.secho(f"  | {_visible(line)}", fg={"+": "green", "-": "red"}.get(line[:1]))


def _listing(before: bytes | None, content: bytes) -> Iterator[str]:
    new = _lines(content)
    if before is not None and max(len(old := _lines(before)), len(new)) <= _DIFF_LINES:
        yield from difflib.unified_diff(old, new, "trusted", "now", lineterm="")
    else:
        yield from (f" {line}" for line in (new if new[-1] else new[:-1]))


def _lines(content: bytes) -> list[str]:
    """Only a newline ends a line, as for a shell. Bytes that are not UTF-8 stay distinct, and are shown as escapes."""
    return content.decode(errors="surrogateescape").split("\n")


def _visible(line: str) -> str:
    shown = printable(line.replace("\t", "    "))
    return shown if shown.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown)
