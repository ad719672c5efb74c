"""`otari guardrails compile`."""

from pathlib import Path

import click

from ...runtime.files import write_atomically
from ...vm.disassembler import counted
from ...vm.program import MAGIC, is_compiled
from ..loading import failing, load, paths_argument
from ..render.terminal import printable

_SOURCE_SUFFIXES = (".yml", ".yaml", ".json", ".otari")


@click.command("compile")
@paths_argument
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), metavar="FILE", help="Where to write.")
def command(paths: tuple[str, ...], output: Path) -> None:
    """Compile a policy to a file that Guard.load reads.

    The same source gives the same bytes on every machine. Your own ~/.otari/ is left out.
    """
    program = load(paths, shipping=True)
    data = program.to_bytes()
    name = printable(str(output))
    with failing(f"write `{name}`"):
        if _is_source(output):
            advice = "choose a name like policy.otarc"
            raise click.ClickException(f"`{name}` is a policy source and would be lost; {advice}")
        output.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(output, data)
    rules = f"{counted(len(set(program.written_checks())), 'check')}, {counted(len(program.gates), 'gate')}"
    click.echo(f"{name}: {rules}, {counted(len(program.code), 'instruction')}, {counted(len(data), 'byte')}.")


def _is_source(path: Path) -> bool:
    if path.suffix.lower() not in _SOURCE_SUFFIXES or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(len(MAGIC))
    return bool(start) and not is_compiled(start)
