"""A guardrail server that blocks payment card numbers, which take a checksum to tell from other long numbers.

python examples/guardrail_server.py               # stdio
python examples/guardrail_server.py --port 8765   # http://127.0.0.1:8765/mcp
"""

import argparse
import re

from mcp.server.mcpserver import MCPServer

server = MCPServer("cards", log_level="WARNING")

# 13 to 19 digits in a row, or in the groups that are printed on cards.
CANDIDATE = re.compile(r"(?<!\d)(?=(\d{13,19}|\d{4}(?:[ -]\d{4}){3}|\d{4}[ -]\d{6}[ -]\d{4,5})(?!\d))")


def passes_luhn(number: str) -> bool:
    digits = [int(character) for character in reversed(number) if character.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


@server.tool()
def screen(stage: str, tool: str | None, content: str) -> dict[str, str]:
    """Says whether the content may pass."""
    if any(map(passes_luhn, CANDIDATE.findall(content))):
        return {"verdict": "block", "reason": "it holds a payment card number"}
    return {"verdict": "allow"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A guardrail server that blocks payment card numbers.")
    parser.add_argument("--port", type=int, help="serve streamable HTTP on this loopback port, in place of stdio")
    port = parser.parse_args().port
    if port is None:
        server.run()
    else:
        server.run("streamable-http", host="127.0.0.1", port=port)
