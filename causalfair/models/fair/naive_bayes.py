"""Calders and Verwer's modified naive Bayes and two naive Bayes.

Their loop, which nudges P(Y, S) until the decisions reach parity, is a search for one threshold a group. The
shared exact search takes its place.
"""

import copy
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import logit

from causalfair.arguments import check_choice, check_seed
from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import Encoding, FramedDataset
from causalfair.data.sample import NEEDS_INDEPENDENT_ROWS
from causalfair.errors import CausalFairError, DataError, FitError, GraphError
from causalfair.limits import refuse_past
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.bayes_distribution import (
    NO_FLIPS,
    Conjugate,
    Layout,
    Parameters,
    Statistics,
    conjugate,
    fair_sample,
    log_likelihood,
    naive_bayes,
    unpacked,
)
from causalfair.models.fair.posterior import ModelPosterior
from causalfair.stats.arviz_bridge import as_chains
from causalfair.stats.estimate import check_draws
from causalfair.stats.nuts import run_nuts

MAX_SAMPLED_CELLS = 200_000
MAX_DRAWN_PARAMETERS = 100_000_000


@dataclass(eq=False, repr=False)
class BayesClassifier(FairClassifier):
    """What the three generative models share. A missing or unseen value gives no evidence."""

    _parameter_sets: ClassVar[int] = 2
    _hides_class: ClassVar[bool] = False

    def _learn(self, people: FramedDataset, stratum: Codes) -> None:
        self.layout_ = Layout.learn(people)
        self.parameters_ = self._estimate(people)

    def _estimate(self, people: FramedDataset) -> Parameters:
        raise NotImplementedError

    def _fixed_flips(self) -> "Floats | None":
        return NO_FLIPS

    def _log_odds(self, people: FramedDataset) -> Floats:
        return self._rows_log_odds(self.layout_.rows(people))

    def _rows_log_odds(self, rows: Statistics) -> Floats:
        parameters = self.parameters_
        if self._is_blind:
            prior = np.interp(parameters.unprotected, [0, 1], parameters.favourable)
        else:
            prior = parameters.favourable[rows.group]
        against, favouring = log_likelihood(parameters, rows)
        return np.asarray(logit(prior) + favouring - against)

    def _counts_and_classes(self, rows: Statistics, people: FramedDataset) -> tuple[Conjugate, Floats]:
        """The counts behind the parameters, and each training row's chance of the favourable class."""
        raise NotImplementedError

    def _left_out_margin(self, people: FramedDataset) -> Floats:
        rows = self.layout_.rows(people)
        counts, favourable = self._counts_and_classes(rows, people)
        scores = self._rows_log_odds(rows) - counts.own_evidence(rows, favourable, people.person_weight)
        return self._chance(people, scores) - 0.5

    def _with_parameters(self, parameters: Parameters) -> "BayesClassifier":
        twin = copy.copy(self)
        twin.parameters_ = parameters
        return twin

    def _require_sides(self, purpose: str) -> None:
        if self.encoding_.every_group:
            raise GraphError(f"{purpose} describes two sides. Give the graph protected=.")

    def _check_draws(self, draws: int, seed: int) -> None:
        self._check_fitted()
        self._require_sides("The posterior")
        check_seed(seed)
        size = check_draws(draws) * sum(map(np.size, self.parameters_))
        refuse_past(MAX_DRAWN_PARAMETERS, size, "drawn parameters", "Ask for fewer draws.")

    def numpyro_model(self, X: Any, y: Any = None, counts: Any = None) -> Callable[[], None]:
        """Give the model as a NumPyro program, for SVI or any sampler.

        Parameters
        ----------
        X, y, counts
            The training rows again, as for ``fit``. Declared weights, clusters and strata are refused.

        Returns
        -------
        callable
            A program of no arguments.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> callable(model.numpyro_model(cf.berkeley(), counts="Freq"))
        True
        """
        people = self._read_labelled(X, y, counts)
        learnt = Encoding.learn(self.graph, self._named(X), self._decoded(y), counts)[1]
        people = people.take(np.isin(people.rows, learnt.independent("The posterior").rows)).counted()
        rows = self.layout_.rows(people)
        cells = len(people) * len(self.graph.features)
        refuse_past(MAX_SAMPLED_CELLS, cells, "cells in distinct rows", "Give a sample of the rows.")
        return partial(
            naive_bayes, rows, self.layout_, self._parameter_sets, self._hides_class, self._fixed_flips()
        )

    def sample_posterior(
        self, X: Any, y: Any = None, counts: Any = None, *, draws: int = 2_000, seed: int = 0
    ) -> ModelPosterior:
        """Draw the parameters by NUTS.

        Parameters
        ----------
        X, y, counts
            The training rows again, as for ``fit``. Declared weights, clusters and strata are refused.
        draws : int, default 2000
        seed : int, default 0

        Returns
        -------
        ModelPosterior
            ``FitError`` is raised if the chains have not converged.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.sample_posterior(cf.berkeley(), counts="Freq")  # doctest: +SKIP
        """
        self._check_draws(draws, seed)
        chains = run_nuts(self.numpyro_model(X, y, counts), seed=seed, draws=draws)
        if not chains.diagnostics.converged:
            raise FitError(str(chains.diagnostics))
        return ModelPosterior(self, unpacked(chains.samples, self.parameters_), "NUTS", seed, chains)

    def sample(self, size: int, seed: int = 0) -> pd.DataFrame:
        """Draw synthetic people among whom the prejudice named by ``remove`` is absent.

        Parameters
        ----------
        size : int
        seed : int, default 0

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.sample(100).shape
        (100, 3)
        """
        self._check_fitted()
        self._require_sides("sample()")
        if self._outcomes:
            raise CausalFairError(f"sample() draws outcomes with parity, and cannot give {self.target_!r}.")
        given = None if self.target_ is None else tuple(self.strata_.cuts)
        return fair_sample(self.encoding_, self.layout_, self.parameters_, given, size, seed)


@dataclass(eq=False, repr=False)
class _ConjugateClassifier(BayesClassifier):
    def _estimate(self, people: FramedDataset) -> Parameters:
        counts = self._counts(people)
        self.conjugate_: Conjugate | None = counts
        if design := people.design:  # The exact posterior is that of independent people.
            found = design.inferred and not people.is_weighted
            self.conjugate_ = self._counts(people.independent("The posterior")) if found else None
        return counts.mean()

    def _counts(self, people: FramedDataset) -> Conjugate:
        return conjugate(
            self.layout_.rows(people), people.label, self.layout_.membership(), self._parameter_sets
        )

    def _counts_and_classes(self, rows: Statistics, people: FramedDataset) -> tuple[Conjugate, Floats]:
        return self._counts(people) if people.design or not self.conjugate_ else self.conjugate_, rows.outcome

    def posterior(self, draws: int = 1_000, seed: int = 0) -> ModelPosterior:
        """Draw the parameters from their exact posterior, which takes people to be independent.

        Of people who were found to repeat, it rests on one row each. A declared ``Sample`` is refused.

        Parameters
        ----------
        draws : int, default 1000
        seed : int, default 0

        Returns
        -------
        ModelPosterior

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
        >>> model.posterior(200)
        200 exact draws of TwoNaiveBayes.
        """
        self._check_draws(draws, seed)
        self._check_kept("conjugate_", "The exact posterior")
        if self.conjugate_ is None:
            raise DataError(f"The posterior {NEEDS_INDEPENDENT_ROWS}")
        drawn = self.conjugate_.draw(np.random.default_rng(seed), draws)
        return ModelPosterior(self, Parameters(*map(as_chains, drawn)), "exact", seed)


@dataclass(eq=False, repr=False)
class TwoNaiveBayes(_ConjugateClassifier):
    """One naive Bayes model for each group: P(Y, S) times each P(x | Y, S).

    Parameters
    ----------
    graph, remove, allowed_gap, min_ratio, tolerance, rate, randomize, columns, random_state, min_cell
        As for ``FairClassifier``.

    References
    ----------
    Calders and Verwer (2010). Three naive Bayes approaches for discrimination-free classification. Data
    Mining and Knowledge Discovery 21.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.TwoNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> round(model.report_.accuracy, 2)
    0.71
    """


@dataclass(eq=False, repr=False)
class ModifiedNaiveBayes(_ConjugateClassifier):
    """Naive Bayes in which the group moves the prior alone: P(Y, S) times each P(x | Y).

    With ``remove=None`` it is plain naive Bayes.

    Parameters
    ----------
    graph, remove, allowed_gap, min_ratio, tolerance, rate, randomize, columns, random_state, min_cell
        As for ``FairClassifier``.
    blind : bool, default False
        Leave the group out of the prior too, so that deciding needs no sensitive column.

    References
    ----------
    Calders and Verwer (2010). Three naive Bayes approaches for discrimination-free classification. Data
    Mining and Knowledge Discovery 21.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.ModifiedNaiveBayes(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> round(model.report_.accuracy, 2)
    0.71
    """

    _: KW_ONLY
    blind: bool = False

    _parameter_sets: ClassVar[int] = 1

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("blind", self.blind, (False, True))

    @property
    def _is_blind(self) -> bool:
        return self.blind
