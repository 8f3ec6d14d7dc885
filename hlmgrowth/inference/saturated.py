"""The saturated model: a normal regression of several variables, any of which may be missing.

It is fitted by EM, with the squared extrapolation of Varadhan and Roland (2008). The rows are read
once. Those that lack the same variables are reduced to a triangle, which has the same sums of
products, so an iteration costs no more for many subjects than for a few of each pattern.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine.arrays import Bools, Floats, Ints, einsum

_MAX_CYCLES = 1000
_TOLERANCE = 1e-9  # of the change in one step, in standard deviations
_SMALLEST_EIGENVALUE = 1e-9  # of the covariance matrix of the standardized variables
_BATCH = 1_000_000  # numbers in the largest array of a batch of patterns


class Saturated(NamedTuple):
    """Where the search for the maximum ended."""

    llf: float
    converged: bool
    singular: bool  # whether it was heading for a singular covariance matrix


class _Batch(NamedTuple):
    """Some patterns that lack the same number, c, of variables."""

    lacking: Ints  # (patterns, c)
    counts: Ints  # (patterns,): of subjects
    pattern: Ints  # (rows,): of each reduced row
    x: Floats  # (rows, k)
    y: Floats  # (rows, v), zero where it is missing


class _SingularError(ArithmeticError):
    """A covariance matrix is not clearly positive definite."""


def fit_saturated(values: Floats, basis: Floats) -> Saturated:
    """Regress values (m, v), with NaN for those missing, on an orthonormal basis (m, k).

    The basis must span a constant, and no variable may be constant.
    """
    is_missing = np.isnan(values)
    spreads = np.nanstd(values, axis=0)
    standardized = np.where(is_missing, 0, (values - np.nanmean(values, axis=0)) / spreads)
    batches = list(_reduce(basis * np.sqrt(len(basis)), standardized, is_missing))
    size = values.shape[1]
    point = np.vstack([np.zeros((basis.shape[1], size)), np.eye(size)])
    try:
        llf, converged = _climb(batches, point)
    except _SingularError:
        return Saturated(np.nan, converged=False, singular=True)
    jacobian = (~is_missing).sum(axis=0) @ np.log(spreads * np.sqrt(2 * np.pi))
    return Saturated(llf - float(jacobian), converged, singular=False)


def _reduce(x: Floats, y: Floats, is_missing: Bools) -> Iterator[_Batch]:
    """Group the rows by pattern, and replace the rows of each common pattern by their triangle."""
    packed = np.ascontiguousarray(np.packbits(is_missing, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, examples, codes, counts = np.unique(keys, True, True, True)
    rows = np.hstack([x, y])[np.argsort(codes, kind="stable")]
    blocks = [
        np.linalg.qr(block, mode="r") if len(block) > block.shape[1] else block
        for block in np.split(rows, np.cumsum(counts)[:-1])
    ]
    heights = np.array([len(block) for block in blocks])
    patterns = is_missing[examples]
    n_lacking = patterns.sum(axis=1)
    for size in np.unique(n_lacking):
        alike = np.flatnonzero(n_lacking == size)
        numbers = np.cumsum(heights[alike]) * max(size**2, rows.shape[1]) // _BATCH
        for chosen in np.split(alike, np.flatnonzero(np.diff(numbers)) + 1):
            stacked = np.vstack([blocks[number] for number in chosen])
            yield _Batch(
                lacking=np.nonzero(patterns[chosen])[1].reshape(len(chosen), size),
                counts=counts[chosen],
                pattern=np.repeat(np.arange(len(chosen)), heights[chosen]),
                x=stacked[:, : x.shape[1]],
                y=stacked[:, x.shape[1] :],
            )


def _climb(batches: list[_Batch], point: Floats) -> tuple[float, bool]:
    """Return the highest log-likelihood that is reached, and whether it is the maximum.

    A point is the coefficients (k, v) above the covariance matrix (v, v).
    """
    for _ in range(_MAX_CYCLES):
        _, first = _em_step(batches, point)
        llf, second = _em_step(batches, first)
        if _distance(first, second) < _TOLERANCE:
            return llf, True
        point = _extrapolate(batches, (point, first, second), llf)
    return llf, False


def _extrapolate(batches: list[_Batch], path: tuple[Floats, Floats, Floats], llf: float) -> Floats:
    """Leap along the path of two steps, as far as does not lower the log-likelihood below `llf`."""
    start, first, second = path
    step = first - start
    bend = second - first - step
    length = np.linalg.norm(step) / max(float(np.linalg.norm(bend)), np.finfo(float).eps)
    rounding = 1e-13 * abs(llf)
    while length > 1.5:
        try:
            reached, settled = _em_step(batches, start + 2 * length * step + length**2 * bend)
            if reached >= llf - rounding:
                return settled
        except _SingularError:
            pass
        length /= 3
    return second


def _distance(first: Floats, second: Floats) -> float:
    """Measure a step against the covariance matrix, so that one that shrinks never seems still."""
    size = first.shape[1]
    whiten = np.linalg.inv(np.linalg.cholesky(first[-size:]))
    change = (second - first) @ whiten.T
    return float(max(np.abs(change[:-size]).max(), np.abs(whiten @ change[-size:]).max()))


def _em_step(batches: list[_Batch], point: Floats) -> tuple[float, Floats]:
    """Return the log-likelihood at a point, without its constant, and the next point of EM."""
    size = point.shape[1]
    coefficients = point[:-size]
    eigenvalues, vectors = np.linalg.eigh(point[-size:])
    if not eigenvalues[0] > _SMALLEST_EIGENVALUE:
        raise _SingularError
    precision = (vectors / eigenvalues) @ vectors.T
    n_subjects = sum(int(batch.counts.sum()) for batch in batches)
    log_det = n_subjects * np.log(eigenvalues).sum()
    shift = np.zeros_like(coefficients)
    squares = np.zeros((size, size))
    uncertainty = np.zeros(size * size)
    for batch in batches:
        down, across = batch.lacking[:, :, None], batch.lacking[:, None]
        blocks = precision[down, across]
        log_det += batch.counts @ np.linalg.slogdet(blocks)[1]
        conditional = np.linalg.inv(blocks)
        residuals = _completed_residuals(batch, coefficients, precision, conditional)
        shift += batch.x.T @ residuals / n_subjects
        squares += residuals.T @ residuals
        weighted = conditional * batch.counts[:, None, None]
        uncertainty += np.bincount((down * size + across).ravel(), weighted.ravel(), size * size)
    llf = -(log_det + np.vdot(precision, squares)) / 2
    covariance = (squares + uncertainty.reshape(size, size)) / n_subjects - shift.T @ shift
    return float(llf), np.vstack([coefficients + shift, (covariance + covariance.T) / 2])


def _completed_residuals(
    batch: _Batch, coefficients: Floats, precision: Floats, conditional: Floats
) -> Floats:
    """Return the residuals (rows, v), with each missing one at its expectation given the rest."""
    residuals = batch.y - batch.x @ coefficients
    gaps = np.arange(len(residuals))[:, None], batch.lacking[batch.pattern]
    residuals[gaps] = 0
    pull = (residuals @ precision)[gaps]
    residuals[gaps] = -einsum("rij,rj->ri", conditional[batch.pattern], pull)
    return residuals
