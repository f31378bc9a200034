"""A study over models, dials and sizes, and the search for the size that detects a prejudice."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from numbers import Real
from statistics import NormalDist
from typing import Any, TypeAlias

from causalfair.arguments import check_count
from causalfair.errors import CausalFairError, listing
from causalfair.generative.model import GenerativeModel
from causalfair.generative.scenarios import dialled, scenario_named
from causalfair.generative.studies.experiment import (
    MAX_RECORDS_IN_A_TABLE,
    Experiment,
    Tally,
    check_effort,
    run,
    share,
)
from causalfair.generative.studies.methods import Methods
from causalfair.generative.studies.result import COLUMNS, RecordsNeeded, Study
from causalfair.graph.kinds import KINDS
from causalfair.limits import refuse_past
from causalfair.prejudice.evidence import GAP_TOLERANCE, Options
from causalfair.stats.estimate import Z_95

Source: TypeAlias = GenerativeModel | Callable[..., GenerativeModel] | str
MAX_POINTS = 10_000
MOST_ROWS_SEARCHED = 200_000
_LEAST_RECORDS = 4
_FIRST_GUESS = 500  # Where the model's information is unknown.
_PILOT = 100  # Replicates that tell whether a size is far off.
_NORMAL = NormalDist()


def study(
    models: Source | Sequence[Source] | Mapping[str, Source],
    sizes: int | Iterable[int] = (200, 2_000),
    replicates: int = 1_000,
    kinds: str | Iterable[str] = KINDS,
    seed: int = 0,
    *,
    dials: Mapping[str, Any] | None = None,
    indices: str | Iterable[str] = (),
    tests: Mapping[str, Any] | None = None,
    estimators: Mapping[str, Any] | None = None,
    effects: str | Iterable[Any] = (),
    predictors: Mapping[str, Any] | None = None,
    power: float | None = None,
    significance: float = 0.05,
    tolerance: float = GAP_TOLERANCE,
    as_audit: bool = False,
    workers: int | None = None,
) -> Study:
    """Run an audit's tests on many data sets drawn from models whose truth is known.

    Parameters
    ----------
    models : GenerativeModel, callable or str, or a list or dict of those
        A model, a function that builds one, or a scenario's name.
    sizes : int or list of int
        Records in a data set.
    replicates : int
        Data sets for each model, setting of the dials and size.
    kinds : str or list of str
        The kinds of prejudice to test.
    seed : int
        Fixes the random numbers.
    dials : dict, optional
        Values for the functions' arguments, as in ``{"direct": [0, 0.1]}``. All combinations are run.
    indices : str or list of str
        Indices whose bias and coverage are wanted too. Each data set is then handled by itself.
    tests : dict, optional
        Your own, each a function ``(data, graph)`` that gives a p-value. Its name is its rows' ``kind``. Pair
        it with the kind that it tests, as in ``(function, "direct")``, unless ``kinds`` names only that one.
    estimators : dict, optional
        Functions ``(data, graph)`` that give a number, an ``Estimate`` or ``(value, low, high)``. Each is
        named after, or paired with, its truth: an index, an effect such as ``"direct"``, or a function of the
        model.
    effects : str or list
        Estimands of ``causal_effect``, whose bias and coverage are wanted.
    predictors : dict, optional
        Estimators, such as fair models, or functions ``(data, graph)`` that give a fitted predictor. Each is
        fitted to every data set, and its error, gap and effects are measured on new people.
    power : float, optional
        Also find the records needed to detect each kind this often.
    significance, tolerance : float
        As in ``audit``.
    as_audit : bool
        Decide as ``audit`` does, with its correction for several tests, not as ``prejudice_test``.
    workers : int, optional
        Processes, or -1 for all cores. By default, what ``joblib.parallel_config`` says; else one, or all
        for a long study of the package's own methods. The result is the same.

    Returns
    -------
    Study
        Power, false alarms, bias and coverage, each with its Monte Carlo error.

    References
    ----------
    Morris, T. P., White, I. R. and Crowther, M. J. (2019). Using simulation studies to evaluate statistical
    methods. Statistics in Medicine 38, 2074-2102.

    Examples
    --------
    >>> import causalfair as cf
    >>> cf.study("red_lining", 2_000, 100, "indirect").to_frame()["detection_rate"].item()
    1.0
    """
    options = Options(significance, tolerance, seed=seed)
    check_effort(replicates, workers)
    if power is not None:
        _check_power(power, significance, replicates)
    sizes = [check_count("A size", size, least=2) for size in _distinct("sizes", sizes)]
    kinds = _distinct("kinds", kinds, may_be_empty=True)
    indices = _distinct("indices", indices, may_be_empty=True)
    methods = Methods.of(
        tests, estimators, _distinct("effects", effects, may_be_empty=True), predictors, kinds
    )
    if not (kinds or methods):
        raise CausalFairError("kinds is empty. Give at least one.")
    settings = _settings(_named(models), dials or {}, len(sizes))
    experiments = [
        (labels, Experiment(model, kinds, indices, options, as_audit)) for labels, model in settings
    ]
    if not any(experiment.kinds or indices or methods for _, experiment in experiments):
        raise CausalFairError(f"No model has the features that {listing(kinds)} tests. Choose other kinds.")

    points = [(labels, one, size) for labels, one in experiments if len(one.questions) for size in sizes]
    totals = run([(experiment, size) for _, experiment, size in points], replicates, workers)
    frames: dict[str, list[dict[str, Any]]] = {"tests": [], "indices": [], "predictors": []}
    for (labels, experiment, size), tallies in zip(points, totals, strict=True):
        where = labels | {"size": size}
        frames["tests"] += [where | _test_row(experiment, kind, tallies) for kind in experiment.kinds]
        frames["indices"] += [
            where | {"index": name, "truth": experiment.true_indices[name]} | tally.estimate_figures()
            for name, tally in zip(indices, tallies[len(experiment.questions.claims) :], strict=True)
        ]
    for labels, model in settings if methods else ():
        for frame, row in methods.rows(model, sizes, replicates, significance, seed, workers):
            frames[frame].append(labels | row)
    needed = []
    if power is not None:
        for labels, model, kind in ((labels, one.model, k) for labels, one in experiments for k in one.kinds):
            alone = Experiment(model, [kind], (), options, as_audit)
            needed.append(labels | _search(alone, kind, power, replicates, workers).to_dict())
    return Study.of_rows(frames, needed, tuple(dials or ()), replicates, options, as_audit)


def _test_row(experiment: Experiment, kind: str, tallies: Sequence[Tally]) -> dict[str, Any]:
    truth, tally = experiment.truth(kind), tallies[experiment.place(kind)]
    return {
        "kind": kind,
        "present": None if truth is None else truth.present,
        "truth": experiment.true_effect(experiment.model.graph.independence(kind))[0],
        "scale": None if truth is None else truth.scale,
        "replicates": int(tally.replicates),
        **tally.verdict_figures(absent=truth is not None and not truth.present),
        **tally.estimate_figures(),
    }


def _distinct(name: str, given: Any, may_be_empty: bool = False) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    values: list[Any] = []
    for value in given if several else [given]:
        refuse_past(MAX_POINTS, len(values) + 1, f"values of {name}", "Study fewer.")
        if value not in values:
            values.append(value)
    if not values and not may_be_empty:
        raise CausalFairError(f"{name} is empty. Give at least one.")
    return values


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        return {str(name): models[name] for name in _distinct("models", models)}
    sources = _distinct("models", models if isinstance(models, list | tuple) else [models])
    names = [one if isinstance(one, str) else getattr(one, "__name__", "model") for one in sources]
    uses = Counter(names)
    return {
        name if uses[name] == 1 else f"{name} {number}": source
        for number, (name, source) in enumerate(zip(names, sources, strict=True), start=1)
    }


def _settings(
    sources: Mapping[str, Any], dials: Mapping[str, Any], sizes: int
) -> list[tuple[dict[str, Any], GenerativeModel]]:
    """Each model at each combination of the dials, with the columns that tell it from the others."""
    if not isinstance(dials, Mapping):
        raise CausalFairError(f"Give dials as in {{'direct': [0, 0.1]}}; got {dials!r:.80}.")
    if taken := [name for name in dials if name in COLUMNS]:
        raise CausalFairError(f"The result has its own column {listing(taken)}. Give the dial another name.")
    values = [_distinct(f"the dial {name!r}", given) for name, given in dials.items()]
    points = len(sources) * sizes * math.prod(map(len, values))
    refuse_past(MAX_POINTS, points, "combinations of model, dials and size", "Study fewer.")
    settings = []
    for (name, source), turned in product(sources.items(), product(*values)):
        setting = dict(zip(dials, turned, strict=True))
        model = scenario_named(source) if isinstance(source, str) else source
        if callable(model):
            model = dialled(model, setting)
        elif setting:
            raise CausalFairError(
                f"{name!r} is already built, so it has no dials. Give the function that builds it, such as "
                "scenarios.admissions without the brackets."
            )
        settings.append(({"model": name, **setting}, model))
    return settings


def records_needed(
    model: GenerativeModel,
    kind: str,
    power: float = 0.8,
    *,
    replicates: int = 2_000,
    seed: int = 0,
    significance: float = 0.05,
    as_audit: bool = False,
    workers: int | None = None,
) -> RecordsNeeded:
    """Find by simulation the size of data set at which a test detects a model's prejudice often enough.

    Parameters
    ----------
    model : GenerativeModel
        The population.
    kind : str
        One of ``KINDS``.
    power : float
        The share of data sets in which it is to be detected.
    replicates, seed, significance, as_audit, workers
        As in ``study``.

    Returns
    -------
    RecordsNeeded
        ``records``, with the simulation's interval ``low`` to ``high``; or None, with a ``note``.

    Examples
    --------
    >>> import causalfair as cf
    >>> round(cf.records_needed(cf.scenarios.red_lining(), "indirect").records, -2)
    300
    """
    options = Options(significance, seed=seed)
    check_effort(replicates, workers)
    _check_power(power, significance, replicates)
    return _search(Experiment(model, [kind], (), options, as_audit), kind, power, replicates, workers)


def _check_power(power: float, significance: float, replicates: int) -> None:
    if not (isinstance(power, Real) and significance < float(power) < 1):
        raise CausalFairError(f"power lies between the significance and 1, such as 0.8; got {power!r}.")
    if replicates < (least := math.ceil(round(10 / min(power, 1 - power), 6))):
        raise CausalFairError(f"A power of {power:g} cannot be measured with under {least:,} replicates.")


def _search(
    experiment: Experiment, kind: str, power: float, replicates: int, workers: int | None
) -> RecordsNeeded:
    """Steps that would be exact for a normal test statistic, kept inside a shrinking bracket."""
    truth = experiment.truth(kind)
    if kind not in experiment.kinds:
        return RecordsNeeded(kind, power, reason="untestable")
    if truth is not None and not truth.present:
        return RecordsNeeded(kind, power, reason="absent")
    most = MOST_ROWS_SEARCHED if experiment.tables is None else MAX_RECORDS_IN_A_TABLE
    critical = _NORMAL.inv_cdf(1 - experiment.questions.options.significance / 2)

    def shift(rate: float) -> float:
        return max(critical + _NORMAL.inv_cdf(min(max(rate, 1e-4), 1 - 1e-6)), shift_wanted / 2)

    def rate_at(size: int, runs: int) -> float:
        return run([(experiment, size)], runs, workers)[0][experiment.place(kind)].detected / runs

    def error(runs: int) -> float:
        return share(round(power * runs), runs)[1]

    shift_wanted = critical + _NORMAL.inv_cdf(power)
    # Twice the records times the information is the noncentrality of the best possible test.
    size = _FIRST_GUESS if truth is None else round(shift_wanted**2 / (2 * truth.information))
    too_few, enough = _LEAST_RECORDS - 1, most + 1
    while too_few < most and size <= 2 * most:
        size = min(max(size, too_few + 1), enough - 1)
        pilot = min(max(_PILOT, replicates // 10), replicates)
        rate = rate_at(size, pilot)
        if pilot < replicates and abs(rate - power) <= 3 * error(pilot):
            rate = rate_at(size, replicates)
        too_few, enough = (size, enough) if rate < power else (too_few, size)
        size = round(size * (shift_wanted / shift(rate)) ** 2)
        closed = enough <= most and enough - too_few <= max(1, enough // 100)
        if closed or abs(rate - power) <= 1.5 * error(replicates):
            size = enough if closed else size
            margin = Z_95 * error(replicates) / _NORMAL.pdf(shift_wanted - critical) * 2 / shift_wanted
            low, high = math.floor(size * math.exp(-margin)), math.ceil(size * math.exp(margin))
            return RecordsNeeded(kind, power, size, low, high)
        if too_few >= _LEAST_RECORDS and enough <= most:
            quarter = (enough / too_few) ** 0.25
            size = round(min(max(size, too_few * quarter), enough / quarter))
        size = min(size, most)
    return RecordsNeeded(kind, power, reason="too_weak", searched=most)
