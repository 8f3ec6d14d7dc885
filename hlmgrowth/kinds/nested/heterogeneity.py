"""Reliability, homogeneity tests and variance explained, from each group's own regression."""

from typing import NamedTuple

import numpy as np
from scipy import special

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Bools, Floats, Ints, chunks, einsum
from hlmgrowth.engine.fitted import Solution
from hlmgrowth.engine.gaussian.solution import LinearSolution
from hlmgrowth.engine.glmm.solution import GeneralizedSolution
from hlmgrowth.engine.triangles import invert
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.linear.hidden_products import homes_in_data

_DEFICIENT = 1e10  # a school's variance inflation past which it has no regression of its own


class Heterogeneity(NamedTuple):
    """The reliabilities and homogeneity tests of one level's random coefficients.

    Groups without a regression of their own are NaN by group, and left out of the sums. The last
    six fields are (q,) for each of the level's T, one after another.
    """

    group_reliability: Floats  # (q, groups)
    standardized: Floats  # (q, groups): d/√(τ + V)
    reliability: Floats  # (q,)
    arm_reliability: Floats
    sampling_variance: Floats  # the mean of V
    chi2: Floats
    df: Ints
    pvalue: Floats
    n_groups: Ints


def school_regressions(solution: LinearSolution) -> tuple[Floats, Floats]:
    """Return each school's unshrunken GLS residual b and a root of its variance/σ², or NaN."""
    assert solution.posterior.school is not None
    precision, cross, _ = solution.posterior.school.sums
    root = variance_root(precision)
    return stacks.apply(root, stacks.apply(stacks.transpose(root), cross[:, 0])), root


def variance_root(precision: Floats) -> Floats:
    root = stacks.inverse_root(precision)
    with np.errstate(invalid="ignore", over="ignore"):
        inflation = stacks.diagonal(root) ** 2 * precision.trace()
    return stacks.transpose(np.where((inflation < _DEFICIENT).all(axis=0), root, np.nan))


def _unshrunken_estimates(solution: Solution, level: int) -> tuple[Floats, Floats]:
    """Return d = (Z'Z)⁻¹Z'(y - Xγ), less the school's b, and the diagonal of V = σ²(Z'Z)⁻¹.

    With a family V = (Z'WZ)⁻¹, for the curvature W at the modes, and d need not exist.
    """
    if isinstance(solution, GeneralizedSolution):
        root = np.tensordot(
            solution.basis(level), variance_root(solution.groups.precisions[level]), 1
        )
        return np.full(root.shape[::2], np.nan), np.square(root).sum(axis=1)
    assert isinstance(solution, LinearSolution)
    reduction = solution.reduction
    fit = solution.fit
    schools = solution.problem.hierarchy.schools
    basis = invert(reduction.scales[level])
    if level:
        b, root = school_regressions(solution)
        return basis @ b, fit.sigma2 * np.square(np.tensordot(basis, root, 1)).sum(axis=1)
    q = len(basis)
    m = len(reduction.sizes)
    residuals = reduction.residuals(fit.params)
    if schools is not None:
        b = school_regressions(solution)[0][:, schools.codes]
        residuals -= einsum("inm,im->nm", reduction.columns_of(1), b)
    departures = np.empty((q, m))
    variances = np.empty((q, m))
    for part in chunks(m, q * q):
        inverse = stacks.solve_upper(reduction.z[:q, :q, part], np.eye(q)[..., None])
        inverse = np.tensordot(basis, inverse, 1)
        departures[:, part] = stacks.apply(inverse, residuals[:q, part])
        variances[:, part] = fit.sigma2 * einsum("ijm,ijm->im", inverse, inverse)
    return departures, variances


def _df_of_means(design: Design, homes: Ints, level: int, column: int, used: Bools) -> int:
    """Count the degrees of freedom that the means of one coefficient's estimates take."""
    schools = design.hierarchy.schools
    layout = design.layout
    if level:
        return int(design.school_equation(column).sum())
    effects = homes == column
    count = 0
    if schools is not None and column in layout.levels[1]:
        effects = effects & ~design.school_equation(column)
        count = len(np.unique(schools.codes[used]))
    if design.hierarchy.arms is not None:  # within an arm, some predictors may be constant
        in_column = effects & (layout.column == column)
        values = design.level2_values[layout.value[in_column]][:, used]
        lengths = np.linalg.norm(values, axis=1, keepdims=True)
        count -= in_column.sum() - (
            np.linalg.matrix_rank(values / np.where(lengths > 0, lengths, 1)) if values.size else 0
        )
    return int(count + effects.sum())


def heterogeneity(design: Design, solution: Solution, level: int) -> Heterogeneity:
    """Return a level's reliabilities, the means of τ/(τ + V), and its tests, χ² = Σ d²/V."""
    departures, variances = _unshrunken_estimates(solution, level)
    usable = ~np.isnan((variances if design.response else departures).sum(axis=0))
    blocks = solution.blocks(level)
    arms = design.hierarchy.arms if len(blocks) > 1 else None
    taus = np.array([np.diag(solution.fit.tau(block)) for block in blocks]).T
    tau = taus if arms is None else taus[:, arms]
    weights = design.group_weights(level)
    by_group = tau + variances  # in place from here on, for tens of millions of groups
    standardized = departures / np.sqrt(by_group)
    np.divide(tau, by_group, out=by_group)[:, ~usable] = np.nan
    squares = np.divide(np.square(departures, out=departures), variances, out=departures)
    columns = []
    homes = design.homes
    if isinstance(solution, LinearSolution):
        homes = homes_in_data(design, solution.reduction)

    def mean(values: Floats, used: Bools) -> Floats:
        if not used.any():
            return np.full(len(values), np.nan)
        if weights is None:
            return values.mean(axis=1, where=used)
        return np.average(values[:, used], axis=1, weights=weights[used])

    for arm in range(len(blocks)):
        used = usable if arms is None else usable & (arms == arm)
        n = int(used.sum())
        df = np.array(
            [
                max(n - _df_of_means(design, homes, level, k, used), 0)
                for k in design.layout.levels[level]
            ]
            * len(design.prefixes),
            np.intp,
        )
        chi2 = n * mean(squares, used)
        pvalue = np.where(df > 0, special.chdtrc(np.maximum(df, 1), chi2), np.nan)
        columns.append(
            (mean(by_group, used), mean(variances, used), chi2, df, pvalue, np.full(len(df), n))
        )
    return Heterogeneity(
        by_group,
        standardized,
        mean(by_group, usable),
        *map(np.concatenate, zip(*columns, strict=True)),
    )


def intraclass_correlation(design: Design, solution: Solution, level: int) -> Floats:
    """Return the share (arms, linear predictors) of the intercept's variance from `level` up."""
    variance = solution.level1_variance
    assert variance is not None
    intercepts = design.prefixed(["Intercept"])
    levels = range(len(design.levels))
    shares = []
    for k in levels:
        variances = np.array([np.diag(solution.fit.tau(block)) for block in solution.blocks(k)])
        shares.append(variances @ (np.array(design.random_names(k), str)[:, None] == intercepts))
    return np.asarray(sum(shares[level:]) / (sum(shares) + variance))
