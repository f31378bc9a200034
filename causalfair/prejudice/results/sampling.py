"""How a result's rows were sampled, in words and as plain values."""

from dataclasses import dataclass
from typing import Any, Self

from causalfair.data.dataset import Dataset


@dataclass(frozen=True)
class SamplingSummary:
    """The default describes independent rows of equal weight. The counts are of the whole sample."""

    weight_column: str | None = None
    cluster_columns: tuple[str, ...] = ()
    clusters: int | None = None
    stratum_column: str | None = None
    strata: int | None = None
    inferred: bool = False

    @classmethod
    def of(cls, dataset: Dataset | None) -> Self:
        if dataset is None or (design := dataset.design) is None:
            return cls()
        return cls(
            design.weight_column,
            design.cluster_columns,
            None if design.cluster is None else int(design.units.sum()),
            design.stratum_column,
            None if design.stratum_column is None else len(design.units),
            design.inferred,
        )

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"cluster_columns": list(self.cluster_columns)}

    def lines(self) -> list[str]:
        """Nothing, for independent rows of equal weight."""
        clauses = []
        if self.weight_column:
            clauses.append(f"weighted by {self.weight_column}")
        if self.clusters:
            columns = " and ".join(self.cluster_columns) or "equal rows"
            clauses.append(f"{self.clusters:,} cluster{'s' * (self.clusters > 1)} of {columns}")
        if self.strata:
            clauses.append(
                f"{self.strata:,} {'strata' if self.strata > 1 else 'stratum'} of {self.stratum_column}"
            )
        found = (
            " The clusters were found in the data, not declared. To declare the rows independent, give "
            "Sample(data, clusters=False), or --independent on the command line."
        )
        return [f"Sampling: {'; '.join(clauses)}.{found * self.inferred}"] if clauses else []
