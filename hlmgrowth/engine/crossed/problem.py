"""All that the fitter needs of a linear model with crossed factors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.crossed.likelihood import CrossedLikelihood, Structure
from hlmgrowth.engine.crossed.pattern import Pattern
from hlmgrowth.engine.crossed.rows import FactorRows, RandomDesign, by_factor, space_of
from hlmgrowth.engine.gaussian.conditioning import CollinearError, ExactFitError
from hlmgrowth.engine.gaussian.posed import Posed
from hlmgrowth.engine.space import Space
from hlmgrowth.engine.triangles import dependent_columns, invert, tall_triangle

_EXACT = 1e-13  # a residual this short, beside the outcome, is rounding error
_CEILING = 1e10  # past this trace of Ψ, σ² is heading for zero


def in_working_basis(space: Space, factors: Sequence[FactorRows]) -> list[FactorRows]:
    """Return the factors with their columns in the working bases of the blocks of `space`."""
    scales = by_factor(space, [block.scale for block in space.blocks])
    return [factor.in_basis(scale) for factor, scale in zip(factors, scales, strict=True)]


def structure_of(factors: Sequence[FactorRows], weights: Floats | None = None) -> Structure:
    """Find the sparsity and the cross-products of some factors, in rows that may have weights."""
    pattern = Pattern([x.members for x in factors], [len(x.columns) for x in factors])
    columns = [factor.columns[None] for factor in factors]
    if weights is not None:
        columns = [values * np.sqrt(weights) for values in columns]
    return Structure(RandomDesign.of(factors), pattern, pattern.products(columns))


@dataclass(frozen=True, eq=False)
class CrossedProblem(Posed):
    """A linear model's rows, in working coordinates."""

    space: Space
    factors: list[FactorRows]
    structure: Structure
    columns: Floats  # (N, P + 1): orthonormal fixed columns, and the outcome's OLS residual
    transform: Floats  # (P + 1, P + 1): [X y]·transform are `columns`

    @classmethod
    def of(
        cls, fixed: Floats, y: Floats, factors: Sequence[FactorRows], space: Space | None = None
    ) -> "CrossedProblem":
        """Pose a model from its fixed columns (P, N), its outcome and its random factors.

        `space` is that of another problem, whose working basis is to be kept.
        Raises CollinearError, ExactFitError or TooLargeError if it cannot be fitted.
        """
        raw = np.vstack([fixed, y])
        triangle = tall_triangle(raw)
        effects = dependent_columns(triangle[:-1, :-1])
        if effects is not None:
            raise CollinearError(effects)
        if triangle[-1, -1] <= _EXACT * np.linalg.norm(triangle[:, -1]):
            raise ExactFitError
        triangle[-1, -1] = 1.0  # y keeps its units
        transform = invert(triangle)
        space = space or space_of(factors)
        working = in_working_basis(space, factors)
        return cls(space, working, structure_of(working), raw.T @ transform, transform)

    def with_outcome(self, y: Floats) -> "CrossedProblem":
        """Return the same model of another outcome, without finding its sparsity again."""
        columns = self.columns.copy()
        coefficients = y @ columns[:, :-1]
        columns[:, -1] = y - columns[:, :-1] @ coefficients
        transform = self.transform.copy()
        transform[:-1, -1] = -transform[:-1, :-1] @ coefficients
        return replace(self, columns=columns, transform=transform)

    @property
    def nobs(self) -> int:
        return len(self.columns)

    @property
    def can_fit_exactly(self) -> bool:
        n_random = sum(len(factor.columns) * factor.n_units for factor in self.factors)
        return self.nobs < n_random + len(self.transform)

    @property
    def start(self) -> Floats:
        """A θ that gives all the random effects together as much variance as the residual."""
        sizes = [cone.loading.shape[1] for cone in self.space.cones]
        return self.space.join([np.eye(size) / sum(sizes) for size in sizes], np.empty(0))

    @cached_property
    def column_sums(self) -> list[Floats]:
        """Z' times the columns, as (q, m, P + 1) for each factor."""
        return self.structure.design.sums(self.columns)

    def likelihood(self, reml: bool) -> CrossedLikelihood:
        width = len(self.transform)
        return CrossedLikelihood(
            space=self.space,
            reml=reml,
            within=np.zeros((1, width, width)),
            nobs=np.array([float(self.nobs)]),
            log_jacobian=-2 * float(np.log(np.diag(self.transform)).sum()),
            ceiling=_CEILING,
            structure=self.structure,
            columns=self.columns,
            column_sums=self.column_sums,
        )
