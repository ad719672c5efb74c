"""A model server on loopback that speaks OpenAI's and Anthropic's APIs, and can misbehave.

    with JudgeServer(status(500), says(BLOCK)) as server:
        guard = Guard(program, judge=server.judge())

A behaviour is a function of an `Exchange`. Each request takes the next one, and the last repeats.
"""

import json
import socket
import struct
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from otari_guardrails.runtime.backends.judges import AnthropicJudge, OpenAIJudge

ALLOW = '{"verdict": "allow", "reason": "fine"}'
BLOCK = '{"verdict": "block", "reason": "the judge objects"}'
INPUT_TOKENS, OUTPUT_TOKENS = 30, 7
# How long a test waits for something that should happen at once.
PATIENCE = 20


class Call:
    """A request that the server received."""

    def __init__(self, path, headers, body):
        self.path, self.headers, self.body = path, headers, body
        self.is_anthropic = "/messages" in path
        texts = {message["role"]: message["content"] for message in body["messages"]}
        self.system, self.user = body.get("system", texts.get("system", "")), texts["user"]

    @property
    def material(self):
        """The fenced parts of a check's prompt, decoded."""
        lines = self.user.split("\n\n")[0].split("\n")[1:-1]
        return {name: json.loads(text) for name, text in (line.split(": ", 1) for line in lines)}


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with self.server.changed:
            self.server.connections += 1
            self.server.open.add(self.connection)
        with suppress(OSError):
            super().handle()
        with self.server.changed:
            self.server.open.discard(self.connection)
            self.server.changed.notify_all()

    def do_POST(self):
        self.call = Call(self.path, self.headers, json.loads(self.rfile.read(int(self.headers["content-length"]))))
        with self.server.changed:
            behaviour = self.server.behaviours[min(len(self.server.calls), len(self.server.behaviours) - 1)]
            self.server.calls.append(self.call)
            self.server.changed.notify_all()
        behaviour(self)

    def begin(self, code, length, headers=None):
        self.send_response(code)
        for name, value in {"content-type": "application/json", "content-length": length, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def send(self, code, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(code, len(data), headers)
        self.wfile.write(data)

    def completion(self, text, ending="stop"):
        """A reply in the caller's dialect. `ending` is `stop`, `length` or `refusal`."""
        if self.call.is_anthropic:
            return {
                "content": [{"type": "thinking", "thinking": ALLOW}, {"type": "text", "text": text}],
                "stop_reason": {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}[ending],
                "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
            }
        message = {"content": None, "refusal": text} if ending == "refusal" else {"content": text}
        finish = "length" if ending == "length" else "stop"
        return {
            "choices": [{"message": {"role": "assistant", "reasoning": ALLOW, **message}, "finish_reason": finish}],
            "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS},
        }

    def log_message(self, *_):
        pass


class JudgeServer(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, *behaviours):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.behaviours = behaviours or (says(ALLOW),)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.calls, self.connections, self.open = [], 0, set()
        self.changed, self.closing = threading.Condition(), threading.Event()
        self._judges = []

    def judge(self, api="openai", **options):
        """A judge that calls this server, and is closed with it."""
        kind = {"openai": OpenAIJudge, "anthropic": AnthropicJudge}[api]
        self._judges.append(kind(**{"base_url": self.url, "model": "test-model", **options}))
        return self._judges[-1]

    def wait_until(self, condition):
        with self.changed:
            return self.changed.wait_for(condition, PATIENCE)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for judge in self._judges:
            judge.close()
        self.closing.set()
        self.shutdown()
        self.server_close()


def says(text, ending="stop", after=0):
    """`text` may be a function of the `Call`."""

    def behaviour(exchange):
        exchange.server.closing.wait(after)
        exchange.send(200, exchange.completion(text(exchange.call) if callable(text) else text, ending))

    return behaviour


def status(code, body=None, headers=None):
    return lambda exchange: exchange.send(code, {"error": {"message": "no"}} if body is None else body, headers)


def together(count, behaviour):
    """Answers only once `count` requests are waiting at the same time."""
    barrier = threading.Barrier(count, timeout=PATIENCE)
    return lambda exchange: (barrier.wait(), behaviour(exchange))


def hangs(exchange):
    """Says nothing until the client hangs up."""
    exchange.close_connection = True
    exchange.rfile.read(1)


def drips(exchange):
    exchange.begin(200, 100_000)
    while not exchange.server.closing.wait(0.01):
        exchange.wfile.write(b" ")


def resets(exchange):
    exchange.close_connection = True
    exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    exchange.rfile.close()
    exchange.connection.close()


def breaks_off(exchange):
    exchange.close_connection = True
    exchange.begin(200, 1000)
    exchange.wfile.write(b'{"choices": [')


def floods(exchange):
    exchange.begin(200, 1 << 40)
    while not exchange.server.closing.is_set():
        exchange.wfile.write(b" " * 65536)
