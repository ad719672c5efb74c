import json
import logging
import os
import subprocess
import sys

import pytest

from otari_guardrails.compiler import PolicyError, compile_policy
from otari_guardrails.runtime import Guard, JsonLinesSink, MissingBackendError, ProgramError
from tests.support.policies import KEY, KEY_PATTERN, blocklist, guard_of, regex

JUDGE = {"id": "kind", "stage": "tool_use", "type": "llm_judge", "prompt": "Be kind."}


def test_a_refusal_tells_the_model_what_to_correct_and_repeats_nothing():
    guard = guard_of(regex(KEY_PATTERN, stage="tool_use", id="no-keys", replacement="Pass the key's name."))
    refusal = guard.tool_use_sync("bash", {"command": f"echo {KEY}"}).text
    assert all(part in refusal for part in ("no-keys", "guardrail.regex", "Pass the key's name."))
    assert KEY not in refusal
    arguments = {"command": "ls"}
    assert guard.tool_use_sync("bash", arguments).text is arguments


@pytest.mark.parametrize(
    ("check", "arguments"),
    [
        (regex("^git push"), {"command": "git push"}),
        (regex(r"drop\s+table"), {"sql": "drop\ntable t"}),
        (blocklist("café"), '{"q":"caf\\u00e9"}'),
        (regex('"force":true'), '{ "force": true }'),
        (regex("^x$"), {"a": json.dumps({"b": json.dumps(["x"])})}),
        (regex(KEY_PATTERN), {"a": "x" * 300_000 + "\ud800" + KEY}),
    ],
)
def test_neither_escaping_nor_size_hides_text(check, arguments):
    assert guard_of(check | {"stage": "tool_use"}).tool_use_sync("run", arguments).blocked


@pytest.mark.anyio
async def test_the_async_twins_and_the_context_manager():
    async with guard_of(
        *(blocklist("quince", stage=stage) for stage in ("output", "tool_use", "tool_output"))
    ) as guard:
        decisions = [
            await guard.output("quince"),
            await guard.tool_use("t", ["quince"]),
            await guard.tool_output("t", b"quince"),
        ]
    assert [decision.hits[0].stage for decision in decisions if decision.blocked] == [
        "output",
        "tool_use",
        "tool_output",
    ]


def test_a_missing_back_end_is_refused_unless_allowed():
    with pytest.raises(MissingBackendError, match="`kind` needs a judge"):
        guard_of(JUDGE)
    decision = guard_of(JUDGE, allow_missing_backends=True).tool_use_sync("t", {})
    assert (decision.blocked, [error.kind for error in decision.errors]) == (False, ["missing_backend"])


def test_layers_add_up_with_their_own_modes_and_a_default_can_be_dropped():
    harness = {"mode": "advisory", "checks": [blocklist("oak", id="soft"), blocklist("elm", id="dropped")]}
    agent = {"disable": ["dropped"], "checks": [blocklist("ash", id="own")]}
    program = compile_policy(harness, agent)

    def actions(**options):
        return {hit.check_id: hit.action for hit in Guard(program, **options).output_sync("oak elm ash").hits}

    assert actions() == {"soft": "log", "own": "block"}
    assert actions(mode="advisory") == {"soft": "log", "own": "log"}
    assert actions(mode="active") == {"soft": "block", "own": "block"}


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (b'{"checks": [', PolicyError),
        (b"\x89OTARI 1", ProgramError),
        (json.dumps({"checks": [JUDGE]}).encode(), MissingBackendError),
    ],
)
def test_a_bad_reload_leaves_the_old_policy_and_says_so(tmp_path, monkeypatch, caplog, bad, error):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "policy.json"
    path.write_text(json.dumps({"checks": [blocklist("oak")]}))
    guard = Guard.load("policy.json")
    stream = guard.stream()
    monkeypatch.chdir("/")
    path.write_bytes(bad)
    with pytest.raises(error):
        guard.reload()
    assert guard.output_sync("oak").blocked
    assert "stays in force" in caplog.text
    path.write_text(json.dumps({"checks": [blocklist("elm")]}))
    guard.reload()
    assert (guard.output_sync("oak").blocked, guard.output_sync("elm").blocked) == (False, True)
    stream.feed("oak")
    assert stream.finish_sync().blocked


def test_events_and_logs_carry_the_span_and_not_the_text(caplog):
    events = []
    with caplog.at_level(logging.INFO):
        guard_of(regex(KEY_PATTERN, stage="tool_output", id="key"), on_event=events.append).tool_output_sync(
            "read", f"a {KEY}"
        )
    [event] = events
    assert (event.check_id, event.stage, event.action, event.span, event.tool_name) == (
        "key",
        "tool_output",
        "block",
        (2, 22),
        "read",
    )
    assert "'key'" in caplog.text
    assert KEY not in f"{event!r} {[vars(record) for record in caplog.records]}"
    guard_of(regex(KEY_PATTERN), on_event=events.append, event_content=True).output_sync(KEY)
    assert events[1].matched == KEY


def test_a_failing_sink_changes_nothing(tmp_path, caplog):
    events = []
    sinks = [lambda event: 1 / 0, JsonLinesSink(tmp_path), events.append]
    assert guard_of(blocklist("oak"), on_event=sinks).output_sync("oak").blocked
    assert len(events) == 1
    assert caplog.text.count("sink failed") == 2


def test_an_async_sink_is_refused():
    async def sink(event):
        pass

    with pytest.raises(TypeError, match="never awaited"):
        guard_of(on_event=sink)


def test_several_processes_share_a_json_lines_file(tmp_path):
    (tmp_path / "p.otarc").write_bytes(compile_policy({"checks": [blocklist("oak", stage="tool_use")]}).to_bytes())
    code = (
        "from otari_guardrails.runtime import Guard, JsonLinesSink\n"
        "guard = Guard.load('p.otarc', on_event=JsonLinesSink('logs/events.jsonl'))\n"
        "for _ in range(100): guard.tool_use_sync('long\\nname' * 2000, 'oak')"
    )
    writers = [subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    log = tmp_path / "logs/events.jsonl"
    assert [json.loads(line)["action"] for line in log.read_text().splitlines()] == ["block"] * 400
    assert os.stat(log).st_mode & 0o077 == 0


def test_a_part_of_the_policy_that_is_not_read_is_reported(tmp_path, caplog):
    (tmp_path / ".otari").mkdir()
    for name in ("guardrails.yml", "guardrail.yml"):
        (tmp_path / ".otari" / name).write_text("{}")
    Guard.load(tmp_path)
    assert "`.otari/guardrail.yml` is not read" in caplog.text


@pytest.mark.parametrize("name", [None, b"bash"])
def test_a_call_with_no_name_is_refused_and_not_passed(name):
    with pytest.raises(TypeError, match="name is text"):
        guard_of({"stage": "tool_use", "type": "tool_pattern", "tools": ["*"]}).tool_use_sync(name, {})
