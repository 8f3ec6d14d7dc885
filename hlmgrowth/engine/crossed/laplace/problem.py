"""The rows of a generalized model with crossed factors, in working coordinates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hlmgrowth.engine.arrays import Bools, Floats, einsum
from hlmgrowth.engine.crossed.laplace.coordinates import CrossedCoordinates
from hlmgrowth.engine.crossed.pattern import Pattern, Products
from hlmgrowth.engine.crossed.problem import in_working_basis
from hlmgrowth.engine.crossed.rows import FactorRows, RandomDesign
from hlmgrowth.engine.glmm.family import Family, Outcome
from hlmgrowth.engine.glmm.problem import fixed_columns


class PredictorDesign:
    """The matrix Z for K linear predictors. Values for its columns are (K·q, m) for each factor."""

    def __init__(self, factors: Sequence[FactorRows], n_predictors: int) -> None:
        self.single = RandomDesign.of(factors)
        self.columns = [factor.columns for factor in factors]
        self.shapes = [(n_predictors * q, m) for q, m in self.single.shapes]
        self._k = n_predictors

    def times(self, coefficients: Sequence[Floats]) -> Floats:
        """Return the effects (K, N) of the units' coefficients on each row."""
        last = [x.reshape(self._k, -1, x.shape[1]).transpose(1, 2, 0) for x in coefficients]
        return self.single.times(last).T

    def sums(self, values: Floats) -> list[Floats]:
        """Multiply Z' by the rows' values (K, N)."""
        return [x.transpose(2, 0, 1).reshape(-1, x.shape[1]) for x in self.single.sums(values.T)]

    def split(self, flat: Floats) -> list[Floats]:
        """Cut a vector with a value for each column into each factor's part."""
        parts = []
        start = 0
        for width, n_units in self.shapes:
            parts.append(flat[start : start + width * n_units].reshape(width, n_units))
            start += width * n_units
        return parts

    def products(self, pattern: Pattern, weights: Floats) -> Products:
        """Return Z'WZ, for each row's positive semidefinite weight (K, K, N)."""
        root = upper_roots(weights)[:, :, None]
        return pattern.products([(root * z).reshape(self._k, -1, z.shape[1]) for z in self.columns])


def joined(parts: Sequence[Floats]) -> Floats:
    """Undo `PredictorDesign.split`."""
    return np.concatenate([part.ravel() for part in parts])


def upper_roots(weights: Floats) -> Floats:
    """Return the triangles R with R'R = W. A pivot that rounds to zero gives a row of zeros."""
    if len(weights) == 1:
        return np.sqrt(np.maximum(weights, 0))
    root = np.zeros(weights.shape)
    for j in range(len(weights)):
        row = weights[j, j:] - einsum("in,ikn->kn", root[:j, j], root[:j, j:])
        root[j, j:] = row / np.sqrt(np.where(row[0] > 1e-14 * weights[j, j], row[0], np.inf))
    return root


@dataclass(frozen=True, eq=False)
class LaplaceProblem:
    """A generalized model's data, with the coordinates in which it is fitted."""

    coordinates: CrossedCoordinates
    outcome: Outcome
    offset: Floats  # (N,)
    x: Floats  # (P, N): the working fixed columns
    factors: list[FactorRows]  # in the working basis
    design: PredictorDesign
    pattern: Pattern

    @classmethod
    def of(
        cls,
        coordinates: CrossedCoordinates,
        outcome: Outcome,
        offset: Floats,
        fixed: Floats,
        factors: Sequence[FactorRows],
    ) -> "LaplaceProblem":
        """Pose a model from columns in the data's units. Raises TooLargeError."""
        working = in_working_basis(coordinates.terms, factors)
        design = PredictorDesign(working, coordinates.family.n_predictors)
        pattern = Pattern([x.members for x in working], [width for width, _ in design.shapes])
        x = fixed_columns(coordinates, fixed)
        return cls(coordinates, outcome, offset, x, working, design, pattern)

    @property
    def family(self) -> Family:
        return self.coordinates.family

    @property
    def nobs(self) -> int:
        return len(self.offset)

    def with_constant(self) -> Floats:
        """Return the fixed columns, after a constant one if thresholds take its place."""
        return np.vstack([np.ones((int(self.family.has_thresholds), self.nobs)), self.x])

    def fixed_parts(self) -> Iterator[tuple[Floats, Outcome, Bools]]:
        """Yield all the rows as one run, for the check of separation."""
        yield self.x, self.outcome, np.ones(self.nobs, bool)

    def predictor(self, x: Floats, effects: Floats) -> Floats:
        """Return η (K, N) at x and these standard effects, as the reported extras take it."""
        pairs = zip(self.coordinates.loadings(x), self.design.split(effects), strict=True)
        random = self.design.times([loading @ v for loading, v in pairs])
        return self.coordinates.fixed(x) @ self.x + self.coordinates.shift(x) + self.offset + random

    @cached_property
    def start(self) -> Floats:
        """A starting x: least squares on the family's rough η, and modest variances."""
        coordinates = self.coordinates
        (eta, psi, _) = self.family.start(self.outcome)
        fixed = (eta - self.offset) @ self.x.T / np.square(self.x).sum(axis=1)
        spread = 0.7 / np.sqrt(sum(map(len, coordinates.scales)))
        factors = [spread * np.eye(cone.loading.shape[1]) for cone in coordinates.space.cones]
        if self.family.has_thresholds:
            psi[0] += self.offset.mean()
        return coordinates.join(fixed, factors, psi)
