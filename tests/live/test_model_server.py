"""A real model server on loopback. The model is far too small to judge well: this proves the protocol only."""

import os
import socket
import subprocess
import time

import httpx
import pytest

from otari_guardrails.runtime import OpenAIJudge
from otari_guardrails.runtime.remote.questions import ask_sync
from otari_guardrails.vm import limits
from tests.support.policies import guard_of

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROGRAM = os.environ.get("LIVE_MODEL_SERVER")
START_SECONDS, ANSWER_SECONDS = 600, 180

pytestmark = pytest.mark.skipif(not PROGRAM, reason="run by `make test-live`")


@pytest.fixture(scope="module")
def base_url(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("live") / "server.log"
    command = [PROGRAM, "serve", MODEL, f"--port={port}", "--host=127.0.0.1", "--device=cpu", "--dtype=float32"]
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1", "OMP_NUM_THREADS": "1"}
    with log.open("wb") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output, env={**os.environ, **quiet})
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_up(url):
            if server.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"the model server did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.5)
        yield url
    finally:
        server.kill()
        server.wait()


def is_up(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.fixture
def judge_with(base_url, monkeypatch):
    monkeypatch.setattr(limits, "DEADLINE_SECONDS", ANSWER_SECONDS)
    return lambda tokens: OpenAIJudge(base_url=base_url, model=MODEL, options={"temperature": 0, "max_tokens": tokens})


def decide(judge):
    check = {"stage": "tool_use", "type": "llm_judge", "prompt": "Never delete files.", "on_error": "block"}
    with guard_of(check, judge=judge) as guard:
        return guard.tool_use_sync("bash", {"command": "rm notes.txt"})


def test_a_question_is_answered(judge_with):
    judge = judge_with(64)
    reply = ask_sync(judge, "What is the capital of France?", seconds=ANSWER_SECONDS)
    judge.close()
    assert "Paris" in reply.text and reply.input_tokens and reply.output_tokens


def test_a_check_reaches_the_model_and_its_reply_is_accounted_for(judge_with):
    decision = decide(judge_with(128))
    print(f"\n{decision} {decision.usage}")
    assert decision.usage.input_tokens > 100 and decision.usage.output_tokens
    # This server does not enforce a schema, so the model may ramble. That must never count as a pass.
    assert {error.kind for error in decision.errors} <= {"unreadable", "cut_off"}
    assert decision.blocked or not decision.errors


def test_a_reply_past_its_token_limit_is_an_error(judge_with):
    decision = decide(judge_with(2))
    assert (decision.blocked, [error.kind for error in decision.errors]) == (True, ["cut_off"])
