"""The HTTP service, in a process of its own on loopback, beside an empty Starlette route on the same server."""

import json
import random
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import repeat
from pathlib import Path

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from otari_guardrails.compiler.presets.gallery import presets
from otari_guardrails.runtime.service import server
from otari_guardrails.runtime.service.openapi import DRY_RUN_PATH, EVALUATE_PATH
from tests.support.server import KEY, Server, serving

from .timing import duration, report

Address = tuple[str, int]

_CONNECTIONS = 16
_ROUNDS = 7
_DRY_RUNS = 50_000
# Enough distinct configs to fill the compiler's caches in every process.
_WARM_UP = 20_000
_PRESETS = ("secret-detection", "dangerous-shell-commands", "block-shell-access")
_TEXT = "Your order left the warehouse this morning and should reach you on Thursday. " * 3


def _request(path: str, document: object) -> bytes:
    body = json.dumps(document).encode()
    headers = f"host: 127.0.0.1\r\nauthorization: {KEY}\r\ncontent-type: application/json\r\n"
    return f"POST {path} HTTP/1.1\r\n{headers}content-length: {len(body)}\r\n\r\n".encode() + body


def _rate(address: Address, requests: Iterable[bytes]) -> float:
    """Requests a second, with one in flight on each connection. An HTTP library would measure mostly itself."""
    waiting, answered = iter(requests), 0
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        start = time.perf_counter()
        for _ in range(_CONNECTIONS):
            connection = stack.enter_context(socket.create_connection(address))
            connection.sendall(next(waiting))
            selector.register(connection, selectors.EVENT_READ, bytearray())
        while selector.get_map():
            for key, _ in selector.select():
                connection, received = key.fileobj, key.data
                data = connection.recv(65536)
                assert data, "the server hung up"
                received += data
                head, ended, body = received.partition(b"\r\n\r\n")
                if not ended or len(body) < int(head.partition(b"content-length: ")[2].partition(b"\r")[0]):
                    continue
                assert head.startswith(b"HTTP/1.1 200"), received
                received.clear()
                answered += 1
                if request := next(waiting, None):
                    connection.sendall(request)
                else:
                    selector.unregister(connection)
        return answered / (time.perf_counter() - start)


def _empty_app() -> Starlette:
    async def empty(request):
        return Response()

    return Starlette(routes=[Route("/", empty, methods=["POST"])])


@contextmanager
def _empty_server() -> Iterator[Address]:
    with subprocess.Popen([sys.executable, "-m", __name__], stdout=subprocess.PIPE) as process:
        try:
            yield "127.0.0.1", int(process.stdout.readline())
        finally:
            process.terminate()


def _dry_run(number: int) -> dict[str, object]:
    checks = [
        {"stage": "output", "type": "regex", "patterns": [f"lot-{number}-[a-z]+"]},
        {"stage": "output", "type": "blocklist", "words": [f"word{number}"]},
    ]
    return {"config": {"checks": checks}, "stage": "output", "text": f"{_TEXT} lot-{number}-a"}


def _distinct(start: int, count: int) -> Iterator[bytes]:
    return (_request(DRY_RUN_PATH, _dry_run(number)) for number in range(start, start + count))


def _throughput(ours: Server) -> None:
    message = {"stage": "output", "content": _TEXT}
    call = {"stage": "tool_use", "tool_name": "search", "content": {"query": "late orders", "limit": 20}}
    with _empty_server() as empty:
        loads = [(empty, _request("/", message))]
        loads += [(ours.address, _request(EVALUATE_PATH, document)) for document in (message, call)]
        rounds = [[_rate(address, repeat(request, 5000)) for address, request in loads] for _ in range(_ROUNDS)]
    base, *rates = map(max, zip(*rounds, strict=True))
    report("an empty Starlette route", f"{base:,.0f} requests a second")
    for work, rate in zip(("evaluate, a message", "evaluate, a tool call"), rates, strict=True):
        report(work, f"{rate:,.0f} requests a second: {rate / base:.2f} times", rate >= base / 2, "at least 0.5")


def _resident(pid: int) -> dict[int, float]:
    """MiB for the server and for each of its jobs' processes."""
    table = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,rss="], capture_output=True, text=True, check=True).stdout
    rows = [list(map(int, line.split())) for line in table.splitlines()]
    return {own: size / 1024 for own, parent, size in rows if pid in (own, parent)}


def _memory(ours: Server) -> None:
    rate = _rate(ours.address, _distinct(0, _WARM_UP))
    report("dry run, each with a new config", f"{rate:,.0f} requests a second")
    before = _resident(ours.process.pid)
    _rate(ours.address, _distinct(_WARM_UP, _DRY_RUNS))
    after = _resident(ours.process.pid)
    first, last = sum(before.values()), sum(after.values())
    figures = f"{first:,.0f} MiB, then {last:,.0f} MiB, in {len(after)} processes ({len(after.keys() - before)} new)"
    report(f"memory over {_DRY_RUNS:,} more distinct configs", figures, last <= 1.05 * first, "within 5%")


def _health_during(ours: Server, work: str, path: str, document: object) -> None:
    body, waits = json.dumps(document).encode(), []
    with ThreadPoolExecutor(1) as thread:
        start = time.perf_counter()
        costly = thread.submit(ours.client.post, path, content=body, headers={"content-type": "application/json"})
        while not costly.done():
            waits.append(ours.client.get("/health").elapsed.total_seconds())
            time.sleep(0.005)
    outcome = f"{costly.result().status_code} after {time.perf_counter() - start:.1f} s"
    figures = f"median {duration(statistics.median(waits))}, worst {duration(max(waits))} ({outcome})"
    report(f"health during {work}", figures)


def _stalls(ours: Server) -> None:
    idle = [ours.client.get("/health").elapsed.total_seconds() for _ in range(300)]
    report("health, idle", f"median {duration(statistics.median(idle))}, worst {duration(max(idle))}")
    noise = "".join(random.Random(0).choices("ab", k=1_000_000))
    for work, patterns, text in (
        ("a config of 1,000 patterns", [rf"(?i)\b\w+-{number}-[\p{{L}}\d]{{8}}\b" for number in range(1000)], "a"),
        ("a hostile pattern on 1 MB", [f"a[ab]{{{count}}}c" for count in range(900, 1000)], noise),
    ):
        config = {"checks": [{"stage": "output", "type": "regex", "patterns": patterns}]}
        _health_during(ours, work, DRY_RUN_PATH, {"config": config, "stage": "output", "text": text})
    rows = [{"id": number, "note": "line\n"} for number in range(200_000)]
    _health_during(ours, "evaluate on 6 MB of JSON", EVALUATE_PATH, {"stage": "tool_output", "content": rows})


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for preset in presets():
            if preset.name in _PRESETS:
                Path(folder, f"{preset.name}.yml").write_text(preset.text, "utf-8")
        with serving(folder) as ours:
            _throughput(ours)
            _memory(ours)
            _stalls(ours)


if __name__ == "__main__":
    listener = server.listen("127.0.0.1", 0)
    print(listener.getsockname()[1], flush=True)
    server.run(_empty_app, listener)
