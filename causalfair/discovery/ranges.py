"""Numbers become ranges with round ends."""

from dataclasses import replace

from causalfair.data.bins import in_ranges
from causalfair.data.dataset import Dataset

CONTEXT_RANGES = 4


def with_ranges(dataset: Dataset) -> Dataset:
    features = {
        name: in_ranges(column, dataset.weights, CONTEXT_RANGES) for name, column in dataset.features.items()
    }
    return replace(dataset, features=features)
