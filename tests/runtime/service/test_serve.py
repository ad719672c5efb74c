"""Starting the server, mounting the app, and the processes behind it."""

import inspect
import json
import os
import socket
import time

import anyio
import httpx
import pytest
from click.testing import CliRunner
from starlette.applications import Starlette
from starlette.routing import Mount
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from otari_guardrails.cli.commands import serve
from otari_guardrails.runtime.service import KeysError, create_app, read_keys
from otari_guardrails.runtime.service.bodies import Problem
from otari_guardrails.runtime.service.openapi import DRY_RUN_PATH, EVALUATE_PATH, EXAMPLES_PATH
from otari_guardrails.runtime.service.pool import Pool
from otari_guardrails.runtime.service.server import _Protocol
from otari_guardrails.vm import limits
from tests.support.judge_server import BLOCK, JudgeServer, says
from tests.support.policies import blocklist, guard_of, regex
from tests.support.server import serving

JUDGED = {"checks": [{"id": "kind", "stage": "tool_output", "type": "llm_judge", "prompt": "Be kind."}]}
SAMPLE = {"stage": "output", "text": "a quince"}


def written(folder, config):
    (folder / "policy.json").write_text(json.dumps(config))
    return str(folder / "policy.json")


def test_with_no_policy_and_an_empty_key():
    with serving(key="") as server:
        assert server.playground == f"{server.url}/#key={server.key}" and len(server.key) > 40
        assert server.client.get(EXAMPLES_PATH).is_success
        assert server.client.get(EXAMPLES_PATH, headers={"authorization": ""}).status_code == 401
        assert server.client.get("/", headers={"authorization": ""}).headers["content-type"].startswith("text/html")
        assert server.client.post(DRY_RUN_PATH, json={"config": {}, **SAMPLE}).is_success
        refusal = server.client.post(EVALUATE_PATH, json=SAMPLE)
        assert (refusal.status_code, refusal.json()["code"]) == (409, "no_policy")


def test_workers_share_the_made_key_and_the_discovered_policy(tmp_path):
    (tmp_path / ".otari/guardrails").mkdir(parents=True)
    written(tmp_path / ".otari/guardrails", {"checks": [blocklist("quince")]})
    with serving("--workers=2", key=None, cwd=tmp_path) as server:
        (tmp_path / ".otari/guardrails/policy.json").unlink()
        for _ in range(30):
            assert server.client.post(EVALUATE_PATH, json=SAMPLE, headers={"connection": "close"}).json()["blocked"]
        assert server.key not in server.log.read_text()


def test_async_checks_run_in_evaluate_and_never_in_a_dry_run(tmp_path):
    with JudgeServer(says(BLOCK)) as judge:
        settings = {"OTARI_JUDGE_BASE_URL": judge.url, "OTARI_JUDGE_MODEL": "test-model"}
        with serving(written(tmp_path, JUDGED), env=settings) as server:
            dry = server.client.post(DRY_RUN_PATH, json={"config": JUDGED, "stage": "tool_output", "text": "rude"})
            assert (dry.json()["blocked"], judge.calls) == (False, [])
            for content, calls in (("rude", 1), ("rude " * 10_000, 4)):
                response = server.client.post(EVALUATE_PATH, json={"stage": "tool_output", "content": content})
                assert (response.json()["blocked"], response.json()["usage"]["calls"]) == (True, calls)
                assert "objects" not in response.text
            assert len(judge.calls) == 5


def refusal_to_start(*arguments):
    result = CliRunner().invoke(serve.command, ["--port=0", *arguments])
    assert (result.exit_code, type(result.exception)) == (1, SystemExit)
    return result.stderr


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_what_stops_the_start(tmp_path, monkeypatch):
    assert "the policy has errors" in refusal_to_start(written(tmp_path, {"checks": [regex("(")]}))
    assert "`kind` needs a judge" in refusal_to_start(written(tmp_path, JUDGED))
    assert "cannot read the keys file" in refusal_to_start("--keys-file=absent")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in refusal_to_start(f"--port={taken.getsockname()[1]}")
    monkeypatch.setenv("OTARI_SERVE_API_KEY", "two words")
    assert "OTARI_SERVE_API_KEY: a key is" in refusal_to_start()
    monkeypatch.setattr(serve, "find_spec", lambda name: None)
    assert ".[server]" in refusal_to_start()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# none\n", "holds no key"),
        ("hush\n", ":1: write a key and then"),
        ("capability.view hush\n", ":1: write a key and then"),
        ("name hush\n", ":1: unknown permission"),
        ("hush capability.view\nhush capability.view\n", ":2: this key is on an earlier line"),
    ],
)
def test_a_bad_keys_file_is_refused_without_its_words(tmp_path, text, cause):
    (tmp_path / "keys").write_text(text)
    with pytest.raises(KeysError, match=cause) as refusal:
        read_keys("keys")
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("keys", ["", {}, None, {"": ["capability.view"]}])
def test_an_app_needs_a_key(keys):
    with pytest.raises(KeysError):
        create_app(keys=keys)


@pytest.mark.anyio
async def test_a_mounted_app_follows_its_guard():
    events = []
    guard = guard_of(blocklist("quince"), on_event=events.append)
    host = Starlette(routes=[Mount("/guard", create_app(guard, keys="made-up"))])
    async with httpx.AsyncClient(transport=httpx.ASGITransport(host), base_url="http://127.0.0.1/guard") as client:

        async def verdicts():
            bodies = [{"stage": "output", "content": "quince " * count} for count in (1, 5000)]
            return [(await client.post(EVALUATE_PATH, json=body)).json()["blocked"] for body in bodies]

        assert (await client.post(EVALUATE_PATH, json=SAMPLE)).status_code == 401
        assert (await client.get("/absent")).json()["code"] == "not_found"
        assert (await client.get("/openapi.json")).json()["servers"] == [{"url": "/guard"}]
        client.headers["authorization"] = "made-up"
        assert (await verdicts(), len(events)) == ([True, True], 2)
        guard.reload({"checks": [blocklist("pear")]})
        assert await verdicts() == [False, False]


@pytest.mark.anyio
async def test_a_job_that_overruns_is_ended_and_a_full_queue_refuses(monkeypatch):
    monkeypatch.setattr(limits, "HTTP_JOB_PROCESSES", 1)
    monkeypatch.setattr(limits, "HTTP_JOB_QUEUE", 0)
    pool, codes = Pool(), []

    async def refused(function, argument):
        with pytest.raises(Problem) as refusal:
            await pool.run(function, argument)
        codes.append(refusal.value.code)

    first = await pool.run(os.getpid)
    assert await pool.run(os.getpid) == first
    with monkeypatch.context() as patch:
        patch.setattr(limits, "HTTP_JOB_SECONDS", 0.2)
        async with anyio.create_task_group() as group:
            group.start_soon(refused, time.sleep, 600)
            group.start_soon(refused, time.sleep, 600)
    with pytest.raises(ProcessLookupError):
        os.kill(first, 0)
    await refused(os._exit, 1)
    assert codes == ["busy", "too_costly", "too_costly"]
    assert await pool.run(abs, -1) == 1
    pool.close()


def test_uvicorn_still_has_the_names_that_the_server_extends():
    overridden = [name for name, value in vars(_Protocol).items() if inspect.isfunction(value) and name[0] != "_"]
    assert "send_400_response" in overridden
    for name in overridden:
        ours, theirs = (inspect.signature(getattr(each, name)).parameters for each in (_Protocol, HttpToolsProtocol))
        assert list(ours) == list(theirs)
    assert {"loop", "transport", "scope", "cycle"} <= set(HttpToolsProtocol.__init__.__code__.co_names)
    assert "response_complete" in HttpToolsProtocol.on_headers_complete.__code__.co_names
