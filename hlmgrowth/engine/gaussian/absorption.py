"""Build the inverse covariance level by level.

Whitening makes it I. A subject's random effects make it Π = I - FF', and a school's Π - EE', where
F and E have a column for each random effect. Arrays are (columns, n, m) for m subjects of n rows,
which are raw rows if they must be whitened, and otherwise the reduced ones.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, einsum
from hlmgrowth.engine.gaussian.whitening import RowBatch, Whitener


def inner(a: Floats, b: Floats) -> Floats:
    """Return each subject's products (..., i, m) of columns (i, n, m) with columns (..., n, m)."""
    return einsum("inm,...nm->...im", a, b)


def mix(a: Floats, coefficients: Floats) -> Floats:
    """Return the combinations (..., n, m) of columns (i, n, m) with coefficients (..., i, m)."""
    return einsum("inm,...im->...nm", a, coefficients)


def flat(a: Floats) -> Floats:
    """Merge the last two axes, which are usually the rows and the subjects."""
    return a.reshape(*a.shape[:-2], a.shape[-2] * a.shape[-1])


@dataclass(frozen=True, eq=False)
class Batch:
    """Subjects of one arm, in order of their schools."""

    subjects: Ints
    arm: int
    columns: Floats  # the subjects' random columns, the schools', and [X y], in working bases
    rows: RowBatch | None
    schools: Ints | None
    weights: Floats | None  # how many times each subject counts within its school
    totals: Floats | None  # and in all

    def weigh(self, values: Floats) -> Floats:
        """Multiply values (..., m) by how often each subject counts in all."""
        return values if self.totals is None else values * self.totals

    def by_school(self, values: Floats) -> tuple[Ints, Floats]:
        """Return the schools in this batch, and their subjects' weighted sums of `values`."""
        assert self.schools is not None
        starts = np.flatnonzero(np.diff(self.schools, prepend=-1))
        values = values if self.weights is None else values * self.weights
        return self.schools[starts], np.add.reduceat(values, starts, axis=-1)


class Subjects(NamedTuple):
    """The factorization of one batch's covariance at one θ."""

    whitener: Whitener | None
    z: Floats  # the subjects' random columns, whitened
    f: Floats
    solved: Floats  # Π times the schools' random columns and [X y]

    def solve(self, values: Floats) -> Floats:
        """Multiply whitened columns (..., n, m) by Π."""
        return values - mix(self.f, inner(self.f, values))


class Schools(NamedTuple):
    """Each school's sums over its random columns U, as stacks (rows, columns, schools)."""

    precision: Floats  # U'ΠU
    cross: Floats  # U'Π[X y]
    root: Floats  # of the posterior variance over σ², so that E = ΠU·root


def absorb(z: Floats, others: Floats, factor: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Absorb the subjects' random effects, whose covariance is V = I + Z·factor·factor'Z'.

    Returns F, Π·others, the ridge coefficients, and log|V|. Adding the cross-products of the second
    and the third gives others'Π·others, with no loss of digits.
    """
    loadings = np.tensordot(factor.T, z, 1)
    g, log_det = stacks.ridge_root(inner(loadings, loadings))
    f = mix(loadings, g)
    projections = inner(f, others)
    return f, others - mix(f, projections), stacks.product(projections, g), log_det


def absorb_schools(precision: Floats, cross: Floats, factor: Floats) -> tuple[Schools, Floats]:
    """Absorb the schools' random effects, and return their sums and additions to log|V|."""
    g, log_det = stacks.ridge_root(
        stacks.times(stacks.transpose(stacks.times(precision, factor)), factor)
    )
    return Schools(precision, cross, stacks.transpose(stacks.times(g, factor.T))), log_det
