"""``causalfair fit``."""

import argparse
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from causalfair import models
from causalfair.cli import options
from causalfair.cli.options import PLOT_FORMATS
from causalfair.data.sources import read_frame
from causalfair.errors import CausalFairError
from causalfair.graph.declaration import FairnessGraph
from causalfair.models.fair.model import FairModel
from causalfair.models.fair.results import FittedModel
from causalfair.models.fair.target import REMOVABLE
from causalfair.models.fair.validation import cross_validate

_MODELS = {
    "prejudice-remover": "PrejudiceRemover",
    "two-naive-bayes": "TwoNaiveBayes",
    "modified-naive-bayes": "ModifiedNaiveBayes",
    "hidden-fair-label": "HiddenFairLabel",
    "tree": "FairTree",
    "thresholds": "GroupThresholds",
    "massaging": "Massaging",
    "preferential-sampling": "PreferentialSampling",
    "lipschitz": "LipschitzClassifier",
    "blind-refit": "BlindRefit",
    "regressor": "FairRegressor",
    "counterfactual": "CounterfactuallyFair",
}
# Each one's module in scikit-learn, its classifier and its regressor.
_ESTIMATORS = {
    "linear": ("linear_model", "LogisticRegression", "Ridge"),
    "boosting": ("ensemble", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor"),
    "forest": ("ensemble", "RandomForestClassifier", "RandomForestRegressor"),
}
_DEFAULT_MODEL = "prejudice-remover"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_data_arguments(parser)
    group = parser.add_argument_group("the model")
    group.add_argument(
        "--model",
        action="append",
        choices=_MODELS,
        metavar="NAME",
        help=f"one of {', '.join(_MODELS)} (default: {_DEFAULT_MODEL}); repeat it with --frontier",
    )
    group.add_argument(
        "--remove",
        choices=["auto", *REMOVABLE, "none"],
        default="auto",
        help="the prejudice to remove (default: explainable_indirect if any feature is explainable)",
    )
    group.add_argument("--allowed-gap", type=float, metavar="GAP", help="a gap this large may stay")
    group.add_argument(
        "--min-ratio", type=float, metavar="RATIO", help="a floor on the impact ratio, such as 0.8"
    )
    group.add_argument(
        "--estimator", choices=_ESTIMATORS, help="scikit-learn's learner, for the models that wrap one"
    )
    group.add_argument("--match", choices=["distribution", "mean"], help="what regressor makes equal")
    group.add_argument("--using", choices=["features", "latent"], help="what counterfactual learns from")
    group.add_argument("--rate", type=float, metavar="SHARE", help="the share to accept")
    group.add_argument("--eta", type=float, help="a fixed penalty for prejudice-remover; promises no target")
    group.add_argument(
        "--blind", action="store_true", default=None, help="decide without the sensitive column"
    )
    group.add_argument("--randomize", action="store_true", default=None, help="allow a seeded lottery")
    group.add_argument("--folds", type=int, default=5, help="folds of cross-validation (default: 5)")
    group = parser.add_argument_group("using the model")
    group.add_argument(
        "--decisions", metavar="CSV", help="write the rows with a column of the model's decisions"
    )
    group.add_argument(
        "--predict",
        action=options.Files,
        metavar="FILE",
        help="the rows for --decisions (default: the fitted ones); repeat it for several files",
    )
    group.add_argument("--save", metavar="FILE", help="write the fitted model for causalfair.models.load")
    group = parser.add_argument_group("choosing a model")
    group.add_argument(
        "--frontier", action="store_true", help="compare models at several allowed gaps instead"
    )
    group.add_argument("--in-use", metavar="COLUMN", help="compare with the decisions in this column")
    group.add_argument("--plot", metavar="FILE", help=f"draw the frontier, as {', '.join(PLOT_FORMATS)}")
    options.add_output_arguments(parser)
    options.add_min_cell_argument(parser)


def run(args: argparse.Namespace) -> int:
    _check_combination(args)
    graph = options.graph_from(args)
    options.show(_compare(graph, args) if args.frontier else _fit(graph, args), args)
    return 0


def _check_combination(args: argparse.Namespace) -> None:
    for_one_model = args.save or args.decisions or args.allowed_gap is not None or args.remove == "none"
    for wrong, message in (
        (args.predict and not args.decisions, "--predict needs --decisions, the file to write."),
        (args.plot and not args.frontier, "--plot draws the frontier. Add --frontier."),
        (args.in_use and not args.frontier, "--in-use is compared with the frontier. Add --frontier."),
        (len(args.model or ()) > 1 and not args.frontier, "Give one --model, or compare with --frontier."),
        (
            args.frontier and for_one_model,
            "--save, --decisions, --allowed-gap and --remove none are for one model. Leave out --frontier.",
        ),
        (
            args.plot and Path(args.plot).suffix.lower() not in PLOT_FORMATS,
            f"--plot must end in one of {', '.join(PLOT_FORMATS)}.",
        ),
    ):
        if wrong:
            raise CausalFairError(message)


def _settings(args: argparse.Namespace) -> dict[str, Any]:
    names = ("allowed_gap", "min_ratio", "rate", "eta", "blind", "randomize", "estimator", "match", "using")
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _model(name: str, graph: FairnessGraph, args: argparse.Namespace) -> FairModel:
    model: FairModel = getattr(models, _MODELS[name])(graph, random_state=args.seed)
    settings = _settings(args)
    if model._is_blind:
        settings.pop("blind", None)
    if unknown := settings.keys() - model.get_params():
        setting = min(unknown)
        others = [
            other for other, kind in _MODELS.items() if setting in getattr(models, kind)(graph).get_params()
        ]
        raise CausalFairError(
            f"{name} has no --{setting.replace('_', '-')}. Leave it out, or use --model {others[0]}."
        )
    if args.estimator:
        module, classifier, regressor = _ESTIMATORS[args.estimator]
        settings["estimator"] = getattr(
            import_module(f"sklearn.{module}"), regressor if model._numeric else classifier
        )()
    model.set_params(**settings, min_cell=args.min_cell)
    return model


def _compare(graph: FairnessGraph, args: argparse.Namespace) -> Any:
    names = args.model or [_DEFAULT_MODEL] * bool(_settings(args))
    chosen = {name: _model(name, graph, args) for name in names} or None
    return models.frontier(
        options.data_from(args),
        graph,
        chosen,
        remove=args.remove,
        in_use=args.in_use,
        folds=args.folds,
        counts=args.counts,
        seed=args.seed,
        min_cell=args.min_cell,
    )


def _fit(graph: FairnessGraph, args: argparse.Namespace) -> FittedModel:
    model = _model(args.model[0] if args.model else _DEFAULT_MODEL, graph, args)
    if args.remove != "auto":
        if "remove" not in model.get_params():
            raise CausalFairError("This model follows the graph's paths, and has no --remove. Leave it out.")
        model.set_params(remove=None if args.remove == "none" else args.remove)
    data = options.data_from(args)
    model.fit(data, counts=args.counts)
    held_out = cross_validate(model, data, folds=args.folds, counts=args.counts, seed=args.seed)
    if args.decisions:
        options.write_csv(_with_decisions(model, args.predict or args.file), args.decisions)
    if args.save:
        model.save(args.save)
    settings = model.get_params(deep=False) | ({"estimator": args.estimator} if args.estimator else {})
    return FittedModel(type(model).__name__, settings, model.uses_group_, model.report_, held_out)


def _with_decisions(model: FairModel, paths: list[str]) -> pd.DataFrame:
    frame, name = read_frame(paths, model.graph.columns), "prediction" if model._numeric else "decision"
    while name in frame:
        name = f"fair_{name}"
    return frame.assign(**{name: model.predict(paths)})
