"""Many variations of a plain problem as one likelihood, to be fitted together."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.fitted import Fit
from hlmgrowth.engine.gaussian import fisher
from hlmgrowth.engine.gaussian.fit import read_fit
from hlmgrowth.engine.gaussian.plain import Plain
from hlmgrowth.engine.gaussian.reduction import project, remainder_rows, within_effects
from hlmgrowth.engine.gaussian.search import DEFAULT_TOL
from hlmgrowth.engine.gaussian.solution import LinearSolution
from hlmgrowth.engine.rows import Rows

# A fixed effect is lost when a replicate keeps less than this share of its column's length.
LOST = 1e-6


class Replicates:
    """Refits of a plain model to reweighted groups or new outcomes, started at its solution."""

    def __init__(self, solution: LinearSolution) -> None:
        problem = solution.problem
        likelihood = problem.likelihood(solution.fit.reml)
        assert problem.raw is not None and isinstance(likelihood, Plain)
        self._solution = solution
        self._likelihood = likelihood
        self._rows = problem.weigh(problem.raw.rows)
        self._reduction = problem.reduction
        self._transform = problem.conditioned.transform[within_effects(self._reduction.layout)]
        self._pivots = np.diag(likelihood.evaluate(solution.fit.theta[None]).root[0])

    @cached_property
    def _remainder(self) -> Floats:
        """The remainder (columns, N) of each row, group by group, which the reduction combined."""
        reduction = self._reduction
        pieces = project(
            self._rows, reduction.layout.random, reduction.basis, reduction.layout.nonrandom
        )
        parts: list[Floats] = []
        for piece in pieces:
            parts.extend(remainder_rows(piece, reduction.layout, reduction.level2, reduction.sizes))
        return np.hstack(parts)

    @cached_property
    def _group_products(self) -> Floats:
        """Each group's cross-products (columns, columns, m) of the remainder."""
        starts = self._rows.grouping.bounds[:-1]
        return np.array(
            [np.add.reduceat(x * self._remainder, starts, axis=1) for x in self._remainder]
        )

    def with_counts(self, counts: Floats) -> list[Fit | None]:
        """Fit b replicates, in which each group counts as often as `counts` (b, m) says."""
        products = np.moveaxis(self._group_products @ counts.T, -1, 0)
        within = self._transform.T @ products @ self._transform
        nobs = counts @ self._solution.problem.counts
        return self._fit(
            replace(self._likelihood, weights=counts, within=within, nobs=nobs), len(counts)
        )

    def with_outcomes(self, outcomes: Floats) -> list[Fit | None]:
        """Fit a replicate to each of the outcomes (b, N).

        The reduction is linear, so only the changes in the outcome are projected.
        """
        rows = self._rows
        random = self._reduction.layout.random
        b = len(outcomes)
        q = len(random)
        changes = outcomes - rows.y
        stacked = Rows(changes[-1], np.vstack([rows.columns[random], changes[:-1]]), rows.grouping)
        pieces = list(
            project(stacked, np.arange(q), self._reduction.basis, np.arange(q, q + b - 1))
        )
        original = self._solution.problem.conditioned.columns.of(slice(None))
        columns = np.repeat(original[None], b, axis=0)
        projected = np.concatenate([piece.triangle[:, q:] for piece in pieces], axis=2)
        columns[:, :, -1] += projected.swapaxes(0, 1)
        left = np.hstack([piece.remainder for piece in pieces])
        cross = left @ self._remainder.T @ self._transform
        within = np.repeat(self._likelihood.within, b, axis=0)
        within[:, -1] += cross
        within[:, :, -1] += cross
        within[:, -1, -1] += einsum("bn,bn->b", left, left)
        return self._fit(replace(self._likelihood, columns=columns, within=within), b)

    def _fit(self, likelihood: Plain, b: int) -> list[Fit | None]:
        """Return each replicate's fit, or None for one that fails or does not converge."""
        problem = self._solution.problem
        start = self._solution.fit
        with np.errstate(invalid="ignore", divide="ignore"):
            point = likelihood.evaluate(np.tile(start.theta, (b, 1)))
            intact = (einsum("bii->bi", point.root) > LOST * self._pivots).all(axis=1)
            point.llf[~intact] = np.nan
            search = fisher.fisher_scoring(likelihood, point, fisher.MAXITER, DEFAULT_TOL)
        return [
            read_fit(problem, search, r, start.reml, "fisher") if search.converged[r] else None
            for r in range(b)
        ]
