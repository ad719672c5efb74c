"""Each limit, at it and just above, in a child process with capped memory and CPU time."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from otari_guardrails.runtime.service.openapi import DRY_RUN_PATH
from otari_guardrails.vm import limits
from tests.support.policies import KEY, KEY_PATTERN, blocklist, gate_file, regex
from tests.support.server import serving
from tests.support.sources import write

pytest.importorskip("resource")
from tests.support.capped import cap, decided, gated, packed, refusal


@pytest.fixture
def child():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), cap) as pool:
        yield lambda job, *arguments, **options: pool.submit(job, *arguments, **options).result()


def policy(*checks):
    return {"checks": list(checks)}


def forbidding(*phrases):
    common = {"type": "command", "runs": ["pre_tool_use.command"]}
    return gate_file(*({"id": f"g{n}", "forbidden": [phrase], **common} for n, phrase in enumerate(phrases)))


def fired(decision):
    """The checks that really matched, as opposed to those that blocked because the content went unchecked."""
    assert decision["errors"] == ""
    return decision["hits"]


def names(count):
    return [f"k{n}z" for n in range(count)]


# For each limit: its value, a policy of a given size, and text that only the policy's very last part catches.
COUNTED = {
    "checks": (limits.CHECKS, lambda n: policy(*map(blocklist, names(n))), names(limits.CHECKS)[-1]),
    "patterns": (limits.PATTERNS_IN_STAGE, lambda n: policy(regex(*names(n))), names(limits.PATTERNS_IN_STAGE)[-1]),
    "words": (limits.WORDS, lambda n: policy(blocklist(*names(n))), names(limits.WORDS)[-1]),
    "word bytes": (limits.ENTRY_BYTES, lambda n: policy(blocklist("é" * 2047 + "z" * (n - 4094))), "é" * 2047 + "zz"),
    "pattern bytes": (limits.ENTRY_BYTES, lambda n: policy(regex("é" * 2047 + "z" * (n - 4094))), "é" * 2047 + "zz"),
    "pattern size": (limits.PATTERN_SIZE, lambda n: policy(regex(f"^ba{{{n - 3}}}z")), "b" + "a" * 49_997 + "z"),
    "stage size": (
        limits.STAGE_SIZE,
        lambda n: policy(regex(*(f"{k}a{{49998}}z" for k in range(9)), "xa{49990}z", "b" * (n - 499_993) + "z")),
        "bbbbbbbz",
    ),
    "pattern nesting": (limits.NESTING, lambda n: policy(regex("(" * n + "kz" + ")" * n)), "kz"),
}


@pytest.mark.parametrize("name", COUNTED)
def test_the_last_part_of_a_full_policy_is_enforced(child, name):
    limit, build, text = COUNTED[name]
    full = build(limit)
    assert fired(child(decided, full, text)) == [len(full["checks"]) - 1]
    assert fired(child(decided, full, text[:-1])) == []
    assert f"{limit:,}" in child(refusal, build(limit + 1))


def test_source_bytes(child, tmp_path):
    path = tmp_path / "policy.json"
    path.write_text(json.dumps(policy(blocklist("kz"))).rjust(limits.SOURCE_BYTES))
    assert fired(child(decided, path, "kz")) == [0]
    path.write_text(" " + path.read_text())
    assert "4 MiB" in child(refusal, path)


def test_files(child, tmp_path):
    files = {f"{n:03}.json": json.dumps(policy(blocklist(f"k{n}z", id=f"c{n}"))) for n in range(limits.SOURCE_FILES)}
    folder = write(tmp_path, files)
    assert fired(child(decided, folder, "k255z")) == [255]
    write(folder, {"more.json": json.dumps(policy(blocklist("kz", id="more")))})
    assert "limit of 256" in child(refusal, folder)


@pytest.mark.parametrize("suffix", ["json", "yml"])
def test_source_nesting(child, tmp_path, suffix):
    """No valid policy is this deep, so at the limit the source is read, and refused for its shape."""
    path = tmp_path / f"policy.{suffix}"
    for depth in (limits.NESTING, limits.NESTING + 1):
        path.write_text('{"checks": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}")
        assert ("64 levels" in child(refusal, path)) == (depth > limits.NESTING)


def test_source_nodes(child, tmp_path):
    """No valid policy is this large either. The mapping, its key and the outer list are three of the values."""
    path = tmp_path / "policy.yml"
    for nodes in (limits.SOURCE_NODES, limits.SOURCE_NODES + 1):
        thousands, ones = divmod(nodes - 3, 1000)
        path.write_text(f"extra: [&a [{'x,' * 999}], {'*a,' * (thousands - 1)} {'x,' * ones}]")
        assert ("1,000,000" in child(refusal, path)) == (nodes > limits.SOURCE_NODES)


def test_condition_nesting(child):
    def nested(depth, tool):
        return policy(blocklist("kz", stage="tool_output", when="(" * depth + f"tool is '{tool}'" + ")" * depth))

    assert fired(child(decided, nested(limits.NESTING, "tool"), "kz", "tool_output")) == [0]
    assert fired(child(decided, nested(limits.NESTING, "other"), "kz", "tool_output")) == []
    assert "64 levels" in child(refusal, nested(limits.NESTING + 1, "tool"))


def test_gates(child):
    results = child(gated, forbidding(*names(limits.GATES)), names(limits.GATES)[-1])
    assert [outcome for outcome, _ in results] == ["pass"] * (limits.GATES - 1) + ["fail"]
    assert "1,024" in child(refusal, forbidding(*names(limits.GATES + 1)))


JUDGE_GATE = {"id": "g", "type": "judge", "runs": ["stop.session"], "enforcement": "advisory"}
FIELDS = {
    "id": ("é" * limits.ID_CHARACTERS, "200", lambda text: policy(blocklist("kz", id=text))),
    "replacement": ("é" * 1000, "2,000", lambda text: policy(blocklist("kz", replacement=text))),
    "prompt": ("é" * 2000, "4,000", lambda text: policy({"stage": "tool_use", "type": "llm_judge", "prompt": text})),
    "rubric": ("é" * 8192, "16,384", lambda text: gate_file(JUDGE_GATE | {"rubric": text})),
}


@pytest.mark.parametrize("name", FIELDS)
def test_a_full_field_is_kept_whole(child, name):
    text, named, build = FIELDS[name]
    assert child(packed, build(text))[name] == text
    assert named in child(refusal, build(text + "z"))


@pytest.mark.parametrize("filler", ["x", "中"])
def test_content_bytes(child, filler):
    ending = f" {KEY} quince"
    count, spare = divmod(limits.CONTENT_BYTES - len(ending), len(filler.encode()))
    text = " " * spare + filler * count + ending
    checks = policy(regex(KEY_PATTERN), *([blocklist("quince")] if filler == "x" else []))
    assert fired(child(decided, checks, text)) == list(range(len(checks["checks"])))
    over = child(decided, checks, filler * count + " " * (spare + len(ending) + 1))
    assert over["blocked"] and "64 MiB" in over["errors"]


def test_streamed_content_bytes(child):
    checks, text = policy(regex(KEY_PATTERN, on_fail="redact", replacement="#")), KEY.rjust(limits.CONTENT_BYTES)
    full = child(decided, checks, text, delta=limits.MIB)
    assert fired(full) == [0] and full["text"].lstrip() == "#" and "AKIA" not in full["shown"]
    over = child(decided, checks, text + ".", delta=limits.MIB)
    assert over["blocked"] and "64 MiB" in over["errors"] and "." not in over["shown"]


def test_command_bytes(child):
    command = "'; git push".rjust(limits.COMMAND_BYTES - len("echo '"), "x")
    assert child(gated, forbidding("git push"), "echo '" + command)[0][0] == "fail"
    [(outcome, detail)] = child(gated, forbidding("git push"), "echo 'x" + command)
    assert outcome == "unknown" and "1 MiB" in detail


def test_shells_within_shells(child):
    """Past the limit the text is searched as plain words, so a phrase in it still fires."""
    for depth, push in ((limits.NESTING, "git -C app push"), (limits.NESTING + 1, "git push"), (100_000, "git push")):
        assert child(gated, forbidding("git push"), "( " * depth + push + " )" * depth)[0][0] == "fail"


def test_http_request(tmp_path):
    """The service caps its own jobs. Its answers just above these limits are tested with its routes."""
    text = "quince".rjust(limits.HTTP_TEXT_BYTES)
    body = json.dumps({"config": policy(blocklist("quince")), "stage": "output", "text": text})
    with serving(cwd=tmp_path) as server:
        headers = {"content-type": "application/json"}
        response = server.client.post(DRY_RUN_PATH, content=body.rjust(limits.HTTP_BODY_BYTES), headers=headers)
    assert response.json()["blocked"] is True


def test_json_strings(child):
    checks = policy(regex(f"^{KEY_PATTERN}$", stage="tool_output"))
    over = child(decided, checks, "[" + '"a",' * limits.JSON_STRINGS + '"b"]', "tool_output")
    assert over["blocked"] and "5,000,000" in over["errors"]
    lowered = {"JSON_STRINGS": 1000}
    assert fired(child(decided, checks, json.dumps(["a"] * 999 + [KEY]), "tool_output", lowered)) == [0]
    assert "1,000" in child(decided, checks, json.dumps([json.dumps(["a"] * 1000)]), "tool_output", lowered)["errors"]


@pytest.mark.parametrize("delta", [None, 64], ids=["whole", "streamed"])
@pytest.mark.parametrize("kind", [regex, blocklist])
def test_matches_to_redact(child, kind, delta):
    checks = policy(kind("a", on_fail="redact", replacement="##"))
    for lowered, named in (
        ({"REDACTIONS": 1000}, "1,000"),
        ({"REDACTIONS": 9999, "REPLACED_CHARACTERS": 2000}, "2,000"),
    ):
        assert child(decided, checks, "a " * 1000, lowered=lowered, delta=delta)["text"] == "## " * 1000
        for count in (1001, 5000):
            over = child(decided, checks, "a " * count, lowered=lowered, delta=delta)
            assert over["blocked"] and named in over["errors"]
            assert "a" not in over["shown"] and len(over["shown"]) <= 3000


def test_occurrences_of_words(child):
    checks, lowered = policy(blocklist("a", whole_words=True)), {"WORD_OCCURRENCES": 1000}
    assert fired(child(decided, checks, "a" * 999 + " a", lowered=lowered)) == [0]
    over = child(decided, checks, "a" * 1001, lowered=lowered)
    assert over["blocked"] and "1,000" in over["errors"]


def test_dense_nested_words_do_not_hide_a_late_one(child):
    checks = [blocklist("a", "aa", "aaa", on_fail="log") for _ in range(limits.CHECKS - 2)]
    checks += [blocklist("aa", whole_words=True, on_fail="log"), blocklist("quince", on_fail="redact", replacement="#")]
    text = " aa " + "a" * (16 * limits.MIB)
    decision = child(decided, policy(*checks), text + "quince")
    assert fired(decision) == list(range(limits.CHECKS))
    assert decision["text"] == text + "#"


def test_words_are_redacted_in_place_all_through_long_folded_text(child):
    text = "".join("ß\u200bé" * n + "ＱUIN\xadCE" + "e\u0301" * (n % 7) for n in range(0, 900, 13))
    decision = child(decided, policy(blocklist("quince", on_fail="redact", replacement="#")), text)
    assert decision["text"] == text.replace("ＱUIN\xadCE", "#")
