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


class CollinearError(Exception):
    """The last of `effects` is a linear combination of the others."""

    def __init__(self, effects: Ints) -> None:
        self.effects = effects


class ExactFitError(Exception):
    """No level-1 variance is left."""


class Conditioned(NamedTuple):
    transform: Floats  # (P + 1, P + 1): [X y]·transform are the working columns
    columns: Floats  # (q, P + 1, m): Qᵢ' times those
    within: Floats  # (P + 1, P + 1): the cross-products of their remainder
    psi: Floats  # (q, q): positive definite, and near the optimum of the plain model
    sigma2: float
    within_df: int  # the degrees of freedom that inform on σ² alone


def condition(reduction: Reduction, weight: float = 1.0) -> Conditioned:
    """`weight` is that of a typical group in the pooled remainder."""
    z, layout, remainder = reduction.z, reduction.layout, reduction.remainder
    q, _, m = z.shape
    width = len(remainder)
    columns = np.empty((q, width, m))
    parts = list(chunks(m, q * width))
    for part in parts:
        columns[:, :-1, part] = layout.combine(reduction.level1(part), reduction.level2[:, part])
    columns[:, -1] = reduction.projected[:, -1]

    def factor(psi: Floats | None) -> Floats:
        pieces: Iterator[Floats] = (columns[..., part] for part in parts)
        if psi is not None:
            pieces = (
                stacks.product(whitener(z[..., part], psi), columns[..., part]) for part in parts
            )
        return triangle(chain([remainder.T], chain.from_iterable(pieces)), width)

    def rebase(r: Floats) -> Floats:
        r[-1, -1] = 1.0  # y keeps its units
        step = invert(r)
        for part in parts:
            columns[..., part] = stacks.times(columns[..., part], step)
        return step

    r = factor(None)
    if (effects := dependent_columns(r[:-1, :-1])) is not None:
        raise CollinearError(effects)
    rounding, total = (_EXACT * np.linalg.norm(r[:, -1])) ** 2, r[-1, -1] ** 2
    transform = rebase(r)
    remainder = remainder @ transform
    within, rank = _within_regression(remainder)
    df = reduction.nobs - np.count_nonzero(stacks.diagonal(z)) - rank
    if total <= rounding or (df > 0 and within <= rounding):
        raise ExactFitError
    sigma2 = within / df / weight if df > 0 else total / reduction.nobs / 2
    start = _moment_estimate(z, columns[:, -1] / np.sqrt(sigma2), reduction.sizes)
    if np.trace(start) > _LARGE_PSI:
        step = rebase(factor(start))
        transform, remainder = transform @ step, remainder @ step
    return Conditioned(transform, columns, remainder.T @ remainder, start, sigma2, int(df))


def _within_regression(remainder: Floats) -> tuple[float, int]:
    """The residual sum of squares and the rank of the regression within groups."""
    left, values, _ = np.linalg.svd(remainder[:, :-1])
    rank = int((values > 1e-7).sum())
    return float(np.square(left[:, rank:].T @ remainder[:, -1]).sum()), rank


def _moment_estimate(z: Floats, residuals: Floats, sizes: Ints) -> Floats:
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
        d = stacks.apply(stacks.transpose(r), residuals[:, part]) * np.sqrt(shrink)
        products += s @ s.T
        excess += d @ d.T - (s @ shrink).reshape(q, q)
    if not q:
        return excess
    system = sandwich(products.reshape(q, q, q, q))
    values, vectors = np.linalg.eigh(smat(np.linalg.lstsq(system, svec(excess), rcond=1e-10)[0]))
    # A negative eigenvalue shows how noisy the estimate is; start that far inside the cone.
    return compose(np.maximum(np.abs(values), 0.05 * m / sizes.sum()), vectors)
