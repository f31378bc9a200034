"""Fitting latent nodes together with their children, and judging whether the data identify them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.special import chdtri, ndtri

from causalfair.data.columns import Floats
from causalfair.generative.choices import Multinomial
from causalfair.generative.fitting.functions import Function, FunctionFactor
from causalfair.generative.fitting.likelihood import Factor, Likelihood, RegressionFactor
from causalfair.generative.fitting.posteriors import Posterior
from causalfair.generative.fitting.records import Records
from causalfair.generative.fitting.regression import LOADING_SD, Block, Regression, Training
from causalfair.generative.fitting.sampling import sample
from causalfair.generative.fitting.selection import Fit, fit
from causalfair.generative.integration import Grid, is_blank, point_count
from causalfair.generative.kernels import Term
from causalfair.generative.laws import Inflated, NegativeBinomial, Normal, Poisson
from causalfair.generative.network import Values
from causalfair.limits import refuse_past
from causalfair.stats.laplace import Mode, find_mode

Identification: TypeAlias = Literal["identified", "weak", "absent", "unidentified"]
Forms: TypeAlias = dict[str, Regression | Function]

MAX_GRID_CELLS = 20_000_000
_PEOPLE_TO_START_FROM, _STARTS_FOR_CLASSES = 2_000, 3
_OPEN_SHARE = 0.1  # Of a parameter's prior variance, above which the data leave it open.
_AMPLE = 1e6  # The people that an identified parameter is taken to be settled by.


class LatentFit:
    """Some latent nodes and their children, parents first. ``given`` are the forms without the latents."""

    def __init__(self, records: Records, parents: Mapping[str, Sequence[str]], given: Forms) -> None:
        self.records, self.parents, self.given = records, parents, given
        self.hidden = [node for node in parents if node not in records.values]
        self.shown = [node for node in parents if node in records.values]
        needed = [name for names in parents.values() for name in names if name in records.values]
        self.values, self.mass, self.people = records.distinct(needed, self.shown)
        self.alone = {node: self._without_latents(node) for node in self.shown}

    def _rows(self, node: str, parents: Sequence[str], values: Values, mass: Floats) -> Training:
        known = ~is_blank(values[node])
        own = {name: values[name][known] for name in (*parents, node)}
        return Training(node, tuple(parents), self.records.levels, own, mass[known], round(mass[known].sum()))

    def _without_latents(self, node: str) -> Fit | None:
        if not isinstance(form := self.given[node], Regression):
            return None
        return fit(form, self._rows(node, form.parents, self.values, self.mass))

    def _guesses(self, attempt: int) -> Values:
        """Some people, with starting latents from the principal components of the children's residuals."""
        rng = np.random.default_rng(attempt)
        chosen = rng.choice(len(self.mass), _PEOPLE_TO_START_FROM, p=self.mass / self.mass.sum())
        values, scores = {node: column[chosen] for node, column in self.values.items()}, {}
        for node, alone in self.alone.items():
            score = np.where(blank := is_blank(values[node]), values[node][blank.argmin()], values[node])
            if alone is not None and alone.form.is_linear_normal:
                kernel: Any = alone.form.kernel(alone.mode.theta)
                score = score - kernel.predictor(kernel.inputs(values))[..., 0]
            elif alone is not None:
                kernel = alone.form.kernel(alone.mode.theta)
                ranks = kernel.ranks(kernel.inputs(values), score)
                score = ndtri(np.mean(ranks, axis=0).clip(1e-6, 1 - 1e-6))
            scores[node] = ~blank * (score - score.mean()) / (score.std() or 1)
        for node in reversed(self.hidden):
            children = [child for child in scores if node in self.parents[child]]
            jitter = 1e-3 * rng.standard_normal(len(chosen))
            matrix = np.column_stack([*(scores[child] for child in children), jitter])
            direction = np.linalg.eigh(matrix.T @ matrix)[1][:, -1]
            leading = matrix @ direction * np.copysign(1, direction.sum())
            scores[node] = leading = leading / leading.std()
            if levels := self.records.levels[node]:
                values[node] = _clusters(matrix, leading, len(levels), rng, by_rank=not attempt)
            else:
                values[node] = 0.8 * leading + 0.6 * rng.standard_normal(len(chosen))
            for child in children:  # What is left is for the other latents.
                scores[child] = scores[child] - 0.8 * leading * np.mean(leading * scores[child])
        return values

    def _form(self, node: str, guesses: Values) -> Regression | Function:
        given, levels = self.given.get(node), self.records.levels
        if isinstance(given, Function):
            return given
        latents = [name for name in self.parents[node] if name in self.hidden]
        parents = (*(name for name in self.parents[node] if name not in latents), *latents)
        if given is None:
            rows = self._rows(node, parents, guesses, np.ones(_PEOPLE_TO_START_FROM))
            law = Multinomial(len(levels[node])) if levels[node] else Normal()
            given = Regression.of(rows, law, [rows.effect(name) for name in parents if name not in latents])
            given = given if levels[node] else replace(given, spreads=np.zeros(2))
        read = {block.argument for block in given.blocks if isinstance(given.law, Inflated)}
        arguments = sorted(filter(None, read))
        loadings = []
        for name in latents:
            place, later = (parents.index(name),), levels[name][1:]
            term = Term(place, np.eye(len(later) + 1)[:, 1:] if later else np.ones(1))
            names = tuple(f"{name}={level}" for level in later) or (name,)
            loadings += [Block(term, names, LOADING_SD, one) for one in (None, *arguments)]
        # A firmer prior on the noise keeps one child from being taken for the latent itself.
        spreads = np.minimum(given.spreads, np.where(np.equal(given.law.arguments, "log sd"), 1, np.inf))
        return replace(given, parents=parents, blocks=(*given.blocks, *loadings), spreads=spreads)

    def _target(self, forms: Forms, theta: Mapping[str, Floats]) -> tuple[Likelihood, Floats]:
        rows, kernels = len(self.mass), {node: form.kernel(theta[node]) for node, form in forms.items()}
        size = 15 if rows <= 500 else 9 if rows <= 5_000 else 7
        cells = rows * point_count(kernels, self.hidden, size)
        what = f"points of integration for {self.hidden[0]!r}"
        refuse_past(MAX_GRID_CELLS, cells, what, "Fit a sample of the rows.")
        grid = Grid(kernels, self.values, self.hidden, rows, size)
        factors = [_factor(form, self.values, rows) for form in forms.values()]
        return Likelihood(factors, self.mass, grid), np.concatenate([*theta.values()])

    def _start(self, form: Regression | Function, guesses: Values) -> Floats:
        rows = self._rows(form.node, form.parents, guesses, np.ones(_PEOPLE_TO_START_FROM))
        if isinstance(form, Regression):
            return fit(form, rows, self.alone.get(form.node)).mode.theta if form.free.any() else np.empty(0)
        if not form.shapes:
            return np.empty(0)
        factor = FunctionFactor(form, rows.values, len(rows.mass))
        return find_mode(Likelihood([factor], rows.mass), np.median(factor.starts, axis=0)).theta

    def mode(self, may_be_poisson: Collection[str]) -> tuple[Likelihood, Mode]:
        found = []
        for attempt in range(_STARTS_FOR_CLASSES if any(map(self.records.levels.get, self.hidden)) else 1):
            guesses = self._guesses(attempt)
            forms = {node: self._form(node, guesses) for node in self.parents}
            starts = {node: self._start(form, guesses) for node, form in forms.items()}
            target, theta = self._target(forms, starts)
            found.append((target, find_mode(target, theta, rounds=10)))
        best = max(mode.value for _, mode in found)
        target, mode = next(pair for pair in found if not pair[1].value < best - 0.1)
        # Counts that were overdispersed only through the latent have no dispersion left to estimate.
        forms, start, changed = {}, {}, False
        for factor, span in zip(target.factors, target.spans, strict=True):
            form, theta = factor.form, mode.theta[span]
            dispersed = form.node in may_be_poisson and type(form.law) is NegativeBinomial
            if dispersed and np.linalg.norm(mode.root[span][-1]) > 0.4:
                first = {name: getattr(form, name)[:1] for name in ("centres", "spreads", "units")}
                form, theta, changed = replace(form, law=Poisson(form.law.support), **first), theta[:-1], True
            forms[form.node], start[form.node] = form, theta
        if changed:
            target, theta = self._target(forms, start)
            mode = find_mode(target, theta, rounds=10)
        return target, mode

    def posteriors(
        self, may_be_poisson: Collection[str], draws: int | None, rng: np.random.Generator
    ) -> tuple[dict[str, Posterior], dict[str, Identification]]:
        target, mode = self.mode(may_be_poisson)
        # Parameters are locally identified when the information has full rank (Rothenberg, 1971).
        scores = target.row_scores * target.scale[:, None]
        information, directions = np.linalg.eigh((scores * self.mass) @ scores.T)
        ample = np.maximum(information, 0) * max(_AMPLE / self.people, 1)
        open_now, open_ever = (directions**2 @ (1 / (1 + abs(one))) for one in (information, ample))
        verdicts = {node: self._verdict(node, target, mode, open_now, open_ever) for node in self.hidden}
        if "unidentified" in verdicts.values():
            # Along a ridge only the prior speaks, so the draws stay at its choice.
            flat = np.linalg.solve(mode.root, target.scale[:, None] * directions[:, ample > 1 / _OPEN_SHARE])
            mode = replace(mode, root=mode.root @ np.linalg.qr(flat)[0])
        sampled, posteriors = sample(target, mode, draws, rng), {}
        for place, (factor, span) in enumerate(zip(target.factors, target.spans, strict=True)):
            own = replace(sampled, point=mode.theta[span], draws=sampled.draws[:, span])
            column = self.values.get(factor.form.node, np.zeros(len(self.mass)))
            posteriors[factor.form.node] = Posterior(
                factor.form,
                replace(own, statistics={}) if place else own,
                round(self.mass[~is_blank(column)].sum()),
                unidentified=(open_ever[span] > _OPEN_SHARE / 10) & ("unidentified" in verdicts.values()),
            )
        return posteriors, verdicts

    def _verdict(
        self, node: str, target: Likelihood, mode: Mode, open_now: Floats, open_ever: Floats
    ) -> Identification:
        loadings = np.zeros(len(mode.theta), dtype=bool)
        for factor, span in zip(target.factors, target.spans, strict=True):
            if isinstance(form := factor.form, Regression):
                loadings[span] = [name == node or name.startswith(f"{node}=") for _, name in form.keys]
            else:
                loadings[span] = node in form.parents
        if not loadings.any():
            return "identified"
        if open_ever[loadings].max() > _OPEN_SHARE:
            return "unidentified"
        fits = [alone.log_likelihood for alone in self.alone.values() if alone is not None]
        if len(fits) == len(self.alone):
            gain = target.by_row(mode.theta)[0] @ self.mass - sum(fits)
            if 2 * gain < chdtri(loadings.sum(), 0.01):
                return "absent"
        return "weak" if np.median(open_now[loadings]) > _OPEN_SHARE else "identified"


def _clusters(points: Floats, leading: Floats, size: int, rng: np.random.Generator, by_rank: bool) -> Any:
    """Rough classes by k-means, in the leading component's order. A tenth are random, so no chance is 0."""
    classes = np.argsort(np.argsort(leading)) * size // len(leading)
    centres = points[rng.choice(len(points), size)]
    for _ in range(0 if by_rank else 10):
        classes = ((points[:, None] - centres) ** 2).sum(axis=-1).argmin(axis=1)
        members = np.eye(size)[classes].T
        centres = members @ points / np.maximum(members.sum(axis=1, keepdims=True), 1)
    means = np.bincount(classes, leading, size) / np.maximum(np.bincount(classes, minlength=size), 1)
    random, ranked = rng.random(len(points)) < 0.1, np.argsort(np.argsort(means))[classes]
    return np.where(random, rng.integers(size, size=len(points)), ranked)


def _factor(form: Any, values: Values, rows: int) -> Factor:
    return (FunctionFactor if isinstance(form, Function) else RegressionFactor)(form, values, rows)
