"""`otari guardrails schema`"""

import json

import click

from ...compiler.schema.json_schema import case_schema, json_schema


@click.command("schema", short_help="Print the JSON Schema of a policy file.")
@click.option("--cases", is_flag=True, help="Print that of a case file.")
def command(cases: bool) -> None:
    """Print the JSON Schema of a policy file, for completion and checking in an editor."""
    click.echo(json.dumps(case_schema() if cases else json_schema(), indent=2))
