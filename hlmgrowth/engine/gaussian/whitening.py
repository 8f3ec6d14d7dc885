"""Level-1 errors with covariance σ²R(α): whiten them, and differentiate R.

A whitener serves m subjects, padded to n rows each. Its arrays are (columns, n, m). With WRW' = I,
the derivative in αₐ is the operator Ωₐ = WRₐW'.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from hlmgrowth.engine.arrays import Floats, Ints, complex_step
from hlmgrowth.engine.grouping import Grouping

_OWN_VARIANCES = 24  # subjects to a batch, if each brings a parameter


class ErrorModel(Protocol):
    """α is the correlation's parameters, then those of the log variance."""

    @property
    def start(self) -> Floats: ...
    @property
    def n_correlation(self) -> int: ...
    @property
    def markov(self) -> bool:
        """Whether a row, given the one before it, is independent of earlier ones."""

    @property
    def own_variances(self) -> bool:
        """Whether each subject has a log variance of its own."""

    @property
    def sigma2(self) -> float | None:
        """σ², if it is a constant."""

    def correlate(self, alpha: Floats, a: Floats, b: Floats) -> Floats:
        """The correlation of rows at the coordinates (d, ...) `a` and `b`."""

    def natural(self, alpha: Floats) -> Floats:
        """The parameters as they are reported."""

    def bend_ratios(self, alpha: Floats) -> Floats:
        """Rₐₐ/Rₐ for a set of elements among which Rₐ_b is zero, and NaN for the others."""

    def reported_sigma2(self, alpha: Floats, sigma2: Floats) -> Floats: ...


class ErrorRows(NamedTuple):
    """What the error model needs of each row. The rows may be shaped in any way."""

    offset: Floats  # (...): added to the log variance
    predictors: Floats  # (v, ...): of the log variance
    coordinates: Floats  # (d, ...): of the correlation
    own: Ints  # (...): the subject whose variance it has, or -1 for their mean

    def take(self, which: Ints) -> "ErrorRows":
        offset, predictors, coordinates = (values[..., which] for values in self[:3])
        return ErrorRows(offset, predictors, coordinates, self.own[which])

    def log_variance(self, model: ErrorModel, alpha: Floats) -> Floats:
        coefficients = alpha[model.n_correlation :]
        if model.own_variances:
            return np.append(coefficients, np.log(np.exp(coefficients).mean()))[self.own]
        return self.offset + np.tensordot(coefficients, self.predictors, 1)


@dataclass(frozen=True, eq=False)
class RowBatch:
    subjects: Ints  # (m,), ascending
    rows: Ints  # (n, m), in order of the first coordinate; padding repeats the last row
    real: Floats  # (n, m): one, or zero for padding
    errors: ErrorRows | None

    @cached_property
    def patterns(self) -> tuple[Ints, Ints]:
        """A subject with each distinct set of coordinates, and which set each subject has."""
        assert self.errors is not None
        at = self.errors.coordinates.reshape(-1, len(self.subjects))
        _, examples, pattern = np.unique(at, axis=1, return_index=True, return_inverse=True)
        return examples, pattern.ravel()

    def gather(self, values: Floats) -> Floats:
        return values.take(self.rows, axis=-1) * self.real

    def scatter(self, values: Floats, out: Floats) -> None:
        real = self.real > 0
        out[..., self.rows[real]] = values[..., real]


def row_batches(
    grouping: Grouping,
    model: ErrorModel | None,
    errors: ErrorRows | None,
    cells: int,
    kinds: Ints | None = None,
) -> Iterator[RowBatch]:
    """Subjects of about one size and of one kind, with at most `cells` rows to a batch."""
    order, sizes = grouping.order, grouping.sizes
    if errors is not None and len(errors.coordinates):
        order = np.lexsort([errors.coordinates[0], grouping.codes])
    step = 2 ** np.maximum(np.frexp(sizes)[1] - 3, 0)  # pads by a quarter at most
    keys = -(-sizes // step) * step + (0 if kinds is None else kinds * 2 * sizes.max())
    by_key = np.argsort(keys, kind="stable")
    for members in np.split(by_key, np.flatnonzero(np.diff(keys[by_key])) + 1):
        n = int(sizes[members].max())
        dense = model is not None and model.n_correlation and not model.markov
        most = max(cells // (n * max(n // 8, 1) if dense else n), 1)
        if model is not None and model.own_variances:
            most = min(most, _OWN_VARIANCES)
        for subjects in np.array_split(members, -(-len(members) // most)):
            place = np.arange(n)[:, None]
            rows = grouping.bounds[subjects] + np.minimum(place, sizes[subjects] - 1)
            rows = rows if order is None else order[rows]
            real = 1.0 * (place < sizes[subjects])
            yield RowBatch(subjects, rows, real, None if errors is None else errors.take(rows))


class Action(NamedTuple):
    """Of the Ωₐ for the `touched` elements of α."""

    products: Floats  # (columns, touched, n, m): each times some whitened columns
    trace: Floats  # (touched, m)
    elements: Floats  # (touched, any, m), whose products sum to tr(ΩₐΩ_b)


class Whitener:
    """Independent errors. Subclasses add a correlation."""

    def __init__(self, model: ErrorModel, batch: RowBatch, alpha: Floats) -> None:
        assert batch.errors is not None
        self._model, self._errors, self._real = model, batch.errors, batch.real
        self._alpha = alpha[: model.n_correlation]
        log_variance = batch.errors.log_variance(model, alpha) * batch.real
        self._sd = np.exp(log_variance / 2)
        self.log_det = log_variance.sum(axis=0)  # (m,)

    def whiten(self, values: Floats) -> Floats:
        return values / self._sd

    def color(self, values: Floats) -> Floats:
        return values * self._sd

    @cached_property
    def touched(self) -> Ints:
        """The elements of α that bear on these subjects."""
        errors, first = self._errors, self._model.n_correlation
        variance = errors.own[0] if self._model.own_variances else np.arange(len(errors.predictors))
        return np.concatenate([np.arange(first), first + variance])

    @cached_property
    def _variance_slopes(self) -> Floats:
        """(v, n, m): the derivatives of the log variance."""
        if self._model.own_variances:
            return np.eye(self._real.shape[1])[:, None] * self._real
        return self._errors.predictors * self._real

    def differentiate(self, values: Floats) -> Action:
        slopes = self._variance_slopes
        return Action(values[:, None] * slopes, slopes.sum(axis=1), slopes)


class MarkovWhitener(Whitener):
    """xⱼ = ρⱼxⱼ₋₁ + sⱼeⱼ, in time and memory that are linear in the length of a series.

    Ωₐ = -(Λ + Λ'), where Λ = WₐW⁻¹ maps e to δⱼeⱼ + βⱼxⱼ₋₁.
    """

    def __init__(self, model: ErrorModel, batch: RowBatch, alpha: Floats) -> None:
        super().__init__(model, batch, alpha)
        self._rho = self._links(self._alpha)
        self._s = np.sqrt((1 - self._rho) * (1 + self._rho))
        self.log_det = self.log_det + 2 * np.log(self._s).sum(axis=0)

    def _links(self, alpha: Floats) -> Floats:
        at = self._errors.coordinates
        links = self._model.correlate(alpha, at[:, :-1], at[:, 1:]) * self._real[1:]
        return np.concatenate([np.zeros((1, links.shape[1])), links])

    def whiten(self, values: Floats) -> Floats:
        x = values / self._sd
        x[:, 1:] -= self._rho[1:] * x[:, :-1]
        return x / self._s

    def _series(self, innovations: Floats) -> Floats:
        x = innovations * self._s
        for j in range(1, len(self._rho)):
            x[:, j] += self._rho[j] * x[:, j - 1]
        return x

    def color(self, values: Floats) -> Floats:
        return self._series(values) * self._sd

    def differentiate(self, values: Floats) -> Action:
        rho, s, half = self._rho, self._s, self._variance_slopes / 2
        slopes = complex_step(self._links, self._alpha)
        delta = np.concatenate([slopes * rho / s**2, -half])
        beta = np.concatenate([-slopes, rho * (np.roll(half, 1, axis=1) - half)]) / s
        out = -2 * delta * values[:, None]
        out[..., 1:, :] -= beta[:, 1:] * self._series(values)[:, None, :-1]
        back = beta[:, 1:] * values[:, None, 1:]
        for j in reversed(range(len(self._rho) - 2)):
            back[..., j, :] += self._rho[j + 1] * back[..., j + 1, :]
        out[..., :-1, :] -= self._s[:-1] * back
        elements = np.concatenate([2 * delta, np.sqrt(2) * beta], axis=1)
        return Action(out, -2 * delta.sum(axis=1), elements)


class DenseWhitener(Whitener):
    """Any correlation, through a Cholesky factor (n, n) for each distinct pattern of occasions."""

    def __init__(self, model: ErrorModel, batch: RowBatch, alpha: Floats) -> None:
        super().__init__(model, batch, alpha)
        self._examples, self._pattern = batch.patterns
        self._factor = np.linalg.cholesky(self._matrices(self._alpha))
        self._inverse = np.linalg.inv(self._factor)
        self.log_det = (
            self.log_det + 2 * np.log(np.einsum("mii->im", self._factor)).sum(axis=0)[self._pattern]
        )

    def _per_subject(self, matrices: Floats, axis: int = 0) -> Floats:
        return matrices.take(self._pattern, axis)

    def _matrices(self, alpha: Floats) -> Floats:
        at = self._errors.coordinates[..., self._examples].swapaxes(1, 2)
        real = self._real.T[self._examples] > 0
        matrices = self._model.correlate(alpha, at[..., None], at[..., None, :])
        return np.where(real[..., None] & real[:, None], matrices, np.eye(real.shape[1]))

    def whiten(self, values: Floats) -> Floats:
        return np.ascontiguousarray((self._per_subject(self._inverse) @ (values / self._sd).T).T)

    def color(self, values: Floats) -> Floats:
        return (self._per_subject(self._factor) @ values.T).T * self._sd

    def differentiate(self, values: Floats) -> Action:
        w = self._inverse
        correlation = w @ complex_step(self._matrices, self._alpha) @ w.swapaxes(1, 2)
        half = (
            self._per_subject(w, 0) * self._variance_slopes.swapaxes(1, 2)[:, :, None] / 2
        ) @ self._per_subject(self._factor, 0)
        omegas = np.concatenate([self._per_subject(correlation, 1), half + half.swapaxes(2, 3)])
        return Action(
            (omegas @ np.ascontiguousarray(values.T)).transpose(3, 0, 2, 1),
            np.einsum("amii->am", omegas),
            omegas.reshape(*omegas.shape[:2], -1).swapaxes(1, 2),
        )


def make_whitener(model: ErrorModel, batch: RowBatch, alpha: Floats) -> Whitener:
    """Raises LinAlgError where a correlation matrix is not positive definite."""
    if not model.n_correlation:
        return Whitener(model, batch, alpha)
    return (MarkovWhitener if model.markov else DenseWhitener)(model, batch, alpha)


def transform_rows(
    values: Floats,
    grouping: Grouping,
    model: ErrorModel,
    errors: ErrorRows,
    alpha: Floats,
    *,
    color: bool = False,
) -> Floats:
    """Columns (k, N), whitened or coloured. A row's place holds its innovation."""
    out = np.empty_like(values)
    for batch in row_batches(grouping, model, errors, 100_000 // len(values)):
        whitener = make_whitener(model, batch, alpha)
        batch.scatter((whitener.color if color else whitener.whiten)(batch.gather(values)), out)
    return out
