"""Writes a tree in RE2's syntax."""

from collections.abc import Callable

from .tree import Alt, Chars, Concat, Look, Node, Repeat

# RE2 refuses a count, or a product of nested counts, above this.
_MOST_COUNT = 1000

Leaf = Callable[[Chars | Look], str]


def emit(node: Node, leaf: Leaf) -> str:
    """`leaf` writes a class or an assertion, in a form that can stand in a sequence."""
    return _emit(node, leaf)[0]


def _emit(node: Node, leaf: Leaf) -> tuple[str, int]:
    """The source, and the largest product of nested counts in it."""
    if isinstance(node, Chars | Look):
        return leaf(node), 1
    if isinstance(node, Concat | Alt):
        parts = [_emit(item, leaf) for item in node.items]
        sources = [source for source, _ in parts]
        source = "".join(sources) if isinstance(node, Concat) else f"(?:{'|'.join(sources)})"
        return source, max((product for _, product in parts), default=1)
    source, product = _emit(node.item, leaf)
    return _repeat(node, f"(?:{source})", product)


def _repeat(node: Repeat, item: str, product: int) -> tuple[str, int]:
    lazy = "" if node.greedy else "?"
    if node.most is None and node.least <= 1:
        return item + "*+"[node.least] + lazy, product
    count = max(node.least, node.most or 1)
    step = _MOST_COUNT // product
    if count <= step:
        return f"{item}{{{node.least},{'' if node.most is None else node.most}}}{lazy}", product * count
    whole, rest = divmod(node.least, step)
    source = f"{item}{{{step}}}" * whole + f"{item}{{{rest}}}"
    if node.most is None:
        source += f"{item}*{lazy}"
    elif isinstance(node.item, Chars):
        whole, rest = divmod(node.most - node.least, step)
        source += f"{item}{{0,{step}}}{lazy}" * whole + f"{item}{{0,{rest}}}{lazy}"
    else:
        # Only nesting keeps the order in which an item of varying length is tried.
        source += f"(?:{item}" * (node.most - node.least) + f")?{lazy}" * (node.most - node.least)
    return source, product * step
