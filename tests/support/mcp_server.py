"""A real SDK server whose tools answer well or badly on request.

It serves stdio, or HTTP on the listening socket whose descriptor is its argument. Each start adds its process id to
the file named by `STARTS`, and it then waits for the file named by `GATE`, if there is one.
"""

import json
import os
import socket
import sys
import time
from pathlib import Path

with open(os.environ["STARTS"], "a") as starts:
    print(os.getpid(), file=starts)
while "GATE" in os.environ and not Path(os.environ["GATE"]).exists():
    time.sleep(0.01)

import anyio  # noqa: E402
import uvicorn  # noqa: E402
from mcp.server.mcpserver import MCPServer  # noqa: E402
from mcp.shared.exceptions import MCPError  # noqa: E402
from mcp.types import CallToolResult  # noqa: E402

WORDS = "the server's own words"
server = MCPServer("test", log_level="CRITICAL")


@server.tool()
def screen(stage: str, tool: str | None, content: str) -> str:
    reason = json.dumps([stage, tool, content, os.getcwd(), os.environ.get("HOST_ONLY")])
    return json.dumps({"verdict": "block" if "quince" in content else "allow", "reason": reason})


@server.tool()
def reply(content: str) -> CallToolResult:
    return CallToolResult.model_validate_json(content.removeprefix("="))


@server.tool()
async def hang() -> str:
    Path(os.environ["STARTS"]).with_name("hanging").touch()
    await anyio.sleep_forever()


@server.tool()
async def freeze() -> str:
    time.sleep(600)


@server.tool()
def crash() -> str:
    raise RuntimeError(WORDS)


@server.tool()
def refuse() -> str:
    raise MCPError(-32602, WORDS)


@server.tool()
def huge() -> str:
    return json.dumps({"verdict": "allow", "reason": "x" * 2**21})


@server.tool()
def die() -> str:
    os._exit(1)


def with_faults(app):
    """Spoils the answers to tool calls as the `fault` header says. `legacy` refuses the newer protocol's probe.

    `stale` is the status that it gives for a session that it does not know, in place of 404.
    """

    async def serve(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        fault, method = headers.get(b"fault", b"").decode(), headers.get(b"mcp-method")

        async def answer(status, body, *extra, more=False):
            start = {"status": status, "headers": [(b"content-type", b"application/json"), *extra]}
            await send({"type": "http.response.start", **start})
            await send({"type": "http.response.body", "body": body, "more_body": more})

        async def send_stale(message):
            is_stale = message.get("status") == 404 and b"stale" in headers
            await send({**message, "status": int(headers[b"stale"])} if is_stale else message)

        if fault == "legacy" and method == b"server/discover":
            await answer(500, b"")
        elif method != b"tools/call" or not fault:
            await app(scope, receive, send_stale)
        elif fault.isdigit():
            await answer(int(fault), WORDS.encode(), (b"location", headers.get(b"elsewhere", b"/")))
        elif fault == "cut":
            await answer(200, b'{"jsonrpc": "2.0", "id": 1, "res')
        elif fault == "compressed":
            await answer(200, b"", (b"content-encoding", b"gzip"))
        elif fault == "reset":
            await answer(200, b"{", more=True)
        elif fault == "drip":
            await answer(200, b"{", more=True)
            for _ in range(100):
                await anyio.sleep(0.02)
                await send({"type": "http.response.body", "body": b" ", "more_body": True})

    return serve


if len(sys.argv) == 1:
    server.run()
else:
    config = uvicorn.Config(with_faults(server.streamable_http_app()), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
