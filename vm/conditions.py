"""What each term of a check's `when` tests. `and`, `or` and `not` are only jumps, so they have no code here.

A term is true, false or undecided, which is None. `args.amount > 500` is undecided on `"lots"`. The machine then takes
whichever branch makes the rule apply, and asks `holds_anyway` whether that mattered.
"""

from __future__ import annotations

import operator

from . import model
from . import opcodes as op
from .match.globs import name_matches
from .memory import added, digest, share_of
from .text.operands import addresses_in, comparable, host_in, number_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from .program import Program, Term
    from .state import State
    from .subjects import Content

    # None stands for a value that could not be read as what the term needs.
    Values = Sequence[str | None]

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


def _arguments(term: Term, content: Content, state: State) -> list[str]:
    return content.values(term.path)


def _addresses(term: Term, content: Content, state: State) -> Values:
    each: list[Values] = [addresses_in(text) or (None,) for text in content.values(term.path)]
    return [address for addresses in each for address in addresses]


def _domains(term: Term, content: Content, state: State) -> Values:
    return [address and address.rpartition("@")[2] for address in _addresses(term, content, state)]


def _hosts(term: Term, content: Content, state: State) -> Values:
    return [host_in(text) for text in content.values(term.path)]


def _context(term: Term, content: Content, state: State) -> Values:
    return [state.context.get(term.name)]


def _calls(term: Term, content: Content, state: State) -> Values:
    return [state.sums.get(term.fact.key, "0")]


def _total(term: Term, content: Content, state: State) -> Values:
    total = added(state.sums.get(term.fact.key, "0"), share_of(term.fact, content))
    return [None if total is None else str(total)]


_VALUES: dict[str, Callable[[Term, Content, State], Values]] = {
    model.ARGS.name: _arguments,
    model.ADDRESS.name: _addresses,
    model.DOMAIN.name: _domains,
    model.HOST.name: _hosts,
    model.CONTEXT.name: _context,
    model.CALLS.name: _calls,
    model.TOTAL.name: _total,
}


def _combined(answers: Iterable[bool | None], decisive: bool) -> bool | None:
    """`or` if `decisive` is true, and otherwise `and`."""
    result: bool | None = not decisive
    for answer in answers:
        if answer is decisive:
            return decisive
        if answer is None:
            result = None
    return result


def _over_values(test: Callable[[Program, Term, str, State], bool | None]) -> Callable[..., bool | None]:
    def term_holds(program: Program, term: Term, content: Content, state: State) -> bool | None:
        values = _VALUES[term.value](term, content, state)
        if len(values) == 1:
            return None if values[0] is None else test(program, term, values[0], state)
        answers = (None if value is None else test(program, term, value, state) for value in values)
        return bool(values) and _combined(answers, not term.every)

    return term_holds


def _is(program: Program, term: Term, value: str, state: State) -> bool:
    if term.pattern is not None:
        return program.scanners.pattern(term.pattern).search(value) is not None
    return name_matches(term.text.lower() if term.lowers else term.text, value)


def _compares(program: Program, term: Term, value: str, state: State) -> bool | None:
    kind, written = term.members[0]
    limit = state.context.get(written, "") if kind == model.CONTEXT.name else written
    left, right = number_in(value), number_in(limit)
    return None if left is None or right is None else _COMPARISONS[term.operator](left, right)


def _is_in(program: Program, term: Term, value: str, state: State) -> bool | None:
    found = _combined((_is_member(term, at, value, state) for at in range(len(term.members))), True)
    return None if found is None else found == (term.operator == "in")


def _is_member(term: Term, at: int, value: str, state: State) -> bool | None:
    member = term.members[at]
    if member[0] == model.GLOB.name:
        return name_matches(member[1].lower() if term.lowers else member[1], value)
    if member[0] == model.NUMBER.name:
        return number_in(value) == number_in(member[1])
    if member[0] == model.CONTEXT.name:
        if (known := state.context.get(member[1])) is None:
            return None
        return value == (known.lower() if term.lowers else known) or (
            number_in(known) is not None and comparable(value) == comparable(known)
        )
    key = term.member_facts[at].key
    return digest(comparable(value)) in state.sets.get(key, ()) or (None if key in state.overflowed else False)


def _tool(program: Program, term: Term, content: Content, state: State) -> bool:
    return content.tool_name is not None and name_matches(term.text, content.tool_name)


def _fired(program: Program, term: Term, content: Content, state: State) -> bool:
    return term.text in state.fired


TERMS: dict[int, Callable[[Program, Term, Content, State], bool | None]] = {
    op.IF_TOOL: _tool,
    op.IF_FIRED: _fired,
    op.IF_ARG: _over_values(_is),
    op.IF_IS: _over_values(_is),
    op.IF_COMPARE: _over_values(_compares),
    op.IF_IN: _over_values(_is_in),
}


def holds_anyway(program: Program, start: int, end: int, content: Content, state: State) -> bool:
    """Whether the condition between these addresses holds even with each undecided term taken the other way."""
    at = start
    while at < end:
        opcode, a, b = program.code[at]
        holds = opcode != op.JUMP and TERMS[opcode](program, program.terms[a], content, state)
        at = at + 1 if (program.terms[a].negated if holds is None else holds) else b
    return at == end
