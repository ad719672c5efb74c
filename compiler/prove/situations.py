"""Finds a tool name, arguments and earlier hits under which a condition holds, or proves that there are none."""

from collections.abc import Mapping

from msgspec import Struct, structs

from ...vm.match.globs import name_matches
from ...vm.model import ARGS
from ..conditions import (
    Among,
    And,
    Compares,
    Condition,
    Fired,
    Fits,
    Matches,
    Not,
    Or,
    Path,
    Term,
    ToolIs,
    spell,
    terms_of,
)
from ..regex.compiled import compile_pattern
from ..regex.tree import Node
from .automata import Automaton, Fuel, find_text
from .entries import name_tree, sample

ALWAYS = And(())
_TextTerm = ToolIs | Fits | Matches


class Situation(Struct, frozen=True):
    """A path may hold several values, as a list does. Paths are taken to be independent, which can only allow more."""

    tool: str = "tool"
    values: tuple[tuple[Path, str], ...] = ()
    fired: frozenset[str] = frozenset()
    assumed: frozenset[Term] = frozenset()  # terms that are not looked into, and so may hold or not


def as_run(condition: Condition, negated: bool = False) -> Condition:
    """A value's term means something else under `not`, so there it becomes another term."""
    if isinstance(condition, Not):
        return Not(as_run(condition.item, not negated))
    if isinstance(condition, And | Or):
        return type(condition)(tuple(as_run(item, negated) for item in condition.items))
    if isinstance(condition, ToolIs | Fired):
        return condition
    opaque = Among(condition.value, spell(condition), (), negated)
    if isinstance(condition, Fits | Matches) and condition.value.source == ARGS.name:
        some = structs.replace(condition, any=False)
        return And((some, opaque)) if negated and not condition.any else some
    return opaque


def _tree(term: _TextTerm) -> Node:
    return compile_pattern(term.pattern).tree if isinstance(term, Matches) else name_tree(term.glob)


def _matches(term: _TextTerm, text: str, fuel: Fuel) -> bool:
    fuel.spend()
    if isinstance(term, Matches):
        return Automaton(_tree(term), fuel).accepts(text)
    return name_matches(term.glob, text)


def holds(condition: Condition, situation: Situation, fuel: Fuel) -> bool:
    match condition:
        case And(items):
            return all(holds(item, situation, fuel) for item in items)
        case Or(items):
            return any(holds(item, situation, fuel) for item in items)
        case Not(item):
            return not holds(item, situation, fuel)
        case Fired(check_id):
            return check_id in situation.fired
        case ToolIs():
            return _matches(condition, situation.tool, fuel)
        case Among() | Compares():
            return condition in situation.assumed
    return any(path == condition.value.path and _matches(condition, value, fuel) for path, value in situation.values)


def assuming(condition: Condition, known: Mapping[Term, bool], fuel: Fuel) -> Condition | bool:
    """What is left of the condition once these terms are settled."""
    fuel.spend()
    if isinstance(condition, Not):
        item = assuming(condition.item, known, fuel)
        return not item if isinstance(item, bool) else Not(item)
    if not isinstance(condition, And | Or):
        return known.get(condition, condition)
    decisive, left = isinstance(condition, Or), []
    for each in condition.items:
        if (item := assuming(each, known, fuel)) is decisive:
            return decisive
        if not isinstance(item, bool):
            left.append(item)
    return type(condition)(tuple(left)) if left else not decisive


def satisfy(condition: Condition, fuel: Fuel) -> Situation | None:
    """None proves that the condition can never hold."""
    stack: list[tuple[Condition, dict[Term, bool]]] = [(condition, {})]
    while stack:
        before, known = stack.pop()
        if (left := assuming(before, known, fuel)) is False or (situation := _realise(known, fuel)) is None:
            continue
        if isinstance(left, bool):
            return situation
        if forced := _forced(left, True):
            stack.append((left, known | forced))
        else:
            term = next(terms_of(left))
            stack += [(left, known | {term: False}), (left, known | {term: True})]
    return None


def _forced(condition: Condition, value: bool) -> dict[Term, bool]:
    """The terms that are settled if the condition is to have this value."""
    if isinstance(condition, Not):
        return _forced(condition.item, not value)
    if not isinstance(condition, And | Or):
        return {condition: value}
    if isinstance(condition, And) != value and len(condition.items) > 1:
        return {}
    return {term: settled for item in condition.items for term, settled in _forced(item, value).items()}


def _realise(known: Mapping[Term, bool], fuel: Fuel) -> Situation | None:
    fuel.spend(len(known))
    tools: dict[bool, list[_TextTerm]] = {True: [], False: []}
    arguments: dict[bool, list[Fits | Matches]] = {True: [], False: []}
    for term, value in known.items():
        if isinstance(term, ToolIs):
            tools[value].append(term)
        elif isinstance(term, Fits | Matches):
            arguments[value].append(term)
    if (tool := _text(tools[True], tools[False], fuel)) is None:
        return None
    values = []
    for wanted in arguments[True]:
        if (
            text := _text([wanted], [each for each in arguments[False] if each.value.path == wanted.value.path], fuel)
        ) is None:
            return None
        values.append((wanted.value.path, text))
    fired = frozenset(term.check_id for term, value in known.items() if value and isinstance(term, Fired))
    return Situation(tool, tuple(dict.fromkeys(values)), fired, frozenset(filter(known.get, known)))


def _text(wanted: list[_TextTerm], unwanted: list[_TextTerm], fuel: Fuel) -> str | None:
    guesses = [sample(_tree(term)) if isinstance(term, Matches) else term.glob.replace("*", "x") for term in wanted]
    for guess in filter(None, guesses or ["tool", "other"]):
        if all(_matches(term, guess, fuel) for term in wanted) and not any(
            _matches(term, guess, fuel) for term in unwanted
        ):
            return guess
    return find_text([_tree(term) for term in wanted], [_tree(term) for term in unwanted], fuel)
