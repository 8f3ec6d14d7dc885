"""Intervals for a subject's curve and for a new score, from the posterior of its coefficients.

The random effects are sampled at fixed points about their posterior mean, and weighted by their
exact posterior density. Each subject is worked alone, so no other changes its numbers.

What the subject's own rows leave of the fixed effects' error is added to the curve, by the delta
method. Normal draws of the fixed effects themselves would not do: where an asymptote is poorly
known, their likelihood is a bent ridge, and such draws give curves that are far from the data.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from hlmgrowth.engine.arrays import Bools, Floats, Ints, einsum
from hlmgrowth.engine.nonlinear.curve import Curve
from hlmgrowth.engine.nonlinear.linearized import Linearized
from hlmgrowth.engine.nonlinear.posterior import Posterior
from hlmgrowth.engine.nonlinear.problem import (
    NonlinearProblem,
    Parameters,
    error_variances,
    mean_roots,
    means_of,
)
from hlmgrowth.engine.nonlinear.weighted_points import (
    Points,
    Weighted,
    controlled_quantiles,
    normalized,
    standard_points,
    thinned,
)
from hlmgrowth.engine.symmetric import psd_root

SMALLEST_ALPHA = 0.001
_FEWEST_POINTS = 4096
_POINTS_IN_TAILS = 100  # beyond the two limits of an interval
_MOST_POWER = 18  # of two: the number of points for an awkward posterior
_HEAVIEST = 5  # times an equal share of the planned points, that one point should weigh at most
_KEPT = 3  # times the planned points: about as many are kept of a larger set
_ROUGH_WEIGHT = 0.02  # on one point, or on those where the curve is not defined
_PLAIN = 2  # dimensions beside the random effects: the level-1 error, and the fixed effects'
_PIECE = 2**16  # values that are worked at once
_NO_SPREAD = 1e-6  # of a standard deviation of one


class Targets(NamedTuple):
    """The rows to forecast."""

    inputs: Floats  # (I, rows)
    predictors: list[Floats]  # for each coefficient, (p, rows)
    variance_predictors: Floats  # (W, rows), NaN where they are not known
    subjects: Ints  # each row's place among the observed subjects, or -1

    def take(self, rows: Ints) -> "Targets":
        predictors = [values[:, rows] for values in self.predictors]
        return Targets(
            self.inputs[:, rows], predictors, self.variance_predictors[:, rows], self.subjects[rows]
        )


class Intervals(NamedTuple):
    """The errors of forecasts: first of the true score, then of a new observation."""

    se: Floats  # (2, rows): the root mean square distance from the forecast
    limits: Floats  # (2, lower and upper, rows)
    is_rough: Bools  # (rows,): few points carry the weight, or the curve is undefined at many

    @classmethod
    def blank(cls, n_rows: int) -> "Intervals":
        return cls(np.empty((2, n_rows)), np.empty((2, 2, n_rows)), np.empty(n_rows, bool))

    def put(self, rows: Ints, part: "Intervals") -> None:
        """Write the intervals of some of the rows."""
        for whole, values in zip(self, part, strict=True):
            whole[..., rows] = values


class _Cloud(NamedTuple):
    """One subject's random effects at the points, as departures of all K coefficients."""

    points: Points
    center: Floats  # (K,): their posterior mean
    root: Floats  # (K, rank): of their posterior covariance
    weights: Floats  # (n,)
    is_rough: bool


@dataclass(frozen=True, eq=False)
class IntervalMaker:
    """Makes intervals for subjects with observed rows, and for those without any."""

    curve: Curve
    random: tuple[int, ...]
    parameters: Parameters
    effects_root: Floats  # (P, any): of the covariance of the fixed effects
    observed: NonlinearProblem | None

    def intervals(self, targets: Targets, forecasts: Floats, alpha: float) -> Intervals:
        """Return the errors of the `forecasts` (rows,), and equal-tailed intervals."""
        result = Intervals.blank(len(forecasts))
        planned = int(np.ceil(np.log2(max(_FEWEST_POINTS, _POINTS_IN_TAILS / alpha))))
        scores = special.ndtri([alpha / 2, 1 - alpha / 2])
        with np.errstate(all="ignore"):  # far points may leave the curve's domain
            for subject, rows in _rows_by_subject(targets.subjects):
                cloud = self._cloud(subject, planned)
                for piece in _pieces(rows, len(cloud.weights)):
                    sampled = self._sample(targets.take(piece), subject, cloud)
                    for row, pairs in zip(piece, sampled, strict=True):
                        _fill_row(result, row, pairs, cloud, forecasts[row], scores)
        return result

    @cached_property
    def _posterior(self) -> Posterior:
        assert self.observed is not None
        return Posterior(self.observed, self.parameters)

    @cached_property
    def _modes(self) -> Floats:
        return self._posterior.modes

    @cached_property
    def _taken_back(self) -> Floats:
        """How far (m, K, any) each subject's random effects undo the fixed effects' error."""
        assert self.observed is not None
        linearized = Linearized(self.observed, self.parameters, self._modes)
        return linearized.gains @ mean_roots(self.observed.predictors, self.effects_root)

    @cached_property
    def _standardization(self) -> tuple[Floats, Floats]:
        """Matrices from independent standard effects to the coefficients (K, rank), and back."""
        root = self.parameters.root
        spreads = np.linalg.norm(root, axis=1, keepdims=True)
        spreads[spreads == 0] = 1.0
        vectors, values, _ = np.linalg.svd(root / spreads)
        vectors = vectors[:, values > _NO_SPREAD]
        values = values[values > _NO_SPREAD]
        loading = np.zeros((len(self.curve.coefficients), len(values)))
        loading[list(self.random)] = spreads * vectors * values
        return loading, (vectors / spreads / values).T

    def _cloud(self, subject: int, planned: int) -> _Cloud:
        """Weight points for a subject, and take more of them until none is too heavy."""
        loading, back = self._standardization
        n_coefficients, rank = loading.shape
        if subject < 0:
            points = standard_points(rank, _PLAIN, planned)
            return _Cloud(points, np.zeros(n_coefficients), loading, points.normal_weights, False)
        center = back @ self._posterior.means[:, subject]
        root = _symmetric_root(back @ self._posterior.covariances[:, :, subject] @ back.T)
        for power in range(planned, _MOST_POWER + 1):
            points = standard_points(rank, _PLAIN, power)
            standard = center[:, None] + root @ points.widened
            log_posterior = self._log_likelihood(subject, loading @ standard)
            log_posterior -= np.square(standard).sum(axis=0) / 2
            weights = normalized(log_posterior - points.log_density)
            if weights.max() <= _HEAVIEST / 2**planned:
                break
        is_rough = not weights.max() <= _ROUGH_WEIGHT
        if len(weights) > 2 * _KEPT * 2**planned and np.isfinite(weights).all():
            points, weights = thinned(points, weights, _KEPT * 2**planned)
        return _Cloud(points, loading @ center, loading @ root, weights, is_rough)

    @cached_property
    def _observed_means(self) -> Floats:
        assert self.observed is not None
        return self.observed.means(self.parameters.effects)

    def _log_likelihood(self, subject: int, departures: Floats) -> Floats:
        """Return the log-density (n,) of a subject's rows, at departures (K, n) from its means."""
        observed = self.observed
        assert observed is not None
        coefficients = self._observed_means[:, subject, None] + departures
        span = observed.subjects.rows(slice(subject, subject + 1))
        rows = np.arange(span.start, span.stop) if isinstance(span, slice) else span
        total = np.zeros(departures.shape[1])
        for piece in _pieces(rows, len(total)):
            values = self.curve.value(list(coefficients), list(observed.inputs[:, piece, None]))
            predictors = observed.variance_predictors[:, piece]
            variances = error_variances(self.parameters, predictors[:, :, None], values)
            squares = np.square(observed.y[piece, None] - values)
            total -= (squares / variances + np.log(variances)).sum(axis=0) / 2
        return total

    def _fixed_errors(self, targets: Targets, subject: int, means: Floats) -> Floats:
        """Return the standard error (rows,) that the fixed effects give a subject's forecasts."""
        moved = mean_roots(targets.predictors, self.effects_root)
        coefficients = means.copy()
        if subject >= 0:
            moved -= self._taken_back[subject]
            coefficients[list(self.random)] += self._modes[:, subject, None]
        slopes = self.curve.slopes(coefficients, targets.inputs)[1]
        return np.linalg.norm(einsum("kr,rka->ra", slopes, moved), axis=1)

    def _sample(self, targets: Targets, subject: int, cloud: _Cloud) -> Floats:
        """Return (rows, true or new score, itself or its standard normal control, n)."""
        points = cloud.points
        noise, fixed_noise = points.plain
        means = means_of(targets.predictors, self.parameters.effects)
        fixed_errors = self._fixed_errors(targets, subject, means)[:, None]
        centers = means + cloud.center[:, None]
        coefficients = centers[:, :, None] + (cloud.root @ points.widened)[:, None, :]
        values = self.curve.value(coefficients, targets.inputs[:, :, None])
        variance_predictors = targets.variance_predictors[:, :, None]
        true = values + fixed_errors * fixed_noise
        new = true + np.sqrt(error_variances(self.parameters, variance_predictors, values)) * noise

        at_center, slopes = self.curve.slopes(centers, targets.inputs)
        loadings = slopes.T @ cloud.root
        linear = loadings @ points.widened + fixed_errors * fixed_noise
        variance = np.square(loadings).sum(axis=1, keepdims=True) + fixed_errors**2
        error = error_variances(self.parameters, variance_predictors, at_center[:, None])
        controls = (
            linear / np.sqrt(variance),
            (linear + np.sqrt(error) * noise) / np.sqrt(variance + error),
        )
        return np.array([[true, controls[0]], [new, controls[1]]]).transpose(2, 0, 1, 3)


def _fill_row(
    result: Intervals, row: int, pairs: Floats, cloud: _Cloud, forecast: float, scores: Floats
) -> None:
    """Write one row's errors and limits, from each score's values and control at the points."""
    is_defined = np.isfinite(pairs[0, 0])
    kept: Bools | slice = slice(None) if is_defined.all() else is_defined
    weights = cloud.weights[kept]
    result.is_rough[row] = cloud.is_rough or weights.sum() < 1 - _ROUGH_WEIGHT
    weights = weights / weights.sum()
    for target, (values, standard) in enumerate(pairs):
        if not len(weights) or np.isnan(values[kept]).any():  # as when the variance is not known
            result.se[target, row] = result.limits[target, :, row] = np.nan
            continue
        if not np.isfinite(standard).all():  # the curve is flat in every coefficient here
            standard = cloud.points.plain[0]
        variable = Weighted(values[kept], weights)
        control = Weighted(standard, cloud.points.normal_weights)
        result.se[target, row] = variable.distance(forecast) / control.distance(0.0)
        result.limits[target, :, row] = controlled_quantiles(variable, control, scores)


def _rows_by_subject(subjects: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(subjects, kind="stable")
    codes, starts = np.unique(subjects[order], return_index=True)
    return zip(codes.tolist(), np.split(order, starts)[1:], strict=True)


def _pieces(rows: Ints, n_points: int) -> Iterator[Ints]:
    step = max(_PIECE // n_points, 1)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def _symmetric_root(covariances: Floats) -> Floats:
    """Return roots (..., k, k) that change smoothly with the matrices, whatever their units."""
    spreads = np.sqrt(np.maximum(np.diagonal(covariances, axis1=-2, axis2=-1), 0))[..., None]
    divisors = np.where(spreads > 0, spreads, 1.0)
    return spreads * psd_root(covariances / divisors / divisors.swapaxes(-2, -1), symmetric=True)
