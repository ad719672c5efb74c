# Asks guardrail_server.py, which the host supplies under the name `cards`, about every tool call.
checks:
  - id: no-card-numbers
    stage: tool_use
    type: mcp
    server: cards
    tool: screen
    on_error: block
    replacement: "Refer to the card by its last four digits."
