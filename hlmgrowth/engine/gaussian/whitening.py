"""Level-1 errors with covariance σ²R(α): whiten them, and differentiate R.

A whitener serves m subjects, padded to n rows each. Its arrays are (columns, n, m). With WRW' = I,
the derivative in αₐ is the operator Ωₐ = WRₐW'.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hlmgrowth.engine.arrays import Floats, Ints, complex_step, einsum
from hlmgrowth.engine.grouping import Grouping

_OWN_VARIANCES = 24  # subjects to a batch, if each brings a parameter


class ErrorModel(Protocol):
    """A level-1 covariance structure.

    Its parameters α are those of the correlation, and then those of the log variance.
    """

    @property
    def start(self) -> Floats:
        """The starting value of α."""

    @property
    def n_correlation(self) -> int:
        """How many elements of α belong to the correlation."""

    @property
    def markov(self) -> bool:
        """Whether a row, given the one before it, is independent of earlier ones."""

    @property
    def block(self) -> int:
        """How many outcomes are correlated on one occasion and never across; 0 if not so."""

    @property
    def own_variances(self) -> bool:
        """Whether each subject has a log variance of its own."""

    @property
    def sigma2(self) -> float | None:
        """The value of σ² if it is a constant, and None if it is estimated."""

    def correlate(self, alpha: Floats, a: Floats, b: Floats) -> Floats:
        """Return the correlation of rows at the coordinates `a` and `b`, both (d, ...)."""

    def natural(self, alpha: Floats) -> Floats:
        """Return the parameters as they are reported."""

    def bend_ratios(self, alpha: Floats) -> Floats:
        """Return Rₐₐ/Rₐ for a set of elements among which Rₐ_b is zero, and NaN for the others."""

    def reported_sigma2(self, alpha: Floats, sigma2: Floats) -> Floats:
        """Convert the engine's σ² to the one that is reported."""


class ErrorRows(NamedTuple):
    """What the error model needs of each row. The rows may be shaped in any way."""

    offset: Floats  # (...): added to the log variance
    predictors: Floats  # (v, ...): of the log variance
    coordinates: Floats  # (d, ...): of the correlation
    subjects: Ints  # (...): the subject whose variance it has, or -1 for their mean

    def take(self, which: Ints) -> "ErrorRows":
        offset, predictors, coordinates = (values[..., which] for values in self[:3])
        return ErrorRows(offset, predictors, coordinates, self.subjects[which])

    def log_variance(self, model: ErrorModel, alpha: Floats) -> Floats:
        """Return the log of each row's level-1 variance over σ²."""
        coefficients = alpha[model.n_correlation :]
        if model.own_variances:
            return np.append(coefficients, np.log(np.exp(coefficients).mean()))[self.subjects]
        return self.offset + np.tensordot(coefficients, self.predictors, 1)


@dataclass(frozen=True, eq=False)
class RowBatch:
    """The rows of m subjects, each padded to the same length n."""

    subjects: Ints  # (m,), ascending
    rows: Ints  # (n, m), in order of the first coordinate; padding repeats the last row
    real: Floats  # (n, m): one, or zero for padding
    errors: ErrorRows | None

    @cached_property
    def patterns(self) -> tuple[Ints, Ints]:
        """One subject for each distinct set of coordinates, and the set that each subject has."""
        assert self.errors is not None
        places = self.errors.coordinates.reshape(-1, len(self.subjects))
        _, examples, pattern = np.unique(places, axis=1, return_index=True, return_inverse=True)
        return examples, pattern.ravel()

    def gather(self, values: Floats) -> Floats:
        """Arrange values (..., N) as this batch's (..., n, m), with zeros for padding."""
        return values.take(self.rows, axis=-1) * self.real

    def scatter(self, values: Floats, out: Floats) -> None:
        """Write this batch's values (..., n, m) to their rows of `out` (..., N)."""
        real = self.real > 0
        out[..., self.rows[real]] = values[..., real]


def row_batches(
    grouping: Grouping,
    model: ErrorModel | None,
    errors: ErrorRows | None,
    cells: int,
    kinds: Ints | None = None,
) -> Iterator[RowBatch]:
    """Yield batches of subjects of one kind and about one size, with at most `cells` rows."""
    order = grouping.order
    sizes = grouping.sizes
    if errors is not None and len(errors.coordinates):
        order = np.lexsort([errors.coordinates[0], grouping.codes])
    step = 2 ** np.maximum(np.frexp(sizes)[1] - 3, 0)  # pads by a quarter at most
    keys = -(-sizes // step) * step  # the sizes, rounded up
    if kinds is not None:
        keys = keys + kinds * 2 * sizes.max()
    by_key = np.argsort(keys, kind="stable")
    for members in np.split(by_key, np.flatnonzero(np.diff(keys[by_key])) + 1):
        n = int(sizes[members].max())
        cost = n
        if model is not None and model.n_correlation and not (model.markov or model.block):
            cost = n * max(n // 8, 1)  # for a dense correlation matrix
        most = max(cells // cost, 1)
        if model is not None and model.own_variances:
            most = min(most, _OWN_VARIANCES)
        for subjects in np.array_split(members, -(-len(members) // most)):
            place = np.arange(n)[:, None]
            rows = grouping.bounds[subjects] + np.minimum(place, sizes[subjects] - 1)
            rows = rows if order is None else order[rows]
            real = (place < sizes[subjects]).astype(float)
            yield RowBatch(subjects, rows, real, None if errors is None else errors.take(rows))


class Action(NamedTuple):
    """What the derivatives need of the operators Ωₐ, for the `touched` elements of α."""

    products: Floats  # (columns, touched, n, m): each times some whitened columns
    trace: Floats  # (touched, m)
    elements: Floats  # (touched, any, m), whose products sum to tr(ΩₐΩ_b)


class Whitener:
    """The whitening of one batch's independent errors. Subclasses add a correlation."""

    def __init__(self, model: ErrorModel, batch: RowBatch, alpha: Floats) -> None:
        assert batch.errors is not None
        self._model = model
        self._errors = batch.errors
        self._real = batch.real
        self._alpha = alpha[: model.n_correlation]
        log_variance = batch.errors.log_variance(model, alpha) * batch.real
        self._sd = np.exp(log_variance / 2)
        self.log_det = log_variance.sum(axis=0)  # (m,)

    def whiten(self, values: Floats) -> Floats:
        """Multiply columns (columns, n, m) by W, which makes their errors independent and equal."""
        return values / self._sd

    def color(self, values: Floats) -> Floats:
        """Multiply columns (columns, n, m) by W⁻¹, which undoes `whiten`."""
        return values * self._sd

    @cached_property
    def touched(self) -> Ints:
        """The elements of α that bear on these subjects."""
        errors = self._errors
        first = self._model.n_correlation
        if self._model.own_variances:
            variance = errors.subjects[0]
        else:
            variance = np.arange(len(errors.predictors))
        return np.concatenate([np.arange(first), first + variance])

    @cached_property
    def _variance_slopes(self) -> Floats:
        """The derivatives (v, n, m) of the log variance in its parameters."""
        if self._model.own_variances:
            return np.eye(self._real.shape[1])[:, None] * self._real
        return self._errors.predictors * self._real

    def differentiate(self, values: Floats) -> Action:
        """Apply each Ωₐ to whitened columns (columns, n, m)."""
        slopes = self._variance_slopes
        return Action(values[:, None] * slopes, slopes.sum(axis=1), slopes)


class MarkovWhitener(Whitener):
    """The whitening of a series xⱼ = ρⱼxⱼ₋₁ + sⱼeⱼ, in linear time and memory.

    Ωₐ = -(Λ + Λ'), where Λ = WₐW⁻¹ maps e to δⱼeⱼ + βⱼxⱼ₋₁.
    """

    def __init__(self, model: ErrorModel, batch: RowBatch, alpha: Floats) -> None:
        super().__init__(model, batch, alpha)
        self._rho = self._links(self._alpha)
        self._s = np.sqrt((1 - self._rho) * (1 + self._rho))
        self.log_det = self.log_det + 2 * np.log(self._s).sum(axis=0)

    def _links(self, alpha: Floats) -> Floats:
        """Return each row's correlation ρ (n, m) with the row before it."""
        places = self._errors.coordinates
        links = self._model.correlate(alpha, places[:, :-1], places[:, 1:]) * self._real[1:]
        return np.concatenate([np.zeros((1, links.shape[1])), links])

    def whiten(self, values: Floats) -> Floats:
        x = values / self._sd
        x[:, 1:] -= self._rho[1:] * x[:, :-1]
        return x / self._s

    def _series(self, innovations: Floats) -> Floats:
        """Return the series x that the innovations e generate."""
        x = innovations * self._s
        for j in range(1, len(self._rho)):
            x[:, j] += self._rho[j] * x[:, j - 1]
        return x

    def color(self, values: Floats) -> Floats:
        return self._series(values) * self._sd

    def differentiate(self, values: Floats) -> Action:
        rho = self._rho
        s = self._s
        half = self._variance_slopes / 2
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
    """The whitening of any correlation, by a Cholesky factor for each pattern of occasions."""

    def __init__(self, model: ErrorModel, batch: RowBatch, alpha: Floats) -> None:
        super().__init__(model, batch, alpha)
        self._examples, self._pattern = batch.patterns
        self._factor = np.linalg.cholesky(self._matrices(self._alpha))
        self._inverse = np.linalg.inv(self._factor)
        self.log_det = (
            self.log_det + 2 * np.log(einsum("mii->im", self._factor)).sum(axis=0)[self._pattern]
        )

    def _per_subject(self, matrices: Floats, axis: int = 0) -> Floats:
        return matrices.take(self._pattern, axis)

    def _matrices(self, alpha: Floats) -> Floats:
        """Return each pattern's correlation matrix (patterns, n, n), with I for the padding."""
        places = self._errors.coordinates[..., self._examples].swapaxes(1, 2)
        real = self._real.T[self._examples] > 0
        matrices = self._model.correlate(alpha, places[..., None], places[..., None, :])
        return np.where(real[..., None] & real[:, None], matrices, np.eye(real.shape[1]))

    def whiten(self, values: Floats) -> Floats:
        return np.ascontiguousarray((self._per_subject(self._inverse) @ (values / self._sd).T).T)

    def color(self, values: Floats) -> Floats:
        return (self._per_subject(self._factor) @ values.T).T * self._sd

    def differentiate(self, values: Floats) -> Action:
        w = self._inverse
        correlation = w @ complex_step(self._matrices, self._alpha) @ w.swapaxes(1, 2)
        scaled = self._per_subject(w) * self._variance_slopes.swapaxes(1, 2)[:, :, None] / 2
        half = scaled @ self._per_subject(self._factor)
        omegas = np.concatenate([self._per_subject(correlation, 1), half + half.swapaxes(2, 3)])
        return Action(
            (omegas @ np.ascontiguousarray(values.T)).transpose(3, 0, 2, 1),
            einsum("amii->am", omegas),
            omegas.reshape(*omegas.shape[:2], -1).swapaxes(1, 2),
        )


class BlockWhitener(Whitener):
    """The whitening of outcomes that are correlated on one occasion, in linear time and memory.

    An occasion's values are adjacent, so W and each Ωₐ are bands. Their elements come from a small
    matrix for each pattern of outcomes. The log variance must depend on the outcome alone.
    """

    def __init__(self, model: ErrorModel, batch: RowBatch, alpha: Floats) -> None:
        super().__init__(model, batch, alpha)
        size = model.block
        occasions, self._outcomes = np.divmod(self._errors.coordinates[0].astype(np.intp), size)
        self._lags = range(1 - size, size)
        is_real = batch.real > 0
        # For each lag, the outcome of the value so far back, or `size` if it is another occasion's.
        self._others = []
        for lag in self._lags:
            is_same = (_shift(occasions + 1, lag) == occasions + 1) & _shift(is_real, lag) & is_real
            self._others.append(np.where(is_same, _shift(self._outcomes, lag), size))
        masks = sum(np.where(others < size, 1 << others, 0) for others in self._others)
        masks, patterns = np.unique(masks, return_inverse=True)
        self._patterns = patterns.reshape(is_real.shape)
        seen = (masks[:, None] >> np.arange(size)) % 2 == 1
        self._both = seen[:, :, None] & seen[:, None]
        self._factor = np.linalg.cholesky(self._matrices(self._alpha))
        self._inverse = np.linalg.inv(self._factor)
        pivots = self._factor[self._patterns, self._outcomes, self._outcomes]
        self.log_det = self.log_det + 2 * np.log(pivots).sum(axis=0)

    def _matrices(self, alpha: Floats) -> Floats:
        """Return each pattern's correlations (patterns, K, K), with I for the outcomes it lacks."""
        places = np.arange(self._model.block, dtype=float)[None]
        whole = self._model.correlate(alpha, places[..., None], places[:, None])
        return np.where(self._both, whole, np.eye(len(whole)))

    def _bands(self, tables: Floats) -> list[Floats]:
        """Spread each pattern's matrices (..., patterns, K, K) into a band (..., n, m) a lag."""
        padded = np.concatenate([tables, np.zeros((*tables.shape[:-1], 1))], axis=-1)
        return [padded[..., self._patterns, self._outcomes, others] for others in self._others]

    def _times_lower(self, tables: Floats, values: Floats) -> Floats:
        pairs = zip(self._lags, self._bands(tables), strict=True)
        return sum((band * _shift(values, lag) for lag, band in pairs if lag >= 0), np.zeros(1))

    def whiten(self, values: Floats) -> Floats:
        return self._times_lower(self._inverse, values / self._sd)

    def color(self, values: Floats) -> Floats:
        return self._times_lower(self._factor, values) * self._sd

    def differentiate(self, values: Floats) -> Action:
        w = self._inverse
        slopes = np.zeros((len(self._variance_slopes), self._model.block))
        is_real = self._real > 0
        slopes[:, self._outcomes[is_real]] = self._variance_slopes[:, is_real]
        half = (w * slopes[:, None, None] / 2) @ self._factor
        correlation = w @ complex_step(self._matrices, self._alpha) @ w.swapaxes(1, 2)
        bands = self._bands(np.concatenate([correlation, half + half.swapaxes(2, 3)]))
        pairs = zip(self._lags, bands, strict=True)
        products = sum((band * _shift(values, lag)[:, None] for lag, band in pairs), np.zeros(1))
        return Action(products, bands[len(bands) // 2].sum(axis=1), np.concatenate(bands, axis=1))


def _shift(values: NDArray[Any], lag: int) -> NDArray[Any]:
    """Return the value (..., n, m) from `lag` rows before each, or zero where there is none."""
    n = values.shape[-2]
    out = np.zeros_like(values)
    if abs(lag) < n:
        out[..., max(lag, 0) : n + min(lag, 0), :] = values[..., max(-lag, 0) : n - max(lag, 0), :]
    return out


def make_whitener(model: ErrorModel, batch: RowBatch, alpha: Floats) -> Whitener:
    """Return the whitener for a batch at α.

    Raises LinAlgError where a correlation matrix is not positive definite.
    """
    if not model.n_correlation:
        return Whitener(model, batch, alpha)
    if model.markov:
        return MarkovWhitener(model, batch, alpha)
    if model.block:
        return BlockWhitener(model, batch, alpha)
    return DenseWhitener(model, batch, alpha)


def transform_rows(
    values: Floats,
    grouping: Grouping,
    model: ErrorModel,
    errors: ErrorRows,
    alpha: Floats,
    *,
    color: bool = False,
) -> Floats:
    """Whiten or colour columns (k, N). Once whitened, a row's place holds its innovation."""
    out = np.empty_like(values)
    for batch in row_batches(grouping, model, errors, 100_000 // len(values)):
        whitener = make_whitener(model, batch, alpha)
        transform = whitener.color if color else whitener.whiten
        batch.scatter(transform(batch.gather(values)), out)
    return out
