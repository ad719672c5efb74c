"""Small policy files and scratch repositories for the compiler's tests."""

import json
import subprocess

from otari_guardrails.compiler.loading import load_bytes
from otari_guardrails.compiler.pipeline import validate_loaded

HEADER = 'schema_version: "1.0"\npolicy: {id: sample}\n'
RUNS = {
    "path": "[pre_tool_use.edit_target, stop.working_tree]",
    "command": "pre_tool_use.command",
    "command_if_changed": "stop.session",
    "judge": "stop.session",
    "verifier": "stop.verifier",
}


def gate(type, fields, id="g", runs=None):
    return f"  - {{id: {id}, type: {type}, runs: {runs or RUNS[type]}, enforcement: advisory, {fields}}}\n"


def gates(*entries):
    return HEADER + "gates:\n" + "".join(entries)


def check(type, fields, stage="output"):
    return f"checks:\n  - {{id: c, type: {type}, stage: {stage}, {fields}}}\n"


def words(*ids, **top):
    return json.dumps(
        {"checks": [{"id": id, "type": "blocklist", "stage": "output", "words": "x"} for id in ids]} | top
    )


def analysed(source, name="policy.yml", root="."):
    return validate_loaded([load_bytes(source if isinstance(source, bytes) else source.encode(), name)], str(root))


def underlined(analysis):
    """Each finding's code, and the text that its carets stand under."""
    return [
        (found.code, found.span and found.span.source_line[found.span.column - 1 : found.span.end_column - 1])
        for found in analysis.diagnostics
    ]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return root


def repository(root, files):
    subprocess.run(["git", "init", "--quiet", str(root)], check=True)
    return write(root, files)
