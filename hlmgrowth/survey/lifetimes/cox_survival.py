"""Survival under a Cox model: for given rows, and averaged over the population."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.checks import listing
from hlmgrowth.data.tables import as_new_rows, as_table
from hlmgrowth.data.units import read
from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.errors import ConvergenceWarning, SpecificationError
from hlmgrowth.estimands.grid import ReferenceGrid
from hlmgrowth.inference import lone_clusters
from hlmgrowth.survey.lifetimes.cox_fit import CoxFit

_MOST_VALUES = 8  # of `by`, that are taken from the data
_CELLS = 1_000_000  # influences that are held at once
_LARGEST_LOG = 700.0


def _cumulative_hazards(logs: Floats) -> Floats:
    return np.exp(np.minimum(logs, _LARGEST_LOG))


def row_survival(fit: CoxFit, exog: Any, times: Floats) -> pd.DataFrame:
    """Predict each row's survival at each time, with NaN for a row that lacks a value."""
    eta = fit.predict(exog, linear=True)
    strata = np.zeros(len(eta), np.intp)
    if fit.hazard_strata is not None and exog is None:
        strata = fit.followed()[0].strata
    elif fit.hazard_strata is not None:
        strata = fit.strata_of(read(as_new_rows(exog, "exog"), fit.hazard_strata.name))
    logs = fit.baseline.log_cumulative(times)[strata] + eta.to_numpy()[:, None]
    logs[strata < 0] = np.nan
    survival = np.exp(-_cumulative_hazards(logs))
    return pd.DataFrame(survival, eta.index, pd.Index(times, name="time"))


def values_of(fit: CoxFit, by: Any, values: Any) -> list[Any]:
    """Check `by`, and return the values at which to hold it."""
    fit.followed()
    variables = dict(fit.kind.variables)
    if fit.hazard_strata is not None:
        variables[fit.hazard_strata.name] = fit.hazard_strata
    if not isinstance(by, str) or by not in variables:
        raise SpecificationError(
            f"by={by!r} must name a predictor or the strata of the fit: {listing(variables)}."
        )
    if values is not None:
        chosen = pd.Series(values).drop_duplicates()
        if chosen.empty or chosen.isna().any():
            raise SpecificationError(f"values= must list some values of {by}, with none missing.")
        return chosen.tolist()
    occurring = variables[by].encode()[1].tolist()
    if len(occurring) > _MOST_VALUES:
        raise SpecificationError(
            f"{by} has {len(occurring)} values. Choose some, as in "
            f"values={[occurring[0], occurring[-1]]!r}."
        )
    return occurring


def _held(fit: CoxFit, setting: dict[str, Any]) -> tuple[Floats, Ints]:
    """Return the fitted rows' columns and strata, had they all the values of a setting."""
    strata = fit.followed()[0].strata
    if fit.hazard_strata is not None and fit.hazard_strata.name in setting:
        name = fit.hazard_strata.name
        code = fit.strata_of(read(as_table(pd.DataFrame([setting])), name))
        strata = np.repeat(code, len(strata))
    variables = fit.kind.variables
    setting = {name: value for name, value in setting.items() if name in variables}
    if setting:
        grid = ReferenceGrid(fit.margins())
        names = list(variables)
        free = {name: variables[name] for name in grid.free_population(names, setting).frame}
        variables = grid.completed(free, len(strata), names, setting)
    return fit.columns(variables), strata


def average_survival(fit: CoxFit, setting: dict[str, Any], times: Floats) -> tuple[Floats, Floats]:
    """Average the rows' survival with some predictors held, and give the standard errors.

    These allow for the sampling of the coefficients, of the baseline hazard and of the rows.
    """
    _, spread = fit.followed()
    weights = spread.sample.rows.weights
    working, point = fit.at_maximum
    baseline = fit.baseline
    x, strata = _held(fit, setting)
    eta = fit.parameters @ x
    centred = x - working.centre[:, None]

    def linearized(time: float) -> tuple[float, Floats, Floats]:
        logs = baseline.log_cumulative(np.array([time]))[:, 0]
        hazards = _cumulative_hazards(logs[strata] + eta)
        survival = np.exp(-hazards)
        mean = float(np.average(survival, weights=weights))
        falls = survival * hazards * weights / weights.sum()  # as each row's log hazard rises
        by_time = np.zeros(len(baseline.times))
        passed = (baseline.times <= time) & np.isfinite(logs[baseline.strata])
        own = baseline.strata[passed]
        shares = np.exp(baseline.log_jumps[passed] - logs[own])
        by_time[passed] = shares * np.bincount(strata, falls, len(logs))[own]
        direct, gradient = point.baseline_influence(by_time)
        gradient = np.linalg.solve(working.basis.T, gradient) + centred @ falls
        return mean, -gradient, survival - mean - weights.sum() * direct

    estimates, errors = np.full((2, len(times)), np.nan)
    known = np.flatnonzero(times <= baseline.ends[strata].min())
    size = int(np.clip(_CELLS // len(eta), 1, 32))
    for start in range(0, len(known), size):
        part = known[start : start + size]
        means, gradients, deviations = map(
            np.array, zip(*map(linearized, times[part]), strict=True)
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the fit told of failed replicates
            root = spread.root(gradients, deviations)
        is_unseen = lone_clusters.mostly_unseen(gradients, fit.model_root, fit.unseen_root)
        estimates[part] = means
        errors[part] = np.where(
            is_unseen | (fit.design_df < 1), np.nan, np.linalg.norm(root, axis=1)
        )
    return estimates, errors
