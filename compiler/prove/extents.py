"""How far a match reaches: over how many words, and whether into another match."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from itertools import combinations
from typing import TypeVar

from ..regex import measure
from ..regex.charsets import contains, intersect
from ..regex.parser import parse
from ..regex.properties import word
from ..regex.tree import Alt, Chars, Node, Ranges, Repeat
from .automata import ACCEPT, NOTHING, OTHER, START, Automaton, Fuel, Symbols

_Place = tuple[int, int]
_T = TypeVar("_T", bound=Hashable)


@cache
def _spaces() -> Ranges:
    return next(node.ranges for node in measure.walk(parse(r"\s")) if isinstance(node, Chars))


def _reach(starts: Iterable[_T], following: Callable[[_T], Iterable[_T]], fuel: Fuel) -> set[_T]:
    seen = set(stack := list(starts))
    while stack:
        for place in following(stack.pop()):
            fuel.spend()
            if place not in seen:
                seen.add(place)
                stack.append(place)
    return seen


def _takes(node: Node, ranges: Ranges) -> bool:
    return any(isinstance(part, Chars) and intersect(part.ranges, ranges) for part in measure.walk(node))


def spans_any_number_of_words(tree: Node, fuel: Fuel) -> bool:
    """Whether some match can go round a loop that takes both white space and a word character."""
    loops = [node for node in measure.walk(tree) if isinstance(node, Repeat) and node.most is None]
    if not any(_takes(loop, _spaces()) and _takes(loop, word()) for loop in loops):
        return False
    automaton = Automaton(tree, fuel)
    alphabet = Symbols([automaton], fuel, [_spaces(), word()])
    roles = [(contains(_spaces(), ord(char)), contains(word(), ord(char))) for char in alphabet.characters]

    @cache
    def moves(place: _Place) -> set[tuple[_Place, bool, bool]]:
        fuel.spend(len(roles))
        return {
            ((then, kind), *roles[symbol])
            for symbol, kind in enumerate(alphabet.kinds)
            for _, chars, then in automaton.ready(*place, kind)
            if symbol in alphabet.members[chars]
        }

    def onwards(walk: tuple[_Place, bool]) -> Iterator[tuple[_Place, bool]]:
        return ((then, walk[1] or is_word) for then, _, is_word in moves(walk[0]))

    for place in sorted(_reach([(START, NOTHING)], lambda at: (then for then, _, _ in moves(at)), fuel)):
        for then, is_space, _ in sorted(moves(place)) if place[0] not in (START, ACCEPT) else ():
            later = _reach([(then, False)], onwards, fuel) if is_space else set()
            if (place, True) in later and any(automaton.ends(*at) for at, _ in sorted(later)):
                return True
    return False


def separate_branches(tree: Node, fuel: Fuel) -> tuple[Node, ...]:
    """Trees that together find the same spans: the alternatives if no two can overlap, else the tree itself."""
    if not isinstance(tree, Alt) or measure.nullable(tree):
        return (tree,)
    automata = [Automaton(item, fuel) for item in tree.items]
    for one, other in combinations(automata, 2):
        if one.looks or other.looks or _starts_inside(one, other, fuel) or _starts_inside(other, one, fuel):
            return (tree,)
    return tree.items


def _starts_inside(outer: Automaton, inner: Automaton, fuel: Fuel) -> bool:
    def together(pair: _Place) -> Iterator[_Place]:
        for at, chars, then in outer.ready(pair[0], OTHER, OTHER):
            for inner_at, inner_chars, inner_then in inner.ready(pair[1], OTHER, OTHER):
                fuel.spend(1 + (len(chars.ranges) + len(inner_chars.ranges)) // 4)
                if ACCEPT not in (at, inner_at) and intersect(chars.ranges, inner_chars.ranges):
                    yield then, inner_then

    starts = [pair for state in range(outer.skip + 1, len(outer.labels)) for pair in together((state, inner.first))]
    return any(outer.ends(a, OTHER) or inner.ends(b, OTHER) for a, b in sorted(_reach(starts, together, fuel)))
