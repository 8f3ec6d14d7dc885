"""The bias-reduced sandwich CR2, with its Satterthwaite df and Hotelling's T² approximation (HTZ).

For a cluster with V = LL', write X̃ = L⁻¹X with cov(γ̂) = I, and M = L'L. Its adjusted score is
G'L⁻¹r, where G = M[M(I - X̃X̃')M]^(-1/2)X̃.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hlmgrowth.core.effects import Extra, Joint
from hlmgrowth.engine.arrays import CACHE_CELLS, Floats, Ints, einsum
from hlmgrowth.engine.gaussian.dense import covariance
from hlmgrowth.engine.gaussian.solution import LinearSolution
from hlmgrowth.engine.grouping import Grouping
from hlmgrowth.errors import DataError
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.sandwich import Clusters, Sandwich

MAX_CLUSTER_ROWS = 2000
_MAX_WORK = 2e10  # contrasts × rows × fixed effects
_MAX_JOINT = 5000  # constraints × fixed effects
_SELF_FITTED = 1e-10  # a leverage this near one is one


class _Adjusted(NamedTuple):
    """The whitened and adjusted rows, in the order of their clusters."""

    x: Floats  # (P, N): X̃
    g: Floats  # (P, N)
    residuals: Floats  # (N,): L⁻¹r


class BiasReduced(Sandwich):
    """The sandwich CR2, which is unbiased when the fitted covariance is right."""

    solution: LinearSolution
    kind = "CR2"
    tests = "t tests with their own df"

    def __init__(self, design: Design, solution: LinearSolution, clusters: Clusters) -> None:
        super().__init__(design, solution, clusters)
        largest = int(self.clusters.sums(solution.problem.reduction.sizes).max())
        if largest > MAX_CLUSTER_ROWS:
            raise DataError(
                f"One {clusters.name} has {largest} rows, and the limit for CR2 is "
                f"{MAX_CLUSTER_ROWS}. Use cov_type='CR1'."
            )

    @cached_property
    def _by_cluster(self) -> Grouping:
        return Grouping(self.clusters.codes[self.design.units().codes], self.clusters.n_groups)

    def _sum(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._by_cluster.bounds[:-1], axis=-1)

    @cached_property
    def _adjusted(self) -> _Adjusted:
        """What `_adjust` gives for every cluster, computed in batches of equal size."""
        grouping = self._by_cluster
        size = len(self.solution.fit.params)
        out = np.empty((2 * size + 1, len(grouping.codes)))
        units = [self.design.units(level).codes for level in range(len(self.design.levels))]
        arms = self.design.row_arms()
        for n in np.unique(grouping.sizes):
            starts = grouping.bounds[:-1][grouping.sizes == n]
            for part in np.array_split(
                starts, min(len(starts) * n * n // CACHE_CELLS + 1, len(starts))
            ):
                places = part[:, None] + np.arange(n)
                rows = places if grouping.order is None else grouping.order[places]
                out[:, places] = self._adjust(rows, arms[rows], [x[rows] for x in units]).transpose(
                    2, 0, 1
                )
        return _Adjusted(out[:size], out[size:-1], out[-1])

    def _adjust(self, rows: Ints, arms: Ints, units: list[Ints]) -> Floats:
        """Return X̃, G and L⁻¹r side by side, (clusters, n, 2P + 1), for clusters of n rows."""
        design = self.design
        fit = self.solution.fit
        observations = design.observations
        columns = observations.rows.columns[:, rows]
        layout = design.layout
        x = (columns[layout.column] * design.level2_values[:, units[0]][layout.value]).transpose(
            1, 2, 0
        )
        errors = None if observations.errors is None else observations.errors.take(rows)
        lower = np.linalg.cholesky(
            covariance(self.solution, columns[layout.random], arms, units, errors)
        )
        white = np.linalg.solve(
            lower, np.dstack([x @ fit.cov_root, observations.rows.y[rows] - x @ fit.params])
        )
        x = white[..., :-1]
        m = lower.swapaxes(1, 2) @ lower
        axes, lengths, _ = np.linalg.svd(x, full_matrices=False)
        lost = 1 - lengths**2 < _SELF_FITTED
        shrink = 1 - np.sqrt(np.where(lost, 0, 1 - lengths**2))
        # The singular values of M(I - X̃X̃')^(1/2) keep twice the digits of its square's eigenvalues.
        axes, lengths, _ = np.linalg.svd(m - (m @ axes * shrink[:, None]) @ axes.swapaxes(1, 2))
        kept = np.arange(rows.shape[1]) < rows.shape[1] - lost.sum(axis=1, keepdims=True)
        g = m @ (axes * (kept / np.where(kept, lengths, 1))[:, None]) @ (axes.swapaxes(1, 2) @ x)
        return np.dstack([x, g, white[..., -1]])

    def _scores(self) -> Floats:
        return self._sum(self._adjusted.g * self._adjusted.residuals)

    def method_df(self, contrasts: Floats, extra: Extra | None = None) -> Floats:
        distinct, places = np.unique(contrasts, axis=0, return_inverse=True)
        if len(distinct) > len(self.root) and len(distinct) * self._adjusted.x.size > _MAX_WORK:
            raise DataError(
                f"CR2's degrees of freedom take a pass over the rows for each of {len(distinct)} "
                "contrasts, which is past the limit. Ask for fewer, or use cov_type='CR1'."
            )
        return np.array([self._wishart_df(x[None]) if x.any() else np.inf for x in distinct])[
            places.ravel()
        ]

    def method_joint(self, contrasts: Floats) -> Joint:
        k = len(contrasts)
        eta = self._wishart_df(contrasts) if contrasts.size <= _MAX_JOINT else 0.0
        if not eta > k - 1:
            raise DataError(
                f"CR2 cannot test {k} constraints together on {self.clusters.n_groups} clusters. "
                "Test fewer at once, or use cov_type='CR1'."
            )
        return Joint((eta - k + 1) / eta, eta - k + 1)

    def _wishart_df(self, contrasts: Floats) -> float:
        """Match the total variance of the estimated covariance, under the fitted model.

        The scores of clusters c and d have the covariance δ·a_c - b_c·b_d'.
        """
        k = len(contrasts)
        x, g, _ = self._adjusted
        g = np.linalg.qr((contrasts @ self.solution.fit.cov_root).T)[0].T @ g
        a, b = (
            np.array([self._sum(row * factor) for row in g]).transpose(2, 0, 1) for factor in (g, x)
        )
        values, vectors = np.linalg.eigh((a - b @ b.swapaxes(1, 2)).sum(axis=0))
        if values[0] < _SELF_FITTED:
            return np.nan
        white = (vectors / np.sqrt(values)).T
        a = white @ a @ white.T
        b = white @ b
        shared = b @ b.swapaxes(1, 2)
        flat = b.reshape(len(b), -1)
        products = (flat.T @ flat).reshape(k, len(x), k, len(x))
        total = np.sum(products * (products + products.swapaxes(0, 2)))
        for sign, blocks in ((1, a - shared), (-1, shared)):
            total += sign * (np.square(blocks).sum() + np.square(einsum("cii->c", blocks)).sum())
        return float(k * (k + 1) / total)
