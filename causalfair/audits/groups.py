"""Auditing many groups against a reference, with error controlled over them all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from causalfair.arguments import check_number
from causalfair.audits.audit import conclude_together, drawn_together
from causalfair.audits.group_result import GroupAudits
from causalfair.audits.highest import allowing_for_choice, best_group, pairs_per_comparison
from causalfair.audits.result import Audit
from causalfair.audits.source import Source
from causalfair.data.columns import distinct_codes
from causalfair.data.dataset import check_graph_given, checked, encode, read_unsided, with_sides
from causalfair.data.labels import find_label
from causalfair.data.sides import split_sides
from causalfair.display.privacy import MIN_CELL, too_few
from causalfair.display.progress import progress
from causalfair.errors import DataError, listing
from causalfair.graph.declaration import FairnessGraph
from causalfair.graph.kinds import KINDS, Independence
from causalfair.limits import MAX_GROUPS, refuse_past
from causalfair.prejudice.evidence import GAP_TOLERANCE, Evidence, Options, doubt
from causalfair.prejudice.hierarchical import pool_gaps
from causalfair.prejudice.incomplete import complete_cases, outcome_values
from causalfair.prejudice.indices import Pooling, check_pooling, following, indices_of, with_pooled_gap
from causalfair.prejudice.priors import Priors, check_priors
from causalfair.prejudice.results.heads import head_counts
from causalfair.prejudice.results.indices import Indices
from causalfair.prejudice.verdicts import gather_evidence, require_sides
from causalfair.stats.draws import JointDraws
from causalfair.stats.estimate import DRAWS, Z_95
from causalfair.stats.variance import Sampling

HIGHEST = "highest"
MAX_PAIRED_ROWS = 40_000_000  # Each comparison holds its own copy of the reference's rows.
_LIKELY_BETTER = 1.28  # The z at which another group's advantage withholds an all-clear.


def audit_groups(
    data: Any,
    graph: FairnessGraph,
    reference: Any = None,
    *,
    counts: str | None = None,
    seed: int = 0,
    significance: float = 0.05,
    tolerance: float = GAP_TOLERANCE,
    draws: int = DRAWS,
    priors: Priors | None = None,
    pooling: Pooling = "none",
    learner: Any = None,
    min_cell: int = MIN_CELL,
    min_share: float = 0.0,
) -> GroupAudits:
    """Audit each value of S, or each intersection of its columns, against a reference group.

    Parameters
    ----------
    data, graph
        As for `audit`.
    reference : value, tuple or list, optional
        The group with which the others are compared. A tuple names an intersection, and a list pools. By
        default, the graph's unprotected values, or else the largest group. "highest" takes the group with the
        highest rate or mean, or the lowest where lower is better, and allows for that choice.
    significance : float, default 0.05
        The chance of accusing wholly fair data, over all the tests of decisions and all the groups together.
    pooling : {"none", "hierarchical"}, default "none"
        "hierarchical" takes the unexplained gap's draws from a model that pools the strata and the groups.
    min_share : float, default 0
        With ``reference="highest"``, a group with a smaller share of the people is not chosen.
    counts, seed, tolerance, draws, priors, learner, min_cell
        As for `audit`.

    Returns
    -------
    GroupAudits
        An ``Audit`` for each group but the reference.

    References
    ----------
    Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of
    Statistics, 6, 65-70.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Dept")
    >>> result = cf.audit_groups(cf.berkeley(), graph, reference="A", counts="Freq")
    >>> [group for group, each in result.items() if each.prejudice["indirect"].verdict == "detected"]
    ['C', 'D', 'E', 'F']
    """
    options, priors = Options(significance, tolerance, draws, seed, min_cell, learner), check_priors(priors)
    check_graph_given(graph)
    check_number("min_share", min_share, 0, 1)
    listed = (
        graph.protected + graph.unprotected + graph.replace(protected=reference, unprotected=None).protected
    )
    unsided, keys = read_unsided(data, graph.replace(protected=None, unprotected=None), counts, False, seed)
    dataset = checked(unsided, keys, listed).counted()
    (sensitive,) = dataset.categorical([graph.sensitive])
    refuse_past(
        MAX_GROUPS, len(sensitive.levels), f"groups in {graph.sensitive!r}", "Pool them, or give bins=."
    )
    chosen = reference is not None or bool(graph.unprotected)
    eligible = None
    if isinstance(reference, str) and reference == HIGHEST and find_label(HIGHEST, sensitive.levels) is None:
        best, eligible = best_group(dataset, min_cell, min_share)
        reference = [best]
    elif min_share:
        raise DataError(
            "min_share= limits the choice of the highest group. Give reference='highest' with it."
        )
    elif reference is None:
        largest = sensitive.levels[np.bincount(sensitive.codes, dataset.weights).argmax()]
        reference = list(graph.unprotected) or [largest]
    named = graph.replace(protected=reference, unprotected=None).protected
    sides = split_sides(sensitive, "reference", named, ())
    if not sides.other:
        raise DataError(
            f"The reference {listing(sides.named)} leaves no other group in column {graph.sensitive!r}."
        )
    in_reference = np.isin(sensitive.levels, sides.named)
    copies = np.count_nonzero(in_reference[sensitive.codes]) * len(sides.other)
    refuse_past(
        MAX_PAIRED_ROWS, int(copies), "rows of the reference, over all the groups,", "Pool some groups."
    )

    pairs = [
        with_sides(dataset, graph.replace(protected=[group], unprotected=list(sides.named)))
        for group in sides.other
    ]
    require_sides(pairs[0])
    pools = check_pooling(pairs[0], pooling)
    found = [gather_evidence(pair, KINDS, options) for pair in progress(pairs, "Auditing groups")]
    if not chosen:
        # To name a tiny group as faring better would tell its people's outcomes.
        tiny = np.array(sensitive.levels)[
            too_few(head_counts(dataset, sensitive.codes, len(sensitive.levels)), min_cell)
        ]
        found = _with_rivals(
            [None if group in tiny else group for group in sides.other], found, graph.lower_is_better
        )
    joints = [JointDraws(Sampling.of(pair), draws, seed) for pair in pairs]
    indices = [
        indices_of(pair, options, priors, joint=joint) for pair, joint in zip(pairs, joints, strict=True)
    ]
    if pools:
        table = complete_cases(dataset, graph.explainable)[0].table(graph.explainable).counts
        table = np.concatenate(
            [table[:, ~in_reference], table[:, in_reference].sum(axis=1, keepdims=True)], axis=1
        )
        fit = pool_gaps(table, priors, draws, seed)
        indices = [with_pooled_gap(own, fit, place, joints[place]) for place, own in enumerate(indices)]
    elif "cv_score" in indices[0]:
        indices = _sharing_the_reference(indices, joints)
    comparisons, choices = list(zip(pairs, map(drawn_together, found, indices, joints), strict=True)), 1.0
    if eligible is not None:
        indices = allowing_for_choice(
            indices, [bool(eligible[sensitive.levels.index(name)]) for name in sides.other]
        )
        choices = pairs_per_comparison(eligible)
    audits = {}
    for name, tests, own, joint in zip(
        sides.other, conclude_together(comparisons, options, choices), indices, joints, strict=True
    ):
        source = Source.of(
            partial(encode, graph=own.dataset.graph, counts=counts, keep_rows=True, seed=seed), data
        )
        audits[name] = Audit(own.dataset, options, tests, own, joint=joint, source=source)
    known = np.isin(
        unsided.categorical([graph.sensitive])[0].levels, [*sensitive.levels, *dataset.unseen_groups]
    )
    unknown = int(unsided.weights[~known[distinct_codes(unsided.sensitive)[0]]].sum())
    return GroupAudits(
        audits, dataset, options, sides.named, eligible is not None, unknown, min_share, not chosen
    )


def _sharing_the_reference(indices: Sequence[Indices], joints: Sequence[JointDraws]) -> list[Indices]:
    """Each group's draws, ordered so that the gaps go together through the reference's mean alone."""
    rng, ordered = joints[0].rng, []
    shared = rng.standard_normal(joints[0].draws)
    for own, joint in zip(indices, joints, strict=True):
        values, group = np.asarray(outcome_values(own.dataset)), distinct_codes(own.dataset.sensitive)[0]
        errors = [
            joint.sampling.error(joint.sampling.mean(values, members)) for members in (group, 1 - group)
        ]
        ordered.append(
            following(
                own, "cv_score", errors[0] * shared + errors[1] * rng.standard_normal(len(shared)), joint
            )
        )
    return ordered


def _with_rivals(
    groups: Sequence[str | None], found: Sequence[Mapping[Independence, Evidence]], lower_is_better: bool
) -> list[dict[Independence, Evidence]]:
    """To be level with the largest group is no all-clear while another group fares materially better."""
    revised = [dict(evidence) for evidence in found]
    for claim in found[0]:
        effects = [own[claim].effect if own[claim].scale == "gap" else None for own in found]
        gaps = np.array([np.nan if effect is None else effect.value for effect in effects])
        errors = np.array([np.nan if effect is None else np.ptp(effect.interval()) for effect in effects]) / (
            2 * Z_95
        )
        for own, gap, error in zip(revised, gaps, errors, strict=True):
            behind = gaps - gap if lower_is_better else gap - gaps
            ahead = (behind > own[claim].margin) & (behind > _LIKELY_BETTER * np.hypot(error, errors))
            if ahead.any() and not own[claim].doubt:
                best = groups[int(np.where(ahead, behind, 0).argmax())]
                own[claim] = replace(
                    own[claim], doubt=doubt("rival", group=best) if best else doubt("unnamed rival")
                )
    return revised
