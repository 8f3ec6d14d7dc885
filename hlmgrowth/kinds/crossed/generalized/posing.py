"""Pose a generalized model with any grouping, and explain why its estimates do not exist."""

import numpy as np

from hlmgrowth.checks import listing
from hlmgrowth.data.units import Units
from hlmgrowth.engine.crossed.identification import check_identified
from hlmgrowth.engine.crossed.laplace.binary import identified
from hlmgrowth.engine.crossed.laplace.coordinates import CrossedCoordinates
from hlmgrowth.engine.crossed.laplace.problem import LaplaceProblem
from hlmgrowth.engine.crossed.pattern import TooLargeError
from hlmgrowth.engine.crossed.problem import in_working_basis
from hlmgrowth.engine.crossed.rows import RandomDesign, space_of
from hlmgrowth.engine.gaussian.fit import UnidentifiedError
from hlmgrowth.engine.space import Space
from hlmgrowth.engine.triangles import dependent_columns, tall_triangle
from hlmgrowth.errors import DataError
from hlmgrowth.kinds.crossed import estimability
from hlmgrowth.kinds.crossed.design import CrossedDesign
from hlmgrowth.kinds.nested.estimability import collinear_fixed_error
from hlmgrowth.kinds.nested.generalized import posing
from hlmgrowth.kinds.nested.generalized.expectation import response_of


def problem_in(coordinates: CrossedCoordinates, design: CrossedDesign) -> LaplaceProblem:
    """Return the engine's problem for a design's rows, in coordinates that are already chosen."""
    data = posing.engine_data(design.base)
    fixed = design.base.fixed_columns()
    try:
        return LaplaceProblem.of(
            coordinates, data.outcome, data.offset, fixed, design.factor_rows()
        )
    except TooLargeError as error:
        raise estimability.explain_too_large(design, error) from None


def pose(design: CrossedDesign) -> LaplaceProblem:
    """Return the engine's problem, after refusing data for which no estimates exist."""
    base = design.base
    family = response_of(base).family
    data = posing.engine_data(base)
    estimability.check_random_columns(design)
    groupings = {
        factor.name: Units(rows.members.indices.astype(np.intp), factor.ids)
        for factor, rows in zip(design.varying, design.factor_rows(), strict=True)
        if factor.is_single
    }
    posing.check_outcome(base, data, groupings)
    dependent = dependent_columns(tall_triangle(base.fixed_columns()))
    if dependent is not None:
        raise collinear_fixed_error(base, dependent, len(data.trials))
    transform, centre, unit = posing.fixed_basis(base, data)
    space = space_of(design.factor_rows())
    terms = Space([block._replace(scale=block.scale / unit) for block in space.blocks])
    problem = problem_in(CrossedCoordinates(family, transform, centre, terms), design)
    _check_variances(design, space, problem)
    posing.refuse_separation(base, problem)
    return problem


def _check_variances(design: CrossedDesign, space: Space, problem: LaplaceProblem) -> None:
    """Refuse variances that the model's linear twin, or else binary rows, cannot tell apart.

    `space` is the twin's. Only counts fix the level-1 variance that the twin has to estimate.
    """
    fixed = problem.with_constant()
    fixed = fixed / np.linalg.norm(fixed, axis=1, keepdims=True)
    random = RandomDesign.of(in_working_basis(space, design.factor_rows()))
    is_known = posing.has_known_variance(problem.family, problem.outcome)
    try:
        check_identified(space, random, fixed.T, not is_known)
    except UnidentifiedError as error:
        raise estimability.explain_unidentified(design, space, error) from None
    has_slopes = any(len(factor.columns) > 1 for factor in design.varying)
    if has_slopes and posing.is_binary(problem.family, problem.outcome) and not identified(problem):
        names = [factor.name for factor in design.varying if len(factor.columns) > 1]
        raise DataError(
            f"The data cannot identify all the variances of {listing(names)}: a binary row says "
            "nothing of its own variance, so T rests on the correlations between rows, and there "
            "are too few of those. Use fewer random coefficients."
        )
