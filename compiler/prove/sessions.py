"""A situation says that a count is 3, or that the person wrote an address. A reader needs the steps that lead there.

    total("refund", args.amount) is 1001      a call with 500, another with 500, and now one with 1

Other rules may refuse a step, and then it does not count. So several sessions are offered, for the VM to try.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import groupby, product

from msgspec import Struct

from ...vm import model
from ...vm.match.globs import name_matches
from ...vm.text.operands import number_in
from ..conditions import Operand, Path
from .orders import EXACT, spell_number
from .situations import Situation

_MOST_EARLIER_CALLS = 10_000
_PARTS = (0, 1, 2, 3, 4, 5, 10, 20, 50, 100, 1000)  # the earlier calls that share a total
_PLAIN_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}|-?(?:0|[1-9][0-9]{0,8})\.[0-9]{0,3}[1-9]")

Values = Sequence[tuple[Path, object]]
_Call = tuple[str, dict[Path, str]]  # a tool's name, and its amounts


class EarlierInput(Struct, frozen=True, omit_defaults=True):
    """An earlier input of the same session."""

    stage: str
    text: str | None
    tool_name: str | None = None
    times: int = 1
    approved: bool = False


History = tuple[EarlierInput, ...]


def _nested(values: Values) -> object:
    own: list[object] = [value for path, value in values if not path]
    if keys := dict.fromkeys(path[0] for path, _ in values if path):
        own.append({key: _nested([(path[1:], value) for path, value in values if path[:1] == (key,)]) for key in keys})
    return own[0] if len(own) == 1 else own or {}


def as_json(*values: tuple[Path, object]) -> str:
    return json.dumps(_nested(list(dict.fromkeys(values))), ensure_ascii=False, separators=(",", ":"))


def _arguments(values: Iterable[tuple[Path, str]], amounts: dict[Path, str]) -> Values:
    pairs = [*((path, text) for path, text in values if path not in amounts), *amounts.items()]
    return [(path, json.loads(text) if _PLAIN_NUMBER.fullmatch(text) else text) for path, text in pairs]


def sessions_for(situation: Situation) -> Iterator[tuple[Values, History]]:
    """This call's arguments and the steps before it, the shortest first."""
    told = tuple(dict.fromkeys(_telling(member, value) for member, value in situation.known))
    counts = {each: count or 0 for each, count in situation.sums.items() if each.source == model.CALLS.name}
    if sum(counts.values()) > _MOST_EARLIER_CALLS:
        return
    totals = {each: total for each, total in situation.sums.items() if each not in counts}
    seen = []
    # Where a glob has a `*`, the earlier calls may have to be of another tool than this one.
    favoured = [situation.tool, *([""] if any("*" in each.text for each in situation.sums) else [])]
    most = max([Decimal(5), *filter(None, totals.values())]) if totals else Decimal(0)
    # This call keeps the amount that it has, if it can. One that has none is given its share.
    has_amount = any(path == each.path for path, _ in situation.values for each in totals)
    for parts, shares, tool in product([n for n in _PARTS if n <= most], (not has_amount, has_amount), favoured):
        calls: list[_Call] = []
        for position, each in enumerate(ordered := sorted(counts, key=counts.__getitem__)):
            _add_calls(calls, tool, each, int(counts[each]), ordered[:position])
        own: dict[Path, str] = {}
        for each, total in totals.items():
            _add_calls(calls, tool, each, parts, [other for other in counts if other.text != each.text])
            _spread(calls, own if shares else None, situation, each, total)
        runs = [(*call, len(list(run))) for call, run in groupby(calls)]
        # An earlier call may need this one's arguments to be let through, or may need to do without them.
        for approved, values in product((False, True), ((), situation.values)):
            earlier = [
                EarlierInput(model.TOOL_USE.name, as_json(*_arguments(values, amounts)), name, times, approved)
                for name, amounts, times in runs
            ]
            if (session := (_arguments(situation.values, own), (*told, *earlier))) not in seen:
                seen.append(session)
                yield session


def _telling(member: Operand, value: str) -> EarlierInput:
    if member.source == model.FROM_INPUT.name:
        return EarlierInput(model.INPUT.name, value)
    text = as_json((member.path, value)) if member.path else value
    return EarlierInput(model.TOOL_OUTPUT.name, text, member.text.replace("*", "x"))


def _add_calls(calls: list[_Call], favoured: str, to: Operand, count: int, settled: list[Operand]) -> None:
    """Until so many fit its glob, if possible with a tool that the settled counts do not take in."""
    names = [favoured, to.text.replace("*", "x"), to.text.replace("*", "other")]
    tool = min(
        (name for name in names if name and name_matches(to.text, name)),
        key=lambda name: sum(name_matches(each.text, name) for each in settled),
        default="",
    )
    calls += [(tool, {}) for _ in range(count - sum(name_matches(to.text, name) for name, _ in calls))]


def _spread(
    calls: list[_Call], own: dict[Path, str] | None, situation: Situation, of: Operand, total: Decimal | None
) -> None:
    """Shares a total evenly among the earlier calls, and this one too if its amounts are given as `own`."""
    takers = [amounts for tool, amounts in calls if name_matches(of.text, tool)]
    held = [amounts[of.path] for amounts in takers if of.path in amounts]
    if name_matches(of.text, situation.tool):
        if own is None:
            held += [text for path, text in situation.values if path == of.path]
        else:
            takers.append(own)
    takers = [amounts for amounts in takers if of.path not in amounts]
    if total is None:
        for amounts in takers[:1]:
            amounts[of.path] = "unknown"
        return
    for text in held:
        total = EXACT.subtract(total, max(number_in(text) or Decimal(0), Decimal(0)))
    if takers and total > 0:
        each, rest = EXACT.divmod(total, len(takers))
        for position, amounts in enumerate(reversed(takers)):
            amounts[of.path] = spell_number(EXACT.add(each, min(max(rest - position, Decimal(0)), Decimal(1))))
