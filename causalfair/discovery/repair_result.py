"""The result of repairing rules, with all its sentences."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from causalfair.data.dataset import Dataset, DatasetResult
from causalfair.discovery.reporting import counted, plain_records
from causalfair.discovery.results import DiscriminatoryRules
from causalfair.display.document import Section

_WORDING = {
    "label": "unprotected, from granted to denied",
    "sensitive": "granted, from unprotected to protected",
    "grant": "protected, from denied to granted",
    "generalization": "protected and lacking the ground for denial, from denied to granted",
}


@dataclass(frozen=True, eq=False, repr=False)
class RuleRepair(DatasetResult):
    """The new ``data``, its ``changes``, and the rules mined ``before`` and ``after``."""

    dataset: Dataset
    data: pd.DataFrame
    changes: pd.DataFrame
    before: DiscriminatoryRules
    after: DiscriminatoryRules

    @property
    def people_changed(self) -> int:
        return int(self.changes["people"].sum())

    def to_frame(self) -> pd.DataFrame:
        """Give the changed records.

        Returns
        -------
        pandas.DataFrame
            One row for each change. ``row`` is the record's position in the source.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Male", explainable=["Dept"])
        >>> repair = cf.repair_rules(cf.berkeley(), graph, "grant", counts="Freq", min_elift=1.05)
        >>> repair.to_frame()["rule"].tolist()
        ['Dept = A']
        """
        return self.changes.copy()

    def to_dict(self, *, people: bool = False) -> dict[str, Any]:
        """Give the totals and the rules as plain values.

        Parameters
        ----------
        people : bool, default False
            Add the list of changed records.

        Returns
        -------
        dict

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Male", explainable=["Dept"])
        >>> repair = cf.repair_rules(cf.berkeley(), graph, "grant", counts="Freq", min_elift=1.05)
        >>> repair.to_dict()["after"]["rules"]
        []
        """
        return {
            "people_changed": self.people_changed,
            "changes": plain_records(self.changes) if people else None,
            **self.before.omissions.to_dict(),
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
        }

    def describe(self) -> Section:
        by_method = self.changes.groupby("method")["people"].sum()
        lines = [
            f"Changed {self.people_changed:,} of {counted(self.rows_used, 'record')}.",
            *(f"  {people:,} {_WORDING[str(method)]}" for method, people in by_method.items()),
            f"Discriminatory rules: {len(self.before):,} before, {len(self.after):,} on mining again.",
            *self.before.dataset.notes,
            *["A change applies to all of a person's rows."] * (self.dataset.design is not None),
        ]
        return Section("Repair of discriminatory rules", [*lines, *self.before.omissions.lines()])
