"""Sizes past which input is refused, each well above real use."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from causalfair.errors import LimitError

Given = ParamSpec("Given")
Answer = TypeVar("Answer")

MAX_NODES = 1_000
MAX_PATHS = 10_000
MAX_LEVELS = 100_000
MAX_ROWS = 50_000_000
MAX_VALUES = 400_000_000  # Rows times columns.
MAX_DISTINCT_ROWS = 5_000_000  # Gathered from a distributed frame, or drawn in a study.
MAX_TOTAL_COUNT = 2**53  # Counts are summed as floats, which are exact up to here.
SAMPLED_ROWS = 500_000
MAX_TABLE_CELLS = 50_000_000
MAX_POOLED_CELLS = 20_000
MAX_GRAPH_TESTS = 5_000
MAX_DRAWS = 1_000_000
MAX_GROUPS = 500
MAX_TEXT_FILE_BYTES = 2 * 1024**3


def refuse_past(limit: int, size: int, what: str, remedy: str) -> None:
    if size > limit:
        raise LimitError(f"{size:,} {what} are past the limit of {limit:,}. {remedy}")


def most_rows(columns: int) -> int:
    """The rows of so many columns that may be held in memory."""
    return min(MAX_ROWS, MAX_VALUES // max(columns, 1))


def within_memory(function: Callable[Given, Answer]) -> Callable[Given, Answer]:
    """A decorator that raises ``LimitError`` where the machine runs out of memory below the limits."""

    @wraps(function)
    def guarded(*arguments: Given.args, **options: Given.kwargs) -> Answer:
        try:
            return function(*arguments, **options)
        except MemoryError:
            pass
        except RuntimeError as error:  # JAX's allocations fail so, and so does that of a thread's stack.
            if "RESOURCE_EXHAUSTED" not in str(error) and str(error) != "can't start new thread":
                raise
        # Raised out here, the error does not keep the failed call's arrays alive.
        raise LimitError("There is not enough memory. Name fewer columns, or use fewer rows.")

    return guarded
