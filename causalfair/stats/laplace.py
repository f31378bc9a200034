"""A posterior's mode, the normal approximation there, and importance sampling to check and correct it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import softmax

from causalfair.data.columns import Floats

_ROUNDS = 40
_TOLERANCE = 1e-4  # The squared distance to the mode that may remain, in posterior standard deviations.
_LEAST_CURVATURE = 1e-3  # In units of ``scale``.
_MOST_PARETO_K = 0.7
_LEAST_EFFECTIVE_SHARE = 0.1


class Target(Protocol):
    """A log posterior. ``scale`` is each parameter's prior spread, and ``steps`` how long a
    curvature serves.
    """

    scale: Floats
    steps: int

    def settle(self, theta: Floats) -> bool:
        """Tune any numerical integration to this point, and say whether there is any."""

    def value_and_gradient(self, theta: Floats) -> tuple[float, Floats]: ...

    def curvature(self, theta: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Mode:
    """``root @ root.T`` is the covariance of the normal approximation."""

    theta: Floats
    root: Floats
    value: float
    converged: bool = True


def find_mode(target: Target, theta: Floats, rounds: int = _ROUNDS) -> Mode:
    """Newton's method, with BFGS updates between measurements of the curvature."""
    with np.errstate(all="ignore"):  # A trial step may overflow, and is then shortened.
        target.settle(theta)
        value, gradient = target.value_and_gradient(theta)
        root = np.diag(target.scale)
        for _ in range(rounds):
            if not np.isfinite(curvature := target.curvature(theta)).all() or not math.isfinite(value):
                break
            root, tolerance = covariance_root(curvature, target.scale), _TOLERANCE + 1e-13 * abs(value)
            inverse = root @ root.T
            if gradient @ inverse @ gradient < 10 * tolerance:
                return Mode(theta, root, value)
            for done in range(target.steps):
                if gradient @ (step := inverse @ gradient) < tolerance:
                    break
                if (found := _line_search(target, theta, value, step)) is None:
                    if done:
                        break
                    return Mode(theta, root, value, bool(gradient @ step < 0.1))
                step, value, later = found
                theta, turn, gradient = theta + step, gradient - later, later
                if (product := step @ turn) > 0:
                    turned = inverse @ turn / product
                    inverse += np.outer(step, step * (1 + turn @ turned) / product - turned) - np.outer(
                        turned, step
                    )
                if target.settle(theta):
                    value, gradient = target.value_and_gradient(theta)
    return Mode(theta, root, value, False)


def _line_search(
    target: Target, theta: Floats, value: float, step: Floats
) -> tuple[Floats, float, Floats] | None:
    step = step / max(2 * abs(step / target.scale).max(), 1)
    for _ in range(25):
        trial, gradient = target.value_and_gradient(theta + step)
        if trial > value and np.isfinite(gradient).all():
            return step, trial, gradient
        step = step / 3
    return None


def covariance_root(curvature: Floats, scale: Floats) -> Floats:
    """Away from a mode the curvature may be negative, and its size is then taken."""
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2 * scale * scale[:, None])
    return np.asarray(scale[:, None] * vectors / np.sqrt(np.maximum(abs(values), _LEAST_CURVATURE)))


@dataclass(frozen=True, eq=False)
class Weighted:
    """Points, with weights that make them stand for the posterior."""

    points: Floats
    weights: Floats

    @classmethod
    def of(
        cls,
        log_posterior: Callable[[Floats], Floats],
        centre: Floats,
        root: Floats,
        size: int,
        rng: np.random.Generator,
        *,
        heavy: bool,
    ) -> "Weighted":
        """From the normal approximation or, if ``heavy``, from Student's t with the same scale."""
        normal = rng.standard_normal((size, root.shape[1]))
        log_proposal = -0.5 * (normal**2).sum(axis=1)
        if heavy:
            freedom = 4 + 2 * root.shape[1]
            normal *= np.sqrt(freedom / rng.chisquare(freedom, (size, 1)))
            log_proposal = -(freedom + root.shape[1]) / 2 * np.log1p((normal**2).sum(axis=1) / freedom)
        points = centre + normal @ root.T
        with np.errstate(all="ignore"):
            logs = log_posterior(points) - log_proposal
        return cls(points, softmax(np.where(np.isfinite(logs), logs, -1e300)))

    @property
    def effective_share(self) -> float:
        return float(1 / (self.weights**2).sum() / len(self.weights))

    @property
    def mean(self) -> Floats:
        return self.weights @ self.points

    @property
    def is_reliable(self) -> bool:
        """Pareto's k has no scale, so it says nothing of weights that are nearly equal."""
        share = self.effective_share
        return share > 0.5 or (share > _LEAST_EFFECTIVE_SHARE and pareto_k(self.weights) < _MOST_PARETO_K)

    def matched_root(self, root: Floats) -> Floats:
        """A root of the weighted covariance, shrunk towards the given one as far as the weights are few."""
        white = np.linalg.lstsq(root, (self.points - self.mean).T)[0]
        trust = 1 / (1 + 3 * len(white) * (self.weights**2).sum())
        covariance = trust * (white * self.weights) @ white.T + (1 - trust) * np.eye(len(white))
        return np.asarray(1.05 * root @ np.linalg.cholesky(covariance))

    def resampled(self, draws: int, rng: np.random.Generator) -> Floats:
        """Systematically. Copies stay side by side, so the autocorrelation shows the effective size."""
        places = np.searchsorted(self.weights.cumsum(), (np.arange(draws) + rng.random()) / draws)
        return self.points[np.minimum(places, len(self.points) - 1)]


def pareto_k(weights: Floats) -> float:
    """The shape of the weights' upper tail, by Zhang and Stephens (2009), as in Vehtari et al. (2024)."""
    size = int(min(len(weights) / 5, 3 * math.sqrt(len(weights))))
    largest = np.sort(weights)[-size - 1 :]
    excess, grid = largest[1:] - largest[0], np.arange(30 + int(math.sqrt(size))) + 0.5
    with np.errstate(all="ignore"):
        rates = 1 / excess[-1] + (1 - np.sqrt(len(grid) / grid)) / (3 * excess[size // 4])
        shapes = np.log1p(-np.outer(rates, excess)).mean(axis=1)
        rate = softmax(size * (np.log(-rates / shapes) - shapes - 1)) @ rates
        return float(np.log1p(-rate * excess).mean())
