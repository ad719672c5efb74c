# Gates for a coding agent: what it may do to a repository.
schema_version: "1.0"
policy:
  id: examples/coding-agent

gates:
  - id: no-force-push
    type: command
    runs: [pre_tool_use.command]
    enforcement: required
    forbidden: ["git push --force"]
    message: Use --force-with-lease.

  - id: vendor-is-read-only
    type: path
    runs: [pre_tool_use.edit_target, stop.working_tree]
    enforcement: required
    forbidden: ["vendor/**"]
    message: Vendored code is patched upstream, not here.

  - id: python-needs-tests
    type: command_if_changed
    runs: [stop.session]
    enforcement: required
    when_changed: ["*.py", "**/*.py"]
    require: ["make test"]
    message: Python changed, so run `make test`.
