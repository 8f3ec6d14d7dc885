"""From a reduction to well-conditioned columns and a starting value."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, chunks
from hlmgrowth.engine.gaussian.likelihood import whitener
from hlmgrowth.engine.gaussian.reduction import Reduction
from hlmgrowth.engine.symmetric import compose, sandwich, smat, svec
from hlmgrowth.engine.triangles import dependent_columns, invert, triangle

# A residual this short, beside the outcome, is rounding error.
_EXACT = 1e-13
# Past this Ψ, columns that are orthonormal for OLS are far from it for GLS.
_LARGE_PSI = 1e3
_MOST_HELD = 50_000_000  # numbers


class CollinearError(Exception):
    """The last of `effects` is a linear combination of the others."""

    def __init__(self, effects: Ints) -> None:
        self.effects = effects


class ExactFitError(Exception):
    """No level-1 variance is left."""


class Columns:
    """Qᵢ' times the working columns. For millions of groups they are made as needed."""

    def __init__(self, reduction: Reduction) -> None:
        (q, _, m), width = reduction.z.shape, len(reduction.remainder)
        self._reduction, self.parts = reduction, list(chunks(m, q * width))
        self.transform = np.eye(width)  # [X y]·transform are the working columns
        self.held = None if q * width * m > _MOST_HELD else np.empty((q, width, m))
        if self.held is not None:
            for part in self.parts:
                self.held[..., part] = self._raw(part)

    def _raw(self, groups: slice | Ints) -> Floats:
        own = self._reduction
        fixed = own.layout.combine(own.level1(groups), own.level2[:, groups])
        return np.concatenate([fixed, own.projected[:, -1:, groups]], axis=1)

    def of(self, groups: slice | Ints) -> Floats:
        """(q, P + 1, groups)."""
        if self.held is None:
            return stacks.times(self._raw(groups), self.transform)
        return self.held[..., groups] if isinstance(groups, slice) else self.held.take(groups, -1)

    def rebase(self, step: Floats) -> None:
        self.transform = self.transform @ step
        if self.held is not None:
            for part in self.parts:
                self.held[..., part] = stacks.times(self.held[..., part], step)


class Conditioned(NamedTuple):
    transform: Floats  # (P + 1, P + 1)
    columns: Columns
    within: Floats  # (P + 1, P + 1): the cross-products of their remainder
    psi: Floats  # (q, q): positive definite, and near the optimum of the plain model
    sigma2: float
    within_df: int  # the degrees of freedom that inform on σ² alone


def condition(reduction: Reduction, weight: float, n_weighted: float) -> Conditioned:
    """`weight` is a typical group's in the pooled remainder; `n_weighted` sums the rows' own."""
    z, remainder, columns = reduction.z, reduction.remainder, Columns(reduction)

    def factor(psi: Floats | None) -> Floats:
        pieces: Iterator[Floats] = map(columns.of, columns.parts)
        if psi is not None:
            pieces = (
                stacks.product(whitener(z[..., x], psi), columns.of(x)) for x in columns.parts
            )
        return triangle(chain([remainder.T], chain.from_iterable(pieces)), len(remainder))

    def rebase(r: Floats) -> Floats:
        r[-1, -1] = 1.0  # y keeps its units
        columns.rebase(step := invert(r))
        return remainder @ step

    r = factor(None)
    if (effects := dependent_columns(r[:-1, :-1])) is not None:
        raise CollinearError(effects)
    rounding, total = (_EXACT * np.linalg.norm(r[:, -1])) ** 2, r[-1, -1] ** 2
    remainder = rebase(r)
    within, rank = _within_regression(remainder)
    df = reduction.nobs - np.count_nonzero(stacks.diagonal(z)) - rank
    if total <= rounding or (df > 0 and within <= rounding):
        raise ExactFitError
    sigma2 = (
        within / max(df + n_weighted - reduction.nobs, df / 2) / weight
        if df > 0
        else total / reduction.nobs / 2
    )
    start = _moment_estimate(z, columns, sigma2, reduction.sizes)
    if np.trace(start) > _LARGE_PSI:
        remainder = rebase(factor(start))
    return Conditioned(columns.transform, columns, remainder.T @ remainder, start, sigma2, int(df))


def _within_regression(remainder: Floats) -> tuple[float, int]:
    """The residual sum of squares and the rank of the regression within groups."""
    left, values, _ = np.linalg.svd(remainder[:, :-1])
    rank = int((values > 1e-7).sum())
    return float(np.square(left[:, rank:].T @ remainder[:, -1]).sum()), rank


def _moment_estimate(z: Floats, columns: Columns, sigma2: float, sizes: Ints) -> Floats:
    """Solve Σ w S Ψ S = Σ w (dd' - S), with S = Z'Z and d = Z'r/σ.

    This is the paper's first cut, the variance of the OLS coefficients less their sampling
    variance, weighted so that it needs no group to have full rank.
    """
    q, _, m = z.shape
    products, excess = np.zeros((q * q, q * q)), np.zeros((q, q))
    for part in chunks(m, q * q):
        r = z[..., part] / np.sqrt(1.0 + sizes[part])
        s = stacks.product(stacks.transpose(r), r).reshape(q * q, r.shape[-1])
        shrink = 1 / (1.0 + sizes[part])
        d = stacks.apply(stacks.transpose(r), columns.of(part)[:, -1]) * np.sqrt(shrink / sigma2)
        products += s @ s.T
        excess += d @ d.T - (s @ shrink).reshape(q, q)
    if not q:
        return excess
    system = sandwich(products.reshape(q, q, q, q))
    values, vectors = np.linalg.eigh(smat(np.linalg.lstsq(system, svec(excess), rcond=1e-10)[0]))
    # A negative eigenvalue shows how noisy the estimate is; start that far inside the cone.
    return compose(np.maximum(np.abs(values), 0.05 * m / sizes.sum()), vectors)
