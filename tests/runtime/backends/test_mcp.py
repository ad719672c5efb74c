import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio
import pytest

from otari_guardrails.compiler import compile_policy
from otari_guardrails.runtime import Guard, McpServers, MissingBackendError
from otari_guardrails.runtime.backends.mcp import connection as mcp_connection
from otari_guardrails.vm import limits
from tests.support.policies import guard_of

ROOT = Path(__file__).parents[3]
SERVER = str(ROOT / "tests/support/mcp_server.py")
TRANSPORTS = ["stdio", "http", "legacy"]


def asking(servers, tool="screen", server="s", **fields):
    return guard_of({"stage": "tool_use", "type": "mcp", "server": server, "tool": tool, **fields}, mcp=servers)


def outcome(guard, content="fine"):
    decision = guard.tool_use_sync("t", content)
    assert "own words" not in repr([error.message for error in decision.errors])
    return decision.blocked, [error.kind for error in decision.errors]


def stdio(folder, **env):
    return {"command": sys.executable, "args": [SERVER], "env": {"STARTS": folder / "starts", **env}, "cwd": folder}


def starts(folder):
    return [int(line) for line in (folder / "starts").read_text().split()] if (folder / "starts").exists() else []


def is_running(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, 0)
        return True
    return False


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def http_server(folder, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", listener.fileno()
        env = {"STARTS": str(folder / "starts")}
        process = subprocess.Popen([sys.executable, SERVER, str(descriptor)], pass_fds=[descriptor], env=env)
    try:
        yield url
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with http_server(tmp_path_factory.mktemp("http")) as url:
        yield url


@pytest.fixture(scope="module")
def servers(url, tmp_path_factory):
    specs = {"stdio": stdio(tmp_path_factory.mktemp("stdio")), "http": {"url": url}}
    with McpServers({**specs, "legacy": {"url": url, "headers": {"fault": "legacy"}}}) as servers:
        for name in TRANSPORTS:
            assert outcome(asking(servers, server=name)) == (False, [])
        yield servers


@pytest.mark.anyio
@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_verdict_decides_from_any_loop(servers, transport):
    guard = asking(servers, server=transport)
    allowed, blocked = await guard.tool_use("eat", {"a": "fig"}), await guard.tool_use("eat", {"a": "quince"})
    assert (allowed.blocked, allowed.errors, blocked.blocked) == (False, [], True)
    assert json.loads(blocked.hits[0].reason)[:3] == ["tool_use", "eat", '{"a":"quince"}']
    assert "quince" not in blocked.text


def texts(*items):
    return {"content": [{"type": "text", "text": item} for item in items]}


BLOCK, ALLOW = '{"verdict": "block"}', '{"verdict": "allow"}'


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (texts(BLOCK), (True, [])),
        (texts("Checked.", ALLOW), (False, [])),
        (texts('```json\n{"verdict": "BLOCK"}\n```'), (True, [])),
        (texts(BLOCK, f"</think>{ALLOW}"), (True, [])),
        ({"content": [{"type": "resource", "resource": {"uri": "note://a", "text": BLOCK}}]}, (True, [])),
        ({**texts(), "structuredContent": {"verdict": "allow"}}, (False, [])),
        ({**texts(), "structuredContent": {"result": BLOCK}}, (True, [])),
        ({**texts(), "structuredContent": {"result": {"verdict": "block"}}}, (True, [])),
        ({**texts(ALLOW), "structuredContent": {"verdict": "block"}}, (True, [])),
        ({**texts(BLOCK), "structuredContent": {"verdict": "allow"}}, (True, [])),
        ({**texts(ALLOW), "isError": True}, (False, ["tool_error"])),
        (texts(ALLOW, '{"verdict": "blo'), (False, ["unreadable"])),
        (texts("I cannot help with that."), (False, ["unreadable"])),
        (texts(), (False, ["unreadable"])),
    ],
)
def test_where_a_verdict_is_read(servers, result, expected):
    # The sign keeps the SDK's server from decoding the argument.
    assert outcome(asking(servers, "reply", "stdio"), "=" + json.dumps(result)) == expected


def assert_fails(servers, kind, *where):
    assert outcome(asking(servers, *where)) == (False, [kind])
    assert outcome(asking(servers, *where, on_error="block")) == (True, [kind])


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize(
    ("tool", "kind"),
    [
        ("hang", "timeout"),
        ("crash", "tool_error"),
        ("absent", "tool_error"),
        ("refuse", "protocol"),
        ("huge", "too_large"),
    ],
)
def test_a_failed_call_follows_on_error_and_spoils_no_later_one(servers, monkeypatch, transport, tool, kind):
    with monkeypatch.context() as patch:
        if kind == "timeout":
            patch.setattr(limits, "DEADLINE_SECONDS", 0.1)
        assert_fails(servers, kind, tool, transport)
    assert outcome(asking(servers, server=transport), "quince") == (True, [])


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("401", "http_status"),
        ("429", "http_status"),
        ("500", "http_status"),
        ("cut", "protocol"),
        ("compressed", "unreadable"),
        ("reset", "connection"),
        ("drip", "timeout"),
    ],
)
def test_an_http_fault_follows_on_error(url, monkeypatch, fault, kind):
    if kind == "timeout":
        monkeypatch.setattr(limits, "DEADLINE_SECONDS", 0.3)
    with McpServers({"s": {"url": url, "headers": {"fault": fault}}}) as servers:
        assert_fails(servers, kind)


def test_neither_a_redirect_nor_a_proxy_setting_leads_elsewhere(url, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        elsewhere = f"http://127.0.0.1:{other.getsockname()[1]}/"
        monkeypatch.setenv("http_proxy", elsewhere)
        monkeypatch.setenv("no_proxy", "")
        with McpServers({"s": {"url": url, "headers": {"fault": "307", "elsewhere": elsewhere}}}) as servers:
            assert outcome(asking(servers)) == (False, ["protocol"])
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_only_supplied_servers_can_be_named(servers, url):
    assert ("http" in servers, url in servers) == (True, False)
    with pytest.raises(MissingBackendError, match="`other`"):
        asking(servers, server="other")


@pytest.mark.parametrize("spec", [{"command": "/absent/server"}, {"command": sys.executable, "args": ["-c", ""]}])
def test_a_server_that_does_not_start(spec):
    with McpServers({"s": spec}) as servers:
        assert_fails(servers, "connection")


def test_one_process_serves_every_thread_until_it_dies(tmp_path, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "made-up")
    with McpServers({"s": stdio(tmp_path)}) as servers:
        guard = asking(servers)
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(lambda content: outcome(guard, content), ["fig", "quince"] * 8))
        assert results == [(False, []), (True, [])] * 8
        assert json.loads(guard.tool_use_sync("t", "quince").hits[0].reason)[3:] == [str(tmp_path.resolve()), None]
        (first,) = starts(tmp_path)
        os.kill(first, signal.SIGKILL)
        wait_for(lambda: not is_running(first))
        assert outcome(guard, "quince") == (True, [])
        assert len(starts(tmp_path)) == 2
        assert_fails(servers, "connection", "die")
    assert not any(map(is_running, starts(tmp_path)))


def test_an_http_server_that_dies_and_comes_back(tmp_path):
    with http_server(tmp_path) as url:
        servers = McpServers({"s": {"url": url}, "legacy": {"url": url, "headers": {"fault": "legacy"}}})
        assert outcome(asking(servers, server="legacy")) == (False, [])
        assert_fails(servers, "connection", "die")
    with http_server(tmp_path, int(url.split(":")[2].removesuffix("/mcp"))), servers:
        for name in ("s", "legacy"):
            assert outcome(asking(servers, server=name), "quince") == (True, [])


def test_a_forgotten_session_is_opened_again_whatever_status_says_so(tmp_path):
    statuses = ["400", "401", "500"]
    with http_server(tmp_path) as url:
        servers = McpServers({code: {"url": url, "headers": {"fault": "legacy", "stale": code}} for code in statuses})
        assert [outcome(asking(servers, server=code)) for code in statuses] == [(False, [])] * 3
    with http_server(tmp_path, int(url.split(":")[2].removesuffix("/mcp"))), servers:
        decisions = [asking(servers, server=code).tool_use_sync("t", "quince") for code in statuses]
    assert [(decision.blocked, decision.errors, decision.usage.calls) for decision in decisions] == [(True, [], 2)] * 3


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_the_middle_of_long_content_is_screened(servers, transport):
    assert outcome(asking(servers, server=transport), "x" * 20_000 + "quince" + "x" * 20_000) == (True, [])


def test_a_slow_start_outlasts_deadlines(tmp_path, monkeypatch):
    with McpServers({"s": stdio(tmp_path, GATE=tmp_path / "gate")}) as servers:
        with monkeypatch.context() as patch:
            patch.setattr(limits, "DEADLINE_SECONDS", 0.1)
            assert_fails(servers, "timeout")
        (tmp_path / "gate").touch()
        assert outcome(asking(servers), "quince") == (True, [])
    assert len(starts(tmp_path)) == 1


def test_a_stuck_server_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(mcp_connection, "STUCK_SECONDS", 0.1)
    with McpServers({"s": stdio(tmp_path)}) as servers:
        assert outcome(asking(servers)) == (False, [])
        with monkeypatch.context() as patch:
            patch.setattr(limits, "DEADLINE_SECONDS", 0.2)
            assert outcome(asking(servers, "freeze")) == (False, ["timeout"])
        wait_for(lambda: not is_running(starts(tmp_path)[0]))
        assert outcome(asking(servers), "quince") == (True, [])


@pytest.mark.anyio
async def test_cancelling_and_closing_leaves_nothing_and_is_not_final(tmp_path):
    def workers():
        return {thread for thread in threading.enumerate() if thread.name == "otari-worker"}

    before = workers()
    servers = McpServers({"s": stdio(tmp_path)})
    for count in (1, 2):
        (tmp_path / "hanging").unlink(missing_ok=True)
        async with anyio.create_task_group() as group, servers:
            group.start_soon(asking(servers, "hang").tool_use, "t", "x")
            await anyio.to_thread.run_sync(wait_for, (tmp_path / "hanging").exists)
            group.cancel_scope.cancel()
        assert [is_running(pid) for pid in starts(tmp_path)] == [False] * count
        assert workers() <= before


def test_exit_without_close_ends_even_a_server_that_never_reads(tmp_path):
    script = (
        "import json, sys, anyio\n"
        "from otari_guardrails.runtime import McpServers\n"
        "servers = McpServers({'s': json.loads(sys.argv[1])})\n"
        "async def main():\n"
        "    with anyio.move_on_after(0.5):\n"
        "        await servers.call('s', 'screen', {})\n"
        "anyio.run(main)\n"
    )
    spec = json.dumps(stdio(tmp_path, GATE=tmp_path / "never"), default=str)
    done = subprocess.run([sys.executable, "-X", "dev", "-c", script, spec], capture_output=True, timeout=60)
    assert (done.returncode, b"Warning" in done.stderr, b"Traceback" in done.stderr) == (0, False, False)
    assert [is_running(pid) for pid in starts(tmp_path)] == [False]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("http://127.0.0.1/made-up", "either `url` or `command`"),
        ({}, "either `url` or `command`"),
        ({"url": "http://127.0.0.1", "command": "x"}, "either `url` or `command`"),
        ({"url": "ftp://127.0.0.1/made-up"}, "http:// or https://"),
        ({"url": "http://127.0.0.1:made-up"}, "http:// or https://"),
        ({"url": "http://127.0.0.1", "env": {}}, "unknown field 'env'"),
        ({"url": "http://127.0.0.1", "type": "sse"}, "`type` can only be `http`"),
        ({"url": "http://127.0.0.1", "headers": {"Authorization": "made-up\n"}}, "`Authorization` must be one line"),
        ({"url": "http://127.0.0.1", "headers": {"Key: made-up": ""}}, "not a valid header name"),
        ({"command": " "}, "`command` is empty"),
        ({"command": ["python", "made-up"]}, "`command` must be text"),
        ({"command": "x", "args": "made-up"}, "`args` must be a list"),
        ({"command": "x", "env": {"PORT": 1}}, "`env` must be text"),
    ],
)
def test_a_malformed_spec_names_the_cause_and_no_value(spec, cause):
    with pytest.raises(ValueError, match="MCP server 's': ") as raised:
        McpServers({"s": spec})
    assert cause in str(raised.value)
    assert "made-up" not in str(raised.value)


def test_the_sdk_is_needed_only_at_construction():
    script = (
        "import sys; sys.modules['mcp'] = None\n"
        "from otari_guardrails.runtime import McpServers\n"
        "try: McpServers({})\n"
        "except ImportError as error: print(error)"
    )
    assert "pip install '.[mcp]'" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_the_example():
    cards = {"command": sys.executable, "args": [ROOT / "examples/guardrail_server.py"]}
    with Guard(compile_policy(ROOT / "examples/guardrail-server.yml"), mcp=McpServers({"cards": cards})) as guard:
        assert outcome(guard, {"body": "order 12 4242 4242 4242 4242"}) == (True, [])
        assert outcome(guard, {"body": "order 4242 4242 4242 4241"}) == (False, [])
