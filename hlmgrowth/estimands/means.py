"""Tables of marginal means, of simple slopes, and of their contrasts."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hlmgrowth.checks import choice, listing
from hlmgrowth.core.kind import Fitted
from hlmgrowth.core.margins import Margins, Setting, check_predictor
from hlmgrowth.core.survey import SampledMargins
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.errors import DataError, DataWarning, SpecificationError, warn
from hlmgrowth.estimands.notes import class_notes, grid_notes, inference_notes, scale_notes
from hlmgrowth.estimands.predictors import affects_mean, levels_of
from hlmgrowth.estimands.quantities import Estimator, Quantities, stacked
from hlmgrowth.estimands.request import Request, Settings, estimator_for, read_settings
from hlmgrowth.estimands.scales import Scaled, pooled
from hlmgrowth.estimands.settings import check_combinations, settings_index, settings_of
from hlmgrowth.formula.wording import Wording
from hlmgrowth.inference import wald

_MAX_LEVELS = 100
_CONTRASTS = ("difference", "ratio", "standardized")


class Estimand(NamedTuple):
    """A table of estimates, with its title and the notes that go under it."""

    table: pd.DataFrame
    title: str
    notes: list[str]
    wording: Wording  # of its rows


class Comparing(NamedTuple):
    """The keywords that only `pairwise` has, as given."""

    reference: Any = None
    slope: Any = None
    contrast: Any = "difference"
    adjust: Any = "holm"


def levels_to_show(margins: Margins, name: Any, settings: Settings) -> list[Any]:
    """List the levels to compare, and take them out of `at` if they are given there."""
    if margins.classes is not None and margins.classes.are_called(name):
        return margins.classes.numbers.tolist()
    check_predictor(margins, name, "the variable to compare")
    levels = settings.at.pop(name, None) or levels_of(margins, name)
    if len(levels) > _MAX_LEVELS:
        raise SpecificationError(
            f"{name!r} has {len(levels)} values, and the limit is {_MAX_LEVELS}. Choose some, as "
            f"in at={{{name!r}: {levels[:: len(levels) // 2][:2]}}}."
        )
    if not affects_mean(margins, name):
        warn(
            f"The model's mean does not depend on {name!r}, which is only in random=, so every "
            "level has the same. Add it to the fixed part.",
            DataWarning,
        )
    return levels


def _varied(at: dict[str, list[Any]]) -> dict[str, list[Any]]:
    return {name: values for name, values in at.items() if len(values) > 1}


def _finish(
    fit: Fitted,
    estimator: Estimator,
    scaled: Scaled,
    pvalues: Floats,
    index: pd.Index,
    request: Request,
    settings: Settings,
    title: str,
    is_tested: bool = True,
) -> Estimand:
    """Label the estimates, with a block of rows for each category that has its own."""
    notes = [
        *grid_notes(estimator.grid, settings, index.names, fit.kind.wording),
        *scale_notes(estimator, request.on_response),
        *class_notes(estimator),
        *inference_notes(fit, request, scaled.scale, is_tested),
    ]
    blocks = estimator.blocks
    if blocks is not None:
        by_block = dict.fromkeys(blocks.tolist(), pd.Series(0, index))
        index = pd.concat(by_block, names=[blocks.name]).index
    table = scaled.table(pvalues, request.alpha, index)
    if not is_tested:
        table.attrs["unshown"] = ["pvalue"]
    return Estimand(table, title, notes, fit.kind.wording)


def means_at(estimators: Sequence[Estimator], cells: Sequence[list[Setting]]) -> Scaled:
    """Return the mean in each cell, block by block, pooled over the imputed copies of a fit."""
    copies = []
    for estimator in estimators:
        scale = estimator.scale_of_means
        means = stacked([estimator.mean(cell) for cell in cells], axis=1)
        copies.append(estimator.scaled(means.on_scale(scale), scale))
    return pooled(copies)


def slopes_at(
    estimators: Sequence[Estimator], slope: Any, cells: Sequence[list[Setting]]
) -> Scaled:
    """Return a predictor's slope in each cell, as `means_at` returns the mean."""
    copies = []
    for estimator in estimators:
        slopes = stacked([estimator.slope(slope, cell) for cell in cells], axis=1)
        copies.append(estimator.scaled(slopes, "identity"))
    return pooled(copies)


def marginal_means(fit: Fitted, by: Any, request: Request) -> Estimand:
    """Tabulate the mean at each level of a predictor, or each combination of several."""
    names = list(by) if isinstance(by, list | tuple) else [by]
    if not names or len(set(map(str, names))) < len(names):
        raise SpecificationError("by must name one or more predictors, each once.")
    if not request.on_response:
        fit.kind.support.require("marginal_means with scale='link'")
    estimators = [estimator_for(copy, request, names) for copy in fit.copies()]
    margins = estimators[0].grid.margins
    request.check_test(estimators[0].scale_of_means)
    settings = read_settings(margins, request, names)
    levels = {name: levels_to_show(margins, name, settings) for name in names}
    check_combinations({**settings.at, **levels}, "by and at=")
    scaled = means_at(
        estimators, [settings.cell(x) for x in settings_of({**settings.at, **levels})]
    )
    pvalues = scaled.pvalues(request.margin, request.alternative)
    index = settings_index({**_varied(settings.at), **levels})
    title = f"Marginal means of {_subject(estimators[0], request)}"
    if (measured := _measured(estimators[0], request)) is not None:
        title = f"Marginal geometric means of {measured}"
    # Zero on the link's scale is a probability of a half or a mean of 1, which nobody asked about.
    asks_for_test = request.margin is not None or request.alternative != "two-sided"
    is_tested = asks_for_test or scaled.scale == "identity" or not estimators[0].has_family
    return _finish(fit, estimators[0], scaled, pvalues, index, request, settings, title, is_tested)


def simple_slopes(fit: Fitted, slope: Any, request: Request) -> Estimand:
    """Tabulate the slope of a predictor at each combination of `at`."""
    estimators = [estimator_for(copy, request, [slope]) for copy in fit.copies()]
    request.check_test("identity")
    settings = read_settings(estimators[0].grid.margins, request)
    cells = [settings.cell(setting) for setting in settings_of(settings.at)]
    scaled = slopes_at(estimators, slope, cells)
    pvalues = scaled.pvalues(request.margin, request.alternative)
    index = settings_index(settings.at) if settings.at else pd.Index([slope])
    title = f"Slopes of {_subject(estimators[0], request)} in {fit.kind.wording.predictor(slope)}"
    return _finish(fit, estimators[0], scaled, pvalues, index, request, settings, title)


def pairwise_contrasts(fit: Fitted, by: Any, request: Request, comparing: Comparing) -> Estimand:
    """Tabulate the contrasts between a predictor's levels, with adjusted p-values."""
    if isinstance(by, list | tuple):
        raise SpecificationError(
            "pairwise compares the levels of one predictor. Give the others' levels in at=."
        )
    contrast, adjust = _check_comparing(fit, request, comparing)
    scale = "log" if contrast == "ratio" else "identity"
    request.check_test(scale)
    estimators = [estimator_for(copy, request, [by, comparing.slope]) for copy in fit.copies()]
    settings = read_settings(estimators[0].grid.margins, request, [by])
    levels = levels_to_show(estimators[0].grid.margins, by, settings)
    pairs = pairs_of(by, levels, comparing.reference)
    rows = [
        [settings.cell({**setting, by: level}) for level in levels]
        for setting in settings_of(settings.at)
    ]
    copies = []
    for estimator in estimators:
        contrasts = [_contrasts(estimator, cells, pairs, comparing) for cells in rows]
        copies.append(estimator.scaled(stacked(contrasts, axis=1), scale))
    scaled = pooled(copies)
    unadjusted = scaled.pvalues(request.margin, request.alternative).reshape(-1, len(pairs))
    families = zip(unadjusted, scaled.df.reshape(-1, len(pairs)), strict=True)
    pvalues = np.concatenate([wald.adjusted(p, df, len(levels), adjust) for p, df in families])
    sign = "/" if contrast == "ratio" else "-"
    labels = [f"{levels[i]} {sign} {levels[j]}" for i, j in pairs]
    index = settings_index({**_varied(settings.at), by: labels})
    title = _title_of_contrasts(estimators[0], request, contrast, comparing.slope)
    estimand = _finish(fit, estimators[0], scaled, pvalues, index, request, settings, title)
    if contrast == "ratio":
        estimand.table.attrs["is_ratio"] = True
    if contrast == "standardized":
        estimand.notes.append("The unit is the model's SD of one observation, taken as known.")
    if len(pairs) > 1:
        estimand.notes.append(adjustment_note(adjust, len(pairs)))
    return estimand


def _check_comparing(fit: Fitted, request: Request, comparing: Comparing) -> tuple[str, str]:
    """Return the kind of contrast and the adjustment, and refuse what does not go together."""
    contrast = choice("contrast", comparing.contrast, _CONTRASTS)
    if contrast == "ratio" and isinstance(fit.copies()[0].margins(), SampledMargins):
        fit.kind.support.require("contrast='ratio'")
    if contrast == "ratio" and (not request.on_response or comparing.slope is not None):
        raise SpecificationError(
            "contrast='ratio' compares means on the outcome's scale. Give scale='response', and "
            "no slope=."
        )
    if contrast == "standardized":
        fit.kind.support.require("contrast='standardized'")
        if request.on_response and fit.margins().response_scale.link != "identity":
            raise SpecificationError(
                "contrast='standardized' is on the scale that was modelled. Leave scale= out."
            )
    is_all_pairs_two_sided = comparing.reference is None and request.alternative == "two-sided"
    return contrast, check_adjustment(comparing.adjust, is_all_pairs_two_sided)


def check_adjustment(adjust: Any, is_all_pairs_two_sided: bool) -> str:
    """Return the name of the adjustment of p-values, and refuse one that the tests cannot have."""
    adjust = choice("adjust", "none" if adjust is None else adjust, wald.ADJUSTMENTS)
    if adjust == "tukey" and not is_all_pairs_two_sided:
        raise SpecificationError(
            "adjust='tukey' is for two-sided tests of all pairs. Use adjust='holm' or 'sidak'."
        )
    return adjust


def pairs_of(by: str, levels: list[Any], reference: Any) -> list[tuple[int, int]]:
    """List the places of each two levels, or of each other level and the reference."""
    if len(levels) < 2:
        raise SpecificationError(f"pairwise needs two values of {by!r}. Give more in at=.")
    if reference is None:
        return list(combinations(range(len(levels)), 2))
    if not pd.api.types.is_scalar(reference) or reference not in levels:
        raise SpecificationError(
            f"reference={reference!r} is not a level of {by!r}. Choose from {listing(levels)}."
        )
    place = levels.index(reference)
    return [(other, place) for other in range(len(levels)) if other != place]


def _contrasts(
    estimator: Estimator,
    cells: Sequence[list[Setting]],
    pairs: Sequence[tuple[int, int]],
    comparing: Comparing,
) -> Quantities:
    """Return the contrasts (blocks, pairs) between the cells of some levels. A ratio is a log."""
    if comparing.slope is None:
        values = stacked([estimator.mean(cell) for cell in cells], axis=1)
    else:
        values = stacked([estimator.slope(comparing.slope, cell) for cell in cells], axis=1)
    if comparing.contrast == "ratio":
        if not (values.values > 0).all():
            raise DataError(
                f"A mean is {values.values.min():.4g}, and a ratio needs positive ones. Use "
                "contrast='difference'."
            )
        values = values.on_scale("log")
    first, second = np.transpose(pairs)
    differences = values[:, first] - values[:, second]
    if comparing.contrast != "standardized":
        return differences
    variances = np.array([estimator.variance(cell) for cell in cells])
    return differences * (1 / np.sqrt((variances[first] + variances[second]) / 2))


def _measured(estimator: Estimator, request: Request) -> str | None:
    """Name what a logged outcome measures, if the estimates are its geometric means."""
    scale = estimator.grid.margins.response_scale
    if not request.on_response or scale.log_of_base is None:
        return None
    return estimator.fit.kind.wording.inside_outcome(scale.measured)


def _subject(estimator: Estimator, request: Request) -> str:
    """Name what the means or slopes are of, on the scale that was asked for."""
    outcome = estimator.fit.kind.wording.outcome
    has_link = estimator.has_family and estimator.grid.margins.response_scale.link != "identity"
    if has_link and not request.on_response:
        return f"the linear predictor of {outcome}"
    measured = _measured(estimator, request)
    return outcome if measured is None else f"the geometric mean of {measured}"


def _title_of_contrasts(estimator: Estimator, request: Request, contrast: str, slope: Any) -> str:
    kinds = {
        "difference": "Differences",
        "ratio": "Ratios",
        "standardized": "Standardized differences",
    }
    wording = estimator.fit.kind.wording
    subject = _subject(estimator, request)
    if slope is not None:
        return f"{kinds[contrast]} of the slopes of {subject} in {wording.predictor(slope)}"
    if subject == wording.outcome:
        subject = f"the means of {subject}"
    return f"{kinds[contrast]} of {subject}"


def adjustment_note(adjust: str, n_pairs: int) -> str:
    """Say how the p-values of some contrasts were adjusted."""
    if adjust == "none":
        return "Neither the p-values nor the intervals are adjusted for multiple comparisons."
    method = "the false discovery rate" if adjust == "fdr" else f"{adjust.capitalize()}'s method"
    return f"p-values are adjusted for {n_pairs} contrasts by {method}; intervals are not."
