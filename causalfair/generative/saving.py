"""A fitted model's parts as plain values and arrays. The names here belong to the saved format."""

from dataclasses import fields, is_dataclass
from typing import Any

from causalfair.data.dates import Calendar
from causalfair.generative import choices, laws
from causalfair.generative.distribution import ChoiceKernel, FunctionKernel
from causalfair.generative.fitting.functions import Function
from causalfair.generative.fitting.posteriors import Dirichlet, Posterior
from causalfair.generative.fitting.regression import Block, Regression
from causalfair.generative.fitting.sampling import Sampled
from causalfair.generative.kernels import Term
from causalfair.generative.rows import Reading

# A class that moves or is renamed keeps its name here. A change of fields needs a new format version.
_KINDS: dict[str, type] = {
    "posterior": Posterior,
    "sampled": Sampled,
    "table": Dirichlet,
    "regression": Regression,
    "block": Block,
    "term": Term,
    "function": Function,
    "function of a number": FunctionKernel,
    "function of a choice": ChoiceKernel,
    "reading": Reading,
    "calendar": Calendar,
    "normal": laws.Normal,
    "lognormal": laws.LogNormal,
    "truncated normal": laws.TruncatedNormal,
    "gamma": laws.Gamma,
    "beta": laws.Beta,
    "poisson": laws.Poisson,
    "negative binomial": laws.NegativeBinomial,
    "rounded": laws.Rounded,
    "inflated": laws.Inflated,
    "multinomial": choices.Multinomial,
    "ordinal": choices.Ordinal,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}
_KIND = "(kind)"


def flattened(value: Any) -> Any:
    if type(value) in _NAMES and is_dataclass(value):
        parts = {one.name: flattened(getattr(value, one.name)) for one in fields(value)}
        return {_KIND: _NAMES[type(value)], **parts}
    if isinstance(value, dict):
        return {key: flattened(part) for key, part in value.items()}
    if callable(value):  # The user's function, which may be a lambda.
        from joblib import wrap_non_picklable_objects

        return wrap_non_picklable_objects(value, keep_wrapper=False)
    return type(value)(map(flattened, value)) if isinstance(value, list | tuple) else value


def restored(value: Any) -> Any:
    if isinstance(value, dict):
        parts = {key: restored(part) for key, part in value.items()}
        return _KINDS[parts.pop(_KIND)](**parts) if _KIND in parts else parts
    return type(value)(map(restored, value)) if isinstance(value, list | tuple) else value
