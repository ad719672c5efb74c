"""Every question about patterns comes down to one: is there a text that matches all of these and none of those?
`find_text` answers it by walking the patterns' automata together.
"""

from __future__ import annotations

import string
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product

from ..regex.assertions import ASCII_WORD_RANGES, WORD_EDGES
from ..regex.charsets import ANY, contains
from ..regex.properties import word
from ..regex.tree import Alt, Chars, Concat, Edge, Look, Node, Ranges, Repeat

# The order in which characters are tried, so that an example is easy to read and to paste.
READABLE = string.ascii_lowercase + string.digits + string.ascii_uppercase + " -_.:=/,@+;#%~^&*?!|()[]{}<>$'`\"\\\n\t"

# All that an assertion can ask of the character on one side.
NOTHING, LF, CR, ASCII_WORD, WIDE_WORD, OTHER = range(6)
ACCEPT, START = 0, 1
_ANYTHING = Chars(ANY)


class OutOfSteps(Exception):
    """The question stays open."""


class Fuel:
    """Counts steps, not time, so that every machine makes the same claims."""

    def __init__(self, steps: int, whole: Fuel | None = None) -> None:
        self._left = steps
        self._whole = whole

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._whole is not None:
            self._whole.spend(steps)
        if self._left < 0:
            raise OutOfSteps


@lru_cache(maxsize=1024)
def kind_of(char: str) -> int:
    if char.isascii():
        return {"\n": LF, "\r": CR}.get(char, ASCII_WORD if char.isalnum() or char == "_" else OTHER)
    return WIDE_WORD if contains(word(), ord(char)) else OTHER


def _passes(look: Look, before: int, after: int) -> bool:
    words = (ASCII_WORD,) if look.ascii else (ASCII_WORD, WIDE_WORD)
    left, right = before in words, after in words
    match look.edge:
        case Edge.TEXT_START:
            return before == NOTHING
        case Edge.TEXT_END:
            return after == NOTHING
        case Edge.LINE_START:
            return before in (NOTHING, LF)
        case Edge.LINE_END:
            return after in (NOTHING, LF)
        case Edge.CRLF_LINE_START:
            return before in (NOTHING, LF) or (before == CR and after != LF)
        case Edge.CRLF_LINE_END:
            return after in (NOTHING, CR) or (after == LF and before != CR)
        case Edge.WORD:
            return left != right
        case Edge.NOT_WORD:
            return left == right
        case Edge.WORD_START:
            return right and not left
        case Edge.WORD_END:
            return left and not right
        case Edge.WORD_START_HALF:
            return not left
        case Edge.WORD_END_HALF:
            return not right


class Automaton:
    """Accepts the texts in which the tree matches somewhere. A state takes a character, asserts, or only forks."""

    def __init__(self, tree: Node, fuel: Fuel) -> None:
        self._budget = fuel
        self.labels: list[Chars | Look | None] = [_ANYTHING, None]
        self.targets: list[tuple[int, ...]] = [(ACCEPT,), ()]
        self.skip = self._add(_ANYTHING, START)
        self.first = self._build(tree, ACCEPT)
        self.targets[START] = (self.first, self.skip)
        self.looks = {label for label in self.labels if isinstance(label, Look)}
        self._ready: dict[tuple[int, int, int], list[tuple[int, Chars, int]]] = {}

    def _add(self, label: Chars | Look | None, *targets: int) -> int:
        self.labels.append(label)
        self.targets.append(targets)
        return len(self.labels) - 1

    def _build(self, node: Node, then: int) -> int:
        self._budget.spend()
        if isinstance(node, Chars | Look):
            return self._add(node, then)
        if isinstance(node, Alt):
            return self._add(None, *(self._build(item, then) for item in node.items))
        if isinstance(node, Concat):
            for item in reversed(node.items):
                then = self._build(item, then)
            return then
        state, order = then, 1 if node.greedy else -1
        if node.most is None:
            state = self._add(None)
            self.targets[state] = (self._build(node.item, state), then)[::order]
        else:
            for _ in range(node.most - node.least):
                state = self._add(None, *(self._build(node.item, state), then)[::order])
        for _ in range(node.least):
            state = self._build(node.item, state)
        return state

    def ready(self, state: int, before: int, after: int) -> list[tuple[int, Chars, int]]:
        """The states that can take the next character, the preferred first, each with its class and successor."""
        key = (state, before, after) if self.looks else (state, OTHER, OTHER)
        if (found := self._ready.get(key)) is None:
            found, seen, stack = [], set(), [state]
            while stack:
                if (at := stack.pop()) not in seen:
                    seen.add(at)
                    if isinstance(label := self.labels[at], Chars):
                        found.append((at, label, self.targets[at][0]))
                    elif label is None or _passes(label, before, after):
                        stack += reversed(self.targets[at])
            self._budget.spend(len(seen))
            self._ready[key] = found
        return found

    def ends(self, state: int, before: int) -> bool:
        return any(at == ACCEPT for at, _, _ in self.ready(state, before, NOTHING))

    def accepts(self, text: str) -> bool:
        states, before = {START}, NOTHING
        for char in text:
            self._budget.spend(len(states))
            kind, point = kind_of(char), ord(char)
            moves = [move for state in states for move in self.ready(state, before, kind)]
            states, before = {then for _, chars, then in moves if contains(chars.ranges, point)}, kind
            if ACCEPT in states:
                return True
        return any(self.ends(state, before) for state in states)


class Symbols:
    """One character for each set that the automata cannot tell apart. `members` has the indexes in each class."""

    def __init__(self, automata: Sequence[Automaton], fuel: Fuel, also: Sequence[Ranges] = ()) -> None:
        classes = list(dict.fromkeys(label for each in automata for label in each.labels if isinstance(label, Chars)))
        edges = {look.edge for each in automata for look in each.looks} - {Edge.TEXT_START, Edge.TEXT_END}
        sets = [*(chars.ranges for chars in classes), *also]
        if edges:
            sets += [((10, 10),), ((13, 13),), ASCII_WORD_RANGES, word() if edges & {*WORD_EDGES} else ()]
        changes: dict[int, int] = {}
        for bit, ranges in enumerate(sets):
            fuel.spend(1 + len(ranges) // 2)
            for low, high in ranges:
                changes[low] = changes.get(low, 0) ^ 1 << bit
                changes[high + 1] = changes.get(high + 1, 0) ^ 1 << bit
        points, masks = sorted(changes), [0]
        for point in points:
            masks.append(masks[-1] ^ changes[point])
        chosen: dict[int, str] = {}
        for char in (*READABLE, "é", *sorted(map(chr, points[:-1]), key=lambda char: not char.isprintable())):
            chosen.setdefault(masks[bisect_right(points, ord(char))], char)
        chosen.pop(0, None)  # the surrogates
        fuel.spend(len(chosen) * len(classes) // 8)
        self.characters = list(chosen.values())
        self.kinds = [kind_of(char) if edges else OTHER for char in self.characters]
        self.members = {
            chars: frozenset(index for index, mask in enumerate(chosen) if mask >> bit & 1)
            for bit, chars in enumerate(classes)
        }


def without_optional_ends(node: Node, last: bool | None = None) -> Node:
    """A smaller tree that is found in exactly the same texts."""
    if last is None:
        return without_optional_ends(without_optional_ends(node, False), True)
    if isinstance(node, Repeat):
        return Repeat(node.item, node.least, node.least) if node.least else Concat(())
    if isinstance(node, Alt):
        return Alt(tuple(without_optional_ends(item, last) for item in node.items))
    if not isinstance(node, Concat):
        return node
    items = list(node.items if last else reversed(node.items))
    while items:
        if (end := without_optional_ends(items.pop(), last)) != Concat(()):
            items.append(end)
            break
    return Concat(tuple(items if last else reversed(items)))


_State = tuple[int, tuple[int, ...], frozenset[int]]


def find_text(matching: Sequence[Node], avoiding: Sequence[Node], fuel: Fuel) -> str | None:
    """A short text in which all of `matching` match and none of `avoiding` does. None proves that there is none.

    One path is followed through each wanted tree, and all paths through the unwanted ones. Of two states that differ
    only in the second, one whose set holds the other's can find nothing new, which keeps most searches small.
    """
    wanted = [Automaton(without_optional_ends(tree), fuel) for tree in matching]
    unwanted = Automaton(without_optional_ends(Alt(tuple(avoiding))), fuel)
    alphabet = Symbols([*wanted, unwanted], fuel)
    members = alphabet.members
    by_kind = {kind: frozenset(i for i, k in enumerate(alphabet.kinds) if k == kind) for kind in set(alphabet.kinds)}

    def successors(before: int, own: tuple[int, ...], others: frozenset[int]) -> Iterator[tuple[int, _State]]:
        for kind, symbols in by_kind.items():
            rivals = [(members[c], then) for state in others for _, c, then in unwanted.ready(state, before, kind)]
            fuel.spend(len(others))
            for moves in product(*(each.ready(state, before, kind) for each, state in zip(wanted, own, strict=True))):
                possible = symbols.intersection(*(members[chars] for _, chars, _ in moves))
                fuel.spend(1 + len(possible) * (1 + len(rivals) // 4))
                following = tuple(then for _, _, then in moves)
                for symbol in possible:
                    if ACCEPT not in (reached := frozenset([then for taken, then in rivals if symbol in taken])):
                        yield symbol, (kind, following, reached)

    start: _State = (NOTHING, (START,) * len(wanted), frozenset([START]))
    smallest = {start[:2]: [start[2]]}
    queue = deque([(start, "")])
    while queue:
        (before, own, others), text = queue.popleft()
        if others not in smallest[before, own]:
            continue
        if all(each.ends(state, before) for each, state in zip(wanted, own, strict=True)) and not any(
            unwanted.ends(state, before) for state in others
        ):
            return text
        for symbol, state in sorted(successors(before, own, others), key=lambda step: step[0]):
            known = smallest.setdefault(state[:2], [])
            fuel.spend(1 + len(known) // 4)
            if not any(map(state[2].issuperset, known)):
                known[:] = [*(each for each in known if not each > state[2]), state[2]]
                queue.append((state, text + alphabet.characters[symbol]))
    return None
