"""Rules with comparisons, lists and memory, beside the twelve patterns; and a long session beside a short one."""

import json
from functools import partial

from otari_guardrails.runtime import Guard, Session

from .timing import report, report_within, side_by_side
from .workloads import TOOL_CALL, TWELVE, guard_of

RULES = [
    ("refund", 'args.amount > 500 or total("refund", args.amount) > 1e12'),
    ("refund", 'calls("refund") >= 1e9'),
    ("refund", 'args.order not in [input, result("find_orders").id]'),
    ("send_email", 'address(args.to) not in [input, result("search_contacts").email, context.customer]'),
    ("send_email", 'domain(args.cc) not in ["acme.example"]'),
    ("fetch", 'host(args.url) not in ["acme.example", "*.acme.example"]'),
    ("fetch", 'calls("fetch") >= 1e9'),
    ("discount", "args.percent > context.most_percent"),
    ("close_account", "args.account not in [context.account]"),
    ("set_status", 'args.status not in ["open", "closed"]'),
]
CALLS = {
    "refund": {"order": "A-1", "amount": 40},
    "send_email": {"to": "ann@customer.example", "subject": "Your refund", "body": "It is on its way."},
    "fetch": {"url": "https://help.acme.example/refunds"},
    "bash": TOOL_CALL,
}


def session_after(steps: int, every_tool: bool = False) -> Session:
    rule = {"stage": "tool_use", "type": "tool_pattern"}
    checks = [rule | {"tools": ["*" if every_tool else tool], "when": when} for tool, when in RULES]
    session = Guard.load({"checks": checks}).session(context={"customer": "bo@customer.example"})
    for step in range(steps // 4):
        session.input_sync(f"Please refund order A-{step}, and tell ann{step}@customer.example once that is done.")
        session.tool_use_sync("search_contacts", {"name": f"Ann {step}"}, call_id=f"s{step}")
        session.tool_output_sync("search_contacts", [{"email": f"ann.{step}@customer.example"}])
        session.tool_use_sync("refund", {"order": f"A-{step}", "amount": 40}, call_id=f"r{step}")
    session.input_sync("Refund A-1 and write to ann@customer.example.")
    return session


def main() -> None:
    patterns = partial(guard_of(TWELVE, "tool_use").tool_use_sync, "bash", TOOL_CALL)
    short, long = session_after(100), session_after(10_000)
    for tool, arguments in CALLS.items():
        call = partial(short.tool_use_sync, tool, arguments)
        assert not call().hits and not long.tool_use_sync(tool, arguments).hits, "the call does not pass"
        report_within(f"Ten rules, a call of `{tool}`, against 12 patterns", *side_by_side(call, patterns), 4)
    call = partial(session_after(100, every_tool=True).tool_use_sync, "refund", CALLS["refund"])
    report_within("The refund, where all ten rules cover every tool", *side_by_side(call, patterns), 4)
    refunds = [partial(session.tool_use_sync, "refund", CALLS["refund"]) for session in (long, short)]
    report_within("A decision after 10,000 steps, against after 100", *side_by_side(*refunds), 1.3)
    size = len(json.dumps(long.state))
    report("The state after 10,000 steps, as JSON", f"{size / 1000:,.0f} KB", size < 1_000_000, "under 1 MB")
    plain = guard_of(TWELVE, "tool_use").session()
    in_session = partial(plain.tool_use_sync, "bash", TOOL_CALL)
    report_within("12 patterns in a session, against with none", *side_by_side(in_session, patterns), 1.05)
