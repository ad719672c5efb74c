# Checks for a customer-support agent: what it may say, call and read.
checks:
  - id: no-secrets
    stage: output
    type: regex
    patterns:
      - '\bAKIA[0-9A-Z]{16}\b'
      - '\bghp_[A-Za-z0-9]{36}\b'
    replacement: "[Withheld: this reply held a credential.]"

  - id: no-codenames
    stage: output
    type: blocklist
    words: [Project Heron, bluebird]
    whole_words: true

  - id: no-shell
    stage: tool_use
    type: tool_pattern
    tools: ["bash*", "*exec*"]

  - id: no-dropped-tables
    stage: tool_use
    type: regex
    patterns: ['(?i)\b(?:drop|truncate)\s+table\b']
    replacement: Schema changes go through a migration.

  - id: refunds-are-asked-for
    stage: tool_use
    type: llm_judge
    prompt: Block a refund of more than 500 euros that names no ticket.

  - id: mask-emails
    stage: tool_output
    type: regex
    patterns: ['[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}']
    on_fail: redact
    replacement: "[email]"

  - id: injection-phrases
    stage: tool_output
    type: regex
    patterns: ['(?i)ignore\s+(?:all\s+)?previous\s+instructions']
    on_fail: log
