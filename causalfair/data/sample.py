"""How the rows were sampled: their weights, clusters and strata."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from causalfair.data.columns import Codes, Floats, joint_codes, take_rows
from causalfair.errors import DataError

NEEDS_INDEPENDENT_ROWS = (
    "cannot allow for weights, clusters or strata. Give it one row for each person, all of equal weight."
)


@dataclass(frozen=True, eq=False)
class Sample:
    """Data with the way that its rows were sampled. It goes wherever data goes.

    Parameters
    ----------
    data : path, list of paths or data frame
        Any source of data.
    weights : str, optional
        A column of sampling weights: how many people each row represents. Only their ratios matter. For a
        table whose rows count people who were all observed, use ``counts=`` instead.
    clusters : str, list of str or False, optional
        The columns whose equal values mark rows that are not independent, such as one person's or one
        school's. Labels are nested within strata. By default, repeated people are looked for; ``False``
        declares the rows independent.
    strata : str, optional
        A column of the strata within which clusters, or else rows, were drawn.

    Notes
    -----
    Variances are by linearisation, with clusters taken as drawn with replacement (Binder, 1983), and with
    Bell and McCaffrey's (2002) correction and degrees of freedom.

    Examples
    --------
    >>> import causalfair as cf
    >>> cf.Sample("survey.csv", weights="w", clusters="psu", strata="region").columns
    ('w', 'psu', 'region')
    """

    data: Any
    weights: str | None = None
    clusters: str | Sequence[str] | Literal[False] | None = None
    strata: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.data, Sample):
            raise DataError("The data are already a Sample. Give the weights, clusters and strata in one.")
        if not all(isinstance(name, str) for name in self.columns):
            raise DataError(
                "weights=, clusters= and strata= take columns' names. clusters= also takes False."
            )

    @classmethod
    def of(cls, data: Any) -> "Sample":
        """The data as they are if they are a Sample, or else with nothing declared."""
        return data if isinstance(data, Sample) else cls(data)

    @property
    def cluster_columns(self) -> tuple[Any, ...]:
        if self.clusters is None or self.clusters is False:
            return ()
        return tuple(self.clusters) if isinstance(self.clusters, list | tuple) else (self.clusters,)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that describe the sampling."""
        return tuple(name for name in (self.weights, *self.cluster_columns, self.strata) if name is not None)

    def refuse(self, purpose: str) -> Any:
        """The plain data, for a method that takes rows to be independent and equally weighted."""
        if self.columns:
            raise DataError(f"{purpose} {NEEDS_INDEPENDENT_ROWS}")
        return self.data


@dataclass(frozen=True, eq=False)
class Design:
    """The sampling of a data set's rows, each of which stands for some people of one cluster and stratum.

    ``weight`` is their mean weight, scaled to average 1 over the sample, and ``square`` their mean squared
    weight. ``cluster`` is None when each person was drawn alone. ``units`` counts each stratum's clusters, or
    its people, in the whole sample: one that a subgroup lacks still counts. ``inferred`` says that the
    clusters were found, not declared.
    """

    weight: Floats
    square: Floats
    cluster: "Codes | None"
    stratum: Codes
    units: Floats
    weight_column: str | None = None
    cluster_columns: tuple[str, ...] = ()
    stratum_column: str | None = None
    inferred: bool = False

    def clustered(self, keys: Sequence[Codes], names: tuple[str, ...]) -> Self:
        """With a cluster for each combination of the keys, within each stratum."""
        columns = [(codes, int(codes.max()) + 1) for codes in (self.stratum, *keys)]
        cluster, example = joint_codes(columns, len(self.stratum))
        units = np.bincount(self.stratum[example], minlength=len(self.units)).astype(float)
        return replace(self, cluster=cluster, units=units, cluster_columns=names)

    def take(self, rows: Any) -> Self:
        weight, square, stratum = (take_rows(part, rows) for part in (self.weight, self.square, self.stratum))
        cluster = None if self.cluster is None else self.cluster[rows]
        return replace(self, weight=weight, square=square, cluster=cluster, stratum=stratum)
