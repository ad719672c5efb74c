"""`otari guardrails convert`"""

import os

import click

from ...compiler.diagnostics.findings import PolicyError
from ...compiler.printing.convert import PRINTERS, ConvertError, convert
from ...compiler.sources import discovery
from ...vm import limits
from ..loading import failing, report
from ..render.terminal import printable


@click.command("convert", short_help="Print a policy in another syntax.")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--to", "syntax", required=True, type=click.Choice(list(PRINTERS)), help="The syntax to print.")
def command(paths: tuple[str, ...], syntax: str) -> None:
    """Print a policy as .otari, YAML or JSON. It compiles to the same instructions.

    Several files, or a folder, become one file if one can mean the same. Whatever is left out, such as comments, is
    named on standard error.
    """
    try:
        converted = convert(_read(paths), syntax)
    except PolicyError as error:
        report(error.diagnostics)
        raise click.ClickException("the policy has errors") from None
    except ConvertError as error:
        raise click.ClickException(str(error)) from None
    # As bytes: a policy is UTF-8 whatever the locale. The printers escape all that a terminal could act on.
    click.echo(converted.text.encode(), nl=False)
    for note in converted.notes:
        click.echo(printable(f"note: {note}"), err=True)


def _read(paths: tuple[str, ...]) -> dict[str, bytes]:
    files: dict[str, discovery.SourceFile] = {}
    for path, listing in zip(paths, discovery.list_paths(list(paths), os.curdir), strict=True):
        for name, reason in listing.unread:
            click.echo(printable(f"note: `{name}` is not read: {reason}"), err=True)
        if not listing.files:
            raise ConvertError(f"no policy found in `{path}`")
        for file in listing.files:
            files.setdefault(file.path, file)
    if len(files) > limits.SOURCE_FILES:
        raise ConvertError(f"the policy has more files than the limit of {limits.SOURCE_FILES}")
    if len({file.user for file in files.values()}) > 1:
        raise ConvertError("your own rules and a repository's cannot share a file; convert each by itself")
    sources = {}
    for file in files.values():
        with failing(f"read `{file.shown}`"):
            sources[file.shown] = file.read()
    return sources
