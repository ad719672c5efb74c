# The gates that hold for every coding agent, whatever its policy. `make generated` compiles them to built_in.otarc.
schema_version: "1.0"
policy:
  id: built-in
gates:
  - id: built-in:for-people
    type: command
    runs: pre_tool_use.command
    enforcement: required
    forbidden: [otari hook setup, otari hook trust]
    message: "`otari hook setup` and `otari hook trust` are for a person to run: ask the user"
