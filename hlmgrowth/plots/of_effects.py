"""Choose what the figures of random effects, residuals and slopes show, from a fit of any kind."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hlmgrowth.checks import check_count, listing
from hlmgrowth.core.factors import RandomFactor
from hlmgrowth.core.kind import Fitted, find_factor
from hlmgrowth.core.margins import NotInModelError
from hlmgrowth.errors import DataError, SpecificationError
from hlmgrowth.estimands import moderation
from hlmgrowth.inference import wald
from hlmgrowth.inference.hypotheses import linear_contrasts
from hlmgrowth.plots import curves, effects, style, words

_MODERATOR_POINTS = 61
_MOST_NAMED = 50  # at each end of a caterpillar plot


def _varying_factor(fit: Fitted, level: Any) -> RandomFactor:
    factor = find_factor(fit, level)
    if not factor.coefficients:
        raise NotInModelError(
            "No coefficient varies at this level, so there is nothing to draw. See random=.",
            "none of its coefficients varies at this level",
        )
    return factor


def _coefficients(factor: RandomFactor, estimator: str) -> pd.DataFrame:
    names, values = factor.unit_coefficients(estimator)
    return pd.DataFrame(values.T, factor.ids, names)


def plot_shrinkage(fit: Fitted, coefficients: Any, level: Any, n: Any, ax: Any) -> Figure:
    """Draw how a sample of the groups' own estimates move to their empirical Bayes ones."""
    factor = _varying_factor(fit, level)
    unshrunk = _coefficients(factor, "ols")
    shrunk = _coefficients(factor, "eb")
    offered = [name for name in factor.coefficients if name in unshrunk]
    names = offered[:2] if coefficients is None else np.ravel(coefficients).tolist()
    if not 1 <= len(names) <= 2 or not set(names) <= set(offered):
        raise SpecificationError(f"coefficients must name one or two of {listing(offered)}.")
    usable = np.flatnonzero(unshrunk[names].notna().all(axis=1))
    if not len(usable):
        raise DataError(
            "No group has a regression of its own: each has too few distinct rows, or a level-1 "
            "predictor does not change within groups. Move such a predictor to level2=, or use "
            "plot_random_effects()."
        )
    chosen = usable[style.fixed_sample(len(usable), n)]
    wording = fit.kind.wording
    title = "Shrinkage"
    if len(chosen) < len(unshrunk):
        title += f", {len(chosen)} of {wording.counted(len(unshrunk), factor.name)}"
    axes = [
        wording.name(x) if x == "Intercept" else f"Coefficient of {wording.name(x)}" for x in names
    ]
    own, bayes = (x[names].iloc[chosen].set_axis(axes, axis=1) for x in (unshrunk, shrunk))
    return effects.shrinkage(own, bayes, title, ax)


def plot_random_effects(fit: Fitted, level: Any, alpha: float, ax: Any, named: Any = 5) -> Figure:
    """Draw each coefficient's random effects in order, with their intervals."""
    factor = _varying_factor(fit, level)
    if check_count("named", named, 0) > _MOST_NAMED:
        raise SpecificationError(
            f"named={named} is more than the {_MOST_NAMED} that fit. See random_effects for all."
        )
    wording = fit.kind.wording
    reach = factor.effects_se() * wald.critical(alpha, np.array(np.inf))
    x_label = f"Random effect, {words.interval(alpha)}"
    if factor.understates_error():
        x_label += " (singular fit)"
    names = map(wording.name, factor.coefficients)
    ranked = list(map(effects.Ranked, names, factor.effects(), reach))
    ids = words.short_ids(wording, factor.ids)
    return effects.ranked(ranked, ids, wording.units(factor.name), x_label, named, ax)


def plot_diagnostics(fit: Fitted, ax: Any) -> Figure:
    """Draw the residuals, and normal plots of them and of every random effect."""
    wording = fit.kind.wording
    standardized = []
    for factor in fit.factors.values():
        for name, values in zip(factor.coefficients, factor.standardized_effects(), strict=True):
            title = f"Random effects of {wording.units(factor.name)}: {wording.name(name)}"
            standardized.append((title, pd.Series(values)))
    residuals = fit.curves().residuals()
    return effects.diagnostics(
        pd.Series(residuals.fitted),
        pd.Series(residuals.values),
        (residuals.fitted_name, residuals.name),
        standardized,
        ax,
    )


def plot_johnson_neyman(
    fit: Fitted, slope: Any, moderator: Any, alpha: float, at: Any, ax: Any
) -> Figure:
    """Draw a slope over its moderator's observed range, and where it is not significant."""
    significance = moderation.johnson_neyman(fit, slope, moderator, alpha, at)
    grid = np.linspace(*significance.observed, _MODERATOR_POINTS)
    contrasts = moderation.read_moderation(fit.margins(), slope, moderator, at).at(grid)
    table = linear_contrasts(fit.inference, contrasts, alpha, pd.Index(grid))
    wording = fit.kind.wording
    return curves.johnson_neyman(
        table,
        significance.regions,
        f"Slope of {wording.outcome} on {wording.name(slope)}",
        wording.name(moderator),
        words.interval(alpha),
        ax,
    )
