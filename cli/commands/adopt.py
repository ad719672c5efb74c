"""`otari guardrails adopt`"""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from ...compiler.codegen.lower import lower
from ...compiler.diagnostics.findings import PolicyError
from ...compiler.ir import Check, FileRules
from ...compiler.loading import load_file
from ...compiler.plan import plan_of
from ...compiler.presets.gallery import Preset
from ...compiler.presets.merge import Merged, MergeError, merge
from ...compiler.schema.compose import compose
from ...compiler.sources import discovery
from ...runtime.files import write_atomically
from ...vm import limits
from ...vm.disassembler import counted
from ...vm.model import ON_FAIL
from ..loading import failing, report
from ..render.terminal import printable
from .examples import named


@click.command("adopt", short_help="Add a preset to your policy.")
@click.argument("name")
@click.option("--into", type=click.Path(path_type=Path), metavar="FILE", help="Merge into this policy file.")
def command(name: str, into: Path | None) -> None:
    """Write the preset NAME to the repository's .otari/guardrails/NAME.yml, or merge it into a config.

    Nothing that is there is lost, and adopting twice changes nothing. `otari guardrails examples` lists the presets.
    """
    preset = named(name)
    target = into or Path(discovery.repository_root(os.curdir), discovery.FOLDER, "guardrails", f"{name}.yml")
    shown = str(into or os.path.relpath(target))
    try:
        with failing(f"write `{shown}`"):
            old, beside = _read(target), _other_files(target)
            merged = merge(preset, old or b"", shown, beside) if into else _as_own_file(preset, old, shown, beside)
            if merged.added:
                target.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(target, merged.data)
    except PolicyError as error:
        report(error.diagnostics)
        raise click.ClickException(f"`{shown}` has errors, so it was left as it is") from None
    except MergeError as error:
        raise click.ClickException(f"nothing was written: {error}") from None
    for line in _summary(preset, merged, shown, named_file=into is not None):
        click.echo(printable(line))


def _read(target: Path) -> bytes | None:
    if not target.exists():
        return None
    if not target.is_file():
        raise OSError(0, "it is not a regular file")
    with target.open("rb") as file:
        return file.read(limits.SOURCE_BYTES + 1)


def _other_files(target: Path) -> list[FileRules]:
    """The files that are composed with a target under `.otari/`, where an id must not repeat either."""
    folder = next((parent for parent in Path(os.path.abspath(target)).parents if parent.name == discovery.FOLDER), None)
    if folder is None or not folder.is_dir():
        return []
    files = discovery.list_paths([str(folder)], os.curdir)[0].files
    others = [file for file in files if file.path != os.path.realpath(target)]
    return [load_file(discovery.SourceFile(file.name, file.path)).rules for file in others]


def _as_own_file(preset: Preset, old: bytes | None, shown: str, beside: Sequence[FileRules]) -> Merged:
    merged = merge(preset, old or b"", shown, beside)
    if old is not None and merged.added:
        raise MergeError(f"`{shown}` exists and differs from the preset; move it away, or merge with `--into`")
    return merged if merged.present else Merged(preset.text.encode(), merged.added, ())


def _summary(preset: Preset, merged: Merged, shown: str, *, named_file: bool) -> list[str]:
    if merged.added:
        noun = "gate" if preset.has_gates else "check"
        ids = ", ".join(rule.id for rule in merged.added)
        lines = [f"Added {counted(len(merged.added), noun)} to {shown}: {ids}."]
        lines += [f"Skipped {rule.id}, which {rule.span.file} already has." for rule in merged.present]
    else:
        places = ", ".join(dict.fromkeys(rule.span.file for rule in merged.present))
        lines = [f"{preset.name} is already adopted, in {places}. Nothing was changed."]
    program = lower(compose([preset.rules])[0])
    egress = [sentence for stage in plan_of(program).stages for sentence in stage.egress]
    lines += [f"Leaves the process: {sentence}." for sentence in egress] or ["Nothing leaves the process."]
    if preset.data_egress == "utility_llm":
        lines.append("It needs a judge: pass one to Guard, or set OTARI_JUDGE_BASE_URL and OTARI_JUDGE_MODEL.")
    checks = [rule for rule in (*merged.added, *merged.present) if isinstance(rule, Check)]
    if any(check.advisory for check in checks):
        lines.append("The file's mode is advisory, so these checks only log until you make it active.")
    elif checks and not any(ON_FAIL[check.on_fail].enforces for check in checks):
        lines.append("These checks only log until you change their `on_fail`.")
    if preset.has_gates:
        lines.append("Gates act in a coding agent once `otari hook setup` has been run, whatever the file's `mode`.")
    if merged.added:
        lines.append(f"Next: otari guardrails plan {shlex.quote(shown) if named_file else ''}".rstrip())
    return lines
