"""Forecasts of a linear model with any grouping, with the errors of the mixed-model equations.

The rows to predict join the observed ones with a weight of zero, and an unseen unit is one more
unit, which keeps its prior. A forecast depends on γ̂ through one contrast. Its error has that
contrast's variance, plus the posterior variance of the row's random part at known γ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hlmgrowth.core.effects import Inference
from hlmgrowth.core.normal import Uncertainty
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.crossed.equations import Equations
from hlmgrowth.engine.crossed.likelihood import Structure
from hlmgrowth.engine.crossed.pattern import TooLargeError
from hlmgrowth.engine.crossed.problem import in_working_basis, structure_of
from hlmgrowth.engine.crossed.rows import FactorRows, RandomDesign, by_factor
from hlmgrowth.engine.crossed.solution import CrossedLinearSolution
from hlmgrowth.engine.symmetric import psd_root
from hlmgrowth.engine.threads import single_blas_thread
from hlmgrowth.errors import DataError
from hlmgrowth.kinds.crossed.design import CrossedDesign
from hlmgrowth.kinds.crossed.factor import CrossedFactor
from hlmgrowth.kinds.crossed.newdata import CodedRows, CrossedRows, fitted_rows, kept_factors
from hlmgrowth.kinds.crossed.numbering import widened
from hlmgrowth.kinds.nested.linear.forecast_errors import (
    ErrorParts,
    forecast_uncertainty,
    model_variances,
)


class _System(NamedTuple):
    """The observed rows with those to predict, which are the last, in the working basis."""

    factors: list[FactorRows]
    structure: Structure
    sums: list[Floats]  # Z'W[X, y - Xγ̂]


@dataclass(frozen=True, eq=False)
class CrossedForecaster:
    """Forecasts the complete rows."""

    design: CrossedDesign
    solution: CrossedLinearSolution
    rows: CrossedRows

    @cached_property
    def _factors(self) -> list[FactorRows]:
        """The rows to predict, in the working basis."""
        return in_working_basis(self.solution.fit.space, self.rows.factor_rows(self.design))

    @cached_property
    def _random_design(self) -> RandomDesign:
        return RandomDesign.of(self._factors)

    @property
    def _has_units(self) -> bool:
        return any(members.nnz for members in self.rows.members)

    @property
    def _meets_fitted_units(self) -> bool:
        """Whether the fitted rows say anything of these rows' random effects."""
        parts = [rows for rows in (self.rows, self.rows.history) if rows is not None]
        return any(
            (members.indices < len(factor.ids)).any()
            for rows in parts
            for factor, members in zip(self.design.varying, rows.members, strict=True)
        )

    def _observed(self) -> list[tuple[CodedRows, Floats, Floats]]:
        """List the sets of rows that inform the forecasts, with their outcomes and weights."""
        history = self.rows.history
        parts: list[tuple[CodedRows, Floats, Floats]] = []
        if self._meets_fitted_units:
            y = self.design.base.observations.rows.y
            weights = np.ones(len(y))
            if history is not None:  # it has these again, with any group_mean() brought up to date
                weights[history.fitted_rows] = 0.0
            parts.append((fitted_rows(self.design, kept_factors(self.design, None)), y, weights))
        if history is not None:
            parts.append((history, history.y, np.ones(len(history.y))))
        return parts

    @cached_property
    def _system(self) -> _System:
        fit = self.solution.fit
        parts = self._observed()
        # Fitted rows with all their units are among the observed ones already.
        are_observed = self.rows.are_fitted and not self.rows.left_out.any()
        if not are_observed:
            nothing = np.zeros(self.rows.fixed.shape[1])
            parts.append((self.rows, nothing, nothing))
        rows = _stacked([part[0] for part in parts])
        y = np.concatenate([part[1] for part in parts])
        weights = np.concatenate([part[2] for part in parts])
        factors = in_working_basis(fit.space, rows.factor_rows(self.design))
        if are_observed and self.solution.problem is not None:
            structure = self.solution.problem.structure
        else:
            structure = _structure(factors, weights)
        values = np.vstack([rows.fixed, y - fit.params @ rows.fixed]) * weights
        return _System(factors, structure, structure.design.sums(values.T))

    def _loadings(self, theta: Floats) -> list[Floats]:
        space = self.solution.fit.space
        return by_factor(space, [psd_root(psi) for psi in space.psis(theta)])

    def _condition(self, loadings: list[Floats]) -> tuple[Equations, Floats]:
        """Return the equations, and the effects (rows, P + 1) that X and y - Xγ̂ predict."""
        _, structure, sums = self._system
        equations = Equations(structure.pattern, structure.products, loadings)
        return equations, self._random_design.times(equations.coefficients(equations.solve(sums)))

    def mean(self) -> Floats:
        """Return the forecast of each row."""
        design = self.design
        fit = self.solution.fit
        mean = fit.params @ self.rows.fixed
        if not self._has_units:
            return mean
        if self.rows.history is None:
            effects = [CrossedFactor(design, self.solution, x).effects() for x in design.varying]
            return mean + self.rows.effects(design, effects)
        with single_blas_thread():
            return mean + self._condition(self._loadings(fit.theta))[1][:, -1]

    def _errors(self, theta: Floats) -> ErrorParts:
        """Return the parts of the forecasts' errors."""
        loadings = self._loadings(theta)
        contrasts = self.rows.fixed.T
        of_score: Floats = np.zeros(len(contrasts))
        if self._has_units:
            with single_blas_thread():
                equations, predicted = self._condition(loadings)
                variances = _row_variances(equations, self._system.factors)
            contrasts = contrasts - predicted[:, :-1]
            of_score = variances[-len(contrasts) :]
        of_observation = of_score + 1
        for weights, loading, rows in zip(self.rows.left_out, loadings, self._factors, strict=True):
            of_observation += weights * np.square(loading.T @ rows.columns).sum(axis=0)
        return contrasts, self.solution.fit.sigma2 * np.array([of_score, of_observation])

    def model_variances(self) -> Floats:
        """Return the error variances (2, rows), with the model-based covariance of γ̂."""
        fit = self.solution.fit
        return model_variances(fit, self._errors(fit.theta))

    def uncertainty(self, inference: Inference) -> Uncertainty:
        """Return the standard errors and the df of a true score and of a new observation."""
        fit = self.solution.fit
        return forecast_uncertainty(fit, inference, self._errors(fit.theta), self._errors)


def _stacked(parts: list[CodedRows]) -> CodedRows:
    """Put sets of rows one after another. The last has a column for every unit."""
    members = []
    for matrices in zip(*(part.members for part in parts), strict=True):
        blocks = [widened(matrix, matrices[-1].shape[1]) for matrix in matrices]
        members.append(sparse.csr_array(sparse.vstack(blocks, format="csr")))
    fixed = np.hstack([part.fixed for part in parts])
    return CodedRows(fixed, np.hstack([part.columns for part in parts]), members)


def _structure(factors: list[FactorRows], weights: Floats) -> Structure:
    try:
        return structure_of(factors, weights)
    except TooLargeError as error:
        raise DataError(
            f"These rows join so many units that their equations would need about "
            f"{error.n_bytes / 1e9:.0f} GB. Give fewer rows at a time."
        ) from None


def _row_variances(equations: Equations, factors: list[FactorRows]) -> Floats:
    """Return the posterior variance of each row's whole random part, over σ²."""
    pairs = zip(equations.loadings, factors, strict=True)
    columns = [(loading.T @ rows.columns)[None] for loading, rows in pairs]
    covariances = equations.row_covariances(columns)
    parts = [einsum("kqn,kqn->n", x, y) for x, y in zip(covariances, columns, strict=True)]
    return np.maximum(np.sum(parts, axis=0), 0)
