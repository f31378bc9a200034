"""A screen for structure along an oblique direction, such as a cut-off on a ratio or a curve in a sum."""

from itertools import combinations

import numpy as np
from scipy import fft

from causalfair.data.columns import Floats
from causalfair.learners.candidates import Residuals, best_two, step
from causalfair.learners.ranks import Terms
from causalfair.learners.terms import Expansion, Term

MOST_FEATURES = 8
CELLS = 32
REACH = 4.0  # The grid spans this many standard deviations either side.
PEAKS = 3


class RidgeScreen:
    """Finds peaks in the spectrum of the residuals over each pair of features, then turns them in all."""

    def __init__(self, expansion: Expansion, scores: Floats) -> None:
        self.expansion, self.places = expansion, expansion.basis.leading(scores, MOST_FEATURES)
        self.coordinates = coordinates = expansion.basis.coordinates[self.places]
        self.cells = ((coordinates / REACH + 1) * CELLS / 2).clip(0, CELLS - 1).astype(np.intp)
        self.pairs = list(combinations(range(len(coordinates)), 2))
        self.cost = 2 * np.log(800 * max(len(self.pairs), 1))

    def ridges(self, residuals: Residuals) -> list[Term]:
        if not self.pairs:
            return []
        scaled = residuals.scaled()[:2]
        grids = np.array(
            [
                [np.bincount(self.cells[i] * CELLS + self.cells[j], one, CELLS**2) for i, j in self.pairs]
                for one in scaled
            ],
            dtype=np.float32,
        ).reshape(len(scaled), -1, CELLS, CELLS)
        power = best_two(2 * np.abs(fft.rfft2(grids, s=(2 * CELLS, 2 * CELLS))) ** 2)
        frequencies = 2 * np.pi * fft.fftfreq(2 * CELLS, 2 * REACH / CELLS)
        candidates = []
        for _ in range(PEAKS):
            pair, row, column = np.unravel_index(power.argmax(), power.shape)
            if power[pair, row, column] < self.cost + 5:
                break
            power[pair, np.arange(row - 3, row + 4) % (2 * CELLS), max(column - 3, 0) : column + 4] = 0
            direction = np.zeros(len(self.coordinates), dtype=np.float32)
            direction[list(self.pairs[pair])] = frequencies[[row, column]]
            candidates += self._along(direction, scaled, residuals.shape)
        return candidates

    def _along(self, direction: Terms, scaled: Terms, shape: Terms) -> list[Term]:
        weighted = self.coordinates * shape
        spread = weighted @ self.coordinates.T + 1e-3 * np.eye(len(direction))
        for _ in range(4):
            index = direction @ self.coordinates
            cosine, sine = np.cos(index), np.sin(index)
            even, odd = scaled @ cosine, scaled @ sine
            pull = self.coordinates @ ((odd @ scaled) * cosine - (even @ scaled) * sine)
            strength = even @ even + odd @ odd + 1e-9
            turn = np.linalg.solve(spread, pull) / strength
            # A feature joins the direction only when it clearly belongs.
            turn *= (direction != 0) | (2 * turn**2 * strength * np.diag(spread) > 6)
            direction = direction + turn.clip(-0.7, 0.7).astype(np.float32)
        cost, basis = self.cost + 4 * (np.count_nonzero(direction) - 2), self.expansion.basis
        used = [self.places[place] for place in np.flatnonzero(direction)]
        slopes, features = direction[direction != 0], frozenset(basis.ranked[place].name for place in used)
        strongest = np.argmax(even**2 + odd**2)
        shift = np.arctan2(odd[strongest], even[strongest])

        def phase(rows: Expansion) -> Terms:
            return np.asarray(slopes @ rows.basis.coordinates[used] - shift)

        return [
            Term(lambda rows: np.cos(rows.shared(phase)), cost, features),
            Term(lambda rows: np.sin(rows.shared(phase)), cost, features),
            step(phase, self.expansion, scaled, cost, features),
        ]
