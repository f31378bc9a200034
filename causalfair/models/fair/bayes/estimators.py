"""Calders and Verwer's modified naive Bayes and two naive Bayes.

Their loop, which nudges P(Y, S) until the decisions reach parity, is a search for one threshold a group. The
shared exact search takes its place.
"""

import copy
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import logit

from causalfair.data.columns import Codes, Floats
from causalfair.limits import refuse_past
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.bayes.distribution import (
    NO_FLIPS,
    Conjugate,
    Layout,
    Parameters,
    Rows,
    conjugate,
    log_likelihood,
)
from causalfair.models.fair.bayes.posterior import ModelPosterior
from causalfair.models.fair.bayes.synthetic import fair_sample
from causalfair.models.fair.errors import FitError, check_choice, check_seed
from causalfair.models.fair.people import People
from causalfair.models.fair.thresholds import Scored
from causalfair.stats.arviz_bridge import as_chains
from causalfair.stats.estimate import check_draws
from causalfair.stats.nuts import run_nuts

MAX_SAMPLED_CELLS = 200_000
MAX_DRAWN_PARAMETERS = 100_000_000


@dataclass(eq=False, repr=False)
class BayesClassifier(FairClassifier):
    """What the three generative models share. A missing or unseen value gives no evidence."""

    _feature_lanes: ClassVar[int] = 2
    _hides_class: ClassVar[bool] = False

    def _learn(self, people: People, stratum: Codes) -> None:
        self.layout_ = Layout.learn(people)
        self.parameters_ = self._estimate(people)

    def _estimate(self, people: People) -> Parameters:
        raise NotImplementedError

    def _fixed_flips(self) -> "Floats | None":
        return NO_FLIPS

    def _log_odds(self, people: People) -> Floats:
        return self._rows_log_odds(self.layout_.rows(people))

    def _rows_log_odds(self, rows: Rows) -> Floats:
        parameters = self.parameters_
        if self._is_blind:
            prior = np.interp(parameters.unprotected, [0, 1], parameters.favourable)
        else:
            prior = parameters.favourable[rows.group]
        against, favouring = log_likelihood(parameters, rows)
        log_odds: Floats = logit(prior) + favouring - against
        return log_odds

    def _counts_and_classes(self, rows: Rows) -> tuple[Conjugate, Floats]:
        """The counts behind the parameters, and each training row's chance of the favourable class."""
        raise NotImplementedError

    def _left_out(self, scored: Scored, people: People, stratum: Codes) -> Scored:
        rows = self.layout_.rows(people)
        counts, favourable = self._counts_and_classes(rows)
        scores = self._rows_log_odds(rows) - counts.own_evidence(rows, favourable)
        return replace(super()._left_out(scored, people, stratum), margin=self._chance(people, scores) - 0.5)

    def _with_parameters(self, parameters: Parameters) -> "BayesClassifier":
        twin = copy.copy(self)
        twin.parameters_ = parameters
        return twin

    def _check_draws(self, draws: int, seed: int) -> None:
        self._fitted_encoding()
        check_seed("seed", seed)
        size = check_draws(draws) * sum(part.size for part in self.parameters_)
        refuse_past(MAX_DRAWN_PARAMETERS, size, "drawn parameters", "Ask for fewer draws.")

    def numpyro_model(self, X: Any, y: Any = None, counts: Any = None) -> Callable[[], None]:
        """The model as a NumPyro program of no arguments, given these rows, for SVI or any sampler."""
        from causalfair.models.fair.bayes.program import naive_bayes

        people = self._fitted_encoding().read_labelled(X, y, counts).counted()
        rows = self.layout_.rows(people)
        cells = len(people) * len(self.graph.features)
        refuse_past(MAX_SAMPLED_CELLS, cells, "cells in distinct rows", "Give a sample of the rows.")
        return partial(
            naive_bayes, rows, self.layout_, self._feature_lanes, self._hides_class, self._fixed_flips()
        )

    def sample_posterior(
        self, X: Any, y: Any = None, counts: Any = None, *, draws: int = 2_000, seed: int = 0
    ) -> ModelPosterior:
        """Draws by NUTS. Give the training rows again, since a fitted model keeps none."""
        from causalfair.models.fair.bayes.program import unpacked

        self._check_draws(draws, seed)
        chains = run_nuts(self.numpyro_model(X, y, counts), seed=seed, draws=draws)
        if not chains.diagnostics.converged:
            raise FitError(str(chains.diagnostics))
        return ModelPosterior(self, unpacked(chains.samples, self.parameters_), "NUTS", seed, chains)

    def sample(self, size: int, seed: int = 0) -> pd.DataFrame:
        """Synthetic people among whom the prejudice named by ``remove`` is absent."""
        encoding = self._fitted_encoding()
        given = None if self.target_ is None else tuple(self.strata_.cuts)
        return fair_sample(encoding, self.layout_, self.parameters_, given, size, seed)


@dataclass(eq=False, repr=False)
class _ConjugateClassifier(BayesClassifier):
    def _estimate(self, people: People) -> Parameters:
        rows, membership = self.layout_.rows(people), self.layout_.membership()
        self.conjugate_ = conjugate(rows, people.outcome, membership, self._feature_lanes)
        return self.conjugate_.mean()

    def _counts_and_classes(self, rows: Rows) -> tuple[Conjugate, Floats]:
        return self.conjugate_, rows.outcome

    def posterior(self, draws: int = 1_000, seed: int = 0) -> ModelPosterior:
        """Independent draws from the exact posterior."""
        self._check_draws(draws, seed)
        rng = np.random.default_rng(seed)
        drawn = zip(*(self.conjugate_.draw(rng) for _ in range(draws)), strict=True)
        return ModelPosterior(self, Parameters(*(as_chains(np.array(part)) for part in drawn)), "exact", seed)


@dataclass(eq=False, repr=False)
class TwoNaiveBayes(_ConjugateClassifier):
    """One naive Bayes model for each group: P(Y, S) times each P(x | Y, S).

    ``FairClassifier`` describes the arguments.
    """


@dataclass(eq=False, repr=False)
class ModifiedNaiveBayes(_ConjugateClassifier):
    """Naive Bayes in which the group moves the prior alone: P(Y, S) times each P(x | Y).

    Args:
        blind: Leave the group out of the prior too, so that deciding needs no sensitive column.

    With ``remove=None`` it is plain naive Bayes. ``FairClassifier`` describes the other arguments.
    """

    _: KW_ONLY
    blind: bool = False

    _feature_lanes: ClassVar[int] = 1

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("blind", self.blind, (False, True))

    @property
    def _is_blind(self) -> bool:
        return self.blind
