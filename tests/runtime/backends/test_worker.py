import asyncio
import gc
import os
import subprocess
import sys
import threading

import anyio
import pytest

from otari_guardrails.runtime.remote.errors import CallFailed
from otari_guardrails.runtime.remote.worker import Worker
from tests.support.judge_server import BLOCK, PATIENCE, JudgeServer, says


@pytest.fixture
def worker():
    worker = Worker()
    yield worker
    worker.close()


async def where():
    return threading.current_thread()


class Endless:
    def __init__(self):
        self.began, self.cleaned = threading.Event(), threading.Event()

    async def __call__(self):
        self.began.set()
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.01)
            self.cleaned.set()


def test_every_kind_of_caller_reaches_the_same_thread(worker):
    async def blocking():
        return worker.call_sync(where)

    threads = {worker.call_sync(where)}
    for backend in ("asyncio", "trio", "asyncio"):
        threads |= {anyio.run(worker.call, where, backend=backend), anyio.run(blocking, backend=backend)}
    assert len(threads) == 1 and threading.current_thread() not in threads


@pytest.mark.anyio
async def test_an_exception_reaches_the_caller(worker):
    async def fails():
        raise KeyError("x")

    with pytest.raises(KeyError):
        await worker.call(fails)


@pytest.mark.anyio
async def test_cancelling_the_caller_cancels_the_work(worker):
    work = Endless()
    async with anyio.create_task_group() as group:
        group.start_soon(worker.call, work)
        await anyio.to_thread.run_sync(work.began.wait, PATIENCE)
        group.cancel_scope.cancel()
    assert work.cleaned.wait(PATIENCE)


def test_closing_cleans_up_tells_the_callers_and_is_not_final(worker):
    first, background, awaited = worker.call_sync(where), Endless(), Endless()
    worker.start_soon(background)
    closer = threading.Thread(target=lambda: (awaited.began.wait(PATIENCE), worker.close()))
    closer.start()
    with pytest.raises(CallFailed, match="closed"):
        worker.call_sync(awaited)
    closer.join()
    assert background.cleaned.is_set() and not first.is_alive()
    assert worker.call_sync(where).is_alive()


def test_a_forgotten_worker_ends_its_thread():
    thread = Worker().call_sync(where)
    gc.collect()
    thread.join(PATIENCE)
    assert not thread.is_alive()


def test_waiting_for_itself_is_an_error_and_not_a_deadlock(worker):
    async def nested():
        worker.call_sync(asyncio.sleep, 0)

    with pytest.raises(RuntimeError, match="itself"):
        worker.call_sync(nested)


FORKS = """
import os, sys
from otari_guardrails.runtime import Guard, OpenAIJudge

policy = {"checks": [{"stage": "tool_use", "type": "llm_judge", "prompt": "Be kind."}]}
guard = Guard.load(policy, judge=OpenAIJudge(base_url=sys.argv[1], model="m"))
assert guard.tool_use_sync("bash", {}).blocked
if os.fork() == 0:
    sys.exit(0 if guard.tool_use_sync("bash", {}).blocked else 1)
assert os.wait()[1] == 0
assert guard.tool_use_sync("bash", {}).blocked
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_opens_its_own_connection_and_both_exit_cleanly_unclosed():
    with JudgeServer(says(BLOCK)) as server:
        command = [sys.executable, "-W", "error::ResourceWarning", "-c", FORKS, server.url]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr, len(server.calls), server.connections) == (0, "", 3, 2)
