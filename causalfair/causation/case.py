"""The data and the assumptions that one set of bounds rests on."""

from dataclasses import dataclass, replace

from causalfair.causation import sentences
from causalfair.causation.partial import benefit_populations, despite_unrecorded, unrecorded_shares
from causalfair.causation.result import Finding
from causalfair.causation.structure import Structure
from causalfair.data.columns import Categorical
from causalfair.data.dataset import Dataset
from causalfair.prejudice.evidence import Options


@dataclass(frozen=True, eq=False)
class Case:
    """``dataset`` holds the people asked about, and ``whole`` those on whom the graph's claims are tested.

    ``everyone`` adds the people in neither group, as a third value of S whose outcome is blanked. Instruments
    and experiments need them, since leaving them out selects on S. It is None when they are not at hand.
    """

    dataset: Dataset
    whole: Dataset
    everyone: Dataset | None
    structure: Structure
    options: Options
    experiment: Dataset | None = None
    monotone: bool = False

    @classmethod
    def of(cls, dataset: Dataset, options: Options) -> "Case":
        everyone = None if dataset.groups and dataset.groups.neither else dataset
        return cls(dataset, dataset, everyone, Structure.of(dataset.graph), options)

    @property
    def has_both_groups(self) -> bool:
        return bool(self.dataset.table().counts.sum(axis=-1).all())

    @property
    def used_features(self) -> list[str]:
        """Those that some method may hold fixed."""
        structure, graph = self.structure, self.dataset.graph
        used = {*structure.covariates, *structure.mediators, *structure.instruments, *structure.controls}
        return [name for name in self.dataset.features if name in used and graph.has_edges]

    def for_everyone(self, finding: Finding, *, error: float | None = None, pooled: bool = False) -> Finding:
        """The finding widened for the missing outcomes.

        By default ``error`` is the larger share missing, by which one group's rate can be off the other's.
        """
        missing = unrecorded_shares(self.dataset)
        if error is None:
            error = 0.0 if sentences.NO_ASSUMPTION in finding.assumptions else missing.max()
        return despite_unrecorded(finding, self.dataset, missing, error, benefit_populations(), pooled=pooled)

    def reversed(self) -> "Case":
        """The case with the outcomes swapped, so that PNS is the share who fare better when protected."""
        dataset = _reversed(self.dataset)
        return replace(
            self,
            dataset=dataset,
            everyone=self.everyone and _reversed(self.everyone),
            experiment=self.experiment and _reversed(self.experiment),
            monotone=False,
        )


def _reversed(dataset: Dataset) -> Dataset:
    assert isinstance(dataset.outcome, Categorical)
    return replace(dataset, outcome=replace(dataset.outcome, codes=1 - dataset.outcome.codes))
