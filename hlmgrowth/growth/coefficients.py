"""Each group's level-1 coefficients, shaped (columns, m), in the data's units."""

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.reduction import column_scale, project
from hlmgrowth.engine.gaussian.solution import Solution
from hlmgrowth.engine.triangles import dependent_columns, invert
from hlmgrowth.formula.design import Design


def random_effects(solution: Solution) -> Floats:
    return solution.fit.basis @ solution.posterior.mean


def random_effects_se(solution: Solution) -> Floats:
    root = np.tensordot(solution.fit.basis, solution.posterior.root, 1)
    return np.sqrt(solution.fit.sigma2 * np.einsum("ijm,ijm->im", root, root))


def fitted_coefficients(solution: Solution) -> Floats:
    """What the level-2 equations predict."""
    reduction = solution.reduction
    return reduction.layout.coefficients(solution.fit.params, reduction.level2)


def empirical_bayes(solution: Solution) -> Floats:
    coefficients = fitted_coefficients(solution)
    coefficients[solution.reduction.layout.random] += random_effects(solution)
    return coefficients


def least_squares(design: Design, solution: Solution) -> Floats:
    """Each group's own regression on the level-1 formula's columns; NaN if it has none."""
    reduction, columns = solution.reduction, np.arange(design.n_level1)
    if np.array_equal(reduction.layout.random, columns):
        return reduction.basis @ stacks.solve_upper(reduction.z, reduction.projected[:, -1:])[:, 0]
    rows = design.observations.rows
    out = np.full((len(columns), len(design.ids)), np.nan)
    scale = column_scale(rows, columns)
    if reduction.sizes.max() >= len(columns) and dependent_columns(scale) is None:
        basis = invert(scale)
        for groups, triangle, _ in project(rows, columns, basis, columns[:0]):
            out[:, groups] = basis @ stacks.solve_upper(triangle[:, :-1], triangle[:, -1:])[:, 0]
    return out


def fitted_values(design: Design, solution: Solution) -> Floats:
    """(N,): each fitted row on its group's empirical Bayes curve."""
    rows = design.observations.rows
    out = np.zeros(len(rows.y))
    for column, coefficient in zip(rows.columns, empirical_bayes(solution), strict=True):
        out += column * coefficient[rows.grouping.codes]
    return out
