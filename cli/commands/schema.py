"""`otari guardrails schema`"""

import json

import click

from ...compiler.schema.json_schema import json_schema


@click.command("schema", short_help="Print the JSON Schema of a policy file.")
def command() -> None:
    """Print the JSON Schema of a policy file, for completion and checking in an editor."""
    click.echo(json.dumps(json_schema(), indent=2))
