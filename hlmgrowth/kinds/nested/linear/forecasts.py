"""Forecasts, with the joint uncertainty of the fixed and the random effects.

A forecast is x'γ̂ plus weights times the residuals y - Xγ̂, so it depends on γ̂ through one contrast.
Its error has that contrast's variance, plus the posterior variance of the random part at known γ.
A group without data keeps its prior.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hlmgrowth.core.effects import Inference
from hlmgrowth.core.normal import Uncertainty
from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, einsum
from hlmgrowth.engine.gaussian.posterior import Posterior, posterior, school_sums
from hlmgrowth.engine.gaussian.problem import LinearProblem
from hlmgrowth.engine.gaussian.reduction import Reduction
from hlmgrowth.engine.gaussian.solution import LinearSolution
from hlmgrowth.engine.symmetric import psd_root
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.linear.donors import Donors, gather_donors
from hlmgrowth.kinds.nested.linear.forecast_errors import (
    ErrorParts,
    forecast_uncertainty,
)
from hlmgrowth.kinds.nested.linear.serial import carried_over, unobserved
from hlmgrowth.kinds.nested.lookup import UNSEEN
from hlmgrowth.kinds.nested.newdata import NewRows


class _Conditioned(NamedTuple):
    """The forecasts' data, at one θ."""

    reduction: Reduction | None
    posterior: Posterior | None
    carried: Floats | None  # (p + 1, rows): see `carried_over`
    z: Floats  # (q, rows): the random columns that are left, in the working basis
    noise: Floats  # (rows,): the level-1 variance that is left, over σ²


@dataclass(frozen=True, eq=False)
class Forecaster:
    """Forecasts the complete rows. `level` is the innermost whose effects are predicted."""

    design: Design
    solution: LinearSolution
    rows: NewRows
    level: int | None

    @cached_property
    def _donors(self) -> Donors:
        """The observed rows, fitted or from `history=`, that inform these forecasts."""
        nobody = np.full_like(self.rows.subjects, UNSEEN)
        subjects = self.rows.subjects if self.level == 0 else nobody
        schools = nobody if self.level is None else self.rows.schools
        problem = self.solution.problem
        if problem.errors is None:  # and so without any weights
            problem = LinearProblem(self.solution.reduction, problem.hierarchy)
        return gather_donors(self.design, problem, self.rows.history, subjects, schools)

    @cached_property
    def _serial(self) -> Ints:
        """The rows whose level-1 error is partly predicted by their subject's observed ones."""
        errors = self.rows.spread.errors
        donors = self._donors
        if donors.problem is None or errors is None or not len(errors.coordinates):
            return np.empty(0, np.intp)
        return unobserved(donors.problem, donors.subjects, errors)

    def _condition(self, roots: list[Floats], alpha: Floats) -> _Conditioned:
        """Condition on the donors' rows, at these roots of Ψ and these level-1 parameters."""
        problem = self.solution.problem
        donors = self._donors.problem
        errors = self.rows.spread.errors
        columns = self.rows.columns
        carried = None
        noise = np.ones(len(self.rows.subjects))
        if problem.errors is not None and errors is not None:
            variances = np.exp(errors.log_variance(problem.errors, alpha))
            noise = np.where(np.isfinite(errors.offset), variances, np.nan)
            serial = self._serial
            if donors is not None and len(serial):
                carried = np.zeros((len(columns) + 1, len(noise)))
                carried[:, serial], left = carried_over(
                    donors, alpha, self._donors.subjects[serial], errors.take(serial)
                )
                columns = columns - carried[:-1]
                noise[serial] *= left
        z = problem.reduction.basis.T @ columns[self.design.layout.random]
        if donors is None:
            return _Conditioned(None, None, None, z, noise)
        reduction = donors.whitened(alpha)
        effects = posterior(reduction, donors.hierarchy, roots, self.solution.fit.params)
        return _Conditioned(reduction, effects, carried, z, noise)

    @cached_property
    def _fitted(self) -> _Conditioned:
        return self._condition(self.solution.fit.roots, self.solution.fit.alpha)

    def mean(self) -> Floats:
        """Return the forecast of each row."""
        reduction, effects, carried, z, _ = self._fitted
        donors = self._donors
        layout = self.design.layout
        params = self.solution.fit.params
        mean_coefficients = layout.coefficients(params, self.rows.level2_values)
        mean = (self.rows.columns * mean_coefficients).sum(axis=0)
        if reduction is None or effects is None:
            return mean
        mean += (z[: len(effects.mean)] * _pick(effects.mean, donors.subjects)).sum(axis=0)
        if effects.school is not None:
            school_effects = _pick(effects.school.mean, donors.schools)
            mean += (reduction.loading(1).T @ z * school_effects).sum(axis=0)
        if carried is not None:
            coefficients = layout.coefficients(params, _pick(reduction.level2, donors.subjects))
            mean += carried[-1] - (carried[:-1] * coefficients).sum(axis=0)
        return mean

    def _errors(self, conditioned: _Conditioned, roots: list[Floats]) -> ErrorParts:
        """Return the parts of the forecasts' errors."""
        contrasts = self.design.layout.combine(self.rows.columns, self.rows.level2_values)
        variances = self._prior_variances(conditioned.z, roots)
        self._use_donors(conditioned, contrasts, variances)
        predicted = [] if self.level is None else variances[self.level :]
        of_score = sum(predicted, np.zeros(len(conditioned.noise)))
        of_observation = sum(variances) + conditioned.noise
        return contrasts.T, self.solution.fit.sigma2 * np.array([of_score, of_observation])

    def _prior_variances(self, z: Floats, roots: list[Floats]) -> list[Floats]:
        """Return by level the variance of each row's random part, over σ², before any data."""
        hierarchy = self.design.hierarchy
        z_subject = z[: len(self.design.layout.levels[0])]
        of_subjects = np.full(z.shape[1], np.nan)
        for arm, root in enumerate(roots[: hierarchy.n_arms]):
            in_arm = self.rows.spread.arms == arm
            of_subjects[in_arm] = np.square(root.T @ z_subject[:, in_arm]).sum(axis=0)
        if hierarchy.schools is None:
            return [of_subjects]
        return [of_subjects, np.square(roots[-1].T @ self._school_columns(z)).sum(axis=0)]

    def _school_columns(self, z: Floats) -> Floats:
        """Return the columns whose coefficients vary between schools, in their working basis."""
        return self.solution.problem.reduction.loading(1).T @ z

    def _use_donors(
        self, conditioned: _Conditioned, contrasts: Floats, variances: list[Floats]
    ) -> None:
        """Take what the data predict out of the contrasts (P, rows) and variances, in place."""
        reduction, effects, carried, z, _ = conditioned
        if reduction is None or effects is None:
            return
        donors = self._donors
        layout = self.design.layout
        z_subject = z[: len(layout.levels[0])]
        remaining, pull = _spread(_pick(effects.root, donors.subjects), z_subject)
        variances[0] = np.where(donors.subjects == UNSEEN, variances[0], remaining)
        level1 = reduction.level1()
        crossed = einsum("inm,npm->pim", reduction.columns_of(0), level1)
        borrowed = stacks.apply(_pick(crossed, donors.subjects), pull)
        if carried is not None:
            borrowed = borrowed + carried[:-1]
        contrasts -= layout.combine(borrowed, _pick(reduction.level2, donors.subjects))

        schools = None if donors.problem is None else donors.problem.hierarchy.schools
        if effects.school is None or schools is None:
            return
        through_subject = stacks.apply(_pick(effects.school.link, donors.subjects), z_subject)
        z_school = self._school_columns(z) - through_subject
        remaining, pull = _spread(_pick(effects.school.sums.root, donors.schools), z_school)
        variances[1] = np.where(donors.schools == UNSEEN, variances[1], remaining)
        crossed = layout.combine(
            einsum("inm,npm->ipm", effects.school.solved, level1), reduction.level2
        )
        by_school = stacks.transpose(school_sums(crossed, schools))
        contrasts -= stacks.apply(_pick(by_school, donors.schools), pull)

    def variances(self, inference: Inference) -> Floats:
        """Return the error variances (2, rows) of a true score and of a new observation."""
        contrasts, rest = self._errors(self._fitted, self.solution.fit.roots)
        return inference.se(contrasts) ** 2 + rest

    def uncertainty(self, inference: Inference) -> Uncertainty:
        """Return the standard errors and the df of a true score and of a new observation."""
        fit = self.solution.fit
        parts = self._errors(self._fitted, fit.roots)
        return forecast_uncertainty(fit, inference, parts, self._errors_at)

    def _errors_at(self, theta: Floats) -> ErrorParts:
        space = self.solution.fit.space
        roots = [psd_root(psi) for psi in space.psis(theta)]
        return self._errors(self._condition(roots, theta[space.free]), roots)


def _pick(values: Floats, codes: Ints) -> Floats:
    """Return the values of each row's group, or zeros if it has none."""
    return np.where(codes == UNSEEN, 0.0, values.take(codes, axis=-1))


def _spread(root: Floats, z: Floats) -> tuple[Floats, Floats]:
    """Return z'Cz and Cz, for C = root·root'."""
    white = stacks.apply(stacks.transpose(root), z)
    return np.square(white).sum(axis=0), stacks.apply(root, white)
