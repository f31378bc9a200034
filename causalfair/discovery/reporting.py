"""What the results share when they turn into text and plain values."""

import json
from typing import Any

import pandas as pd

SHOWN = 10


def plain_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as strict JSON values: an infinite or undefined number is None."""
    records: list[dict[str, Any]] = json.loads(
        frame.to_json(orient="records", date_format="iso", default_handler=str)
    )
    # pandas writes at most 15 decimals, which would turn a small p-value into 0.
    for name, cells in frame.select_dtypes(float).items():
        for record, number in zip(records, cells.tolist(), strict=True):
            if record[str(name)] is not None:
                record[str(name)] = number
    return records


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def rest_note(total: int) -> list[str]:
    return [f"... and {total - SHOWN:,} more."] if total > SHOWN else []


def left_out_notes(dropped: tuple[tuple[str, int], ...]) -> list[str]:
    return [f"Left out {counted(count, 'row')} because {reason}." for reason, count in dropped]
