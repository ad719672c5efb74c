"""Starts the real `otari guardrails serve` on loopback."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

KEY = "made-up-test-key"


@dataclass
class Server:
    url: str
    key: str | None
    playground: str
    printed: str
    process: subprocess.Popen
    client: httpx.Client  # sends the key
    log: Path  # standard error

    @property
    def address(self):
        return "127.0.0.1", httpx.URL(self.url).port


@contextmanager
def serving(*arguments, key=KEY, cwd=None, env=None, limits=None):
    """With `key=None` the server makes its own. `limits` overrides names in `vm.limits`, for a single worker."""
    code = (
        f"from otari_guardrails.vm import limits; vars(limits).update({limits or {}!r})\n"
        "from otari_guardrails.cli import main; main()"
    )
    command = [sys.executable, "-P", "-c", code, "guardrails", "serve", "--host=127.0.0.1", "--port=0"]
    with tempfile.TemporaryDirectory() as home, open(log := Path(home, "stderr"), "w") as errors:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("OTARI_", "XDG_"))}
        environment |= {"HOME": home, "USERPROFILE": home, **(env or {})}
        if key is not None:
            environment["OTARI_SERVE_API_KEY"] = key
        options = {"cwd": cwd or home, "env": environment, "stdout": subprocess.PIPE, "stderr": errors, "text": True}
        with subprocess.Popen([*command, *map(str, arguments)], **options) as process:
            try:
                printed = ""
                while "Playground: " not in printed:
                    line = process.stdout.readline()
                    assert line, f"the server did not start:\n{log.read_text()}"
                    printed += line
                url, playground = printed.split()[2], printed.split()[-1]
                key = playground.partition("#key=")[2] or key
                headers = {"authorization": key} if key else {}
                with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client:
                    try:
                        client.get("/health").raise_for_status()
                    except httpx.HTTPError as error:
                        raise AssertionError(f"the server does not answer:\n{log.read_text()}") from error
                    yield Server(url, key, playground, printed, process, client, log)
            finally:
                process.terminate()
                try:
                    process.wait(30)
                except subprocess.TimeoutExpired:
                    process.kill()
                    raise
