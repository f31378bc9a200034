"""Wording that results of different kinds share."""

from collections.abc import Mapping


def left_out_sentences(left_out: Mapping[str, int]) -> list[str]:
    """How many of each group were left out for their outcome, if any were."""
    counts = "; ".join(f"{count:,} of group {group}" for group, count in left_out.items())
    return [f"Left out for their outcome: {counts}."] if any(left_out.values()) else []
