"""The one check of each kind of argument that users give."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from causalfair.errors import CausalFairError, listing, suggestion


def check_count(name: str, value: Any, least: int = 1) -> int:
    check_number(name, value, least, whole=True)
    return int(value)


def check_number(name: str, value: Any, least: float, most: float = math.inf, *, whole: bool = False) -> None:
    kind: Any = Integral if whole else Real
    if isinstance(value, bool) or not isinstance(value, kind) or not least <= value <= most:
        wanted = "a whole number" if whole else "a number"
        span = f" from {least:,.10g} to {most:,.10g}" if most < math.inf else f", {least:,.10g} or more"
        raise CausalFairError(f"{name} must be {wanted}{span}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        nearest = suggestion(str(value), [choice for choice in choices if isinstance(choice, str)])
        raise CausalFairError(f"{name} cannot be {value!r}.{nearest} Choose from {listing(choices)}.")


def check_seed(seed: Any) -> int:
    return check_count("seed", seed, least=0)


def check_random_state(seed: Any) -> int:
    """A seed that scikit-learn's estimators take too."""
    if check_count("random_state", seed, least=0) >= 2**32:
        raise CausalFairError(f"random_state must be below 2**32; got {seed!r}.")
    return int(seed)


def random_source(random_state: Any) -> np.random.RandomState:
    """scikit-learn's ``random_state``, except that None leaves NumPy's global generator alone."""
    if random_state is None:
        return np.random.RandomState()
    if isinstance(random_state, np.random.RandomState):
        return random_state
    return np.random.RandomState(check_random_state(random_state))
