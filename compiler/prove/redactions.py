"""Which characters a pattern replaces: the leftmost match, as the pattern prefers it, then on from that match's end.

The search guesses each match. A guess is right if nothing that would have come first ever matches, so those threads
are kept in a set that must never accept.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import product

from ..regex import measure
from ..regex.tree import Alt, Chars, Node, Repeat
from .automata import ACCEPT, NOTHING, START, Automaton, Fuel, Symbols, without_optional_ends

_BETWEEN = -1  # in place of a state, where no match is under way
_Thread = tuple[int, int]  # an automaton's number, and its state
_Move = tuple[int, Chars, int]
# The kind of the last character, each redaction's state, and whether a character has been let through.
_Place = tuple[int, tuple[int, ...], bool]


def has_plain_order(tree: Node) -> bool:
    """Engines differ on which match they prefer once a match, or a turn of a loop, can be empty."""
    repeats = (node for node in measure.walk(tree) if isinstance(node, Repeat) and node.most != 1)
    return not measure.nullable(tree) and not any(measure.nullable(node.item) for node in repeats)


def _choices(
    automaton: Automaton, state: int, before: int, after: int
) -> Iterator[tuple[Chars | None, int, list[_Move]]]:
    """The class that takes the next character, if any does; the next state; and the moves that must come to nothing."""
    moves = automaton.ready(automaton.first if state == _BETWEEN else state, before, after)
    if state == _BETWEEN:
        yield None, _BETWEEN, moves
    for rank, (at, chars, then) in enumerate(moves):
        if at == ACCEPT:
            for taken, following, failing in _choices(automaton, _BETWEEN, before, after):
                yield taken, following, moves[:rank] + failing
            return
        yield chars, then, moves[:rank]


def find_shown(own: Node, redacting: Sequence[Node], blocking: Sequence[Node], fuel: Fuel) -> str | None:
    """A short text that none of `blocking` matches, in which `own` replaces a character that none of `redacting` does.

    None proves that there is none. `own` and `redacting` must have a plain order.
    """
    hiding = [Automaton(tree, fuel) for tree in (own, *redacting)]
    automata = [*hiding, Automaton(without_optional_ends(Alt(tuple(blocking))), fuel)]
    alphabet = Symbols(automata, fuel)
    members = alphabet.members
    by_kind = {kind: frozenset(i for i, k in enumerate(alphabet.kinds) if k == kind) for kind in set(alphabet.kinds)}

    def successors(place: _Place, barred: frozenset[_Thread]) -> Iterator[tuple[int, _Place, frozenset[_Thread]]]:
        before, states, shown = place
        for kind, symbols in by_kind.items():
            fuel.spend(len(barred))
            carried = [(n, move) for n, state in barred for move in automata[n].ready(state, before, kind)]
            if any(move[0] == ACCEPT for _, move in carried):
                continue
            for choices in product(
                *(_choices(a, state, before, kind) for a, state in zip(hiding, states, strict=True))
            ):
                classes, following, failing = zip(*choices, strict=True)
                possible = symbols.intersection(*(members[chars] for chars in classes if chars is not None))
                moves = carried + [(n, move) for n, each in enumerate(failing) for move in each]
                fuel.spend(1 + (1 + len(possible)) * (1 + len(moves) // 4))
                alone = classes[0] is not None and all(chars is None for chars in classes[1:])
                for symbol in possible:
                    reached = frozenset([(n, then) for n, (_, chars, then) in moves if symbol in members[chars]])
                    if not any(state in (ACCEPT, following[n] if n < len(hiding) else None) for n, state in reached):
                        yield symbol, (kind, following, shown or alone), reached

    start: _Place = (NOTHING, (_BETWEEN,) * len(hiding), False)
    smallest = {start: [frozenset([(len(hiding), START)])]}
    queue = deque([(start, smallest[start][0], "")])
    while queue:
        place, barred, text = queue.popleft()
        before, states, shown = place
        if (
            shown
            and all(state == _BETWEEN or a.ends(state, before) for a, state in zip(hiding, states, strict=True))
            and not any(automata[n].ends(state, before) for n, state in barred)
        ):
            return text
        if barred not in smallest[place]:
            continue
        for symbol, then, reached in sorted(successors(place, barred), key=lambda step: step[0]):
            known = smallest.setdefault(then, [])
            fuel.spend(1 + len(known) // 4)
            if not any(map(reached.issuperset, known)):
                known[:] = [*(each for each in known if not each > reached), reached]
                queue.append((then, reached, text + alphabet.characters[symbol]))
    return None
