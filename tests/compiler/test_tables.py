"""The compiler follows the tables: a new stage needs its row and nothing else, and no kind or term lacks a row."""

import json
import subprocess
import sys
from pathlib import Path
from typing import get_args

from otari_guardrails.compiler import conditions, plan
from otari_guardrails.compiler.schema.fields import RULE_TYPES
from otari_guardrails.compiler.syntax.otari.statements import STATEMENTS
from otari_guardrails.vm import model

ROW = 'Stage("memo", noun="memo", subject="a memo, before it is filed", content="the memo", can_redact=True)'
SCRIPT = """
import json, sys, types
model = sys.modules["otari_guardrails.vm.model"] = types.ModuleType("otari_guardrails.vm.model")
exec(sys.stdin.read(), vars(model))

import msgspec
from otari_guardrails.compiler import PolicyError, compile_policy
from otari_guardrails.compiler.plan import add_witnesses, plan_of
from otari_guardrails.compiler.printing.convert import convert
from otari_guardrails.compiler.prove.difference import Side, compare
from otari_guardrails.compiler.schema.json_schema import json_schema

check = {"id": "a", "stage": "memo", "type": "blocklist", "words": ["heron"], "on_fail": "redact"}
policy = {"checks": [check | {"examples": {"fires": ["a heron"], "quiet": ["a crane"]}}]}
program = compile_policy(policy, strict=True)
add_witnesses(plan := plan_of(program), program)
text = convert({"p.json": json.dumps(policy).encode()}, "otari").text
try:
    compile_policy({"checks": [check | {"when": 'tool is "x"'}]})
except PolicyError as error:
    refusal = str(error)
print(json.dumps({
    "stage": msgspec.to_builtins(plan.stages[0]),
    "otari": text,
    "round trip": json.loads(convert({"p.otari": text.encode()}, "json").text) == policy,
    "diff": {each.stage: each.relation for each in compare(Side(program), Side(compile_policy(None)))},
    "in schema": '"memo"' in json.dumps(json_schema()),
    "refusal": refusal,
}))
"""


def test_a_new_stage_needs_only_its_row():
    source = (
        Path(model.__file__).read_text(encoding="utf-8").replace("\nSTAGES = _table(", f"\nSTAGES = _table({ROW}, ")
    )
    run = subprocess.run([sys.executable, "-c", SCRIPT], input=source, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    seen = json.loads(run.stdout)
    (rule,) = seen["stage"]["rules"]
    assert seen["stage"]["subject"] == "a memo, before it is filed"
    assert rule["clauses"][0]["words"].startswith("when text in the memo holds this word")
    assert (rule["effect"], rule["witness"]) == ("redact", {"text": "heron"})
    assert seen["otari"].startswith("check a on memo {")
    assert seen["round trip"]
    assert seen["in schema"]
    assert seen["diff"] == {"memo": "looser", **dict.fromkeys(model.STAGES, "same")}
    assert "`tool is` can never hold on `memo`" in seen["refusal"]


def test_every_kind_of_rule_and_every_term_has_its_rows():
    kinds = {*model.CHECK_KINDS.values(), *model.GATE_KINDS.values()}
    assert set(RULE_TYPES) == set(STATEMENTS) == set(plan._SENTENCES) == kinds
    assert set(conditions.TERMS) == set(get_args(conditions.Term))
