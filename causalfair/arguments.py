"""Checks on the counts and seeds that users give."""

from typing import Any

import numpy as np

from causalfair.errors import CausalFairError


def check_count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise CausalFairError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    return int(value)


def check_seed(seed: Any) -> int:
    return check_count("seed", seed, least=0)


def random_source(random_state: Any) -> np.random.RandomState:
    """scikit-learn's ``random_state``, except that None leaves NumPy's global generator alone."""
    if random_state is None:
        return np.random.RandomState()
    if isinstance(random_state, np.random.RandomState):
        return random_state
    if check_count("random_state", random_state, least=0) >= 2**32:
        raise CausalFairError(f"random_state must be below 2**32; got {random_state!r}.")
    return np.random.RandomState(random_state)
