"""Kamishima, Akaho, Asoh and Sakuma's logistic regression with a penalty on prejudice."""

from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import sparse

from causalfair.arguments import check_choice, check_number
from causalfair.data.columns import Codes, Floats
from causalfair.data.encoding import FramedDataset
from causalfair.models.fair.base import FairClassifier
from causalfair.models.fair.logistic import KNOTS, MOST_ROUNDS, fit_logistic
from causalfair.models.fair.reports import DecisionReport, note
from causalfair.models.fair.target import decision_table, matched_strata
from causalfair.models.padding import padded
from causalfair.stats.arrays import divide
from causalfair.stats.information import mutual_information

MAX_ETA = 1e6
_ETA_BEFORE_THRESHOLDS = 1.0
# The table is so small that optimising its code would take longer than the whole fit.
_QUICK_COMPILATION: dict[str, Any] = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_use_fusion_emitters": False,
}


@dataclass(eq=False, repr=False)
class PrejudiceRemover(FairClassifier):
    """Logistic regression with a penalty of ``eta`` times n times I(decision; group | strata).

    Parameters
    ----------
    graph, remove, allowed_gap, min_ratio, tolerance, rate, randomize, columns, random_state, min_cell
        As for ``FairClassifier``.
    eta : float, optional
        The penalty's weight. A fixed one promises no target. By default a mild penalty is followed by
        thresholds that meet the target on hard decisions, which no penalty on probabilities does.
    blind : bool, default False
        One model for all, which needs no sensitive column to decide. Otherwise one for each group.
    ridge : float, optional
        The L2 strength of each group's weights, as in the paper. By default the data choose it, and how
        closely the groups' weights are tied.
    knots : int, default 12
        The points at which a continuous feature's effect may bend; 0 keeps it straight.
    max_rounds : int, default 60
        Rounds of the optimiser, after which the fit is refused as unconverged.

    References
    ----------
    Kamishima, Akaho, Asoh and Sakuma (2012). Fairness-aware classifier with prejudice remover regularizer.
    ECML PKDD.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.PrejudiceRemover(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> round(model.report_.accuracy, 2)
    0.71
    """

    _: KW_ONLY
    eta: float | None = None
    blind: bool = False
    ridge: float | None = None
    knots: int = KNOTS
    max_rounds: int = MOST_ROUNDS

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("blind", self.blind, (False, True))
        check_number("knots", self.knots, 0, 100, whole=True)
        check_number("max_rounds", self.max_rounds, 1, 10_000, whole=True)
        if self.eta is not None:
            check_number("eta", self.eta, 0, MAX_ETA)
        if self.ridge is not None:
            check_number("ridge", self.ridge, 1e-4, 1e9)

    _needs_calibration = False

    @property
    def _is_blind(self) -> bool:
        return self.blind

    @property
    def _promises_target(self) -> bool:
        return self.remove is not None and self.eta is None

    def _learn(self, people: FramedDataset, stratum: Codes) -> None:
        whole = self._corrects and not (self.allowed_gap or self.min_ratio or self._outcomes)
        mild = _ETA_BEFORE_THRESHOLDS if whole else 0.0
        self.eta_ = mild if self.eta is None or self.target_ is None else float(self.eta)
        alike = matched_strata(people, self.strata_.cuts)
        if self._outcomes:  # People with another outcome are compared with nobody.
            alike = np.where(np.isin(people.label, self._outcomes), people.label, 2 + people.group)
        penalty = PrejudicePenalty(self.eta_, people, alike) if self.eta_ else None
        fit = partial(fit_logistic, people, people.label, ridge=self.ridge, knots=self.knots, penalty=penalty)
        self.logistic_ = self._cached(self.eta_, lambda: fit(by_group=not self.blind, rounds=self.max_rounds))

    def _log_odds(self, people: FramedDataset) -> Floats:
        return self.logistic_.log_odds(people)

    def _remarks(self, report: DecisionReport) -> list[str]:
        if self.eta is None:
            return super()._remarks(report)
        return [note("fixed_eta" if self.target_ else "idle_eta")]

    def coefficients(self) -> pd.DataFrame:
        """Give the weights on the favourable outcome's log-odds.

        Returns
        -------
        pandas.DataFrame
            A column for each group, or one for everyone. A continuous feature's slope is for one SD.

        Examples
        --------
        >>> import causalfair as cf
        >>> from causalfair.data.berkeley import berkeley_graph
        >>> model = cf.models.PrejudiceRemover(berkeley_graph(), blind=True).fit(cf.berkeley(), counts="Freq")
        >>> model.coefficients().index[:2].tolist()
        ['intercept', 'Dept=A']
        """
        self._check_fitted()
        shared, *contrast = self.logistic_.coefficients
        columns = {"everyone": shared}
        if contrast:
            every_group, largest = self.encoding_.every_group, self.encoding_.groups.other[0]
            first, second = (f"not {largest}", largest) if every_group else ("protected", "unprotected")
            columns = {first: shared - contrast[0], second: shared + contrast[0]}
        return pd.DataFrame(columns, index=list(self.logistic_.formula.names))


@cache
def _prejudice(strata: int) -> Any:
    """The penalty and its gradient, compiled for a table of this many strata."""
    with_gradient = jax.value_and_grad(lambda table: table.sum() * mutual_information(table))
    lowered = jax.jit(with_gradient).lower(np.empty((strata, 2, 2)))
    try:
        return lowered.compile(_QUICK_COMPILATION)
    except jax.errors.JaxRuntimeError:  # XLA's options differ between its versions.
        return lowered.compile()


class PrejudicePenalty:
    """The penalty sees the rows only through a small table of expected decisions.

    JAX differentiates it by that table, so what is compiled depends on neither the rows nor ``eta``.
    """

    def __init__(self, eta: float, people: FramedDataset, stratum: Codes) -> None:
        self.eta, self.people, self.stratum = eta, people, stratum
        self.cell, self.mass = 2 * stratum + people.group, people.mass
        self.sizes = decision_table(stratum, people, 0)[..., 0]

    def _table(self, chance: Floats) -> Floats:
        accepted = np.bincount(self.cell, self.mass * chance, self.sizes.size).reshape(-1, 2)
        return np.stack([(self.sizes - accepted).clip(0), accepted], axis=-1)

    def value_and_gradient(self, chance: Floats) -> tuple[float, Floats]:
        table = padded(self._table(chance))
        with jax.enable_x64(True):
            value, by_table = jax.device_get(_prejudice(len(table))(table))
        by_cell = (by_table[..., 1] - by_table[..., 0]).ravel()
        return self.eta * float(value), self.eta * self.mass * by_cell[self.cell]

    def curvature_root(self, chance: Floats) -> Any:
        """Near independence, a stratum's penalty is half its chi-squared statistic."""
        table = self._table(chance)
        size, by_group, by_decision = table.sum(axis=(1, 2)), table.sum(axis=2), table.sum(axis=1)
        variance = by_group.prod(axis=1) * np.maximum(by_decision.prod(axis=1) / size**3, 1e-6 / size)
        excess = self.mass * (self.people.group - (by_group[:, 1] / size)[self.stratum])
        entries = excess * np.sqrt(divide(self.eta, variance))[self.stratum]
        return sparse.csc_matrix((entries, self.stratum, np.arange(len(chance) + 1))).tocsr()
