"""Subjects' curves as linear functions of their coefficients, near the modes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.nonlinear.problem import (
    NonlinearProblem,
    Parameters,
    error_variances,
    mean_roots,
)


@dataclass(frozen=True, eq=False)
class Linearized:
    """The linear mixed model that touches the subjects' curves at their modes (q, m)."""

    problem: NonlinearProblem
    parameters: Parameters
    modes: Floats

    @cached_property
    def _tangents(self) -> tuple[Floats, Floats]:
        """Each row's value (N,) on its subject's curve, and its slopes (K, N)."""
        problem = self.problem
        coefficients = problem.means(self.parameters.effects)
        coefficients[list(problem.random)] += self.modes
        by_row = coefficients[:, problem.subjects.codes]
        return problem.curve.slopes(list(by_row), list(problem.inputs))

    @property
    def values(self) -> Floats:
        """Each row's value on its subject's curve."""
        return self._tangents[0]

    @cached_property
    def variances(self) -> Floats:
        """Each row's level-1 variance."""
        return error_variances(self.parameters, self.problem.variance_predictors, self.values)

    @cached_property
    def _information(self) -> Floats:
        """What each subject's rows say (m, K, K) of all its coefficients."""
        slopes = self._tangents[1] / np.sqrt(self.variances)
        sums = self.problem.subjects.sums
        return np.array([[sums(a * b) for a in slopes] for b in slopes]).transpose(2, 0, 1)

    @cached_property
    def _covariances(self) -> Floats:
        """The posterior covariance (m, K, K) of the coefficients, at known fixed effects."""
        root = self.parameters.root
        loading = np.zeros((len(self.problem.predictors), root.shape[1]))
        loading[list(self.problem.random)] = root
        precisions = np.eye(root.shape[1]) + loading.T @ self._information @ loading
        return loading @ np.linalg.inv(precisions) @ loading.T

    @cached_property
    def gains(self) -> Floats:
        """How far (m, K, K) a subject's random effects fall as its mean coefficients rise."""
        return self._covariances @ self._information

    def fitted_variances(self, effects_root: Floats) -> Floats:
        """Return the variance (N,) of each fitted value's error, with the fixed effects' part."""
        roots = mean_roots(self.problem.predictors, effects_root)
        roots -= self.gains @ roots
        covariances = self._covariances + roots @ roots.swapaxes(1, 2)
        slopes = self._tangents[1]
        codes = self.problem.subjects.codes
        variances = np.zeros(len(codes))
        for place, slope in enumerate(slopes):
            variances += slope * (covariances[codes, place].T * slopes).sum(axis=0)
        return variances

    def mode_variances(self) -> Floats:
        """Return the variance (q, m) of each mode over repeated samples, at known parameters."""
        random = list(self.problem.random)
        tau = self.parameters.root @ self.parameters.root.T
        return einsum("mij,ji->im", self.gains[:, random][:, :, random], tau)
