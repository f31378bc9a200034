"""Calders and Verwer's third model: a hidden fair label, of which the recorded outcome is a biased copy."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit, logit

from causalfair.arguments import check_choice, check_number
from causalfair.data.columns import Floats
from causalfair.data.encoding import FramedDataset
from causalfair.errors import FitError
from causalfair.models.fair.bayes_distribution import Conjugate, Parameters, Statistics, conjugate, log_joint
from causalfair.models.fair.naive_bayes import BayesClassifier
from causalfair.models.fair.target import decision_table
from causalfair.models.padding import padded
from causalfair.stats.arrays import Array
from causalfair.stats.gaps import group_rates

_SETTLED = 1e-6  # The mean change, in one step, of a person's chance of the favourable label.
_MANY_ROWS = 2**16  # From here, padding to a power of two costs more than another compilation.


@dataclass(eq=False, repr=False)
class HiddenFairLabel(BayesClassifier):
    """P(L) P(S) P(Y | L, S) times each P(x | L, S), fitted by EM. It scores by the fair label L.

    Parameters
    ----------
    graph, remove, allowed_gap, min_ratio, tolerance, rate, randomize, columns, random_state, min_cell
        As for ``FairClassifier``.
    learn_flips : bool, default False
        Estimate P(Y | L, S). By default it is fixed at the fewest flips that explain the gap, since on real
        data a free L drifts to whatever clusters the features.
    max_steps : int, default 5000
        Steps of EM, after which the fit is refused as unconverged.

    References
    ----------
    Calders and Verwer (2010). Three naive Bayes approaches for discrimination-free classification. Data
    Mining and Knowledge Discovery 21.

    Examples
    --------
    >>> import causalfair as cf
    >>> from causalfair.data.berkeley import berkeley_graph
    >>> model = cf.models.HiddenFairLabel(berkeley_graph()).fit(cf.berkeley(), counts="Freq")
    >>> round(model.report_.accuracy, 2)
    0.71
    """

    _: KW_ONLY
    learn_flips: bool = False
    max_steps: int = 5_000

    _hides_class: ClassVar[bool] = True

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("learn_flips", self.learn_flips, (False, True))
        check_number("max_steps", self.max_steps, 1, 1_000_000, whole=True)

    def _fixed_flips(self) -> "Floats | None":
        return None if self.learn_flips else self.parameters_.recorded

    def _log_odds(self, people: FramedDataset) -> Floats:
        fair = super()._log_odds(people)
        if self.target_ is not None:
            return fair
        # With nothing to remove, the model predicts the record, flips and all.
        chances = np.stack([expit(-fair), expit(fair)], axis=1)
        return np.asarray(logit((chances * self.parameters_.recorded[people.group]).sum(axis=1)))

    def _counts_and_classes(self, rows: Statistics, people: FramedDataset) -> tuple[Conjugate, Floats]:
        against, favouring = log_joint(self.parameters_, rows)
        belief = expit(favouring - against)
        return conjugate(rows, belief, self.layout_.membership(), sets=2), belief

    def _estimate(self, people: FramedDataset) -> Parameters:
        people = people.counted()
        membership = self.layout_.membership()
        steps = 1 if len(people) < _MANY_ROWS else 8
        rows = Statistics(*(padded(part.T, steps=steps).T for part in self.layout_.rows(people)))
        recorded = _fewest_flips(people)
        with jax.enable_x64(True):
            rows, slots = jax.device_put((rows, padded(membership)))
            # A softened start leaves room for flips of both kinds.
            belief = 0.1 + 0.8 * rows.outcome.astype(float)
            for _ in range(self.max_steps):
                parameters, belief, change = _em_step(rows, belief, slots, recorded, self.learn_flips)
                if change < _SETTLED:
                    fitted = Parameters(*map(np.asarray, parameters))
                    return fitted._replace(levels=fitted.levels[..., : len(membership)])
        raise FitError(f"EM did not converge in {self.max_steps:,} steps. Raise max_steps=.")


def _fewest_flips(people: FramedDataset) -> Floats:
    """P(Y = + | S, L) when L has everyone's favourable rate, and each group's labels flip one way only."""
    rates = group_rates(decision_table(np.zeros(len(people), dtype=np.intp), people, people.label))
    overall = np.average(people.label, weights=people.mass)
    return np.stack([np.maximum(rates - overall, 0) / (1 - overall), np.minimum(rates / overall, 1)], axis=1)


@partial(jax.jit, static_argnames="learn_flips")
def _em_step(
    rows: Statistics, belief: Array, membership: Array, recorded: Array, learn_flips: bool
) -> tuple[Parameters, Array, Array]:
    posterior = conjugate(rows, belief, membership, sets=2)
    if learn_flips:
        favoured = (jnp.eye(2)[:, rows.group] * rows.weights * rows.outcome) @ jnp.stack(
            [1 - belief, belief], 1
        )
        recorded = jnp.clip((favoured + 0.25) / posterior.classes, jnp.array([0, 0.5]), jnp.array([0.5, 1]))
    pooled = posterior.classes[:, 1].sum() / posterior.classes.sum()
    parameters = posterior.mean()._replace(favourable=jnp.full(2, pooled), recorded=recorded)
    against, favouring = log_joint(parameters, rows)
    updated = jnp.where(rows.weights > 0, jax.nn.sigmoid(favouring - against), 0)
    return parameters, updated, jnp.average(jnp.abs(updated - belief), weights=rows.weights)
