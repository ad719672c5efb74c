import json

import pytest

from tests.support.agent import Agent
from tests.support.policies import KEY, KEY_PATTERN, regex

NOTICE = "[A guardrail withheld this tool result.]"
BASH = {"stdout": f"key={KEY}\n", "stderr": "note", "interrupted": False}
READ = {"type": "text", "file": {"filePath": "/r/a", "content": KEY, "numLines": 1, "startLine": 1, "totalLines": 1}}


def with_check(checkout, **fields):
    checkout.checks(regex(KEY_PATTERN, stage="tool_output", id="key", **fields))


@pytest.mark.parametrize(
    ("tool", "response", "expected"),
    [
        ("Bash", BASH, {"stdout": NOTICE, "stderr": "", "interrupted": False}),
        ("Read", READ, {"type": "text", "file": READ["file"] | {"filePath": "", "content": NOTICE}}),
        (
            "Grep",
            {"mode": "content", "filenames": [KEY], "content": "x"},
            {"mode": "content", "filenames": [], "content": NOTICE},
        ),
        ("mcp__db__query", {KEY: 1}, [{"type": "text", "text": NOTICE}]),
        ("mcp__db__query", KEY, NOTICE),
    ],
)
def test_claude_code_gets_a_withheld_result_in_the_tools_own_shape(checkout, agent, tool, response, expected):
    with_check(checkout)
    reply = agent.result(tool, response)
    assert reply.code == 0
    assert reply.specific["hookEventName"] == "PostToolUse"
    assert reply.specific["updatedToolOutput"] == expected
    assert KEY not in reply.out + reply.err


def test_a_redaction_keeps_the_rest(checkout, agent):
    with_check(checkout, on_fail="redact")
    assert agent.result("Bash", BASH).specific["updatedToolOutput"] == BASH | {"stdout": "key=[redacted]\n"}
    assert agent.result("Bash", BASH | {"stdout": "clean"}).silent


@pytest.mark.parametrize(("fields", "reason"), [({}, NOTICE), ({"on_fail": "redact"}, "key=[redacted]")])
def test_codex_gets_the_new_text_as_a_reason(checkout, fields, reason):
    with_check(checkout, **fields)
    reply = Agent(checkout.root, "--harness", "codex").result("Bash", f"key={KEY}")
    assert reply.json == {"decision": "block", "reason": reason, "systemMessage": reply.message}


def test_the_person_is_told_when_a_failed_calls_output_cannot_be_withheld(checkout, agent):
    with_check(checkout)
    reply = agent.send("PostToolUseFailure", tool_name="Bash", tool_input={}, error=f"Exit code 1\n{KEY}")
    assert "cannot withhold" in reply.message
    assert KEY not in json.dumps(reply.json)


def test_a_redaction_leaves_the_tags_that_make_a_result_valid(checkout, agent):
    checkout.checks(regex(f"{KEY_PATTERN}|ext", stage="tool_output", on_fail="redact"))
    assert agent.result("Read", READ).specific["updatedToolOutput"] == READ | {
        "file": READ["file"] | {"content": "[redacted]"}
    }
