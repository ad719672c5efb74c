"""Running the VM on every call of a small world, in every session of it, refutes no claim about a condition."""

import json
from decimal import Decimal
from functools import cache
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from otari_guardrails.compiler import compile_policy
from otari_guardrails.compiler.conditions import parse_condition
from otari_guardrails.compiler.pipeline import validate_sources
from otari_guardrails.compiler.prove.automata import Fuel
from otari_guardrails.compiler.prove.difference import Side, compare
from otari_guardrails.compiler.prove.formulas import AllOf, Negation, applies
from otari_guardrails.compiler.prove.orders import Order
from otari_guardrails.compiler.prove.situations import can_hold
from otari_guardrails.compiler.prove.witnesses import check_witness
from otari_guardrails.runtime import Guard
from otari_guardrails.vm import run
from otari_guardrails.vm.model import INPUT, TOOL_OUTPUT, TOOL_USE, VERDICTS
from otari_guardrails.vm.state import State
from otari_guardrails.vm.subjects import Content


def one_of(*items):
    return st.sampled_from(items)


def compared(values, limits):
    return st.builds("{} {} {}".format, values, one_of(">", ">=", "<", "<="), limits)


def listed(values, *members):
    lists = st.lists(one_of(*members), min_size=1, max_size=3).map(", ".join)
    return st.builds("{} {} [{}]".format, values, one_of("in", "not in"), lists)


def conditions(terms):
    return st.recursive(
        terms,
        lambda inner: (
            st.builds("not {}".format, inner) | st.builds("({} {} {})".format, inner, one_of("and", "or"), inner)
        ),
        max_leaves=3,
    )


def several(terms):
    return st.builds("{}{}".format, one_of("", "", "any "), terms)


KNOWN = ("input", 'result("find").v', "context.c")
SUMS = ('calls("pay")', 'calls("*")', 'total("pay", args.v)', 'total("*", args.v)')
_limits = one_of("0", "1", "1.5", "2", "2e0", "context.c")
_numbers = st.one_of(
    several(compared(one_of("args.v"), _limits)),
    several(listed(one_of("args.v"), "1", "2", '"1"', '"x"', *KNOWN)),
    compared(one_of("context.c", *SUMS), _limits),
    listed(one_of("context.c", *SUMS[::2]), "0", "1", "2"),
    one_of('tool is "pay"', 'args.v is "1*"', 'context.c is "x"'),
)
_names = several(
    st.one_of(
        listed(one_of("address(args.v)", "args.v"), '"*@a.test"', '"N@a.test"', '"n@*"', *KNOWN),
        listed(one_of("domain(args.v)", "host(args.v)"), '"a.test"', '"*.a.test"', '"*a.test"', '"b.test"', *KNOWN),
        st.builds(
            "{} {}".format,
            one_of("args.v", "address(args.v)", "domain(args.v)", "host(args.v)"),
            one_of('is "*"', 'is "*a.test"', "matches /^a/", "matches /@/"),
        ),
    )
)
# Has a session remember all that the terms above can ask.
RECORDER = " or ".join([*(f"{each} > 0" for each in SUMS), f"args.v in [{', '.join(KNOWN)}]"])


def policy(*rules):
    return {"checks": [{"stage": "tool_use", "type": "tool_pattern", "tools": "*", **rule} for rule in rules]}


def session(steps, context, overflowed=False):
    program, state = compile_policy(policy({"when": RECORDER, "on_fail": "log"})), State((), context)
    for step in steps:
        run(program, Content(*step), state)
    state.fired.clear()
    if overflowed:
        state.overflowed.add("input")
    return state


@cache
def world(name):
    """Each call, as its arguments, its tool and the state that it meets."""
    if name == "numbers":
        values = [-1, 0, 1, "1.0", 1.5, 1.75, 2, 3, "x", [0, 3], [1, "x"], [1, 2]]
        pay, other = ([(TOOL_USE, {"v": 1}, tool)] for tool in ("pay", "other"))
        pasts = [[], pay, pay * 3, other * 2 + [(INPUT, "1")], [(TOOL_USE, {"v": "x"}, "pay")]]
        pasts.append([(TOOL_OUTPUT, {"v": [1, "x"]}, "find")])
        contexts, tools = [{}, {"c": 1}, {"c": 3}, {"c": "x"}], ["pay", "other"]
    else:
        values = ["n@a.test", "M <m@A.test>", "n@b.test", "n@a.test, m@w.a.test", "@a.test", "a.test", "x"]
        values += ["https://w.a.test/", "https://n@a.test", "http://b.test/a.test", "https://ba.test"]
        values += [["n@a.test", "n@b.test"], ["n@a.test", "x"], ["a.test", "b.test"]]
        pasts = [[], [(INPUT, "n@b.test at b.test")], [(TOOL_OUTPUT, {"v": ["n@a.test", "a.test"]}, "find")]]
        contexts, tools = [{}, {"c": "N@a.test"}, {"c": "b.test"}], ["pay"]
    states = [*(session(*each) for each in product(pasts, contexts)), session([], contexts[1], overflowed=True)]
    return list(product([{}, *({"v": value} for value in values)], tools, states))


def outcomes(config, name):
    program = compile_policy(config)
    return [run(program, Content(TOOL_USE, call, tool), state.copy()) for call, tool, state in world(name)]


def strengths(config, name):
    return [outcome.verdict.enforces and outcome.verdict.strength for outcome in outcomes(config, name)]


def in_each_world(build):
    return st.one_of(
        st.tuples(st.just(name), build(conditions(terms))) for name, terms in (("numbers", _numbers), ("names", _names))
    )


def rules(whens, most):
    rule = st.fixed_dictionaries({"when": whens, "on_fail": one_of("block", "block", "ask")})
    return st.lists(rule, min_size=1, max_size=most)


def decide(config, witness):
    """Takes the steps as a host would."""
    live = Guard(compile_policy(config)).session(context=witness.context)
    for step in (each for each in witness.earlier for _ in range(each.times)):
        if step.stage == "tool_use":
            assert not live.tool_use_sync(step.tool_name, json.loads(step.text), approved=step.approved).blocked
        elif step.stage == "input":
            live.input_sync(step.text)
        else:
            live.tool_output_sync(step.tool_name, step.text)
    return live.tool_use_sync(witness.tool_name, json.loads(witness.text or "{}"))


@settings(max_examples=settings().max_examples // 2)
@given(in_each_world(lambda whens: st.tuples(whens, whens)))
def test_a_condition_that_is_proved_to_follow_from_another_does(case):
    name, whens = case
    formulas = [applies(parse_condition(when).tree) for when in whens]
    found = set(zip(*(map(bool, strengths(policy({"when": when}), name)) for when in whens), strict=True))
    for answers in found:
        both = AllOf(tuple(each if answer else Negation(each) for each, answer in zip(formulas, answers, strict=True)))
        assert can_hold(both, Fuel(10**7))


@settings(max_examples=settings().max_examples // 4)
@given(in_each_world(lambda whens: st.tuples(rules(whens, 2), rules(whens, 1))), st.booleans())
def test_no_relation_is_refuted(case, extend):
    name, (old, new) = case
    old, new = policy(*old), policy(*old[1:] if extend else (), *new)
    [difference] = [
        each for each in compare(*(Side(compile_policy(c)) for c in (old, new))) if each.stage == "tool_use"
    ]
    pairs = list(zip(strengths(old, name), strengths(new, name), strict=True))
    if difference.relation in ("same", "stricter"):
        assert all(before <= after for before, after in pairs)
    if difference.relation in ("same", "looser"):
        assert all(before >= after for before, after in pairs)
    for witness, sides in ((difference.only_old, (old, new)), (difference.only_new, (new, old))):
        if witness:
            first, second = (VERDICTS[decide(side, witness).verdict] for side in sides)
            assert not first.passes and first.strength > second.strength


@settings(max_examples=settings().max_examples // 2)
@given(in_each_world(lambda whens: rules(whens | st.builds("{} and {}".format, whens, whens), 3)))
def test_no_finding_is_refuted(case):
    name, written = case
    config = policy(*(rule | {"id": str(at)} for at, rule in enumerate(written)))
    for claim in validate_sources([config]).diagnostics:
        at = int(claim.rule_id)
        if claim.code == "shadowed":
            assert strengths(policy(*written[:at]), name) == strengths(policy(*written[: at + 1]), name)
        elif claim.code == "never-matches":
            for (call, _, _), outcome in zip(world(name), outcomes(policy(written[at]), name), strict=True):
                is_odd = outcome.errors or isinstance(call.get("v"), list)
                assert not outcome.hits or (claim.message.startswith("no single value") and is_odd)


@settings(max_examples=settings().max_examples // 2)
@given(in_each_world(lambda whens: whens))
def test_every_witness_fires(case):
    config = policy({"when": case[1]})
    if witness := check_witness(compile_policy(config), 0):
        assert decide(config, witness).blocked


_ends = one_of("x", "y", "n", Decimal(0), Decimal(1), Decimal("1.5"))


@given(st.lists(st.tuples(_ends, _ends, st.booleans()), max_size=5), st.sets(one_of("x", "n")))
def test_numbers_are_found_or_there_are_none(pairs, not_one):
    def fits(numbers):
        ends = [(numbers.get(low, low), numbers.get(high, high), strictly) for low, high, strictly in pairs]
        return (
            numbers["n"] % 1 == 0
            and all(numbers[name] != 1 for name in not_one)
            and all(low < high if strictly else low <= high for low, high, strictly in ends)
        )

    order = Order("xyn", Fuel(10**6))
    order.whole.add("n")
    for name in not_one:
        order.excluded[name].add(Decimal(1))
    for pair in pairs:
        order.require(*pair)
    grid = [step / 4 for step in range(-3, 10)]
    tried = (dict(zip("xyn", each, strict=True)) for each in product(grid, grid, range(-1, 4)))
    assert fits(order.numbers()) if order.is_possible() else not any(map(fits, tried))
