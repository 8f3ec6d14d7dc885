"""Reliability, homogeneity tests and variance explained, from each group's own regression."""

from typing import NamedTuple

import numpy as np
from scipy import special

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, chunks
from hlmgrowth.engine.gaussian.solution import Solution


class Heterogeneity(NamedTuple):
    """Groups whose random columns lack full rank are NaN by group, and left out of the sums."""

    group_reliability: Floats  # (q, m)
    reliability: Floats  # (q,)
    sampling_variance: Floats  # (q,): the mean of V
    chi2: Floats
    df: Ints
    pvalue: Floats
    n_groups: int


def heterogeneity(solution: Solution) -> Heterogeneity:
    """With d = (Z'Z)⁻¹Z'(y - Xγ) and V = σ²(Z'Z)⁻¹: the mean of τ/(τ + V), and χ² = Σ d²/V."""
    reduction, fit = solution.reduction, solution.fit
    q, _, m = reduction.z.shape
    residuals = reduction.residuals(fit.params)
    departures, variances = np.empty((q, m)), np.empty((q, m))
    for part in chunks(m, q * q):
        inverse = stacks.solve_upper(reduction.z[..., part], np.eye(q)[..., None])
        inverse = np.tensordot(reduction.basis, inverse, 1)
        departures[:, part] = stacks.apply(inverse, residuals[:, part])
        variances[:, part] = fit.sigma2 * np.einsum("ijm,ijm->im", inverse, inverse)
    tau, used = np.diag(fit.tau)[:, None], reduction.full_rank
    n_groups = int(used.sum())

    def mean(values: Floats) -> Floats:
        return values.mean(axis=1, where=used) if n_groups else np.full(q, np.nan)

    by_group = tau / (tau + variances)
    chi2 = n_groups * mean(departures**2 / variances)
    df = np.maximum(n_groups - reduction.layout.equation_sizes[reduction.layout.random], 0)
    pvalue = np.where(df > 0, special.chdtrc(np.maximum(df, 1), chi2), np.nan)
    return Heterogeneity(by_group, mean(by_group), mean(variances), chi2, df, pvalue, n_groups)


def variance_explained(before: Floats, after: Floats, sampling: Floats) -> tuple[Floats, Floats]:
    """The shares of the baseline's parameter variance, NaN where it has none, and of its total."""
    reduction = before - after
    return reduction / np.where(before > 0, before, np.nan), reduction / (before + sampling)


def correlations(root: Floats) -> Floats:
    """Of the covariance root·root'. NaN for a variable whose variance is zero."""
    spreads = np.linalg.norm(root, axis=1)
    unit = root / np.where(spreads > 0, spreads, np.nan)[:, None]
    out = np.clip(unit @ unit.T, -1, 1)
    np.fill_diagonal(out, 1.0)
    return np.where(np.outer(spreads, spreads) > 0, out, np.nan)
