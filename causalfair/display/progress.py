"""Progress of long work, shown on standard error and only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def progress(steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    from tqdm import tqdm

    return tqdm(steps, description, total, leave=False, disable=None, delay=1.0)
