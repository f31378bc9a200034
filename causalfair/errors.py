"""The errors that a user can mend, and the wording that they share."""

import difflib
from collections.abc import Iterable


class CausalFairError(ValueError):
    """A problem with the input. The message names the cause and the remedy."""


class GraphError(CausalFairError):
    """The declared graph is inconsistent, or lacks what the call needs."""


class DataError(CausalFairError):
    """The data cannot be read, or do not fit the graph."""


class LimitError(CausalFairError):
    """The input is past a stated limit."""


class FitError(CausalFairError):
    """A model's fit did not converge, missed its target, or gives everyone the same decision."""


def listing(values: Iterable[object], most: int = 12) -> str:
    """Quote values for a message, cutting a long list short."""
    quoted = [repr(value) for value in values]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(wanted: str, available: Iterable[str]) -> str:
    """A sentence that offers the nearest name, or nothing when none is near."""
    by_folded = {name.casefold(): name for name in available}
    nearest = difflib.get_close_matches(wanted.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
