"""A study over models, dials and sizes."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

from causalfair.arguments import check_count
from causalfair.errors import CausalFairError, listing
from causalfair.generative import GenerativeModel
from causalfair.generative.scenarios import dialled, scenario_named
from causalfair.generative.studies.experiment import Experiment, check_effort, run
from causalfair.generative.studies.power import check_power, search
from causalfair.generative.studies.result import COLUMNS, Study
from causalfair.generative.studies.tally import Tally, share, with_error
from causalfair.graph.kinds import KINDS
from causalfair.limits import refuse_past
from causalfair.prejudice.evidence import GAP_TOLERANCE, Options

Source: TypeAlias = GenerativeModel | Callable[..., GenerativeModel] | str

MAX_POINTS = 10_000


def study(
    models: Source | Sequence[Source] | Mapping[str, Source],
    sizes: int | Iterable[int] = (200, 2_000),
    replicates: int = 1_000,
    kinds: str | Iterable[str] = KINDS,
    seed: int = 0,
    *,
    dials: Mapping[str, Any] | None = None,
    indices: str | Iterable[str] = (),
    power: float | None = None,
    significance: float = 0.05,
    tolerance: float = GAP_TOLERANCE,
    as_audit: bool = False,
    workers: int | None = None,
) -> Study:
    """Run an audit's tests on many data sets drawn from models whose truth is known.

    Args:
        models: A model, a function that builds one, or a scenario's name; or a list or dictionary of those.
        sizes: Records in a data set.
        replicates: Data sets for each model, setting of the dials and size.
        dials: Values for the functions' arguments, as in ``{"direct": [0, 0.1]}``. All combinations are run.
        indices: Indices whose bias and coverage are wanted too. Each data set is then handled by itself.
        power: Also find the records needed to detect each kind this often.
        as_audit: Decide as ``audit`` does, with its correction for several tests, not as ``prejudice_test``.
        workers: Processes, or -1 for all cores. By default, what ``joblib.parallel_config`` says, or one.
    """
    options = Options(significance, tolerance, seed=seed)
    check_effort(replicates, workers)
    if power is not None:
        check_power(power, significance, replicates)
    sizes = [check_count("A size", size, least=2) for size in _distinct("sizes", sizes)]
    kinds, indices = _distinct("kinds", kinds), _distinct("indices", indices, may_be_empty=True)
    settings = _settings(_named(models), dials or {}, len(sizes))
    experiments = [
        (labels, Experiment(model, kinds, indices, options, as_audit)) for labels, model in settings
    ]
    if not any(experiment.kinds or indices for _, experiment in experiments):
        raise CausalFairError(f"No model has the features that {listing(kinds)} tests. Choose other kinds.")

    points = [(labels, one, size) for labels, one in experiments if len(one.questions) for size in sizes]
    totals = run([(experiment, size) for _, experiment, size in points], replicates, workers)
    tests, estimates = [], []
    for (labels, experiment, size), tallies in zip(points, totals, strict=True):
        where = labels | {"size": size}
        tests += [where | _test_row(experiment, kind, tallies) for kind in experiment.kinds]
        estimates += [
            where | {"index": name, "truth": experiment.true_indices[name]} | tally.estimate_figures()
            for name, tally in zip(indices, tallies[len(experiment.questions.claims) :], strict=True)
        ]
    needed = [
        labels
        | search(
            Experiment(one.model, [kind], (), options, as_audit), kind, power, replicates, workers
        ).to_dict()
        for labels, one in experiments
        for kind in one.kinds
        if power is not None
    ]
    return Study.of_rows(tests, estimates, needed, tuple(dials or ()), replicates, options, as_audit)


def _test_row(experiment: Experiment, kind: str, tallies: Sequence[Tally]) -> dict[str, Any]:
    truth, tally = experiment.truth(kind), tallies[experiment.place(kind)]
    absent = truth is not None and not truth.present
    return {
        "kind": kind,
        "present": None if truth is None else truth.present,
        "truth": experiment.true_effect(experiment.model.graph.independence(kind))[0],
        "scale": None if truth is None else truth.scale,
        "replicates": tally.replicates,
        **with_error("false_alarm_rate", *share(tally.detected, tally.replicates if absent else 0)),
        **tally.verdict_figures(),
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
