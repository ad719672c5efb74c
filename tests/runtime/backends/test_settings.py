import json

import pytest

from otari_guardrails.runtime.backends.settings import SettingsError, judge_from_settings, mcp_from_settings
from otari_guardrails.runtime.remote.questions import ask_sync
from tests.support.judge_server import PATIENCE, JudgeServer

JUDGE = {"base_url": "http://127.0.0.1", "model": "m", "api_key": "made-up-key"}


def write(folder, settings):
    (folder / ".otari").mkdir()
    data = settings if isinstance(settings, bytes) else json.dumps(settings).encode("utf-8-sig")
    (folder / ".otari/settings.json").write_bytes(data)


def call_to(server):
    judge = judge_from_settings()
    ask_sync(judge, "Hello?", seconds=PATIENCE)
    judge.close()
    return server.calls[0]


def test_a_repositorys_file_is_not_read(tmp_path, monkeypatch):
    write(tmp_path, {"judge": JUDGE, "mcp_servers": {"a": {"url": "http://127.0.0.1"}}})
    monkeypatch.chdir(tmp_path)
    assert (judge_from_settings(), mcp_from_settings()) == (None, None)


def test_the_environment_wins_over_the_file(home, monkeypatch):
    monkeypatch.setenv("OTARI_JUDGE_MODEL", "other")
    with JudgeServer() as server:
        write(home, {"judge": {**JUDGE, "base_url": server.url, "api": "Anthropic", "options": {"top_k": 1}}})
        call = call_to(server)
    assert (call.body["model"], call.body["top_k"], call.headers["x-api-key"]) == ("other", 1, "made-up-key")


def test_the_files_key_is_not_sent_to_the_environments_url(home, monkeypatch):
    write(home, {"judge": JUDGE})
    with JudgeServer() as server:
        monkeypatch.setenv("OTARI_JUDGE_BASE_URL", server.url)
        monkeypatch.setenv("OTARI_JUDGE_MODEL", "m")
        assert "made-up-key" not in str(call_to(server).headers)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"BASE_URL": "http://127.0.0.1"}, "OTARI_JUDGE_MODEL"),
        ({"API_KEY": "made-up-key"}, "OTARI_JUDGE_BASE_URL"),
        ({"BASE_URL": "http://127.0.0.1", "MODEL": "m", "API": "other"}, "OTARI_JUDGE_API is `openai` or"),
        ({"BASE_URL": "127.0.0.1", "MODEL": "m"}, "http or https"),
    ],
)
def test_a_mistake_in_the_environment_is_named(given, cause, monkeypatch):
    for name, value in given.items():
        monkeypatch.setenv(f"OTARI_JUDGE_{name}", value)
    with pytest.raises(SettingsError, match=cause):
        judge_from_settings()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (b'{"judge": \n}', ":2:1: not valid JSON"),
        (b"\xff", "not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"judge": {}, "judge": {}}', "repeated"),
        ([], "JSON object"),
        ({"juge": JUDGE}, "unknown key 'juge'"),
        ({"judge": "made-up-key"}, "`judge` is not an object"),
        ({"judge": {**JUDGE, "key": "made-up-key"}}, "unknown key 'judge.key'"),
        ({"judge": {**JUDGE, "model": 4}}, "`judge.model` is not a string"),
        ({"judge": {**JUDGE, "model": None}}, "no `model`"),
        ({"mcp_servers": {"scanner": {}}}, "scanner"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_in_the_file_is_named(settings, cause, home):
    write(home, settings)
    with pytest.raises(SettingsError, match=cause) as caught:
        judge_from_settings()
        mcp_from_settings()
    assert "settings.json" in str(caught.value) and "made-up-key" not in str(caught.value)


def test_servers_come_from_the_file(home):
    write(home, {"mcp_servers": {"scanner": {"url": "http://127.0.0.1/mcp"}}})
    assert "scanner" in mcp_from_settings()
