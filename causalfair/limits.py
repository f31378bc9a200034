"""Sizes past which input is refused, each well above real use."""

from causalfair.errors import LimitError

MAX_NODES = 1_000
MAX_PATHS = 10_000
MAX_LEVELS = 100_000
MAX_DISTINCT_ROWS = 5_000_000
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
