"""Tests of what a graph with hidden causes implies beyond independences."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import networkx as nx
import numpy as np
from scipy.special import chdtrc

from causalfair.causation import sentences
from causalfair.causation.districts import District, c_factor_of, chi_squared
from causalfair.causation.identification import Product, arguments, equalities, evaluated, written
from causalfair.causation.missing import complete_samples
from causalfair.causation.structure import Structure
from causalfair.causation.tables import JointTable, refuse_large_table
from causalfair.data.dataset import Dataset
from causalfair.data.unrecorded import with_unrecorded
from causalfair.errors import LimitError
from causalfair.prejudice.evidence import Options
from causalfair.prejudice.results.graph_fit import ConstraintTest

MAX_EQUALITIES = 20  # For one district.
MAX_CONTRASTS = 200  # For one equality.
_DRAWS = 2_000
_LEAST_EIGENVALUE = 0.01  # Of a correlation matrix. Below it, contrasts are taken to repeat one another.


def constraint_tests(dataset: Dataset, structure: Structure, options: Options) -> list[ConstraintTest]:
    """The equalities and inequalities of each district, on the columns that are categories."""
    if not structure.hidden or len(structure.observed) < 3:
        return []
    graph, rows = dataset.graph, with_unrecorded(dataset)
    if dataset.groups and dataset.groups.neither:
        structure = structure.given([graph.sensitive])
    # A bin does not settle what a node passes on, and a missing outcome does not either.
    unusable = {name for name in structure.observed if name in graph.bins or not rows.is_discrete([name])}
    if rows is not dataset:
        unusable |= nx.descendants(structure.dag, graph.outcome)
    structure, found = structure.with_instruments().hiding(unusable), []
    for district in (nodes for nodes in structure.districts() if len(nodes) > 1):
        scope = structure.scope(district)
        for kind, statement, test in _constraints(structure, district, rows is not dataset, options):
            try:
                refuse_large_table(rows, scope)
                samples = complete_samples(rows, [name for name in scope if name in rows.features])
                p_value = max((test(JointTable.of(each, scope)) for each in samples), default=np.nan)
            except LimitError:
                p_value = np.nan
            found.append(ConstraintTest(kind, statement, None if np.isnan(p_value) else float(p_value)))
    return found


def _constraints(
    structure: Structure, district: Sequence[str], lacks_outcomes: bool, options: Options
) -> Iterator[tuple[str, str, Callable[[JointTable], float]]]:
    for formula, spare in islice(equalities(structure, district), MAX_EQUALITIES):
        if not (lacks_outcomes and structure.outcome in arguments(formula)):
            statement = sentences.does_not_depend(written(formula, {}), spare)
            yield "equality", statement, partial(_equality, formula, spare, options)
    for parent in structure.scope(district):
        excluded = set(district) - set(structure.dag.successors(parent)) - nx.ancestors(structure.dag, parent)
        if parent not in district and excluded:
            statement = sentences.inequalities(district, parent, sorted(excluded))
            yield "inequality", statement, partial(_inequalities, structure, district)
            break


def _equality(formula: Product, spare: Sequence[str], options: Options, table: JointTable) -> float:
    """Wald's test that a formula is the same at all values of the spare arguments."""
    sample, axes = table.observed(table.counts), tuple(1 + table.nodes.index(node) for node in spare)
    draws = table.observed(table.draws(_DRAWS, options.rng(), sample.size)[:, 0])
    values = evaluated(formula, np.concatenate([sample, draws]), sample, table.nodes, np.nan)
    defined = np.isfinite(values).all(axis=0, keepdims=True)
    values = np.where(defined, values, 0)
    centres = values.sum(axis=axes, keepdims=True) / np.maximum(defined.sum(axis=axes, keepdims=True), 1)
    contrasts = ((values - centres) * defined).reshape(len(values), -1)
    errors = contrasts[1:].std(axis=0)
    scores = contrasts[:, errors > 1e-12] / errors[errors > 1e-12]
    if not 0 < scores.shape[1] <= 4 * MAX_CONTRASTS:
        return np.nan
    sizes, directions = np.linalg.eigh(np.atleast_2d(np.cov(scores[1:].T)))
    kept = sizes > _LEAST_EIGENVALUE
    # The sample's figures are too noisy where people are few, and the posterior's lean towards the prior.
    centres = np.array([scores[0], scores[1:].mean(axis=0)]) @ directions[:, kept]
    distance, freedom = (centres**2 @ (1 / sizes[kept])).min(), int(kept.sum())
    return float(chdtrc(freedom, distance * (1 - freedom / _DRAWS))) if freedom <= MAX_CONTRASTS else np.nan


def _inequalities(structure: Structure, nodes: Sequence[str], table: JointTable) -> float:
    """Cox and Shi's (2023) test: a chi-squared with a degree of freedom for each inequality that binds."""
    common = sorted(set.intersection(*map(structure.parents, nodes)))
    dag = structure.dag.copy()
    dag.remove_nodes_from(common)
    scope = [node for node in table.nodes if node not in common]
    polytope = District(replace(structure, dag=dag), table, nodes, scope, {}).polytope
    axes = [table.nodes.index(node) for node in common]
    laws, people = (
        np.moveaxis(each[0], axes, range(len(axes))).reshape(-1, len(polytope.matrix))
        for each in c_factor_of(table.observed(table.counts), table.nodes, nodes)
    )
    distance, freedom = 0.0, 0
    for law, sizes in zip(laws, people, strict=True):
        if law.any():
            fit, seen = polytope.fit(law, sizes), sizes > 0
            matrix, weights = polytope.matrix[seen], fit.variance[seen] ** -0.5
            # The equalities have tests of their own, so the distance is from the nearest law that keeps them.
            level = matrix @ np.linalg.lstsq(matrix * weights[:, None], law[seen] * weights)[0]
            distance += chi_squared(fit.law[seen] * sizes[seen], level * sizes[seen])
            freedom += np.linalg.matrix_rank(matrix) - fit.face
    return float(chdtrc(max(freedom, 1), distance / table.cells.largest_effect))
