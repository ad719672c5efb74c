schema_version: "1.0"
policy:
  id: otari-guardrails
  description: What a coding agent may do in this repository.

gates:
  - id: no-force-push
    type: command
    runs: [pre_tool_use.command]
    enforcement: required
    forbidden: ["git push --force"]
    message: Use --force-with-lease, and never on main.

  - id: python-needs-tests
    type: command_if_changed
    runs: [stop.session]
    enforcement: required
    when_changed: ["*.py", "**/*.py", "grammar/*.lark"]
    require: ["make test"]
    message: Code changed, so run `make test`.

  - id: tables-need-generating
    type: command_if_changed
    runs: [stop.session]
    enforcement: required
    when_changed: ["vm/opcodes.py", "compiler/diagnostics/catalogue.py"]
    require: ["make generated"]
    message: The manual's tables come from these files, so run `make generated`.

  - id: licence-is-fixed
    type: path
    runs: [pre_tool_use.edit_target, stop.working_tree]
    enforcement: required
    forbidden: ["LICENSE"]
    message: Only the maintainers change the licence.
