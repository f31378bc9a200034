"""Posterior draws of a generative classifier's parameters, predictions and fairness indices."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from causalfair.data.columns import Floats
from causalfair.data.encoding import UNKNOWN
from causalfair.data.sources import sample_of
from causalfair.display.document import Section
from causalfair.display.result import Result
from causalfair.errors import DataError
from causalfair.limits import refuse_past
from causalfair.models.fair.bayes_distribution import Parameters
from causalfair.models.fair.target import decision_table, matched_strata
from causalfair.stats.arviz_bridge import to_arviz
from causalfair.stats.estimate import Estimate
from causalfair.stats.indices import INDICES
from causalfair.stats.nuts import Chains

MAX_DRAWN_PREDICTIONS = 100_000_000


class ModelPosterior(Result):
    """Draws of a naive Bayes model's parameters, with its thresholds held as fitted.

    Attributes
    ----------
    parameters : named tuple of numpy.ndarray
        With the leading axes ``(chain, draw)``.
    method : {"exact", "NUTS"}
    chains : Chains or None
        NUTS's diagnostics.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> float(model.posterior().to_frame().loc[("favourable", "protected"), "mean"].round(1))
    0.3
    """

    def __init__(
        self, model: Any, parameters: Parameters, method: str, seed: int, chains: Chains | None = None
    ) -> None:
        self._model = model._with_parameters(model.parameters_)  # A later refit must not reach these draws.
        self.parameters, self.method, self.seed, self.chains = parameters, method, seed, chains
        self._shape = parameters.unprotected.shape

    def _models(self, rows: int) -> Iterator[Any]:
        size = rows * self.parameters.unprotected.size
        refuse_past(
            MAX_DRAWN_PREDICTIONS, size, "drawn predictions", "Give fewer rows, or ask for fewer draws."
        )
        for place in np.ndindex(self._shape):
            yield self._model._with_parameters(Parameters(*(part[place] for part in self.parameters)))

    def predictions(self, X: Any) -> Floats:
        """Give the favourable outcome's probability under each draw.

        Parameters
        ----------
        X : data frame or path

        Returns
        -------
        numpy.ndarray
            With axes ``(draw, row)``. Above one half is a favourable decision.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.posterior(100).predictions(cf.berkeley()).shape
        (100, 24)
        """
        people = self._model._read(X)
        return np.array([model._corrected_chance(people) for model in self._models(len(people))])

    def indices(self, X: Any) -> dict[str, Estimate]:
        """Give the fairness indices of the hard decisions, in the population that ``X`` is a sample of.

        Parameters
        ----------
        X : data frame or path
            One row for each person.

        Returns
        -------
        dict of str to Estimate

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.posterior(100).indices(cf.berkeley())["cv_score"].kind
        'posterior'
        """
        sample_of(X).refuse("The Bayesian bootstrap")
        people = self._model.encoding_.read(self._model._named(X))
        people = people.take(people.group != UNKNOWN)
        if len(np.unique(people.group)) < 2:
            raise DataError("The indices compare the groups, so X must hold rows of both.")
        stratum = matched_strata(people, self._model.explainable_cuts_)
        fitted = decision_table(stratum, people, self._model._values(people))
        rng = np.random.default_rng(self.seed)
        drawn = [  # Gamma weights on the cells are a Bayesian bootstrap of the rows.
            rng.gamma(decision_table(stratum, people, model._values(people)))
            for model in self._models(len(people))
        ]
        method = f"{self.method} posterior of the parameters, and a Bayesian bootstrap of the rows"
        tables = np.array(drawn)
        return {
            name: Estimate(index(fitted), index(tables), method, kind="posterior")
            for name, index in INDICES.items()
        }

    def to_arviz(self, X: Any = None) -> Any:
        """Give the draws to ArviZ, with the parameters in the data's units.

        Parameters
        ----------
        X : data frame or path, optional
            Rows whose indices and predictions are to be added.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.posterior().to_arviz()  # doctest: +SKIP
        """
        sites, coords = self._sites()
        samples = {name: values for name, (values, _) in sites.items()}
        groups: dict[str, Any] = {"sample_stats": {"diverging": self.chains.diverging}} if self.chains else {}
        if X is not None:
            samples |= {name: index.draws.reshape(self._shape) for name, index in self.indices(X).items()}
            groups["posterior_predictive"] = {"probability": self.predictions(X).reshape(*self._shape, -1)}
        dims = {name: axes for name, (_, axes) in sites.items()} | {"probability": ["row"]}
        return to_arviz(samples, estimates=None, dims=dims, coords=coords, **groups)

    def _sites(self) -> tuple[dict[str, tuple[Floats, list[str]]], dict[str, list[str]]]:
        """Each parameter's draws in the data's units with its axes, and the axes' labels."""
        encoding, layout, drawn = self._model.encoding_, self._model.layout_, self.parameters
        sets = ["group"] * (drawn.levels.shape[2] - 1)
        coords: dict[str, list[str]] = {
            "group": ["protected", "unprotected"],
            "class": ["unfavourable", "favourable"],
        }
        sites = {"unprotected": (drawn.unprotected, []), "favourable": (drawn.favourable, ["group"])}
        if np.ptp(drawn.recorded, axis=(0, 1)).any():
            sites["recorded"] = (drawn.recorded, ["group", "class"])

        def add(name: str, values: Floats, *axes: str) -> None:
            sites[name] = (values if sets else values[:, :, 0], [*sets, "class", *axes])

        for name, slots in layout.slots.items():
            add(f"levels of {name}", drawn.levels[..., layout.own_slots(name)], f"{name} level")
            coords[f"{name} level"] = encoding.level_examples[name][slots[:-1] > 0].astype(str).tolist()
        for place, (name, (mean, spread)) in enumerate(layout.scales.items()):
            add(f"mean of {name}", mean + spread * drawn.mean[..., place])
            add(f"sd of {name}", spread * np.sqrt(drawn.variance[..., place]))
        return sites, coords

    def describe(self) -> Section:
        draws = f"{self.parameters.unprotected.size:,} {self.method} draws of {type(self._model).__name__}."
        return Section("Posterior", [f"{draws} {self.chains.diagnostics}" if self.chains else draws])

    def to_dict(self) -> dict[str, Any]:
        """The groups' favourable rates. The features' parameters could describe a few people."""
        rates = pd.DataFrame(self.to_frame().loc["favourable"])
        shown = "cv_score" not in self._model.report_.withheld
        return {
            "model": type(self._model).__name__,
            "method": self.method,
            "draws": self.parameters.unprotected.size,
            "favourable": rates.to_dict("index") if shown else None,
        }

    def to_frame(self) -> pd.DataFrame:
        """Each parameter's mean and 95% interval."""
        (sites, coords), rows = self._sites(), {}
        for name, (values, axes) in sites.items():
            draws = values.reshape(self.parameters.unprotected.size, -1).T
            for labels, own in zip(product(*(coords[axis] for axis in axes)), draws, strict=True):
                rows[name, ", ".join(labels)] = own.mean(), *np.quantile(own, [0.025, 0.975])
        index = pd.MultiIndex.from_tuples(rows, names=["parameter", "for"])
        return pd.DataFrame(list(rows.values()), index, ["mean", "low", "high"])
