"""The people who lack an outcome, put back among the rest."""

from dataclasses import replace

import numpy as np

from causalfair.data.columns import MISSING, Categorical, Column, Continuous
from causalfair.data.dataset import Dataset
from causalfair.data.sample import Design


def with_unrecorded(dataset: Dataset) -> Dataset:
    """The data with the people who lack an outcome. Theirs is NaN, or a last level ``MISSING``."""
    if (rest := dataset.unrecorded_rows) is None:
        return dataset
    if isinstance(dataset.sensitive, Categorical):
        (theirs,) = rest.categorical([dataset.sensitive.name])
        rest = rest.take(np.isin(theirs.levels, dataset.sensitive.levels)[theirs.codes])
    if not len(rest.weights):
        return dataset
    outcome, people = dataset.outcome, len(rest.weights)
    if isinstance(outcome, Categorical):
        blank: Column = replace(outcome, codes=np.zeros(people, np.intp), levels=(MISSING,))
        outcome = replace(outcome, sided=True, ordered=False)
    else:
        blank = replace(outcome, values=np.full(people, np.nan), markers=np.zeros(people, np.intp))
    return replace(
        dataset,
        sensitive=_stacked(dataset.sensitive, rest.sensitive),
        outcome=_stacked(outcome, blank),
        features={name: _stacked(column, rest.features[name]) for name, column in dataset.features.items()},
        weights=np.r_[dataset.weights, rest.weights],
        design=dataset.design and _stacked_design(dataset.design, rest),
        pooled={},
        source_rows=None,
        unrecorded={},
        unrecorded_rows=None,
    )


def _stacked(first: Column, second: Column) -> Column:
    if isinstance(first, Categorical) and isinstance(second, Categorical):
        second = second.without_unused_levels()
        place = {level: code for code, level in enumerate(dict.fromkeys(first.levels + second.levels))}
        codes = np.array([place[level] for level in second.levels])[second.codes]
        return replace(first, codes=np.r_[first.codes, codes], levels=tuple(place))
    assert isinstance(first, Continuous) and isinstance(second, Continuous)
    markers = np.r_[first.markers, second.markers]
    return replace(first, values=np.r_[first.values, second.values], markers=markers)


def _stacked_design(design: Design, rest: Dataset) -> Design:
    ones = np.ones(len(rest.weights))
    other, units = rest.design or Design(ones, ones, None, 0 * rest.weights, ones[:1]), design.units
    if design.cluster is not None and other.cluster is None:  # The clusters were found among those recorded.
        other = replace(other, cluster=int(units.sum()) + np.arange(len(ones)))
        units = units + np.bincount(other.stratum, minlength=len(units))
    names = ["weight", "square", "stratum", *["cluster"] * (design.cluster is not None)]
    return replace(design, units=units, **{n: np.r_[getattr(design, n), getattr(other, n)] for n in names})
