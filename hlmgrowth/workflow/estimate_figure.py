"""A figure of any estimates with their intervals: domains, margins, coefficients or ratios."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from hlmgrowth.checks import check_alpha, flag, listing
from hlmgrowth.data.labels import read_labels
from hlmgrowth.errors import DataWarning, SpecificationError, warn
from hlmgrowth.estimands.notes import decimal_places
from hlmgrowth.inference.hypotheses import coefficient_table, ratio_table
from hlmgrowth.nouns import capitalized
from hlmgrowth.report.estimates_table import (
    is_percent,
    manuscript_frame,
    quantity,
    sample_of,
    usual_places,
)
from hlmgrowth.report.noted_table import NotedTable, row_labels
from hlmgrowth.results.base import fit_of
from hlmgrowth.workflow.estimate_tables import Descriptive, usual_title, values_of
from hlmgrowth.workflow.side_by_side.columns import Tabulated

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEVEL = re.compile(r"Intervals are two-sided, at ([\d.]+%)")


class _Drawing(NamedTuple):
    """What a figure shows. The index of its table has the labels of the rows."""

    table: pd.DataFrame
    title: str
    quantity: str
    level: str  # of the intervals, as "95%", or empty if that is unknown
    places: int
    null: float | None = None
    is_ratio: bool = False
    has_overall: bool = False


def plot_estimates(
    estimates: Any,
    *,
    ratios: bool = False,
    null: float | None = None,
    alpha: float | None = None,
    title: str | None = None,
    labels: Mapping[str, str] | None = None,
    ax: Any = None,
) -> "Figure":
    """Draw estimates with their confidence intervals, one below the other, as a forest plot.

    Parameters
    ----------
    estimates : result or list
        One of three things. A survey's means, totals, ratios or quantiles, or a list of those of
        one quantity, such as its total and its domains. A table from `marginal_means`, `pairwise`
        or `simple_slopes`, or a list of those of one quantity. Or a fit, pooled or not, whose
        coefficients are drawn without the intercept. Up to 60 rows are drawn.
    ratios : bool, default False
        Whether to draw a fit's coefficients as odds, rate or hazard ratios, on a log scale.
    null : float, optional
        Where to draw a vertical line. By default a fit, a table of ratios and a survey's contrast
        have one at no effect.
    alpha : float, optional
        One less the confidence level, by default 0.05. A table has its intervals already.
    title : str, optional
        A heading in place of the usual one.
    labels : dict, optional
        What to call a column or a term, over the result's own labels.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    Figure
        The matplotlib figure.

    Examples
    --------
    >>> import hlmgrowth as hg
    >>> data = hg.datasets.load("nhanes")
    >>> design = hg.SurveyDesign("stratum", "psu", weights="weight")
    >>> figure = hg.plot_estimates(hg.survey.mean("high_chol", data, design, by="age"))
    >>> figure.axes[0].get_xlabel()
    'Percent, with 95% interval'
    """
    from hlmgrowth.plots.intervals import MOST_ROWS, Axis, draw_intervals

    if null is not None and not isinstance(null, Real):
        raise SpecificationError(f"null={null!r} must be a number.")
    drawing = _read(estimates, flag("ratios", ratios, False), alpha, read_labels(labels))
    if not 0 < len(drawing.table) <= MOST_ROWS:
        raise SpecificationError(
            f"There are {len(drawing.table)} estimates to draw, and a figure holds from 1 to "
            f"{MOST_ROWS}. Use hg.table, or choose other estimates."
        )
    x_label = f"{drawing.quantity}, with {drawing.level or 'confidence'} interval"
    axis = Axis(x_label, drawing.places, drawing.null if null is None else null, drawing.is_ratio)
    title = drawing.title if title is None else str(title)
    return draw_intervals(drawing.table, axis, title, ax, drawing.has_overall)


def _read(estimates: Any, ratios: bool, alpha: Any, labels: Mapping[str, str]) -> _Drawing:
    checked_alpha = check_alpha(0.05 if alpha is None else alpha)
    if isinstance(estimates, Tabulated):
        return _of_fit(estimates, ratios, checked_alpha, labels)
    listed = list(estimates) if isinstance(estimates, list | tuple) else [estimates]
    are_tables = all(isinstance(x, NotedTable) and "lower" in x and "estimate" in x for x in listed)
    if not listed or not (are_tables or all(isinstance(x, Descriptive) for x in listed)):
        raise SpecificationError(
            "plot_estimates takes a fit, a survey's estimates, or tables from marginal_means or "
            "pairwise. For odds ratios, give the fit and ratios=True."
        )
    if ratios:
        raise SpecificationError("ratios=True is for the coefficients of a fit. Leave it out.")
    if not are_tables:
        return _of_survey(listed, checked_alpha, labels)
    if alpha is not None:
        raise SpecificationError("A table has its intervals already. Give alpha= where it is made.")
    return _of_tables(listed, labels)


def _percent(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


def _the_same(what: str, texts: Sequence[str]) -> str:
    """Return what all the results have in common, since they share one axis."""
    if len(set(texts)) > 1:
        raise SpecificationError(
            f"One figure shows one {what}, and these results have {listing(dict.fromkeys(texts))}. "
            "Draw each in a panel of its own, with ax=."
        )
    return texts[0]


def _of_fit(results: Any, ratios: bool, alpha: float, labels: Mapping[str, str]) -> _Drawing:
    fit = fit_of(results)
    wording = fit.kind.wording.with_labels(labels)
    description = fit.describe(wording)
    intercepts = ["Intercept", *(f"{prefix}Intercept" for prefix in description.prefixes)]
    intercepts += [f"{outcome}:Intercept" for outcome in wording.outcomes]
    table = coefficient_table(fit, alpha).drop(intercepts, errors="ignore")
    name, places = "coefficient", decimal_places(table)
    if ratios:
        fit.kind.support.require("ratios")
        assert description.ratios is not None
        name = description.ratios.name
        table = ratio_table(table, name).rename(columns={"ratio": "estimate"})
    table.index = table.index.map(wording.name)
    title = f"{capitalized(name)}s for {wording.outcome}"
    references = [f"{factor}: {level}" for factor, level in wording.references().items()]
    if references:
        title += f" (against {'; '.join(references)})"
    return _Drawing(table, title, capitalized(name), _percent(alpha), places, int(ratios), ratios)


def _of_survey(results: Sequence[Any], alpha: float, labels: Mapping[str, str]) -> _Drawing:
    listed = [values_of(result, labels) for result in results]
    name = _the_same("quantity", [quantity(values) for values in listed])
    is_one_sample = len(set(map(sample_of, listed))) == 1
    if not is_one_sample:
        warn(
            "These estimates are of different subpopulations or designs, and the figure does not "
            "say which. Draw each in a panel of its own, with ax= and title=.",
            DataWarning,
        )
    table = pd.concat([manuscript_frame(values, alpha) for values in listed])
    rows = []
    for place, part in zip(table.place, table.part, strict=True):
        domain = f"{place.heading}: {place.label}" if place.heading else place.label
        rows.append(", ".join(filter(None, [domain if place.heading or not part else "", part])))
    table.index = pd.Index(rows)
    first = listed[0].layout
    is_difference = any(values.layout.difference for values in listed)
    has_total = len(table) > 1 and first.row_index is None and not is_difference
    if is_percent(listed[0]):
        name = "Percentage points" if is_difference else "Percent"
    return _Drawing(
        table,
        usual_title(listed),
        name,
        _percent(alpha),
        places=usual_places(table.se.tolist(), is_percent(listed[0])),
        null=0 if is_difference else None,
        has_overall=has_total and is_one_sample,
    )


def _of_tables(tables: Sequence[NotedTable], labels: Mapping[str, str]) -> _Drawing:
    title = _the_same("quantity", [table.attrs.get("title", "") for table in tables])
    found = [_LEVEL.search(" ".join(table.attrs.get("notes", ()))) for table in tables]
    level = _the_same("confidence level", [match[1] if match else "" for match in found])
    both = pd.concat([pd.DataFrame(table).reset_index(drop=True) for table in tables])
    both.index = pd.Index([label for table in tables for label in row_labels(table, labels)])
    if tables[0].attrs.get("is_ratio"):
        return _Drawing(both, title, "Ratio", level, decimal_places(both), null=1, is_ratio=True)
    return _Drawing(both, title, "Estimate", level, decimal_places(both))
