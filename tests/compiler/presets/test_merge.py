"""Merging a preset into a file loses nothing that was there."""

import codecs
import json

import pytest
import yaml

from otari_guardrails.compiler import PolicyError
from otari_guardrails.compiler.ir import rules_of
from otari_guardrails.compiler.loading import load_bytes
from otari_guardrails.compiler.presets.gallery import names, preset
from otari_guardrails.compiler.presets.merge import MergeError, merge

CHECK = {"id": "mine", "type": "blocklist", "stage": "output", "words": ["qüince 🍐"]}
FLOW = "{id: mine, type: blocklist, stage: output, words: [no, 404]}"
GATE = "{id: mine, type: command, runs: pre_tool_use.command, enforcement: required, forbidden: npm ci}"
AGENT = {"name": "a", "capabilities": ["web", {"ref": "guardrails", "config": {"checks": [CHECK]}}, {"ref": "x"}]}
YAML = [
    "",
    "# to do",
    "---\n",
    "# above\n{} # beside\n# below\n",
    "null\n",
    "--- {}\n...\n",
    "mode: advisory\nchecks: []  # none yet\n",
    "checks:\nmode: active",
    "checks: [ # none\n  ]\n",
    f"# é 🍐\nchecks:\n- {FLOW}  # why\n  # more\n\n# the mode\nmode: active\n...\n",
    f"checks: &all # - x\n    -\n      {FLOW}",
    f"checks: [{FLOW},]\n",
    f"checks: [\n  {FLOW}  # why\n  ]\n",
    f"{{checks: [{FLOW}]}}",
    "checks:\n  - &base\n    type: llm_judge\n    stage: tool_use\n    prompt: |+\n      Be kind.\n\n"
    "  - <<: *base\n    prompt: >\n      Be brief.\n\n# end\n",
    "checks:\n  - {type: regex, stage: output, patterns: &credential-formats [x1]}\n",
    f"schema_version: 1.0\npolicy: {{id: p}}\ngates:\n  - {GATE}\n",
    "checks:\n- type: llm_judge\n  stage: output\n  prompt: |\n    No line break follows.",
    "schema_version:\npolicy:\nchecks: ~\n",
    "name: a\nguardrails: {}\nmodel: m\n",
    "name: a\nguardrails:\nmodel: m\n",
    f"guardrails:\n    checks:\n    - {FLOW}\nmodel: m\n",
    "capabilities:\n- ref: guardrails\n  config: null\n- ref: web\n",
    "capabilities:\n  - ref: guardrails\n  - web\n",
    "capabilities:\n  - ref: web\n",
    "capabilities: []\n",
    "capabilities: [{ref: guardrails}]\n",
    yaml.safe_dump(AGENT),
    json.dumps(AGENT, indent="\t"),
]
JSON = ["", "{}", "null", '{"checks": null}', '{"guardrails": {}, "n": 1.50}', '{"capabilities": []}']
JSON += [json.dumps(value, indent=indent) for value in (AGENT, {"checks": [CHECK]}) for indent in (None, 4, "\t")]
FILES = [("p.yml", text) for text in YAML] + [("p.json", text) for text in JSON]


def ids(data, name):
    return [rule.id for rule in rules_of(load_bytes(data, name).rules)]


def keeps_in_order(old, new):
    remaining = iter(new)
    return all(character in remaining for character in old)


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("adopted", ["secret-detection", "profanity-filter", "git-safety"])
@pytest.mark.parametrize(("name", "text"), FILES)
def test_a_merge_only_adds(name, text, adopted, windows):
    old = codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode() if windows else text.encode()
    new = merge(preset(adopted), old, name).data
    assert load_bytes(new, name).loads
    assert sorted(ids(new, name)) == sorted(ids(old, name) + [rule.id for rule in rules_of(preset(adopted).rules)])
    kept = old
    for nothing in (b"null", b"{}", b"[]", b"~"):
        kept = kept.replace(b" " + nothing, b"").replace(nothing, b"")
    assert keeps_in_order(kept, new)
    assert new.startswith(codecs.BOM_UTF8) == windows
    assert new.count(b"\r\n") == (new.count(b"\n") if b"\r\n" in old else 0)
    assert (json.loads if name.endswith(".json") else yaml.safe_load)(new.expandtabs(2))
    again = merge(preset(adopted), new, name)
    assert (again.data, again.added) == (new, ())


@pytest.mark.parametrize("name", ["p.yml", "p.json"])
def test_every_preset_fits_in_one_file(name):
    data = b""
    for each in names():
        data = merge(preset(each), data, name).data
    assert sorted(ids(data, name)) == sorted(rule.id for each in names() for rule in rules_of(preset(each).rules))


def test_the_presets_comments_come_along():
    assert b"# Hugging Face" in merge(preset("secret-detection"), f"checks:\n- {FLOW}\n".encode(), "p.yml").data


def test_an_identical_rule_is_skipped_and_the_rest_added():
    first = preset("pii-detection").listing()["config"]["checks"][:1]
    merged = merge(preset("pii-detection"), yaml.safe_dump({"checks": first}).encode(), "p.yml")
    assert [[rule.id for rule in rules] for rules in (merged.present, merged.added)] == [
        ["pii-output"],
        ["pii-tool-output"],
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"checks: [{FLOW.replace('mine', 'profanity')}]", "different rule with the id `profanity`"),
        (f"shared: &s [{FLOW}]\nguardrails:\n  checks: *s\n", "without changing"),
        (f"guardrails:\n  checks: &s\n  - {FLOW}\nother: *s\n", "without changing"),
        (f"base: &b\n  checks: [{FLOW}]\nguardrails:\n  <<: *b\n", "without changing"),
        (
            f"base: &b\n  capabilities: [{{ref: guardrails, config: {{checks: [{FLOW}]}}}}]\n<<: *b\n",
            "without changing",
        ),
        ("capabilities: {web: true}\n", "not a list"),
    ],
)
def test_what_would_change_something_else_is_refused(text, cause):
    with pytest.raises(MergeError, match=cause):
        merge(preset("profanity-filter"), text.encode(), "p.yml")


@pytest.mark.parametrize("data", [b"checks: [", b"[]", b"chekcs: []", b"\xff", b"checks: 3"])
def test_a_file_with_errors_is_refused(data):
    with pytest.raises(PolicyError):
        merge(preset("profanity-filter"), data, "p.yml")
