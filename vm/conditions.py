"""What each term of a check's `when` tests. `and`, `or` and `not` are only jumps, so they have no code here."""

from __future__ import annotations

from .errors import Unchecked
from .match.globs import name_matches
from .opcodes import IF_ARG, IF_FIRED, IF_TOOL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .program import Program, Term
    from .subjects import Content, State


def _tool(program: Program, term: Term, content: Content, state: State) -> bool:
    return content.tool_name is not None and name_matches(term.text, content.tool_name)


def _argument(program: Program, term: Term, content: Content, state: State) -> bool:
    views = content.views()
    if not views.has_fields() and views.text().lstrip().startswith("{"):
        # A host may repair them and run the call, so they must not count as missing.
        raise Unchecked("the arguments are not valid JSON, so a condition on them cannot be tested")
    if term.pattern is None:
        return any(name_matches(term.text, value) for value in views.values(term.path))
    return any(map(program.scanners.pattern(term.pattern).search, views.values(term.path)))


def _fired(program: Program, term: Term, content: Content, state: State) -> bool:
    return term.text in state.fired


TERMS = {IF_TOOL: _tool, IF_ARG: _argument, IF_FIRED: _fired}
