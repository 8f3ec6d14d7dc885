"""From a reduction to well-conditioned columns and a starting value."""

from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, chunks
from hlmgrowth.engine.gaussian.likelihood import whitener
from hlmgrowth.engine.gaussian.reduction import Reduction
from hlmgrowth.engine.symmetric import compose, sandwich, smat, svec
from hlmgrowth.engine.threads import for_each_block, sum_blocks
from hlmgrowth.engine.triangles import dependent_columns, invert, triangle, triangle_of_blocks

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
    """Each group's Qᵢ' times the working columns of [X y].

    They are stored if they fit in memory, and otherwise made as needed.
    """

    def __init__(self, reduction: Reduction) -> None:
        (q, _, m) = reduction.z.shape
        width = len(reduction.remainder)
        self._reduction = reduction
        self.parts = list(chunks(m, q * width))
        self.transform = np.eye(width)  # [X y]·transform are the working columns
        self._rebased = False
        self.stored = None if q * width * m > _MOST_HELD else np.empty((q, width, m))
        if (stored := self.stored) is not None:
            for_each_block(lambda part: self._raw(part, stored[..., part]), self.parts)

    def _raw(self, groups: slice | Ints, out: Floats | None = None) -> Floats:
        """Return Qᵢ'[Xᵢ yᵢ] in the data's units, which is written in `out` if that is given."""
        reduction = self._reduction
        layout = reduction.layout
        level1 = reduction.level1(groups)
        level2 = reduction.level2[:, groups]
        if out is None:
            out = np.empty((len(level1), len(self.transform), level1.shape[-1]))
        for j, (column, value) in enumerate(zip(layout.column, layout.value, strict=True)):
            np.multiply(level1[:, column], level2[value], out=out[:, j])
        out[:, -1] = reduction.projected[:, -1, groups]
        return out

    def of(self, groups: slice | Ints) -> Floats:
        """Return the columns (q, P + 1, groups) of these groups."""
        if self.stored is None:
            raw = self._raw(groups)
            return stacks.times(raw, self.transform) if self._rebased else raw
        if isinstance(groups, slice):
            return self.stored[..., groups]
        return self.stored.take(groups, -1)

    def rebase(self, step: Floats) -> None:
        """Replace the working columns by their combinations `step` (P + 1, P + 1)."""
        self.transform = self.transform @ step
        self._rebased = True
        if (stored := self.stored) is not None:
            runs = (stored[..., part] for part in self.parts)
            for_each_block(lambda run: np.copyto(run, stacks.times(run, step)), runs)

    def outcome(self, groups: slice) -> Floats:
        """Return the last of the working columns, (q, groups), without making the others."""
        if self.stored is None:
            return self.transform[:, -1] @ self._raw(groups)
        return self.stored[:, -1, groups]


class Conditioned(NamedTuple):
    """The working columns of [X y], and first guesses of the variances."""

    transform: Floats  # (P + 1, P + 1)
    columns: Columns
    within: Floats  # (P + 1, P + 1): the cross-products of their remainder
    psi: Floats  # (q, q): positive definite, and near the optimum of the plain model
    sigma2: float
    within_df: int  # the degrees of freedom that inform on σ² alone


def condition(reduction: Reduction, weight: float, n_weighted: float) -> Conditioned:
    """Make the fixed columns orthonormal, and guess Ψ and σ².

    `weight` is a typical group's weight in the combined remainder, and `n_weighted` is the sum of
    the rows' weights. Raises CollinearError or ExactFitError if the model cannot be fitted.
    """
    z = reduction.z
    remainder = reduction.remainder
    columns = Columns(reduction)

    def factor(psi: Floats | None) -> Floats:
        def pieces(part: slice) -> Floats:
            if psi is None:
                return columns.of(part)
            return stacks.product(whitener(z[..., part], psi), columns.of(part))

        width = len(remainder)
        return triangle([remainder.T, triangle_of_blocks(pieces, columns.parts, width).T], width)

    def rebase(r: Floats) -> Floats:
        r[-1, -1] = 1.0  # y keeps its units
        step = invert(r)
        columns.rebase(step)
        return remainder @ step

    r = factor(None)
    effects = dependent_columns(r[:-1, :-1])
    if effects is not None:
        raise CollinearError(effects)
    rounding = (_EXACT * np.linalg.norm(r[:, -1])) ** 2
    total = r[-1, -1] ** 2
    remainder = rebase(r)
    sigma2, df = _guess_sigma2(reduction, remainder, total, rounding, weight, n_weighted)
    start = _moment_estimate(z, columns, sigma2, reduction.sizes)
    if np.trace(start) > _LARGE_PSI:
        remainder = rebase(factor(start))
    return Conditioned(columns.transform, columns, remainder.T @ remainder, start, sigma2, df)


def _guess_sigma2(
    reduction: Reduction,
    remainder: Floats,
    total: float,
    rounding: float,
    weight: float,
    n_weighted: float,
) -> tuple[float, int]:
    """Return a first σ² and the degrees of freedom within groups, or raise ExactFitError.

    `total` is the OLS residual sum of squares, and a sum under `rounding` counts as zero.
    """
    within, rank = _within_regression(remainder)
    df = int(reduction.nobs - np.count_nonzero(stacks.diagonal(reduction.z)) - rank)
    if total <= rounding or (df > 0 and within <= rounding):
        raise ExactFitError
    if df > 0:
        return within / max(df + n_weighted - reduction.nobs, df / 2) / weight, df
    return total / reduction.nobs / 2, df


def _within_regression(remainder: Floats) -> tuple[float, int]:
    """Return the residual sum of squares and the rank of the regression within groups."""
    left, values, _ = np.linalg.svd(remainder[:, :-1])
    rank = int((values > 1e-7).sum())
    return float(np.square(left[:, rank:].T @ remainder[:, -1]).sum()), rank


def _moment_estimate(z: Floats, columns: Columns, sigma2: float, sizes: Ints) -> Floats:
    """Solve Σ w S Ψ S = Σ w (dd' - S), with S = Z'Z and d = Z'r/σ.

    This is the paper's first cut, the variance of the OLS coefficients less their sampling
    variance, weighted so that it needs no group to have full rank.
    """
    q, _, m = z.shape

    def sums(part: slice) -> tuple[Floats, Floats]:
        shrink = 1 / (1.0 + sizes[part])
        r = z[..., part] * np.sqrt(shrink)
        s = stacks.product(stacks.transpose(r), r).reshape(q * q, r.shape[-1])
        d = stacks.apply(stacks.transpose(r), columns.outcome(part)) * np.sqrt(shrink / sigma2)
        excess = stacks.total_products(d, d) - np.dot(s, shrink).reshape(q, q)
        return stacks.total_products(s, s), excess

    products, excess = sum_blocks(sums, columns.parts)
    return psi_from_moments(products, excess, sizes.sum() / m) if q else excess


def psi_from_moments(products: Floats, excess: Floats, mean_size: float) -> Floats:
    """Solve Σ SΨS = `excess` for a positive definite Ψ, given the sum (q², q²) of vec(S)vec(S)'."""
    q = len(excess)
    system = sandwich(products.reshape(q, q, q, q))
    values, vectors = np.linalg.eigh(smat(np.linalg.lstsq(system, svec(excess), rcond=1e-10)[0]))
    # A negative eigenvalue shows how noisy the estimate is; start that far inside the cone.
    return compose(np.maximum(np.abs(values), 0.05 / mean_size), vectors)
