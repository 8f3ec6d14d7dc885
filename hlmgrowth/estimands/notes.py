"""The notes under a table of means or contrasts: what was held, what was averaged, and how."""

from collections.abc import Collection, Iterator
from math import floor, log10
from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.core.kind import Fitted
from hlmgrowth.estimands.grid import ReferenceGrid
from hlmgrowth.estimands.predictive import PredictiveEstimator
from hlmgrowth.estimands.predictors import is_factor
from hlmgrowth.estimands.quantities import Estimator
from hlmgrowth.estimands.request import Request, Settings
from hlmgrowth.estimands.scales import SCALES
from hlmgrowth.formula.wording import Wording

TYPICAL_CURVE = "For the typical subject, with the mean coefficients; not the population average."
AVERAGE_CURVE = (
    "For the population average: the subjects' curves, averaged over the random effects."
)


def shown(value: Any) -> str:
    """Write a predictor's value briefly."""
    if isinstance(value, float) and abs(value) < 1e4:
        return f"{value:.4g}"
    return str(value)


def decimal_places(numbers: pd.DataFrame) -> int:
    """Choose decimals that show the smallest standard error to two digits, and two at least."""
    errors = numbers["se"] if "se" in numbers else pd.Series(dtype=float)
    errors = errors[errors > 0]
    if errors.empty:
        return 2
    return places_of_error(errors.min())


def places_of_error(se: float) -> int:
    """Return the decimals, from two to eight, that show two digits of a positive standard error."""
    return int(np.clip(1 - floor(log10(min(se, 1))), 2, 8))


def grid_notes(
    grid: ReferenceGrid, settings: Settings, rows: Collection[str], wording: Wording
) -> Iterator[str]:
    """Yield what became of each predictor. `rows` names those that label the table's rows."""
    called = wording.predictor
    held = [
        f"{called(name)} = {shown(x[0])}" for name, x in settings.at.items() if name not in rows
    ]
    if held:
        yield f"Held at {', '.join(held)}."
    for name, values in settings.over.items():
        yield f"Averaged equally over {called(name)} = {', '.join(map(shown, values))}."
    margins = grid.margins
    if grid.is_equal:
        factors = [name for name in grid.averaged if is_factor(margins, name)]
        numbers = [name for name in grid.averaged if name not in factors]
        if factors:
            yield f"Averaged equally over the levels of {', '.join(map(called, factors))}."
        if numbers:
            means = [f"{called(name)} = {shown(grid.mean_of(name))}" for name in numbers]
            yield f"At the mean over the rows used: {', '.join(means)}."
    else:
        of_subjects = [called(x) for x in grid.averaged if margins.describes_subjects(x)]
        of_rows = [called(x) for x in grid.averaged if not margins.describes_subjects(x)]
        is_weighted = grid.averaged and margins.weights(by_subject=True) is not None
        weighted = ", with the survey's weights" if is_weighted else ""
        if of_subjects:
            yield f"Averaged over the subjects' own {', '.join(of_subjects)}{weighted}."
        if of_rows:
            yield f"Averaged over the rows' own {', '.join(of_rows)}{weighted}."
    for name, rule in grid.moved.items():
        parents = " and ".join(map(called, rule.parents))
        yield f"{called(name)} moves with {parents}, from which it follows in the data."


def scale_notes(estimator: Estimator, on_response: bool) -> Iterator[str]:
    """Yield what scale the estimates are on, unless it is plainly the outcome's."""
    fit = estimator.fit
    if estimator.grid.margins.nonlinear is not None:
        yield AVERAGE_CURVE if estimator.is_average else TYPICAL_CURVE
    if isinstance(estimator, PredictiveEstimator):
        yield from _predictive_notes(estimator, on_response)
    elif estimator.has_family and on_response:
        yield (
            "On the outcome's scale: each subject's mean at an offset of zero, with the random "
            "effects integrated out, averaged over the subjects."
        )
    elif estimator.has_family:
        yield "On the scale of the link, for subjects with the same random effects."
    is_logged = estimator.grid.margins.response_scale.log_of_base is not None
    if is_logged and on_response:
        yield f"From geometric means: {fit.kind.wording.outcome} is averaged, and then undone."
    elif is_logged or (on_response and not estimator.has_family and _is_computed(fit.kind.wording)):
        yield f"On the scale of {fit.kind.wording.outcome}, and not transformed back."


def _is_computed(wording: Wording) -> bool:
    """Tell whether the outcome is computed in the formula, and so is no column of the data."""
    code = wording.outcome_code
    return not isinstance(code, str) and code.program.bare is None


def _predictive_notes(estimator: PredictiveEstimator, on_response: bool) -> Iterator[str]:
    """Yield the scale of a survey regression's estimates, and what their errors allow for."""
    is_averaged = bool(estimator.grid.averaged)
    is_sampled = is_averaged and estimator.is_over_sample
    if "censored" in estimator.fit.kind.support.features and not on_response:
        yield "On the scale of the score before it is censored."
    elif estimator.has_family and not on_response:
        yield "On the scale of the link."
    elif estimator.has_family and is_sampled:
        yield "Predictive margins: each row's prediction on the outcome's scale, averaged."
    elif estimator.has_family:
        yield "On the outcome's scale."
    if estimator.sampled.has_offset:
        yield "At an offset of zero, or for one unit of exposure."
    if is_sampled:
        yield "Standard errors allow for the sampling of the predictors that are averaged over."
    elif is_averaged:
        yield "Standard errors take the values that are averaged over as fixed."


def class_notes(estimator: Estimator) -> Iterator[str]:
    """Yield what the values of a mixture's classes are, and which of them are no finding."""
    mixture = None if estimator.grid.margins.classes is None else estimator.fit.describe().mixture
    if mixture is None:
        return
    if estimator.grid.averaged:
        yield "Every class is averaged over the whole sample, and not over its own members."
    if estimator.blocks is None:  # the rows compare the classes
        yield "Classes are fitted to differ, so a difference does not show that they exist."
    yield from mixture.cautions


def inference_notes(
    fit: Fitted, request: Request, scale: str, is_tested: bool = True
) -> Iterator[str]:
    """Yield what the p-values test, and where the intervals come from."""
    null = request.margin
    if null is None:
        null = float(SCALES[scale].back(np.zeros(1))[0])
    claims = {"two-sided": "differs from", "less": "is less than", "greater": "is greater than"}
    tests = f"p-values test whether the value {claims[request.alternative]} {null:g}"
    if not is_tested:
        tests = "No value was given to test against, so no p-values are shown"
    yield f"{tests}; {fit.inference.label}."
    made = "" if scale == "identity" else f", made on the {scale} scale"
    yield f"Intervals are two-sided, at {100 * (1 - request.alpha):g}%{made}."
    if len(fit.copies()) > 1 and request.weights == "equal":
        yield "Each data set holds numbers at its own means. Any shown here are the first's."
    yield from fit.inference.cautions()
