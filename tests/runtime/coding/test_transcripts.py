import json
import os
import tracemalloc

import pytest

from otari_guardrails.runtime.coding import transcripts as transcripts_records
from otari_guardrails.runtime.coding.transcripts import Transcript, read_records

LINT = ("command", "make lint")
PATCH = "*** Begin Patch\n*** Update File: a.go\n*** Move to: b.go\n@@\n+*** Add File: no\n*** End Patch"
MOVED = [("edit", "a.go"), ("edit", "b.go")]


def use(name, id="t", **arguments):
    block = {"type": "tool_use", "id": id, "name": name, "input": arguments}
    return {"type": "assistant", "message": {"content": [block]}}


def result(content, id="t", **more):
    block = {"type": "tool_result", "tool_use_id": id, "content": content, **more}
    return {"type": "user", "message": {"content": [block]}}


def say(text, **more):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}, **more}


def item(type, **payload):
    return {"type": "response_item", "payload": {"type": type, "call_id": "c", **payload}}


def call(name, id="c", **arguments):
    return item("function_call", name=name, call_id=id, arguments=json.dumps(arguments))


def output(text, id="c"):
    return item("function_call_output", call_id=id, output=text)


@pytest.fixture
def write(tmp_path):
    def write(*lines):
        encoded = [x if isinstance(x, bytes) else json.dumps(x, ensure_ascii=False).encode() for x in lines]
        (tmp_path / "t.jsonl").write_bytes(b"\n".join(encoded))
        return str(tmp_path / "t.jsonl")

    return write


@pytest.fixture
def history(write, tmp_path):
    return lambda *lines: Transcript(write(*lines)).history(str(tmp_path))


def test_a_call_counts_until_a_result_says_otherwise(history):
    lint = use("Bash", command="make lint")
    assert history(lint) == history(lint, result("ok")) == history(lint, result("Exit code 1 was fixed")) == [LINT]
    for text in ("Exit code 2", "PreToolUse:Bash hook error: no", [{"type": "text", "text": "rejected"}]):
        assert history(lint, result(text, is_error=True)) == []


def test_a_command_in_the_background_counts_once_it_has_succeeded_and_where_it_started(history):
    start = [use("Bash", command="make lint", run_in_background=True)]
    assert history(*start) == []
    start.append(result("Command running in background with ID: b1. Output is elsewhere"))
    assert history(*start) == history(use("Bash", command="make lint"), start[1]) == []
    start += [use("Write", "e", file_path="a.go"), use("TaskOutput", "p", task_id="b1")]
    assert history(*start, result("<status>failed</status>\n<exit_code>1</exit_code>", "p")) == [MOVED[0]]
    assert history(*start, result("<status>completed</status>\n<exit_code>0</exit_code>", "p")) == [LINT, MOVED[0]]


def test_only_edits_that_took_effect_within_the_root_count(history, tmp_path):
    assert history(
        use("Edit", "1", file_path=str(tmp_path / "a.go")),
        use("Write", "2", file_path=str(tmp_path.parent / "outside")),
        use("MultiEdit", "3", file_path=str(tmp_path / "failed")),
        result("no match", "3", is_error=True),
        {**use("NotebookEdit", "4", notebook_path="n.ipynb"), "cwd": str(tmp_path / "sub")},
    ) == [("edit", "a.go"), ("edit", "sub/n.ipynb")]


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("Exit code: 0\nWall time: 1 seconds\nOutput:\nExit code: 1", True),
        ("Chunk ID: 1\nWall time: 1 seconds\nProcess exited with code 0\nOutput:\nblocked", True),
        ('{"output": "", "metadata": {"exit_code": 0}}', True),
        ("fine", True),
        ("Exit code: 2\nOutput:\nExit code: 0", False),
        ("Chunk ID: 1\nProcess exited with code -1\nOutput:\n", False),
        ("Process running with session ID 7\nOutput:\n", False),
        ('{"output": "", "metadata": {"exit_code": 1}}', False),
        ([{"type": "input_text", "text": "Exit code: 1"}], False),
        ({"content": "no", "success": False}, False),
        ("exec command rejected by user", False),
        ("Command blocked by PreToolUse hook: no", False),
        ("Wall time: 2 seconds\naborted by user", False),
    ],
)
def test_codex_outputs(history, text, counts):
    assert history(call("exec_command", cmd="make lint"), output(text)) == [LINT] * counts


def test_a_long_codex_command_is_settled_by_the_call_that_waits_for_it(history):
    start = [call("exec_command", cmd="make lint"), output("Process running with session ID 7")]
    start.append(call("write_stdin", "p", session_id=7))
    assert history(*start, output("Process exited with code 0", "p")) == [LINT]
    assert history(*start, output("Process exited with code 1", "p")) == []


def test_a_list_command_is_quoted(history):
    words = ["bash", "-lc", "make lint"]
    expected = [("command", "bash -lc 'make lint'")]
    assert history(call("shell", command=words)) == expected
    assert history(item("local_shell_call", action={"command": words})) == expected


@pytest.mark.parametrize(
    "record",
    [
        item("custom_tool_call", name="apply_patch", input=PATCH),
        call("apply_patch", input=PATCH),
        call("shell", command=["apply_patch", PATCH]),
        call("exec_command", cmd=f"apply_patch <<'END'\n{PATCH}\nEND"),
        item("custom_tool_call", name="exec", input=f"await tools.apply_patch({json.dumps(PATCH)})"),
    ],
)
def test_every_form_of_patch(history, record):
    assert history(record)[-2:] == MOVED
    assert history(record, output("patch rejected by user")) == []


def test_a_patch_is_placed_by_the_working_folder_and_outlives_a_later_failure(history, tmp_path):
    context = {"type": "turn_context", "payload": {"cwd": str(tmp_path / "x")}}
    command = call("exec_command", cmd=f"cd z && apply_patch <<'END'\n{PATCH}\nEND\nfalse", workdir="y")
    assert history(context, command, output("Exit code: 1")) == [("edit", "x/y/z/a.go"), ("edit", "x/y/z/b.go")]


@pytest.mark.parametrize(
    ("script", "counts"),
    [
        ('const r = await tools.exec_command({cmd: "make lint", tty: false}); text(r.output || "")', True),
        ("await tools.shell_command({'command': `make\\x20lint`})", True),
        ('// tools.exec_command({cmd: "make lint"})', False),
        ("text('tools.exec_command({cmd: \"make lint\"})')", False),
        ('if (x) await tools.exec_command({cmd: "make lint"})', False),
        ('await tools.exec_command({cmd: "make lint" + rest})', False),
        ("await tools.exec_command({cmd: `make lint ${rest}`})", False),
        ('text({cmd: "make lint"})', False),
    ],
)
def test_code_mode(history, script, counts):
    record = item("custom_tool_call", name="exec", input=script)
    assert history(record, output("Script completed")) == [LINT] * counts
    assert history(record, output('Script completed\nOutput:\n{"exit_code":1}')) == []
    assert history(record, output("Script failed")) == []


def test_a_bad_line_loses_nothing_else(history, write, monkeypatch):
    monkeypatch.setattr(transcripts_records, "LINE_BYTES", 20_000)
    lines = [
        b"\xef\xbb\xbf" + json.dumps(use("Bash", command="first")).encode() + b"\r",
        *(b"", b'{"tool_use"', b'["tool_use"]', b"[" * 10_000 + b'"tool_use"', b"x" * 50_000),
        *(use(7), use("Bash", [], command=[1]), use("Edit", file_path={}), item([]), call("shell", workdir=3)),
        use("Bash", command="a\u2028b"),
        json.dumps(use("Bash", command="c?", n=1)).encode().replace(b"?", b"\xff").replace(b"1", b"1" * 5000),
    ]
    assert [text for _, text in history(*lines)] == ["first", "a\u2028b", "c\ufffd"]
    records = read_records(write(*lines))
    assert [record.line for record in records if isinstance(record, transcripts_records.UnreadableLine)] == [3, 4, 5, 6]


def test_what_cannot_be_read_has_no_history(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (None, "a\0b", str(tmp_path), str(tmp_path / "absent"), str(tmp_path / "pipe")):
        assert (Transcript(path).history(str(tmp_path)), Transcript(path).replies(9)) == (None, "")


def test_the_file_is_read_once_for_all_repositories(write, tmp_path):
    transcript = Transcript(path := write(use("Edit", file_path=str(tmp_path / "a" / "b"))))
    assert transcript.history(str(tmp_path)) == [("edit", "a/b")]
    os.unlink(path)
    assert transcript.history(str(tmp_path / "a")) == [("edit", "b")]


def test_replies_are_the_tail_of_the_agents_own_text(write):
    codex = item("message", role="assistant", content=[{"type": "output_text", "text": "two"}])
    transcript = Transcript(write(say("one"), say("sub", isSidechain=True), say("assistant", type="user"), codex))
    for size in range(10):
        assert transcript.replies(size) == "one\ntwo"[max(0, 7 - size) :]


def test_results_are_not_held_in_memory(write, tmp_path):
    path = write(*[use("Bash", command="ls"), result("x" * 50_000)] * 200)
    tracemalloc.start()
    try:
        assert len(Transcript(path).history(str(tmp_path))) == 200
        assert tracemalloc.get_traced_memory()[1] < os.path.getsize(path) / 5
    finally:
        tracemalloc.stop()
