"""Terms that a search finds, kept as functions so that they can be worked out on any rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from causalfair.data.columns import Floats
from causalfair.learners.basis import Basis
from causalfair.learners.design import Design
from causalfair.learners.ranks import Terms

Cut: TypeAlias = tuple[int, int, bool]  # feature, last bin of the lower side, whether the upper side is meant
Recipe: TypeAlias = Callable[["Expansion"], Any]


@dataclass(frozen=True, eq=False)
class Term:
    """``cost`` is the gain in deviance that it must bring. ``features`` is None if it depends on them all."""

    values: Recipe
    cost: float
    features: frozenset[str] | None
    cuts: tuple[Cut, ...] = ()
    rough: bool = False  # A step along an estimated index is misplaced in many rows, however plain it is.


class Expansion:
    """The design of a basis and some found terms, on the basis's rows, with room for ``spare`` more."""

    def __init__(self, basis: Basis, found: Sequence[Term] = (), spare: int = 0) -> None:
        self.basis, self.design = basis, Design.of(basis, len(found) + spare)
        self.found: list[Term] = []
        self._start = len(self.design.terms)
        self._shared: dict[Recipe, Any] = {}
        for term in found:
            self.add([term], term.values(self)[None])

    def add(self, terms: Sequence[Term], values: Terms) -> None:
        self.found += terms
        self.design = self.design.extended(values)

    def values(self, terms: Sequence[Term]) -> Terms:
        values = np.empty((len(terms), self.basis.rows), dtype=np.float32)
        for place, term in enumerate(terms):
            values[place] = term.values(self)
        self._shared.clear()
        return values

    def found_values(self, places: Any) -> Terms:
        return np.asarray(self.design.terms[self._start :][places])

    def shared(self, recipe: Recipe) -> Any:
        """What several terms are made from, worked out once."""
        if recipe not in self._shared:
            self._shared[recipe] = recipe(self)
        return self._shared[recipe]

    def combined(self, coefficients: Floats) -> Floats:
        """The scores (target, row) of an earlier fit, which knew only the leading terms."""
        design = self.design
        earlier = replace(design, terms=design.terms[: coefficients.shape[1] - design.levels.shape[0]])
        return earlier.combine(coefficients)
