"""The engine: a formula where there is one, and otherwise the finest programme that can be afforded.

Closed forms come first, since they are fast and take continuous covariates. Where one is not sharp, the
graph is simplified step by step, each step assuming less, until a programme is within the limits.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np

from causalfair.causation import sentences
from causalfair.causation.estimands import Subgroup
from causalfair.causation.identification import Factorisation
from causalfair.causation.knowledge import Knowledge, Share
from causalfair.causation.polynomial import MEET
from causalfair.causation.programme import Plan, by_programme
from causalfair.causation.selection import as_selected
from causalfair.causation.structure import Structure
from causalfair.causation.tables import refuse_large_table
from causalfair.causation.uncertainty import ContradictionError, Finding
from causalfair.causation.worlds import Query
from causalfair.data.columns import Categorical
from causalfair.data.dataset import Dataset, encode
from causalfair.data.unrecorded import with_unrecorded
from causalfair.errors import DataError, LimitError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.prejudice.evidence import Options


@dataclass(frozen=True, eq=False)
class Case:
    """``dataset`` holds the people asked about, and ``whole`` those on whom the graph's claims are tested.

    ``everyone`` adds the people in neither group, as a third value of S whose outcome is blanked. Instruments
    and experiments need them, since leaving them out selects on S. It is None when they are not at hand.
    After a ``contradiction``, ``structure`` is no longer the graph's.
    """

    dataset: Dataset
    whole: Dataset
    everyone: Dataset | None
    structure: Structure
    options: Options
    experiment: Dataset | None = None
    monotone: bool = False
    knowledge: tuple[Knowledge, ...] = ()
    contradiction: str = ""

    @classmethod
    def of(cls, dataset: Dataset, options: Options) -> "Case":
        everyone = None if dataset.groups and dataset.groups.neither else dataset
        return cls(dataset, dataset, everyone, Structure.of(dataset.graph), options)

    @property
    def has_both_groups(self) -> bool:
        return bool(self.dataset.table().counts.sum(axis=-1).all())

    @cached_property
    def rows(self) -> Dataset:
        """The people asked about, with or without an outcome."""
        return with_unrecorded(self.dataset)

    def with_everyone(self, data: Any, counts: str | None) -> "Case":
        """With the people in neither group, if there are any, read from the source."""
        if self.everyone is not None or (groups := self.dataset.groups) is None:
            return self
        graph, levels = self.dataset.graph, self.dataset.categorical([self.dataset.sensitive.name])[0].levels

        def pooled(rows: Dataset) -> Dataset:
            codes, outcome = groups.codes(rows.categorical([graph.sensitive])[0]), rows.outcome
            if isinstance(outcome, Categorical):
                outcome = replace(outcome, codes=outcome.codes * (codes < 2))
            return replace(
                rows,
                sensitive=Categorical(graph.sensitive, codes, (*levels, "neither"), sided=True),
                outcome=outcome,
                unrecorded_rows=rows.unrecorded_rows and pooled(rows.unrecorded_rows),
            )

        everyone = encode(data, unsided(graph), counts, seed=self.options.seed)
        return replace(self, everyone=pooled(as_selected(everyone)))

    def heeding(self, contradiction: str) -> "Case":
        """The case without the graph's missing arrows, if the data contradict them."""
        if not contradiction:
            return self
        return replace(self, structure=self.structure.saturated(), contradiction=contradiction)

    def _mapped(self, change: Callable[[Dataset], Dataset]) -> "Case":
        dataset, experiment = change(self.dataset), self.experiment and change(self.experiment)
        everyone = dataset if self.everyone is self.dataset else self.everyone and change(self.everyone)
        return replace(self, dataset=dataset, everyone=everyone, experiment=experiment)

    def reversed(self) -> "Case":
        """The case with the outcomes exchanged, so that PNS is the share who fare better when protected."""

        def reverse(dataset: Dataset) -> Dataset:
            assert isinstance(dataset.outcome, Categorical)
            return replace(dataset, outcome=replace(dataset.outcome, codes=1 - dataset.outcome.codes))

        return replace(self._mapped(reverse), monotone=False, knowledge=())

    def narrowed(self, subgroup: Subgroup, names: Collection[str]) -> "Case":
        """The case among the people who fit in these features, which S does not affect."""
        if self.experiment and (absent := [name for name in names if name not in self.experiment.features]):
            raise DataError(
                f"where= names {listing(absent)}, which the experiment does not hold. Add the column."
            )

        def narrow(dataset: Dataset) -> Dataset:
            rest = dataset.unrecorded_rows and narrow(dataset.unrecorded_rows)
            return replace(dataset.take(subgroup.rows(dataset, names)), unrecorded_rows=rest)

        return replace(self._mapped(narrow), structure=self.structure.fixing(names)) if names else self


def unsided(graph: FairnessGraph) -> FairnessGraph:
    """The graph with every value of S kept, and kept apart."""
    by_value = [name for name in graph.sensitive_columns if name not in graph.bins]
    return graph.replace(protected=None, unprotected=None, categorical=[*graph.categorical, *by_value])


def tightest(
    case: Case, query: Query, closed_form: Callable[[Case], Finding | None], *, plain: bool = False
) -> Finding | None:
    """The tightest bounds within the limits, or None if neither a closed form nor a programme gives any.

    ``plain`` says that a programme on S and Y alone may beat the closed form.
    """
    closed = closed_form(case)
    if closed and closed.sharp and (_is_point(closed) or not case.knowledge):
        return replace(closed, contradiction=closed.contradiction or case.contradiction)
    try:
        findings, obstacles = _Search(case, query, plain or closed is None).findings(closed)
    except ContradictionError as misfit:
        if case.knowledge or case.contradiction:
            raise
        return tightest(case.heeding(f"{misfit} {sentences.SET_ASIDE}"), query, closed_form, plain=plain)
    # Of a probability with missing outcomes, the tighter of two estimates would err inwards.
    if closed and not (findings and case.dataset.unrecorded_rows and len(query.terms) == 1):
        findings.append(closed)
    if not findings:
        return None
    best, *others = findings
    if best is closed:
        best = best.sharp_if(False)
    if not best.sharp:
        for other in others:
            best = best.tightened(other)
        best = best.noting(*(note for other in others for note in other.notes), *obstacles[:1])
    if closed and not closed.assumptions:
        best = best.noting(*closed.notes)
    unused = [item for item in map(str, case.knowledge) if item not in best.assumptions]
    best = best.noting(*map(sentences.not_used, unused * (not _is_point(best))))
    return replace(best, contradiction=best.contradiction or case.contradiction)


def _is_point(finding: Finding) -> bool:
    return not (np.diff(finding.ends.value) > MEET).any()


class _Search:
    """The plans for one query, finest first."""

    def __init__(self, case: Case, query: Query, plain: bool) -> None:
        self.case, self.query, self.obstacles = case, query, list[str]()
        self.lacking = case.dataset.unrecorded_rows is not None
        self.plain = plain or self.lacking or bool(case.knowledge)
        self.whole = whole = case.structure.with_instruments()
        self.pair, self.adjustable = frozenset([whole.sensitive, whole.outcome]), whole.total.is_adjustable
        # How a binned mediator's values are paired across worlds is not settled by its bins.
        crossing = any(len(term.worlds) > 1 for term in query.terms)
        binned = set(whole.mediators).intersection(case.dataset.graph.bins) if crossing else set()
        discrete = {name for name in whole.observed if case.dataset.is_discrete([name])}
        self.usable = (discrete - binned - nx.descendants(whole.dag, whole.outcome)) | self.pair
        self.fixed = whole.fixed & self.usable

    def findings(self, closed: Finding | None) -> tuple[list[Finding], list[str]]:
        whole, found = self.whole, []
        if self.adjustable and not self.usable.issuperset(whole.total.fewest_covariates([whole.sensitive])):
            return [], []
        if not (closed and closed.formulas):
            found += self._first(self._formulas())
        if found and found[0].sharp:
            return found, []
        if self.lacking or self.case.knowledge or not (found or (closed and closed.formulas)):
            found = self._first(self._programmes()) + found
        if not self.adjustable and not (found and found[0].attained is not None):
            # Blanks, or the people in neither group, can cost a fine plan more than a coarse one.
            found += self._first(self._programmes(coarse=True)) if self._is_incomplete(found) else []
        if self.case.dataset.graph.selected and not self.adjustable and not self.case.contradiction:
            found = self._first(self._before_selection()) + [each.loosened() for each in found]
        if numbers := sorted(whole.related - self.usable - nx.descendants(whole.dag, whole.outcome)):
            self.obstacles += [sentences.not_categories(numbers)] * (not self.adjustable or self.plain)
        return found, self.obstacles

    def _is_incomplete(self, found: list[Finding]) -> bool:
        case = self.case
        blank = any(case.dataset.columns[name].unknown().any() for name in self.usable - self.pair)
        return bool(found) and (blank or case.everyone is not case.dataset)

    def _plan(self, nodes: Collection[str], strata: Collection[str], **more: bool) -> Plan:
        held = self.fixed | (self.usable.intersection(strata) - self.pair)
        kept = frozenset(self.usable.intersection(nodes) - held) | self.pair
        return Plan(self.whole, kept, tuple(sorted(held)), **more)

    def _formulas(self) -> Iterator[Plan]:
        """The fewest nodes give the shortest formula, and all the causes give one if there is any."""
        whole = self.whole
        if any(len(term.worlds) > 1 for term in self.query.terms):
            return
        needed = nx.ancestors(nx.restricted_view(whole.dag, [whole.sensitive], []), whole.outcome)
        for nodes, strata in (needed, whole.covariates), (needed, ()), (whole.causes, ()):
            yield self._plan(nodes, strata, by_formula=True)

    def _programmes(self, *, coarse: bool = False) -> Iterator[Plan]:
        whole, total = self.whole, self.whole.total
        if not coarse:
            common = self._common_parents()
            if self.adjustable and not self.plain:
                yield self._plan(whole.related, common, quick=True)
                return
            yield self._plan(whole.observed if self.lacking else whole.related, common)
            if self.lacking:  # A node that is independent of Y shows outcomes that others lack.
                yield self._plan({*whole.causes, *(d[0] for d in whole.districts() if len(d) == 1)}, common)
            yield self._plan(whole.causes, common)
            yield self._plan({*whole.instruments, *whole.mediators}, whole.controls)
            yield self._plan(whole.mediators, whole.covariates)
            yield self._plan(whole.mediators, total.fewest_covariates([whole.sensitive]) * self.adjustable)
        yield self._plan(total.instruments, total.controls)
        yield self._plan((), total.fewest_covariates([whole.sensitive]) * self.adjustable)

    def _common_parents(self) -> set[str]:
        """Earlier nodes in whose strata nothing is lost, as every node to be bounded responds to them."""
        whole = self.whole
        responding = [*whole.responses, *[whole.sensitive] * (not self.adjustable)]
        common = set.intersection(*map(whole.parents, responding)) & self.usable - whole.affected - self.pair
        common -= {name for item in self.case.knowledge for name in item.values}
        while late := {node for node in common if whole.parents(node) - common}:
            common -= late
        return common

    def _before_selection(self) -> Iterator[Plan]:
        """S must have no hidden cause, and its observed ones make the strata."""
        dataset, graph = self.case.dataset, self.case.dataset.graph
        if not graph.has_edges or len(dataset.categorical([graph.sensitive])[0].levels) > 2:
            return
        whole = Structure.before_selection(graph).fixing(self.whole.fixed)
        after = {name for name in graph.selected if name in whole.affected}
        strata = tuple(sorted(whole.parents(graph.sensitive) | self.fixed))
        whole = whole.given(set(graph.selected) - after, constant=set(graph.selected) - after)
        strata = tuple(name for name in strata if name in whole.observed)
        leading = whole.affected & set().union(*(nx.ancestors(whole.dag, n) for n in (graph.outcome, *after)))
        for nodes in (leading & self.usable, set()) if after and self.usable.issuperset(strata) else ():
            plan = Plan(whole, frozenset({*nodes, *after}) | self.pair, strata, selected=True)
            if (graph.sensitive,) in plan.structure().districts():
                yield plan

    def _first(self, plans: Iterator[Plan]) -> list[Finding]:
        """The finding of the first plan that can be solved."""
        tried = set()
        for plan in plans:
            adds_nothing = plan.nodes == self.pair and not (self.plain or plan.selected)
            if (plan.nodes, plan.strata) not in tried and not adds_nothing:
                tried.add((plan.nodes, plan.strata))
                try:
                    if finding := self._solved(plan):
                        return [finding]
                except LimitError as obstacle:
                    self.obstacles.append(sentences.not_solved(obstacle))
        return []

    def _solved(self, plan: Plan) -> Finding | None:
        case, rows, sensitive = self.case, self.case.rows, self.whole.sensitive
        refuse_large_table(rows, sorted(plan.nodes))
        structure = plan.structure()
        if self.adjustable and not structure.total.is_adjustable:
            return None
        # Leaving out the people in neither group selects on S, which ties it to its causes.
        has_causes = (sensitive,) not in structure.districts() or bool(structure.parents(sensitive))
        third = case.everyone is not case.dataset and has_causes
        if third and case.everyone and not structure.mediators and not self.adjustable:
            rows = with_unrecorded(case.everyone)
        elif third:
            plan = replace(plan, whole=plan.whole.given([sensitive]))
            structure = plan.structure()
        if plan.by_formula:
            parts = [Factorisation.of(structure, term) for term in self.query.terms]
            if not all(each and not each.bounded for each in parts):
                return None
        knowledge = tuple(k for k in case.knowledge if plan.selected or not isinstance(k, Share))
        finding = by_programme(rows, plan, self.query, case.options, knowledge)
        if (third or len(knowledge) < len(case.knowledge)) and not finding.formulas:
            finding = finding.loosened()
        pooling = sentences.pooling(case.dataset) * bool(finding.assumptions and not self.adjustable)
        return finding.assuming(*pooling)
