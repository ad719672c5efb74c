"""On generated conditions and conversations, the VM's small state decides as a naive reading of the whole past does."""

import json

from hypothesis import given
from hypothesis import strategies as st

from otari_guardrails import vm
from otari_guardrails.compiler.codegen.lower import lower
from otari_guardrails.compiler.pipeline import validate_sources
from otari_guardrails.compiler.plan import plan_of
from otari_guardrails.vm.model import INPUT, TOOL_OUTPUT, TOOL_USE
from otari_guardrails.vm.program import Program
from otari_guardrails.vm.state import State
from otari_guardrails.vm.subjects import Content
from tests.support import naive

pick = st.sampled_from
TEXTS = ["5", "5e0", " +9", "-3", "4.5", "lots", "big cat", *naive.ADDRESSES, *naive.HOSTS]
leaves = pick([*TEXTS, 5, 2, 0.5, None])
arguments = st.dictionaries(pick("ab"), leaves | st.lists(leaves, max_size=3), max_size=2)

_numeric = pick(["args.a", "args.b", 'calls("p*")', 'calls("pay")', 'total("p*", args.a)', "context.n"])
_comparisons = st.builds("{} {} {}".format, _numeric, pick([">", ">=", "<", "<="]), pick(["1", "5", "9", "context.n"]))
_known = ["input", 'result("find").a', 'result("*").b', "context.who"]


def _lists(values, members):
    written = st.lists(pick(members), min_size=1, max_size=3).map(", ".join)
    return st.builds("{} {} [{}]".format, pick(values), pick(["in", "not in"]), written)


_value_terms = st.one_of(
    _comparisons,
    _lists(["args.a", "args.b"], [*_known, "context.n", "5", '"l*"']),
    _lists(["address(args.a)", "address(args.b)"], [*_known, '"*@x.example"']),
    _lists(["domain(args.a)", "host(args.a)", "host(args.b)"], ['"x.example"', '"y.*"']),
    pick(['args.a is "5*"', "args.b matches /a/", 'domain(args.a) is "x.*"', "context.who matches /@/"]),
)
conditions = st.recursive(
    st.builds("{}{}".format, pick(["", "", "any "]), _value_terms) | pick(['tool is "pay"', 'fired("c0")']),
    lambda each: each.map("not ({})".format) | st.builds("({}) {} ({})".format, each, pick(["and", "or"]), each),
    max_leaves=4,
)
rules = st.lists(st.tuples(conditions, pick(["log", "log", "log", "ask", "block"])), min_size=1, max_size=3)
calls = st.tuples(pick(["pay", "put", "find"]), arguments, st.booleans(), arguments)
steps = st.lists(calls | calls | st.lists(pick(TEXTS), max_size=3).map(" ".join), min_size=1, max_size=8)
contexts = st.fixed_dictionaries({}, optional={"n": pick([5, "2", "lots"]), "who": st.just("a@x.example")})


@given(rules, steps, contexts)
def test_conversations(rules, steps, context):
    checks = [
        {"id": f"c{n}", "stage": "tool_use", "type": "tool_pattern", "tools": ["*"], "when": when, "on_fail": action}
        for n, (when, action) in enumerate(rules)
    ]
    analysis = validate_sources([{"checks": checks}], warnings=False)
    assert analysis.loads, analysis.diagnostics
    program = Program.from_bytes(lower(analysis.policy).to_bytes())
    [planned] = plan_of(program, TOOL_USE.name).stages
    state, past = State(context=context), naive.Past(context=context)
    for step in steps:
        state = State.from_json(json.loads(json.dumps(state.as_json())), context)
        if isinstance(step, str):
            vm.run(program, Content(INPUT, step), state)
            past.messages.append(step)
            continue
        tool, given, approved, result = step
        call = Content(TOOL_USE, given, tool)
        call.approved = approved
        outcome = vm.run(program, call, state, trace=True)
        truths = [(check, naive.truth(check.when.tree, tool, given, past)) for check in analysis.policy.checks]
        expected = [
            (check.id, "log" if approved and check.on_fail == "ask" else check.on_fail)
            for check, truth in truths
            if truth is not False
        ]
        assert [(hit.check_id, hit.action) for hit in outcome.hits] == expected
        assert [(e.check_id, e.kind) for e in outcome.errors] == [(c.id, "undecided") for c, t in truths if t is None]
        actions = [action for _, action in expected]
        assert outcome.verdict.name == max(["allow", *actions], key=["allow", "log", "ask", "block"].index)
        assert len(outcome.trace) <= planned.bound.steps
        past.update(check_id for check_id, _ in expected)
        if outcome.verdict.passes:
            vm.run(program, Content(TOOL_OUTPUT, result, tool), state)
            past.calls.append((tool, given))
            past.results.append((tool, result, given))
