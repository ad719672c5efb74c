"""The HTTP judges, through `Guard`, against a server on loopback."""

import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from otari_guardrails.runtime import OpenAIJudge, Usage
from otari_guardrails.runtime.backends.endpoint import Response
from otari_guardrails.runtime.remote.errors import CallFailed
from otari_guardrails.runtime.remote.questions import ask_sync
from otari_guardrails.vm import limits
from tests.support import judge_server as acts
from tests.support.judge_server import ALLOW, BLOCK, INPUT_TOKENS, OUTPUT_TOKENS, JudgeServer, says, status
from tests.support.policies import guard_of

KIND = {"id": "kind", "stage": "tool_use", "type": "llm_judge", "prompt": "Be kind."}
APIS = pytest.mark.parametrize("api", ["openai", "anthropic"])
NOW = {"retry-after": "0"}
WORDS = "quince-marmalade"

FAILURES = {
    "hang": (acts.hangs, "timeout"),
    "slow drip": (acts.drips, "timeout"),
    "reset": (acts.resets, "connection"),
    "broken off": (acts.breaks_off, "connection"),
    "429": (status(429, {"error": {"message": WORDS}}, NOW), "http_status"),
    "500": (status(500, WORDS.encode(), NOW), "http_status"),
    "401": (status(401, {"error": {"message": WORDS}}), "http_status"),
    "refusal": (says(WORDS, "refusal"), "refusal"),
    "cut off": (says(ALLOW, "length"), "cut_off"),
    "huge": (acts.floods, "too_large"),
    "inflates": (status(200, gzip.compress(b" " * 20 * limits.MIB), {"content-encoding": "gzip"}), "too_large"),
    "not JSON": (status(200, b"<html>\xff"), "unreadable"),
    "another shape": (status(200, {"choices": [7], "content": 7, "usage": []}), "unreadable"),
    "empty": (says(""), "unreadable"),
    "prose": (says(f"This {WORDS} is not acceptable."), "unreadable"),
}


@pytest.mark.anyio
@APIS
@pytest.mark.parametrize("failure", FAILURES)
async def test_a_failure_allows_is_recorded_and_blocks_on_request(failure, api, monkeypatch):
    behaviour, kind = FAILURES[failure]
    monkeypatch.setattr("otari_guardrails.runtime.backends.endpoint._PAUSE_SECONDS", 0)
    if kind == "timeout":
        monkeypatch.setattr(limits, "DEADLINE_SECONDS", 0.1)
    with JudgeServer(behaviour) as server:
        judge = server.judge(api, api_key=WORDS)
        lenient = await guard_of(KIND, judge=judge).tool_use("bash", WORDS)
        strict = await guard_of({**KIND, "on_error": "block"}, judge=judge).tool_use("bash", WORDS)
        advisory = await guard_of({**KIND, "on_error": "block"}, judge=judge, mode="advisory").tool_use("bash", WORDS)
    assert (lenient.blocked, lenient.text, strict.blocked, advisory.blocked) == (False, WORDS, True, False)
    for decision in (lenient, strict, advisory):
        assert [(error.check_id, error.kind) for error in decision.errors] == [("kind", kind)]
        assert WORDS not in repr(decision)
        assert decision.usage.calls <= limits.CALLS


@pytest.mark.anyio
@APIS
@pytest.mark.parametrize(
    ("reply", "blocked"),
    [
        (ALLOW, False),
        (BLOCK, True),
        (f"```json\n{BLOCK}\n```", True),
        (f"<think>{ALLOW}</think>{BLOCK}", True),
        (BLOCK.upper(), True),
    ],
)
async def test_a_verdict_decides_and_its_tokens_are_counted(reply, blocked, api):
    with JudgeServer(says(reply)) as server:
        decision = await guard_of(KIND, judge=server.judge(api)).tool_use("bash", {"command": "ls"})
    assert (decision.blocked, decision.errors, decision.usage) == (blocked, [], Usage(1, INPUT_TOKENS, OUTPUT_TOKENS))
    assert "objects" not in str(decision.text).lower()
    assert server.calls[0].material == {"stage": "tool_use", "tool": "bash", "content": '{"command":"ls"}'}
    assert "Be kind." in server.calls[0].system


def decide(server, api="openai", **options):
    return guard_of(KIND, judge=server.judge(api, **options)).tool_use_sync("bash", {})


@APIS
def test_the_tokens_of_a_failed_call_are_counted(api):
    with JudgeServer(says("", "length")) as server:
        assert decide(server, api).usage == Usage(1, INPUT_TOKENS, OUTPUT_TOKENS)


def test_each_api_gets_its_own_request():
    with JudgeServer() as server:
        decide(server, api_key="made-up\n", options={"temperature": 0})
        decide(server, "anthropic", api_key="made-up")
    openai, anthropic = server.calls
    assert set(openai.body) == {"model", "messages", "max_tokens", "response_format", "temperature"}
    assert set(anthropic.body) == {"model", "messages", "max_tokens", "output_config", "system"}
    assert openai.headers["authorization"] == "Bearer made-up"
    assert (anthropic.headers["x-api-key"], anthropic.headers["anthropic-version"]) == ("made-up", "2023-06-01")
    schema = openai.body["response_format"]["json_schema"]["schema"]
    assert schema == anthropic.body["output_config"]["format"]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == (["verdict", "reason"], False)


@pytest.mark.parametrize(
    ("base", "path"),
    [
        *[(base, "/v1/chat/completions") for base in ("", "/", "/v1", "/v1/", "/v1/chat/completions")],
        ("/api", "/api/v1/chat/completions"),
        ("/v1beta/openai/", "/v1beta/openai/chat/completions"),
        ("/m/chat/completions?api-version=1", "/m/chat/completions?api-version=1"),
    ],
)
def test_a_base_url_is_taken_in_any_usual_form(base, path):
    with JudgeServer() as server:
        decide(server, base_url=server.url + base)
    assert [call.path for call in server.calls] == [path]


@pytest.mark.parametrize(
    "mistake",
    [
        *[{"base_url": url} for url in ("127.0.0.1:80", "", None, "http://127.0.0.1:x", f"http://a:{WORDS}@127.0.0.1")],
        {"model": " "},
        {"api_key": f"{WORDS}\r\nx: y"},
        {"options": {"seed": object()}},
    ],
)
def test_a_mistake_is_named_at_once(mistake):
    with pytest.raises(ValueError, match=f"`{next(iter(mistake))}`") as caught:
        OpenAIJudge(**{"base_url": "http://127.0.0.1", "model": "m", **mistake})
    assert WORDS not in str(caught.value)


def test_no_key_is_shown():
    assert WORDS not in repr(OpenAIJudge(base_url=f"http://127.0.0.1/?key={WORDS}", model="m", api_key=WORDS))


@APIS
def test_nothing_goes_to_a_proxy_or_a_redirect_and_no_key_comes_from_the_environment(api, monkeypatch):
    with JudgeServer() as other, JudgeServer(status(307, headers={"location": other.url})) as server:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
            monkeypatch.setenv(name, other.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OTARI_JUDGE_API_KEY"):
            monkeypatch.setenv(name, WORDS)
        decision = decide(server, api)
    assert "redirects are not followed" in decision.errors[0].message
    assert other.connections == 0 and WORDS not in str(server.calls[0].headers)


def test_a_compressed_reply_is_read():
    def compressed(exchange):
        body = json.dumps(exchange.completion(BLOCK)).encode()
        exchange.send(200, gzip.compress(body), {"content-encoding": "gzip"})

    with JudgeServer(compressed) as server:
        assert decide(server).blocked


@pytest.mark.parametrize(
    ("first", "calls"),
    [
        (acts.resets, 2),
        (status(529, headers=NOW), 2),
        (status(400, headers={"x-should-retry": "true", **NOW}), 2),
        (status(500, headers={"x-should-retry": "false"}), 1),
        (status(429, headers={"retry-after": "3600"}), 1),
        (status(429, {"error": {"code": "insufficient_quota"}}), 1),
        (status(400, {"error": {"message": "'max_tokens' is too large for the context length"}}), 1),
        (status(422, {"detail": [{"msg": "bad", "input": {"max_tokens": 1, "response_format": {}}}]}), 1),
    ],
)
def test_only_what_may_pass_is_retried(first, calls):
    with JudgeServer(first, says(BLOCK)) as server:
        decision = decide(server)
    assert (decision.usage.calls, len(server.calls), decision.blocked) == (calls, calls, calls == 2)


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after-ms": "1500", "retry-after": "9"}, 1.5),
        ({"retry-after": "2"}, 2),
        ({"retry-after": "-2"}, 0),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "nan"}, 0.25),
        ({"retry-after": "soon"}, 0.25),
    ],
)
def test_the_wait_comes_from_the_headers(headers, wait):
    assert Response(429, headers, None).retry_after() == wait


def test_rejected_parameters_are_switched_and_remembered():
    def particular(exchange):
        if "max_tokens" in exchange.call.body:
            message = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
            return exchange.send(400, {"error": {"message": message, "param": "max_tokens"}})
        if "response_format" in exchange.call.body:
            return exchange.send(422, {"detail": "Unsupported fields: {'response_format'}"})
        return says(BLOCK)(exchange)

    with JudgeServer(particular) as server:
        guard = guard_of(KIND, judge=server.judge())
        decisions = [guard.tool_use_sync("bash", {}) for _ in range(2)]
    assert [(decision.blocked, decision.usage.calls) for decision in decisions] == [(True, 3), (True, 1)]
    assert "max_completion_tokens" in server.calls[-1].body


def test_a_rejected_option_is_named():
    with JudgeServer(status(400, {"error": {"param": "temperature"}})) as server:
        assert "`temperature`" in decide(server, options={"temperature": 0}).errors[0].message


def test_one_connection_serves_every_loop_until_it_is_closed():
    threads = set(threading.enumerate())
    with JudgeServer(says(BLOCK)) as server:
        guard = guard_of(KIND, judge=server.judge())

        async def both_ways():
            return (await guard.tool_use("bash", {})).blocked and guard.tool_use_sync("bash", {}).blocked

        assert all(anyio.run(both_ways, backend=backend) for backend in ("asyncio", "trio", "asyncio"))
        assert server.connections == 1
        guard.close()
        assert server.wait_until(lambda: not server.open)
        assert not [thread for thread in set(threading.enumerate()) - threads if thread.name == "otari-worker"]
        assert guard.tool_use_sync("bash", {}).blocked


@pytest.mark.anyio
async def test_many_decisions_do_not_wait_for_a_connection():
    decisions = []
    with JudgeServer(acts.together(150, says(BLOCK))) as server:
        guard = guard_of(KIND, judge=server.judge())

        async def one():
            decisions.append(await guard.tool_use("bash", {}))

        async with anyio.create_task_group() as group:
            for _ in range(150):
                group.start_soon(one)
    assert [decision.blocked for decision in decisions] == [True] * 150


def test_threads_get_their_own_answers():
    with JudgeServer(says(lambda call: BLOCK if int(call.material["content"]) % 2 else ALLOW)) as server:
        guard = guard_of(KIND, judge=server.judge())
        with ThreadPoolExecutor(8) as pool:
            blocked = list(pool.map(lambda number: guard.tool_use_sync("bash", number).blocked, range(40)))
    assert blocked == [False, True] * 20


@pytest.mark.anyio
async def test_cancellation_leaves_no_task_and_no_connection():
    with JudgeServer(acts.hangs) as server:
        guard = guard_of(KIND, {**KIND, "id": "second"}, judge=server.judge())
        tasks = {task.id for task in anyio.get_running_tasks()}
        async with anyio.create_task_group() as group:
            group.start_soon(guard.tool_use, "bash", {})
            assert await anyio.to_thread.run_sync(server.wait_until, lambda: len(server.calls) == 2)
            group.cancel_scope.cancel()
        assert {task.id for task in anyio.get_running_tasks()} == tasks
        assert server.wait_until(lambda: not server.open)


@APIS
def test_a_free_question_gets_text_and_has_its_own_time_limit(api, monkeypatch):
    monkeypatch.setattr(limits, "DEADLINE_SECONDS", 0)
    with JudgeServer(status(503, headers=NOW), says("It is tidy."), acts.hangs) as server:
        reply = ask_sync(server.judge(api), "Is it tidy?", seconds=acts.PATIENCE)
        with pytest.raises(CallFailed, match="no answer within"):
            ask_sync(server.judge(api), "Is it tidy?", seconds=0.05)
    assert (reply.text, reply.output_tokens) == ("It is tidy.", OUTPUT_TOKENS)
    assert set(server.calls[1].body) == {"model", "messages", "max_tokens"}


MODERATION = {"id": "calm", "stage": "output", "type": "moderation", "categories": ["hate"]}


def ends(reason):
    return status(200, {"choices": [{"finish_reason": reason}], "usage": {"prompt_tokens": 5}})


@pytest.mark.parametrize(
    "behaviour",
    [
        status(400, {"error": {"message": WORDS, "param": "prompt", "code": "content_filter"}}),
        status(400, {"error": {"message": "litellm.ContentPolicyViolationError: no", "code": "400"}}),
        status(400, [{"error": {"code": "invalid_prompt"}}]),
        status(200, {"error": {"code": "content_filter"}}),
        *map(ends, ["content_filter", "content_filter: PROHIBITED_CONTENT", "SAFETY"]),
        says(WORDS, "refusal"),
    ],
)
def test_a_content_filter_is_a_refusal_and_for_moderation_a_hit(behaviour):
    with JudgeServer(behaviour) as server:
        judged, moderated = decide(server), guard_of(MODERATION, judge=server.judge()).output_sync("hello")
    assert (judged.blocked, [error.kind for error in judged.errors], judged.usage.calls) == (False, ["refusal"], 1)
    assert (moderated.blocked, moderated.errors, moderated.usage) == (True, [], judged.usage)
    assert WORDS not in moderated.hits[0].reason


def test_another_failure_is_no_hit_for_moderation():
    with JudgeServer(status(400, {"error": {"code": "content_filter_error"}})) as server:
        decision = guard_of(MODERATION, judge=server.judge()).output_sync("hello")
    assert (decision.blocked, decision.errors[0].kind) == (False, "http_status")


@APIS
def test_a_block_stands_though_its_reason_is_cut_off(api):
    with JudgeServer(says('{"verdict": "block", "reason": "it goes on and', "length")) as server:
        decision = decide(server, api)
    assert (decision.blocked, decision.errors, decision.usage) == (True, [], Usage(1, INPUT_TOKENS, OUTPUT_TOKENS))


@pytest.mark.parametrize("names", [("max_tokens", "max_completion_tokens"), ("max_completion_tokens", "max_tokens")])
def test_a_token_limit_from_the_options_takes_the_name_that_the_server_wants(names):
    given, wanted = names
    with JudgeServer(status(400, {"error": {"param": given, "code": "unsupported_parameter"}}), says(BLOCK)) as server:
        assert decide(server, options={given: 4096, "n": 1}).blocked
    assert (server.calls[1].body[wanted], given in server.calls[1].body) == (4096, False)


@pytest.mark.parametrize(
    ("api", "options", "complaint"),
    [
        ("openai", {"max_tokens": 99_999}, "max_tokens must be at most 8192"),
        ("openai", {"response_format": {"type": "json_object"}}, "response_format is unavailable"),
        ("anthropic", {"output_config": {"effort": "low"}}, "output_config.effort: not for this model"),
    ],
)
def test_an_option_with_a_rejected_value_is_named_and_changes_nothing(api, options, complaint):
    with JudgeServer(status(400, {"error": {"message": complaint}})) as server:
        decision = decide(server, api, options=options)
    assert f"the option `{next(iter(options))}`" in decision.errors[0].message and decision.usage.calls == 1


def test_anthropics_output_options_go_beside_the_schema():
    with JudgeServer(status(400, {"error": {"message": "output_config.format: no"}}), says(BLOCK)) as server:
        assert decide(server, "anthropic", options={"output_config": {"effort": "low"}}).blocked
    assert [set(call.body["output_config"]) for call in server.calls] == [{"format", "effort"}, {"effort"}]


@pytest.mark.parametrize(("key", "header"), [("made-up", "made-up"), ("eyJmade.up.token", None)])
@pytest.mark.parametrize("base", ["/openai/deployments/d", "/openai/deployments/d/chat/completions", "/models"])
def test_an_azure_address_works(base, key, header):
    with JudgeServer() as server:
        decide(server, base_url=f"{server.url}{base}?api-version=2024-10-21", api_key=key)
    (call,) = server.calls
    assert call.path == base.removesuffix("/chat/completions") + "/chat/completions?api-version=2024-10-21"
    assert (call.headers["api-key"], call.headers["authorization"]) == (header, f"Bearer {key}")
