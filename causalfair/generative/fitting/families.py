"""The families that a node can be fitted in: their names, and the laws that suit a column."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from causalfair.arguments import check_count
from causalfair.data.columns import Floats
from causalfair.data.interpretation import MOST_INTEGER_LEVELS
from causalfair.errors import DataError, GraphError, listing, suggestion
from causalfair.generative import laws
from causalfair.generative.laws import Beta, Inflated, Law, NegativeBinomial, Normal, Poisson, Rounded

_POSITIVE = (laws.TruncatedNormal(), laws.LogNormal(), laws.Gamma())
_COUNTS = (Poisson(), NegativeBinomial())
_LAWS: dict[str, Sequence[Law]] = {
    "normal": [Normal()],
    "positive": _POSITIVE,
    "lognormal": [laws.LogNormal()],
    "gamma": [laws.Gamma()],
    "count": _COUNTS,
    "poisson": [Poisson()],
    "negative-binomial": [NegativeBinomial()],
}
OF_NUMBERS = (*_LAWS, "zero-inflated", "bounded")
OF_LEVELS = ("ordinal", "categorical", "table", "logistic")
_OTHER_NAMES = {"gaussian": "normal", "skewed": "positive", "beta": "bounded", "log-normal": "lognormal"}
_OTHER_NAMES |= dict.fromkeys(("classes", "binary", "bernoulli"), "categorical")


@dataclass(frozen=True)
class Family:
    """A kind of mechanism to fit, with options. Without options, its name alone will do.

    Parameters
    ----------
    name : str
        ``"normal"``, ``"positive"``, ``"count"``, ``"zero-inflated"``, ``"bounded"``, ``"ordinal"`` or
        ``"categorical"``, within which the data choose the law; or one law: ``"lognormal"``, ``"gamma"``,
        ``"poisson"``, ``"negative-binomial"``, ``"table"`` or ``"logistic"``.
    levels : list or int, optional
        The node's values in their order or, for a hidden node, the number of its classes.
    bounds : pair of float, optional
        The ends of a bounded node. By default 0 and 1, 0 and 100, or just past the data's range.
    linear : bool
        Keep to each parent's linear effect, even if the data ask for curves or interactions.

    Examples
    --------
    >>> import causalfair as cf
    >>> mechanisms = {"gpa": cf.Family("bounded", bounds=(0, 4)), "kind": cf.Family("categorical", levels=3)}
    """

    name: str
    _: KW_ONLY
    levels: Any = None
    bounds: tuple[float, float] | None = None
    linear: bool = False

    def __post_init__(self) -> None:
        name = re.sub("[ _]", "-", str(self.name).strip().lower())
        vars(self)["name"] = name = _OTHER_NAMES.get(name, name)
        if name not in (known := (*OF_NUMBERS, *OF_LEVELS)):
            raise GraphError(
                f"{name!r} is not a family.{suggestion(name, known)} Choose from {listing(known, 20)}."
            )
        if isinstance(self.levels, int):
            vars(self)["levels"] = range(check_count("levels", self.levels, least=2))
        if self.levels is not None and name not in OF_LEVELS:
            raise GraphError(f"The family {name!r} is one of numbers, so it takes no levels.")
        if self.bounds is not None:
            ends = np.ravel(self.bounds)
            numbers = ends.dtype.kind in "iuf" and len(ends) == 2
            if name != "bounded" or not (numbers and 0 < ends[1] - ends[0] < math.inf):
                raise GraphError(
                    f"bounds are two rising numbers, for the family 'bounded'; got {self.bounds!r}."
                )


def named_laws(node: str, family: Family, y: Floats, mass: Floats) -> Sequence[Law]:
    found: Sequence[Law]
    if family.name == "bounded":
        low, high = family.bounds or _bounds(y, mass)
        refuse_values(node, y, (low <= y) & (y <= high), f"lies from {low:g} to {high:g}")
        found = [_with_ends(Beta((float(low), float(high))), y)]
    elif family.name == "zero-inflated":
        refuse_values(node, y, y >= 0, "is zero-inflated, so 0 or more")
        found = [Inflated(law) for law in (_POSITIVE if np.any(y % 1) else _COUNTS)]
    elif (found := _LAWS[family.name])[-1].family == "positive":
        refuse_values(node, y, y > 0, "is positive", " If some are zero, choose 'zero-inflated'.")
    elif found[0].family == "count":
        refuse_values(node, y, found[0].admits(y), "is a count, so a whole number from 0 up")
    if isinstance(law := found[0], Inflated) and np.isin(y, law.ends).all():
        raise DataError(
            f"Column {node!r} holds nothing but {listing(law.ends)}. Choose the family 'categorical'."
        )
    return found


def refuse_values(node: str, y: Floats, fine: Any, nature: str, remedy: str = "") -> None:
    if not np.all(fine):
        strays = np.unique(y[~np.asarray(fine)]).tolist()
        raise DataError(
            f"In the model {node!r} {nature}, but its column holds {listing(strays, 3)}, outside that "
            f"support. Mend those cells, or choose another family with mechanisms=.{remedy}"
        )


def default_laws(y: Floats, mass: Floats) -> tuple[list[Law], tuple[float, ...]]:
    """The laws to choose among, the simplest first, and the support that the column seems to have."""
    whole, low, high = not np.any(y % 1), float(y.min()), float(y.max())
    kept: Callable[[Law], Law] = Rounded if whole else lambda law: law
    if low < 0 or low == high or len(np.unique(y)) == 2:
        return [kept(Normal())], ()
    if high <= 1:
        return [Normal(), _with_ends(Beta(), y)], (0, 1)
    counts: list[Law] = (
        [*_COUNTS, *map(Inflated, _COUNTS if low == 0 else ())] if whole and high < 1e6 else []
    )
    if counts and low > 0 and mass[y == low].sum() > 1:
        counts.append(NegativeBinomial((low, math.inf)))
    if counts and (
        len(np.unique(y)) <= MOST_INTEGER_LEVELS or np.average(y[y > 0], weights=mass[y > 0]) < 10
    ):
        return counts, ()
    if high == 100 and mass[y == high].sum() > max(1, 0.005 * mass.sum()):
        return [_with_ends(kept(Beta((0.0, 100.0))), y)], ()
    bases = [*_POSITIVE, *[Beta((0.0, 100.0))] * (90 < high <= 100)]
    return [*counts, kept(Normal()), *(_with_ends(kept(base), y) for base in bases)], (0, math.inf)


def looks_counted(y: Floats, mass: Floats) -> bool:
    """Whether a few whole numbers trail off as counts do, where a scale would end in a pile."""
    values = np.unique(y)
    thin = mass[y == values[-1]].sum() <= max(0.02 * mass.sum(), 2)
    return bool(
        thin and values[0] >= 0 and len(values) > (3 if values[0] == 0 else 10) and not np.any(values % 1)
    )


def _with_ends(law: Law, y: Floats) -> Law:
    ends = tuple(end for end in law.support if (y == end).any())
    return Inflated(law, ends) if ends else law


def _bounds(y: Floats, mass: Floats) -> tuple[float, float]:
    low, high = float(y.min()), float(y.max())
    if low >= 0 and (high <= 1 or 50 < high <= 100):
        return 0.0, 1.0 if high <= 1 else 100.0
    # An end that several people share is taken for the true one.
    below, above = ((mass[y == end].sum() <= 1) * 0.02 * (high - low) for end in (low, high))
    return max(low - below, 0 if low >= 0 else -math.inf), high + above
