"""Checks on the counts and seeds that models are given."""

from typing import Any

import numpy as np

from causalfair.errors import CausalFairError


def check_count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise CausalFairError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    return int(value)


def check_seed(seed: Any) -> int:
    return check_count("seed", seed, least=0)
