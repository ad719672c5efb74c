"""What the person sends, calls that wait for one, and what a session remembers."""

import json
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from otari_guardrails.compiler import compile_policy
from otari_guardrails.runtime import SessionRequiredError
from otari_guardrails.vm import limits, run
from otari_guardrails.vm.model import TOOL_USE
from otari_guardrails.vm.outcome import Answer
from otari_guardrails.vm.state import State
from otari_guardrails.vm.subjects import Content
from tests.support.policies import blocklist, guard_of, regex


def rule(when, tool="pay", **fields):
    return {"id": "rule", "stage": "tool_use", "type": "tool_pattern", "tools": [tool], "when": when, **fields}


def verdicts(session, *amounts, **options):
    return [session.tool_use_sync("pay", {"amount": amount}, **options).verdict for amount in amounts]


def test_input_is_redacted_or_blocked():
    guard = guard_of(regex(r"\d{16}", stage="input", on_fail="redact"), blocklist("quince", stage="input"))
    decision = guard.input_sync("card 4111111111111111")
    assert (decision.verdict, decision.text) == ("redact", "card [redacted]")
    refusal = anyio.run(guard.input, "a quince")
    assert refusal.blocked and "quince" not in refusal.text
    assert guard.output_sync("a quince").verdict == "allow"


def test_an_approval_lifts_asking_and_never_a_block():
    guard = guard_of(rule("args.amount > 500", on_fail="ask"), rule("args.amount > 5000", id="never"))
    assert verdicts(guard, 500, "9e2", 9000) == ["allow", "ask", "block"]
    assert verdicts(guard, 500, "9e2", 9000, approved=True) == ["allow", "allow", "block"]
    assert guard.tool_use_sync("pay", {"amount": 900}).blocked
    assert guard.tool_use_sync("pay", {"amount": 900}, approved=True).text == {"amount": 900}
    with pytest.raises(TypeError, match="True or False"):
        verdicts(guard, 900, approved="no")


def test_a_question_names_every_rule_that_the_yes_would_lift():
    first = rule("args.amount > 5", on_fail="ask", replacement="It is large.")
    text = guard_of(first, first | {"id": "odd", "replacement": "It is odd."}).tool_use_sync("pay", {"amount": 9}).text
    assert all(part in text for part in ("`rule`", "It is large.", "`odd`", "It is odd."))


def test_advisory_mode_only_logs_a_question_or_an_undecided_rule():
    guard = guard_of(rule("args.amount > 500", on_fail="ask"), mode="advisory")
    assert verdicts(guard, 900, "lots") == ["allow", "allow"]


def test_a_comparison_is_exact():
    guard = guard_of(rule("args.amount > 9007199254740992"))
    assert verdicts(guard, 2**53, 2**53 + 1, "9007199254740992.0000000001") == ["allow", "block", "block"]
    assert verdicts(guard_of(rule('total("pay", args.amount) > 0.3')).session(), 0.1, 0.2, 0.1)[1:] == [
        "allow",
        "block",
    ]


def test_arguments_that_were_written_as_json_twice_are_read():
    guard = guard_of(rule("args.amount > 500"))
    decided = [guard.tool_use_sync("pay", json.dumps(json.dumps({"amount": each}))) for each in (5, 900)]
    assert [decision.verdict for decision in decided] == ["allow", "block"]


def test_an_undecided_rule_applies_and_its_event_says_how():
    events = []
    guard = guard_of(rule("args.amount > 500", on_fail="ask"), on_event=events.append)
    assert [error.kind for error in guard.tool_use_sync("pay", {"amount": "lots"}).errors] == ["undecided"]
    assert [(event.kind, event.action) for event in events] == [("hit", "ask"), ("error", "ask")]
    assert "lots" not in repr(events)


@pytest.mark.parametrize(("when", "blocked"), [("not", True), ("not any", False)])
def test_one_outsider_among_many(when, blocked):
    guard = guard_of(rule(f'{when} args.to is "*@example.com"'))
    assert guard.tool_use_sync("pay", {"to": ["x@evil.example", "a@example.com"]}).blocked == blocked


@pytest.mark.parametrize("listed", ["*.Bücher.example", "*.xn--bcher-kva.example"])
def test_both_spellings_of_a_host_are_one(listed):
    guard = guard_of(rule(f'host(args.amount) in ["{listed}"]'))
    urls = [f"https://www.{name}.example/" for name in ("bücher", "xn--bcher-kva", "bucher")]
    assert verdicts(guard, *urls) == ["block", "block", "allow"]


def test_only_calls_that_pass_count_and_nothing_is_taken_off():
    session = guard_of(rule('total("pay", args.amount) > 100', on_fail="ask")).session()
    assert verdicts(session, 60, 60, -60, 40, 1) == ["allow", "ask", "allow", "allow", "ask"]
    assert verdicts(session, 50, approved=True) == ["allow"]
    assert session.state["sums"] == {'total("pay", args.amount)': "150"}


@pytest.mark.parametrize("when", ['calls("pay") > 1', "args.amount in [input]", "args.amount > context.most"])
def test_a_term_that_needs_a_session_is_never_silently_false(when):
    with pytest.raises(SessionRequiredError):
        verdicts(guard_of(rule(when)), 1)


def test_what_a_session_must_learn_from_is_not_passed_without_one():
    guard = guard_of(rule('args.amount in [input, result("find").id]'))
    for unseen in (lambda: guard.input_sync("a"), lambda: guard.tool_output_sync("find", {"id": "a"})):
        with pytest.raises(SessionRequiredError):
            unseen()
    assert guard.tool_output_sync("other", "a").verdict == "allow"


def test_a_miss_is_undecided_after_content_that_could_not_be_read():
    guard = guard_of(rule('args.amount in [input, result("find").id]'))
    after_input, after_result = guard.session(), guard.session()
    after_input.input_sync("a".encode("utf-16"))
    after_result.tool_output_sync("find", {"id": "a", "more": iter([1])})
    for session in (after_input, after_result):
        assert [error.kind for error in session.tool_use_sync("pay", {"amount": "a"}).errors] == ["undecided"]


@pytest.mark.parametrize("arguments", ['```json\n{"amount": 900}\n```', '```\n{"amount": 900}', '[{"amount": 900}'])
def test_arguments_that_a_host_could_repair_are_unchecked(arguments):
    decision = guard_of(rule("args.amount > 500")).tool_use_sync("pay", arguments)
    assert decision.blocked and [error.kind for error in decision.errors] == ["unchecked"]


def test_context_is_never_a_glob_and_is_not_stored():
    guard = guard_of(rule("args.amount not in [context.usual]"))
    session = guard.session(context={"usual": "a*"})
    assert verdicts(session, "a*", "ab") == ["allow", "block"]
    assert verdicts(guard.session(session.state), "a*") == ["block"]
    with pytest.raises(TypeError, match="text or numbers"):
        guard.session(context={"usual": ["a"]})


@pytest.mark.parametrize(
    ("arguments", "result", "options", "is_known"),
    [
        ({}, [{"email": "A@x.example"}], {}, True),
        ({}, json.dumps({"email": "Ann <a@x.example>"}), {}, True),
        ({}, {"content": [{"type": "text", "text": '{"email": "a@x.example"}'}]}, {}, True),
        ({}, {"note": "a@x.example"}, {}, False),
        ({}, {"email": "write to a@x.example"}, {}, False),
        ({}, {"email": "a@x.example", "note": "blocked"}, {}, False),
        ({}, {"email": "a@x.example"}, {"failed": True}, False),
        ({}, {"structuredContent": {"email": "a@x.example"}, "content": [], "isError": True}, {}, False),
        ({"query": "who is a@x.example?"}, {"email": "a@x.example"}, {}, False),
    ],
)
def test_what_a_result_vouches_for(arguments, result, options, is_known):
    known = rule('address(args.amount) not in [result("find").email]')
    session = guard_of(known, blocklist("blocked", stage="tool_output")).session()
    session.tool_use_sync("find", arguments)
    session.tool_output_sync("find", result, **options)
    assert verdicts(session, "a@x.example") == ["allow" if is_known else "block"]


def test_a_redacted_value_is_not_known_and_no_value_is_stored():
    hide = [regex("secret", stage=stage, on_fail="redact") for stage in ("input", "tool_output")]
    session = guard_of(rule('args.amount not in [input, result("find").id]'), *hide).session()
    session.input_sync("plain secret")
    session.tool_output_sync("find", {"id": ["open", "secret"]})
    assert verdicts(session, "plain", "open", "secret") == ["allow", "allow", "block"]
    assert "plain" not in json.dumps(session.state)


def test_a_miss_is_undecided_once_values_have_been_dropped(monkeypatch):
    monkeypatch.setattr(limits, "REMEMBERED_VALUES", 64)
    session = guard_of(rule("args.amount in [input]"), rule('calls("pay") >= 2', id="twice")).session()
    assert verdicts(session, "other") == ["allow"]
    for number in range(100):
        session.input_sync(f"word{number}")
    assert len(session.state["sets"]["input"]) <= 64 and session.state["sums"] == {'calls("pay")': "1"}
    assert [error.kind for error in session.tool_use_sync("pay", {"amount": "other"}).errors] == ["undecided"]


def test_more_values_than_a_term_examines_are_unchecked():
    decision = guard_of(rule("args.amount > 5")).tool_use_sync("pay", {"amount": [1] * (limits.TERM_VALUES + 1)})
    assert decision.blocked and [error.kind for error in decision.errors] == ["unchecked"]


def test_parallel_calls_cannot_all_pass_a_limit():
    session = guard_of(rule('calls("pay") >= 3'), regex("zz+q", stage="tool_use")).session()
    with ThreadPoolExecutor(8) as pool:
        decided = list(pool.map(lambda _: verdicts(session, "z " * 200_000)[0], range(24)))
    assert decided.count("allow") == 3


@pytest.mark.parametrize(("end", "is_free"), [("pass", False), ("fail", True), (None, True)])
def test_a_call_holds_its_place_while_it_waits_for_a_judge(end, is_free):
    judge = {"stage": "tool_use", "type": "llm_judge", "prompt": "Is it safe?"}
    program, state = compile_policy({"checks": [rule('calls("pay") >= 1'), judge]}), State()

    def pay():
        return run(program, Content(TOOL_USE, {}, "pay"), state)

    waiting = pay()
    with ThreadPoolExecutor(1) as another_thread:
        assert waiting.requests and not another_thread.submit(pay).result(10).verdict.passes
    waiting.give_up() if end is None else waiting.resume({1: Answer(end)})
    assert pay().verdict.passes == is_free


def test_a_state_outlives_a_reload_which_says_what_it_drops(caplog):
    guard = guard_of(rule('calls("pay") >= 5 or total("pay", args.amount) > 50'))
    session = guard.session()
    verdicts(session, 1, 1)
    guard.reload({"checks": [blocklist("quince"), rule("calls('pay') >= 2", id="renamed")]})
    assert 'no longer uses what sessions remember of total("pay", args.amount)' in caplog.text
    assert verdicts(guard.session(session.state), 1) == ["block"]


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 3},
        {"version": 1},
        {"sums": None},
        {"sums": {'calls("pay")': "-1"}},
        {"sums": {'calls("pay")': "many"}},
        {"sets": {"input": "abc"}},
        {"counted": {"a": 0}},
        {"extra": 1},
    ],
)
def test_a_damaged_state_is_refused(damage):
    guard = guard_of(rule('calls("pay") >= 1'))
    verdicts(session := guard.session(), 1)
    with pytest.raises(ValueError, match="state"):
        guard.session(session.state | damage)
    for part in session.state:
        with pytest.raises(ValueError, match="state"):
            guard.session({name: value for name, value in session.state.items() if name != part})


def test_only_what_is_new_takes_the_new_formats():
    old = guard_of(rule('not any args.a is "x" and not fired("rule")'))
    assert old.program.to_bytes().split()[1] == b"1"
    verdicts(session := old.session({"version": 1, "fired": []}), 1)
    assert session.state == {"version": 1, "fired": ["rule"]}
    for new in (rule('not args.a is "x"'), rule('tool is "pay"', on_fail="ask"), blocklist("a", stage="input")):
        assert guard_of(new).program.to_bytes().split()[1] == b"2"
