"""How a fit fails, and the checks on its settings."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from sklearn import exceptions

from causalfair.errors import CausalFairError, listing, suggestion


class FitError(CausalFairError):
    """The fit did not converge, missed its target, or gives everyone the same decision."""


class NotFittedError(CausalFairError, exceptions.NotFittedError):
    """The model is used before a fit has succeeded."""


def check_number(name: str, value: Any, least: float, most: float, *, whole: bool = False) -> None:
    kind = Integral if whole else Real
    if isinstance(value, bool) or not isinstance(value, kind) or not least <= float(value) <= most:
        wanted = "a whole number" if whole else "a number"
        raise CausalFairError(f"{name} must be {wanted} from {least:,.10g} to {most:,.10g}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        nearest = suggestion(str(value), [choice for choice in choices if isinstance(choice, str)])
        raise CausalFairError(f"{name} cannot be {value!r}.{nearest} Choose from {listing(choices)}.")


def check_seed(name: str, seed: Any) -> None:
    check_number(name, seed, 0, 2**32 - 1, whole=True)
