"""Finds numbers that meet some comparisons, or proves that there are none.

Every variable starts below all the limits, and is raised only as far as a comparison forces it. If it then stands
above a limit of its own, any other choice would too. "Just above 500" is kept exact, as 500 and one small step.
"""

from collections.abc import Hashable, Iterable, Mapping
from decimal import MAX_PREC, ROUND_FLOOR, Context, Decimal
from typing import Generic, TypeVar

from .automata import Fuel

EXACT = Context(prec=MAX_PREC)
_FINEST_STEP = 40  # in decimal places

_Name = TypeVar("_Name", bound=Hashable)
_Point = tuple[Decimal, int]  # a number, and how many small steps above it


class Order(Generic[_Name]):
    """Comparisons among variables and constants. Those in `whole` are integers, and `excluded` has values to avoid."""

    def __init__(self, variables: Iterable[_Name], fuel: Fuel) -> None:
        self.excluded: dict[_Name, set[Decimal]] = {variable: set() for variable in variables}
        self.whole: set[_Name] = set()
        self._pairs: list[tuple[_Name | Decimal, _Name | Decimal, bool]] = []
        self._fuel = fuel

    def require(self, low: _Name | Decimal, high: _Name | Decimal, strictly: bool = False) -> None:
        self._pairs.append((low, high, strictly))

    def is_possible(self) -> bool:
        return not self._has_strict_cycle() and self._least(self._floors()) is not None

    def numbers(self) -> dict[_Name, Decimal]:
        """For an order that is possible. They are as plain as can be: 1, or the next number past a limit."""
        floors = self._floors()
        for variable in floors:
            limits = [high for low, high, _ in self._pairs if low == variable and isinstance(high, Decimal)]
            plain = [Decimal(1), Decimal(0), EXACT.subtract(min(limits, default=Decimal(0)), 1)]
            if variable not in self.whole:
                floors[variable] = next((at for at in plain if self._least(floors | {variable: at})), floors[variable])
        points, numbers = self._least(floors) or {}, {}
        for places in range(_FINEST_STEP):
            numbers = {name: EXACT.fma(steps, Decimal(1).scaleb(-places), at) for name, (at, steps) in points.items()}
            if self._allows({name: (number, 0) for name, number in numbers.items()}):
                break
        return numbers

    def _floors(self) -> dict[_Name, Decimal]:
        constants = [end for pair in self._pairs for end in pair[:2] if isinstance(end, Decimal)]
        lowest = min([Decimal(0), *constants, *(each for values in self.excluded.values() for each in values)])
        return dict.fromkeys(self.excluded, EXACT.subtract(lowest, len(self.excluded) + 1))

    def _has_strict_cycle(self) -> bool:
        ranks: dict[_Name | Decimal, int] = dict.fromkeys(self.excluded, 0)
        pairs = [pair for pair in self._pairs if pair[0] in ranks and pair[1] in ranks]
        for _ in range(len(ranks) + 1):
            self._fuel.spend(len(pairs))
            before = dict(ranks)
            for low, high, strictly in pairs:
                ranks[high] = max(ranks[high], ranks[low] + strictly)
            if ranks == before:
                return False
        return True

    def _least(self, floors: Mapping[_Name, Decimal]) -> dict[_Name, _Point] | None:
        points = {variable: self._from(variable, (floor, 0)) for variable, floor in floors.items()}
        before = None
        while points != before:
            self._fuel.spend(1 + len(self._pairs))
            before = dict(points)
            for low, high, strictly in self._pairs:
                if not isinstance(high, Decimal):
                    at, steps = self._point(low, points)
                    points[high] = self._from(high, max(points[high], (at, steps + strictly)))
        return points if self._allows(points) else None

    def _from(self, variable: _Name, point: _Point) -> _Point:
        """The first point from here on that the variable can take."""
        at, steps = point
        if variable not in self.whole:
            return at, steps or int(at in self.excluded[variable])
        whole = at.to_integral_value(ROUND_FLOOR)
        while (whole, 0) < point or whole in self.excluded[variable]:
            whole = EXACT.add(whole, 1)
        return whole, 0

    def _point(self, end: _Name | Decimal, points: Mapping[_Name, _Point]) -> _Point:
        return (end, 0) if isinstance(end, Decimal) else points[end]

    def _allows(self, points: Mapping[_Name, _Point]) -> bool:
        ends = ((self._point(low, points), self._point(high, points), strictly) for low, high, strictly in self._pairs)
        return all(low < high or (low == high and not strictly) for low, high, strictly in ends) and not any(
            at in self.excluded[variable] for variable, (at, steps) in points.items() if not steps
        )


def spell_number(number: Decimal) -> str:
    number = number.normalize(EXACT)
    return f"{number:f}" if abs(number.adjusted()) < _FINEST_STEP else str(number)
