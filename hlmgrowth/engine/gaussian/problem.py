"""From a reduction to a well-conditioned problem with a starting value."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, chunks
from hlmgrowth.engine.gaussian.likelihood import Blocks, whitener
from hlmgrowth.engine.gaussian.reduction import Reduction
from hlmgrowth.engine.symmetric import compose, sandwich, smat, svec
from hlmgrowth.engine.triangles import dependent_columns, invert, triangle

# A residual this short, beside the outcome, is rounding error.
_EXACT = 1e-13
# Past this Ψ, columns that are orthonormal for OLS are far from it for GLS.
_LARGE_PSI = 1e3
# With no degrees of freedom of its own, σ² can go to zero, and the likelihood may rise without end.
_CEILING = 1e10


class CollinearError(Exception):
    """The last of `effects` is a linear combination of the others."""

    def __init__(self, effects: Ints) -> None:
        self.effects = effects


class ExactFitError(Exception):
    """No level-1 variance is left."""


@dataclass(frozen=True, eq=False)
class Problem:
    blocks: Blocks
    transform: Floats  # (P + 1, P + 1): [X y]·transform are the working columns
    start: Floats  # (q, q): a positive definite Ψ near the optimum
    within_df: int  # the degrees of freedom that inform on σ² alone

    def params(self, working: Floats) -> Floats:
        """Fixed effects (..., P) in the data's units."""
        return working @ self.transform[:-1, :-1].T - self.transform[:-1, -1]


def prepare(reduction: Reduction) -> Problem:
    """Make the fixed columns orthonormal and take their fit out of y."""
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
    sigma2 = within / df if df > 0 else total / reduction.nobs / 2
    start = _moment_estimate(z, columns[:, -1] / np.sqrt(sigma2), reduction.sizes)
    if np.trace(start) > _LARGE_PSI:
        step = rebase(factor(start))
        transform, remainder = transform @ step, remainder @ step
    blocks = Blocks(
        z,
        columns[None],
        (remainder.T @ remainder)[None],
        np.array([float(reduction.nobs)]),
        -2 * float(np.log(np.diag(transform)).sum()),
        ceiling=_CEILING if df <= 0 else np.inf,
    )
    return Problem(blocks, transform, start, int(df))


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
