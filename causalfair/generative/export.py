"""A fitted model's draws, likelihoods and predictions, laid out for ArviZ."""

import warnings
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any

import numpy as np

from causalfair.data.columns import Floats, distinct_codes
from causalfair.display.progress import progress
from causalfair.generative.fitting.posteriors import Posterior, kernel_draws
from causalfair.generative.fitting.records import Records, distinct_rows
from causalfair.generative.integration import Grids, is_blank, log_likelihood
from causalfair.generative.kernels import Kernels
from causalfair.generative.network import Network, Values
from causalfair.limits import MAX_TABLE_CELLS, refuse_past
from causalfair.stats.arviz_bridge import CHAINS, as_chains, to_arviz
from causalfair.stats.estimate import Estimate

MOST_PEOPLE = 200_000
MAX_EXPORTED_CELLS = 700_000_000
_LEAST_DRAWS = 100
_POINTWISE_CELLS = 20_000_000
_PREDICTIVE_DRAWS = 200


def export(
    network: Network,
    posteriors: Mapping[str, Posterior],
    records: Records | None,
    estimates: Mapping[str, Estimate],
    draws: int,
    asked: bool,
    node: str | None,
    seed: int,
) -> Any:
    """Unless so many ``draws`` were ``asked`` for, there are as many as fit, and fewer predictive ones."""
    cells = {name: one.point.size for name, one in posteriors.items()}
    where = f"parameters, most of {max(cells, key=cells.__getitem__)!r},"
    remedy = "Declare edges that give the node fewer parents."
    refuse_past(MAX_TABLE_CELLS // _LEAST_DRAWS, sum(cells.values()), where, remedy)
    draws = min(
        draws, MAX_TABLE_CELLS // sum(cells.values()), *(len(one.draws) for one in estimates.values())
    )
    if records and records.dataset.rows_used > MOST_PEOPLE:
        warnings.warn(
            f"Past {MOST_PEOPLE:,} people, the export holds no group with a value for each.", stacklevel=3
        )
        records = None
    if records and not asked:
        work = records.dataset.rows_used * (1 + 4 * (len(records.values) < len(network)))
        draws = min(draws, max(_POINTWISE_CELLS // work, _LEAST_DRAWS))
    draws, rng = draws // CHAINS * CHAINS, np.random.default_rng([seed, 1])
    few = draws if asked else min(draws, _PREDICTIVE_DRAWS)
    if records:
        total = records.dataset.rows_used * (draws + 2 * few * len(records.values))
        refuse_past(MAX_EXPORTED_CELLS, total, "values for single people", "Ask for fewer draws.")
    priors = {name: one.form.prior(few, rng) for name, one in posteriors.items()}
    groups: dict[str, dict[str, Floats]] = {"posterior": {}, "prior": {}}
    dims, coords = {}, dict[str, list[str]]()
    for name, one in posteriors.items():
        for group, drawn in ("posterior", next(one.batches(draws, draws))), ("prior", priors[name]):
            for variable, (values, axes) in one.form.labelled(drawn).items():
                groups[group][variable], dims[variable], coords = values, list(axes), coords | axes
    groups["posterior"] |= {name: one.draws[:draws] for name, one in estimates.items()}
    groups["sample_stats"], observed = _statistics(posteriors.values(), draws), {}
    if records:
        observed = _each_person(records)
        pointwise = _log_likelihoods(network, kernel_draws(posteriors, draws), observed, node)
        groups["log_likelihood"] = {node or "rows": pointwise}
        groups["sample_stats"]["data_log_likelihood"] = pointwise.sum(axis=1)
        kept = compress(kernel_draws(posteriors, draws), np.arange(draws) % (draws // CHAINS) < few // CHAINS)
        groups["posterior_predictive"] = _predictions(kept, observed, rng)
        drawn_priors = ({n: posteriors[n].form.kernel(priors[n][one]) for n in network} for one in range(few))
        with np.errstate(all="ignore"):
            groups["prior_predictive"] = _predictions(drawn_priors, observed, rng)
    chains: dict[str, Any] = {
        name: {key: as_chains(values) for key, values in group.items()} for name, group in groups.items()
    }
    for name in (name for name, one in observed.items() if is_blank(one).any()):
        observed[name] = np.where(is_blank(observed[name]), np.nan, observed[name])
    return to_arviz(
        chains.pop("posterior"), dims=dims, coords=coords, pointwise="row", observed_data=observed, **chains
    )


def _statistics(posteriors: Iterable[Posterior], draws: int) -> dict[str, Any]:
    """The nodes are sampled apart, so their energies and steps add up."""
    runs = [one.sampled.statistics for one in posteriors if one.sampled.statistics]
    joined: dict[str, Any] = {
        "diverging": np.any,
        "energy": np.sum,
        "n_steps": np.sum,
        "acceptance_rate": np.mean,
    }
    found = {name: join([run[name][:draws] for run in runs], axis=0) for name, join in joined.items() if runs}
    return found or {"diverging": np.zeros(draws, dtype=bool)}


def _each_person(records: Records) -> Values:
    """In the source's order where it was kept, or else in one that does not depend on the graph."""
    dataset = records.dataset
    order = np.arange(len(dataset.weights))
    if dataset.source_rows is None:
        order = np.lexsort([distinct_codes(dataset.columns[name])[0] for name in sorted(dataset.columns)])
    return {name: values[np.repeat(order, dataset.weights[order])] for name, values in records.values.items()}


def _log_likelihoods(
    network: Network, drawn: Iterable[Kernels], observed: Values, node: str | None
) -> Floats:
    """Of each person's whole row, or of one node given those that are not its effects."""
    key, example = distinct_rows(observed, len(next(iter(observed.values()))))
    values, rows = {name: column[example] for name, column in observed.items()}, len(example)
    views = [values]
    if node is not None:
        effects = {name for name in network if node in network.ancestral([name])}
        given = {name: column for name, column in values.items() if name not in effects}
        views = [given | {node: values[node]}, given]
    parts = [Grids(network, view, rows) for view in views]

    def of(kernels: Kernels) -> Floats:
        whole, *rest = (
            log_likelihood(kernels, view, rows, own) for view, own in zip(views, parts, strict=True)
        )
        return np.asarray((whole - sum(rest))[key])

    return np.array([of(kernels) for kernels in progress(drawn, "likelihoods")])


def _predictions(drawn: Iterable[Kernels], observed: Values, rng: np.random.Generator) -> dict[str, Floats]:
    """Each node anew, given the person's own parents. Latents and blanks are drawn too."""
    found: dict[str, list[Floats]] = {name: [] for name in observed}
    blanks, rows = {name: is_blank(one) for name, one in observed.items()}, len(next(iter(observed.values())))
    for kernels in drawn:
        values: Values = {}
        for name, kernel in kernels.items():
            values[name] = new = kernel.draw(kernel.inputs(values), rng.random(rows))
            if name in observed:
                values[name] = np.where(blanks[name], new, observed[name])
                found[name].append(new.astype(np.int32) if kernel.levels else new)
    return {name: np.array(each) for name, each in found.items()}
