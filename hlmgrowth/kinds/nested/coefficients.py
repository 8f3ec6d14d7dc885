"""Each group's level-1 coefficients, shaped (columns, groups), in the data's units."""

from collections.abc import Iterator

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.fitted import Solution
from hlmgrowth.engine.gaussian.reduction import Projection, column_scale, project
from hlmgrowth.engine.gaussian.solution import LinearSolution
from hlmgrowth.engine.triangles import dependent_columns, invert
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.heterogeneity import school_regressions


def _spreads(solution: Solution, level: int, variance: Floats) -> Floats:
    basis = solution.basis(level)
    return np.sqrt(np.maximum(einsum("ai,ijm,aj->am", basis, variance, basis, optimize=True), 0))


def random_effects(solution: Solution, level: int) -> Floats:
    """Return the empirical Bayes effects of a level, shaped (q, groups)."""
    return solution.basis(level) @ solution.effects(level)[0]


def random_effects_se(solution: Solution, level: int) -> Floats:
    """Return the posterior standard deviations of a level's effects, shaped (q, groups)."""
    root = np.tensordot(solution.basis(level), solution.effects(level)[1], 1)
    return np.sqrt(einsum("ijm,ijm->im", root, root))


def standardized_effects(solution: Solution, level: int) -> Floats:
    """Return each effect over its own standard deviation, or NaN where that is zero."""
    spreads = _spreads(solution, level, solution.variance_of_effects(level))
    return random_effects(solution, level) / np.where(spreads > 0, spreads, np.nan)


def fitted_coefficients(design: Design, solution: Solution, level: int) -> Floats:
    """Return what the fixed effects predict. A school's are at level-2 predictors of zero."""
    params = solution.fit.params.reshape(len(design.prefixes), len(design.effects))
    values = design.level2_values
    if level and (schools := design.hierarchy.schools):
        params = params * [not second.parts for _, second, _ in design.effects]
        values = values[:, schools.bounds[:-1]]
    return np.vstack([design.layout.coefficients(gamma, values) for gamma in params])


def _add_effects(
    coefficients: Floats, design: Design, solution: Solution, levels: range, by: int
) -> Floats:
    """Add the effects of `levels`, in place, to the coefficients of the groups at level `by`."""
    starts = design.layout.n_columns * np.arange(len(design.prefixes))
    schools = design.hierarchy.schools
    for level in levels:
        effects = random_effects(solution, level)
        places = np.add.outer(starts, design.layout.levels[level]).ravel()
        coefficients[places] += effects[:, schools.codes] if schools and level > by else effects
    return coefficients


def empirical_bayes(design: Design, solution: Solution, level: int) -> Floats:
    """Return each group's fitted coefficients plus its effects and those of its school."""
    return _add_effects(
        fitted_coefficients(design, solution, level),
        design,
        solution,
        range(level, len(design.levels)),
        level,
    )


def curves_of_subjects(design: Design, solution: Solution, level: int | None) -> Floats:
    """Return the subjects' coefficients with the effects from `level` up, or with none."""
    levels = range(0) if level is None else range(level, len(design.levels))
    return _add_effects(fitted_coefficients(design, solution, 0), design, solution, levels, 0)


def own_regressions(
    design: Design, solution: LinearSolution, whitened: bool
) -> tuple[Floats, Iterator[Projection]]:
    """Return a basis of the level-1 formula's columns, and each subject's projection on it."""
    rows = design.observations.rows
    columns = np.arange(design.n_level1)
    rows = solution.problem.whiten(solution.fit.alpha) if whitened else rows
    scale = column_scale(rows, columns)
    if dependent_columns(scale) is not None:
        scale = np.diag(np.maximum(np.linalg.norm(scale, axis=0), 1e-300))
    return invert(scale), project(rows, columns, invert(scale), columns[:0])


def own_coefficients(design: Design, solution: LinearSolution, level: int) -> Floats:
    """Return each subject's own regression or each school's own GLS, or NaN if it has none."""
    if level:
        coefficients = fitted_coefficients(design, solution, level)
        coefficients[design.layout.levels[1]] += solution.basis(1) @ school_regressions(solution)[0]
        return coefficients
    reduction = solution.problem.reduction if design.errors else solution.reduction
    if np.array_equal(reduction.layout.random, np.arange(design.n_level1)):
        return reduction.basis @ stacks.solve_upper(reduction.z, reduction.projected[:, -1:])[:, 0]
    out = np.full((design.n_level1, len(design.ids)), np.nan)
    if reduction.sizes.max() >= design.n_level1:
        basis, pieces = own_regressions(design, solution, whitened=False)
        for groups, triangle, _ in pieces:
            out[:, groups] = basis @ stacks.solve_upper(triangle[:, :-1], triangle[:, -1:])[:, 0]
    return out
