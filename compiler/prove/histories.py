"""Two policies may differ only after something has fired, as with `when fired("read-mail")`. This finds the earlier
inputs of a session that make a check fire on one side of a `diff`, and if possible not on the other.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice, product

from msgspec import Struct, structs

from ...vm.model import STAGES
from ...vm.program import Program
from .automata import Fuel
from .coverage import ProofGap
from .entries import OPAQUE, Needle, example
from .rules import ProofRule
from .sessions import EarlierInput, History
from .situations import satisfy
from .witnesses import RUN_STEPS, Witness, confirmed, session_before

_LONGEST_CHAIN = 3
_MOST_TRIED = 8


class Lead(Struct, frozen=True):
    """Where a check may fire while `rival` does not."""

    stage: str
    entry: Needle
    gap: ProofGap
    rival: str | None = None


class Histories:
    """A check is named `old:ID` or `new:ID`. Each history is run on the VM."""

    def __init__(
        self,
        programs: Mapping[str, Program],
        rules: Mapping[str, Sequence[ProofRule]],
        leads: Mapping[str, Sequence[Lead]],
    ) -> None:
        self._programs, self._rules, self._leads = programs, rules, leads
        self._known: dict[tuple[str, int], list[History]] = {}

    def firing(self, names: Collection[str], fuel: Fuel, depth: int = _LONGEST_CHAIN) -> Iterator[History]:
        """A few histories, each joined from one for every name."""
        for parts in islice(product(*(self._of(name, fuel, depth) for name in sorted(names))), _MOST_TRIED):
            yield tuple(dict.fromkeys(chain.from_iterable(parts)))

    def _of(self, name: str, fuel: Fuel, depth: int) -> list[History]:
        if (name, depth) not in self._known:
            leads = chain(self._leads.get(name, ())[:_MOST_TRIED], self._examples(name, fuel)) if depth else ()
            found = (self._follow(name, lead, fuel, depth) for lead in leads)
            self._known[name, depth] = list(dict.fromkeys(filter(None, found)))
        return self._known[name, depth]

    def _examples(self, name: str, fuel: Fuel) -> Iterator[Lead]:
        side, _, id = name.partition(":")
        for rule in (rule for rule in self._rules[side] if rule.id == id):
            for entry in rule.entries[:2]:
                situation, text = satisfy(rule.condition(entry), fuel), example(entry, fuel)
                if situation and text is not None:
                    gap = ProofGap(situation, rule.fields[0] if rule.fields else None, text)
                    yield Lead(self._programs[side].checks[rule.index].stage, entry, gap)

    def _follow(self, name: str, lead: Lead, fuel: Fuel, depth: int) -> History | None:
        def extended(before: History, witness: Witness) -> History:
            return (*before, *witness.earlier, EarlierInput(lead.stage, witness.text, witness.tool_name))

        def separates(before: History, witness: Witness) -> bool:
            fuel.spend(RUN_STEPS + witness.earlier_steps)
            history = extended(before, witness)
            return self._fires(name, history) and not (lead.rival and self._fires(lead.rival, history))

        gap = with_fired(lead.gap, ())
        for before in self.firing(lead.gap.situation.fired, fuel, depth - 1) if lead.entry.kind != OPAQUE else ():
            if witness := confirmed(
                lead.stage, lead.entry, gap, partial(separates, before), STAGES[lead.stage].is_call
            ):
                return extended(before, witness)
        return None

    def _fires(self, name: str, history: History) -> bool:
        side, _, id = name.partition(":")
        return id in session_before(self._programs[side], Witness(None, earlier=history))[0].fired


def with_fired(gap: ProofGap, ids: Collection[str]) -> ProofGap:
    return structs.replace(gap, situation=structs.replace(gap.situation, fired=frozenset(ids)))
