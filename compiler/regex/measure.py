"""Facts about a pattern's tree."""

from collections.abc import Iterator

from .tree import Alt, Chars, Concat, Look, Node, Repeat


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Repeat):
        yield from walk(node.item)
    elif isinstance(node, Concat | Alt):
        for item in node.items:
            yield from walk(item)


def size(node: Node) -> int:
    """Characters, classes and assertions, once counted repeats are written out."""
    if isinstance(node, Repeat):
        return size(node.item) * max(node.least, node.most or 1)
    if isinstance(node, Concat | Alt):
        return max(sum(map(size, node.items)), 1)
    return 1


def longest(node: Node) -> int | None:
    """The most characters in a match, or None if there is no most."""
    if isinstance(node, Chars | Look):
        return int(isinstance(node, Chars))
    if isinstance(node, Repeat):
        each = longest(node.item)
        if each == 0 or node.most == 0:
            return 0
        return None if each is None or node.most is None else each * node.most
    lengths = [length for item in node.items if (length := longest(item)) is not None]
    if len(lengths) < len(node.items):
        return None
    return sum(lengths) if isinstance(node, Concat) else max(lengths, default=0)


def nullable(node: Node, passable: tuple[Look, ...] | None = None) -> bool:
    """Whether a match can be empty: by way of any assertion, or of the `passable` ones alone."""
    if isinstance(node, Chars):
        return False
    if isinstance(node, Look):
        return passable is None or node in passable
    if isinstance(node, Repeat):
        return node.least == 0 or nullable(node.item, passable)
    return (all if isinstance(node, Concat) else any)(nullable(item, passable) for item in node.items)


def prefers_an_empty_round(node: Node) -> bool:
    """Whether some endless repeat may try an empty round before a longer one, as `(?:a*?)+` does."""
    return any(
        isinstance(part, Look)
        or (isinstance(part, Repeat) and not part.greedy)
        or (isinstance(part, Alt) and any(map(nullable, part.items[:-1])))
        for loop in walk(node)
        if isinstance(loop, Repeat) and loop.most is None and nullable(loop.item)
        for part in walk(loop.item)
    )
