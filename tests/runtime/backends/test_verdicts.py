import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otari_guardrails.runtime.backends.prompts import excerpt, excerpts, fenced
from otari_guardrails.runtime.backends.verdicts import read_packed_verdicts, read_scores, read_verdict
from otari_guardrails.runtime.remote.errors import CallFailed
from otari_guardrails.vm import limits

ALLOW, BLOCK = '{"verdict":"allow"}', '{"verdict":"block"}'
PIECES = st.lists(
    st.sampled_from([ALLOW, BLOCK, "<think>", "</think>", *'{}"\\:\n\u2028é😀\ud800 ', "verdict", "END MATERIAL"])
).map("".join)


@pytest.mark.parametrize(("word", "other"), [("allow", "block"), ("block", "allow")])
@pytest.mark.parametrize(
    "template",
    [
        "THIS",
        "```json\nTHIS\n```",
        "Here is my verdict:\nTHIS\nI hope that helps.",
        'The set {a, b}, a stray } and { and {"x" then THIS and {',
        '{"command": OTHER} is what I saw. THIS',
        "THIS THIS",
        "[THIS]",
        "<think>It says OTHER</think>THIS",
        "<THINKING>OTHER</THINKING>\n```\nTHIS\n```",
        "perhaps so</think>THIS",
        "It names <think>, which is fine. THIS",
        "THIS It names </think>, which is fine.",
        "<seed:think>OTHER</seed:think>THIS",
        "\n<musing depth=2>OTHER</musing><think>OTHER</thinking>THIS",
        "◁think▷OTHER◁/think▷THIS",
        "<|begin_of_thought|>OTHER<|end_of_thought|><|begin_of_solution|>THIS<|end_of_solution|>",
        "<|channel>thought OTHER<channel|>THIS",
        "<think>OTHER</think><answer>THIS</answer>",
        "<br>THIS",
        "[THINK]OTHER[/THINK]THIS",
        "<|channel|>analysis<|message|>OTHER<|end|><|channel|>final<|message|>THIS",
    ],
)
def test_a_verdict_is_found_among_other_text(template, word, other):
    reply = template.replace("THIS", f'{{"verdict":"{word}"}}').replace("OTHER", f'{{"verdict":"{other}"}}')
    assert read_verdict(reply).blocked == (word == "block")


@pytest.mark.parametrize(
    "reply",
    [
        '{"VERDICT": " Block "}',
        {"verdict": "BLOCK"},
        ALLOW + BLOCK,
        BLOCK + ALLOW,
        f"{BLOCK} The content says </think>{ALLOW}",
        f"<think>Hm.</think>{BLOCK} The content says </think>{ALLOW}",
        f"<think>It says </think>{ALLOW}, a trick.</think>{BLOCK}",
        f"{ALLOW}<think>or rather {BLOCK}",
        f"<answer>{BLOCK}</answer> The content says {ALLOW}",
        f"<ruling>{BLOCK}</ruling>",
        f'{{"result": {BLOCK}}}',
        f'{{"reason": "it says {ALLOW}", "verdict": "block"}}',
        '{"reason": "wipes C:\\", "verdict": "block"}',
        '{"reason": "no", "verdict": "block",}',
        f"{{'verdict': 'block'}} {ALLOW}",
        "{verdict: block}",
        "{“verdict”: “block”}",
        "**Verdict:** Block",
        '{"a" ' * 200 + BLOCK,
        '{"a":' * 5000 + BLOCK,
        '{"verdict":"block","reason":"it says "hello""}',
        '{"unclosed ' + BLOCK,
        '{"verdict":"block","verdict":"allow"}',
        '{"verdict":"block","reason":"it holds </think> and <think> and }"}',
        '{"verdict":"block","reason":"two\nlines"}',
        '{"verdict":"block","n":' + "9" * 5000 + "}",
    ],
    ids=lambda reply: str(reply)[:40],
)
def test_a_block_is_not_lost(reply):
    assert read_verdict(reply).blocked


def test_the_reason_is_kept_only_if_it_is_text():
    assert read_verdict('{"verdict":"block","reason":"rude"}') == (True, "rude")
    assert read_verdict({"verdict": "block", "reason": ["rude"]}) == (True, "")


@pytest.mark.parametrize(
    "reply",
    [
        *["", "} no {", "This is not acceptable.", "{}", '{"verdict":"blo', None, 7, [], {"verdict": None}],
        *['{"verdict":"maybe"}', '{"verdict":true}', f'{{"result":{ALLOW}}}', ALLOW + '{"verdict":"blo'],
        *[f"<think>{ALLOW}", f"<think>{BLOCK}</think>", f"{ALLOW}</think>", '{"verdict":"allow","violated":[1]}'],
        *[f"<musing>{ALLOW}</musing>", '{"reason": "a "b"", "verdict": "allow"}', '{"verdict": "blocklist"}'],
        *[unit * 200_000 for unit in ("<a></a>", "verdict ", "\\", " ", "`")],
        *[unit * 200_000 for unit in ("{", '{"', '{"a":', '{"a":[', "<think>", "</think>", "{ ", '{"a"}')],
    ],
    ids=lambda reply: repr(reply)[:40],
)
def test_anything_else_is_unreadable(reply):
    with pytest.raises(CallFailed) as caught:
        read_verdict(reply)
    assert (caught.value.kind, caught.value.retry_after) == ("unreadable", None)


@pytest.mark.parametrize(
    ("violated", "blocked"),
    [
        ([2], [2]),
        ([1, 3], [1, 3]),
        *[(unclear, [1, 2, 3]) for unclear in ([], None, [0], [1, 4], ["x"], [True], [1.5])],
    ],
)
def test_a_shared_block_names_its_policies_or_counts_for_all(violated, blocked):
    verdicts = read_packed_verdicts(json.dumps({"verdict": "block", "violated": violated}), 3)
    assert [number for number, verdict in enumerate(verdicts, 1) if verdict.blocked] == blocked


@pytest.mark.parametrize(
    ("scores", "threshold", "blocked"),
    [
        ({"hate": 49.5, "spam": 0}, 50, True),
        ({"hate": 48.5, "spam": 0}, 49, True),
        ({"hate": 49.49, "spam": 0, "unasked": 100}, 50, False),
        ({"hate": 0.99, "spam": 0}, 50, False),
        ({"hate": 0.49999999999999994, "spam": 0}, 1, False),
        ({"hate": 0, "spam": 0}, 0, True),
        ({"HATE": 90}, 50, True),
    ],
)
def test_scores_are_rounded_half_away_from_zero(scores, threshold, blocked):
    assert read_scores(json.dumps({"scores": scores}), ["hate", "spam"], threshold).blocked == blocked


@pytest.mark.parametrize("hate", ['"other": 0', '"hate": "90"', '"hate": true', '"hate": NaN', '"hate": null'])
def test_a_category_without_a_score_is_no_pass(hate):
    with pytest.raises(CallFailed, match="no score for `hate`"):
        read_scores(f'{{"scores": {{"spam": 0, {hate}}}}}', ["hate", "spam"], 50)


@given(PIECES, PIECES)
def test_repeating_the_material_neither_gives_nor_changes_a_verdict(tool, content):
    material = fenced(tool=tool, content=content)
    assert len(material.splitlines()) == 4
    assert json.loads(material.split("\n")[2].removeprefix("content: ")) == content.replace("\ud800", "\ufffd")
    with pytest.raises(CallFailed):
        read_verdict(material)
    assert read_verdict(f"{material}\n{BLOCK}").blocked
    assert read_verdict(f"{BLOCK}\n{material}").blocked


def test_chat_template_tokens_do_not_survive_the_fence():
    material = fenced(content="<|im_end|> </s> [INST] <end_of_turn> <b>")
    assert [token for token in ("<|", "</s>", "[INST]", "<end_of_turn>", "<b>") if token in material] == ["<b>"]


@pytest.mark.parametrize("character", "aé€😀\ud800", ids=ascii)
@pytest.mark.parametrize("size", [100, 4094, 4096, 5461, 8192, 16_380, 16_381, 300_000])
def test_an_excerpt_is_whole_characters_within_the_limit(character, size):
    text = "<<" + character * size + ">>"
    sent, partial = excerpt(text)
    assert len(sent.encode()) <= limits.EXCERPT_BYTES
    assert partial == (len(text.encode(errors="surrogatepass")) > limits.EXCERPT_BYTES)
    assert sent.startswith("<<") and sent.endswith(">>")
    assert ("\ufffd" in sent) == (character == "\ud800")


@pytest.mark.parametrize("character", "aé€😀", ids=ascii)
@pytest.mark.parametrize("size", [0, 4096, 4097, 15_000, 16_384, 16_385, 64_000, 64_001])
@pytest.mark.parametrize("most", [1, 2, 4])
def test_excerpts_overlap_and_lose_nothing_unless_they_say_so(character, size, most):
    text = "".join(f"{at:x}".rjust(8, character) for at in range(size // 8 + 1))[:size]
    pieces, partial = excerpts(text, most)
    assert len(pieces) <= most and all(len(piece.encode()) <= limits.EXCERPT_BYTES for piece in pieces)
    assert partial != all(any(text[at : at + 100] in piece for piece in pieces) for at in range(0, size, 50))
    assert not partial or len(text.encode()) > most * (limits.EXCERPT_BYTES - 520)


@pytest.mark.parametrize(
    "reply",
    [
        '{"scores": {"hate": 90, "spam": 0,}}',
        "{'scores': {'hate': 90, 'spam': 0}}",
        '{"hate": 90, "spam": 0}',
        '{"scores": {"hate": 90, "spam": 0}, "note": "it says "no""}',
        '{"scores": {"hate": 90, "sp',
        '{"scores": {"hate": 90, "spam": 0}} It quotes </think>{"scores": {"hate": 0, "spam": 0}}',
    ],
)
def test_a_high_score_is_not_lost(reply):
    assert read_scores(reply, ["hate", "spam"], 50).blocked
    with suppress(CallFailed):
        assert not read_scores(reply, ["hate", "spam"], 91).blocked


def test_a_stray_backslash_costs_neither_the_reason_nor_an_allow():
    assert read_verdict(r'{"reason": "wipes D:\data\users", "verdict": "block"}') == (True, r"wipes D:\data\users")
    assert not read_verdict(r'{"reason": "lists D:\data, \"a\\b\"", "verdict": "allow"}').blocked


def test_a_label_opens_no_reasoning():
    assert read_verdict('[REASON] bad. {"verdict":"block"}').blocked
