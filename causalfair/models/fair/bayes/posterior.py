"""Posterior draws of a generative classifier's parameters, predictions and fairness indices."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from causalfair.data.columns import Floats
from causalfair.errors import DataError
from causalfair.limits import refuse_past
from causalfair.models.fair.bayes.distribution import Parameters
from causalfair.models.fair.people import UNKNOWN, decision_table
from causalfair.stats.arviz_bridge import to_arviz
from causalfair.stats.estimate import Estimate
from causalfair.stats.indices import INDICES
from causalfair.stats.nuts import Chains

if TYPE_CHECKING:
    from causalfair.models.fair.bayes.estimators import BayesClassifier

MAX_DRAWN_PREDICTIONS = 100_000_000


class ModelPosterior:
    """Each draw is the model under other plausible parameters, with its thresholds held as fitted.

    ``parameters`` have the leading axes ``(chain, draw)``. ``chains`` holds NUTS's diagnostics.
    """

    def __init__(
        self,
        model: "BayesClassifier",
        parameters: Parameters,
        method: str,
        seed: int,
        chains: Chains | None = None,
    ) -> None:
        self._model = model._with_parameters(model.parameters_)  # A later refit must not reach these draws.
        self.parameters, self.method, self.seed, self.chains = parameters, method, seed, chains
        self._shape = parameters.unprotected.shape

    def _models(self, rows: int) -> Iterator["BayesClassifier"]:
        size = rows * self.parameters.unprotected.size
        refuse_past(
            MAX_DRAWN_PREDICTIONS, size, "drawn predictions", "Give fewer rows, or ask for fewer draws."
        )
        for place in np.ndindex(self._shape):
            yield self._model._with_parameters(Parameters(*(part[place] for part in self.parameters)))

    def predictions(self, X: Any) -> Floats:
        """The favourable outcome's probability ``(draw, row)``. Above one half is a favourable decision."""
        people = self._model._read(X)
        return np.array([model._corrected_chance(people) for model in self._models(len(people))])

    def indices(self, X: Any) -> dict[str, Estimate]:
        """The fairness indices of the hard decisions, in the population that ``X`` is a sample of."""
        people = self._model.encoding_.read(X)
        people = people.take(people.group != UNKNOWN)
        if len(np.unique(people.group)) < 2:
            raise DataError("The indices compare the groups, so X must hold rows of both.")
        stratum = self._model.explainable_strata_.like_people(people)
        fitted = decision_table(stratum, people, self._model._acceptance(people))
        rng = np.random.default_rng(self.seed)
        drawn = [  # Gamma weights on the cells are a Bayesian bootstrap of the rows.
            rng.gamma(decision_table(stratum, people, model._acceptance(people)))
            for model in self._models(len(people))
        ]
        method = f"{self.method} posterior of the parameters, and a Bayesian bootstrap of the rows"
        return {
            name: Estimate(index(fitted), index(np.array(drawn)), method) for name, index in INDICES.items()
        }

    def to_arviz(self, X: Any = None) -> Any:
        """The parameters in the data's units and, given rows, the indices and the predictions for them."""
        encoding, layout, drawn = self._model.encoding_, self._model.layout_, self.parameters
        lanes = ["group"] * (drawn.levels.shape[2] - 1)
        coords: dict[str, Any] = {
            "group": ["protected", "unprotected"],
            "class": ["unfavourable", "favourable"],
        }
        sites = {"unprotected": (drawn.unprotected, []), "favourable": (drawn.favourable, ["group"])}
        if np.ptp(drawn.recorded, axis=(0, 1)).any():
            sites["recorded"] = (drawn.recorded, ["group", "class"])

        def add(name: str, values: Floats, *axes: str) -> None:
            sites[name] = (values if lanes else values[:, :, 0], [*lanes, "class", *axes])

        for name, slots in layout.slots.items():
            add(f"levels of {name}", drawn.levels[..., layout.own_slots(name)], f"{name} level")
            coords[f"{name} level"] = encoding.level_examples[name][slots[:-1] > 0].astype(str).tolist()
        for place, (name, (mean, spread)) in enumerate(layout.scales.items()):
            add(f"mean of {name}", mean + spread * drawn.mean[..., place])
            add(f"sd of {name}", spread * np.sqrt(drawn.variance[..., place]))
        samples = {name: values for name, (values, _) in sites.items()}
        groups = {"sample_stats": {"diverging": self.chains.diverging}} if self.chains else {}
        if X is not None:
            samples |= {name: index.draws.reshape(self._shape) for name, index in self.indices(X).items()}
            groups["posterior_predictive"] = {"probability": self.predictions(X).reshape(*self._shape, -1)}
        dims = {name: axes for name, (_, axes) in sites.items()} | {"probability": ["row"]}
        return to_arviz(samples, dims=dims, coords=coords, **groups)

    def __repr__(self) -> str:
        draws = f"{self.parameters.unprotected.size:,} {self.method} draws of {type(self._model).__name__}."
        return f"{draws} {self.chains.diagnostics}" if self.chains else draws
