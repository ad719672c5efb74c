#!/bin/sh
# Validates a policy, prints its plan, and runs it. `make demo` calls this with `otari` on the PATH.
set -eu
cd "$(dirname "$0")/.."

show() {
    printf '\n$ %s\n' "$1"
    eval "$1"
}

show 'otari guardrails validate --strict examples/support-agent.yml'
show 'otari guardrails plan examples/support-agent.yml'
show 'otari guardrails compile examples/support-agent.yml -o build/support-agent.otarc'
show "otari guardrails dry-run build/support-agent.otarc --stage tool_use --tool-name sql --trace --text '{\"query\": \"DROP\\nTABLE orders\"}'"
show "otari guardrails dry-run build/support-agent.otarc --stage tool_output --text '{\"ticket\": 4412, \"from\": \"someone@example.com\"}'"
show "otari guardrails validate examples/coding-agent.yml --command 'sudo git -C app push origin main -f' --path vm/machine.py"
show 'otari guardrails validate --strict examples/operations-agent.otari'
show 'otari guardrails convert examples/coding-agent.yml --to otari'
