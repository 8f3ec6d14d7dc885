"""Likelihood-ratio tests and information criteria for a sequence of models."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from hlmgrowth.core.kind import Fitted
from hlmgrowth.core.support import refuse_for_pooled
from hlmgrowth.errors import DataError, NotOfferedError, RowsRemovedError, SpecificationError
from hlmgrowth.inference.containment import Relation, relate
from hlmgrowth.inference.criteria import akaike, schwarz
from hlmgrowth.inference.same_rows import require_same_observations
from hlmgrowth.nouns import and_list
from hlmgrowth.report.document import (
    Document,
    Italic,
    Notes,
    Row,
    Symbol,
    Table,
    Text,
    decimals,
    pvalue,
)
from hlmgrowth.report.noted_table import NotedTable
from hlmgrowth.report.summary import Summary
from hlmgrowth.results.base import HasFit, Results, fit_of
from hlmgrowth.workflow.gathering import RESULT_TYPES, gather_fits

_ROUNDING = 1e-6  # of a deviance
_CLEARLY_LOWER = -1e-3  # a larger model's deviance cannot be this much worse at its maximum
_TRY_OTHER_START = " Try other start_params."
_DIFFERENT_FORMS = "have curves of different forms"
# Each column's heading in a manuscript, and its decimals.
_COLUMNS: dict[Any, tuple[Text, int]] = {
    "npar": ("Parameters", 0),
    "llf": ("Log-likelihood", 2),
    "aic": ("AIC", 1),
    "bic": ("BIC", 1),
    "chi2": ([Symbol("chi", squared=True)], 2),
    "df": ([Italic("df")], 0),
    "pvalue": ([Italic("p")], 4),
    "pvalue_boundary": (["Boundary ", Italic("p")], 4),
}


class Comparison(NotedTable):
    """The table that `compare` returns. Pickles of it know it by this name."""

    def summary(self) -> Summary:
        """Lay the comparison out for a manuscript, with its headings in words.

        Returns
        -------
        Summary
            It has `as_text()`, `as_markdown()`, `as_html()` and `as_latex()`.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> parallel = hg.hlm("Reaction ~ Days", data, groups="Subject", random="~ 1").fit()
        >>> "Log-likelihood" in hg.compare(parallel, res).summary().as_text()
        True
        """
        numbers = pd.DataFrame(self)
        if not set(numbers.columns) <= set(_COLUMNS):  # the caller has added some
            return super().summary()
        notes = list(self.attrs.get("notes", ()))
        shown = numbers.dropna(axis="columns", how="all")
        if "pvalue_boundary" in shown:
            notes.append("The boundary p-value allows for a variance that is tested at zero.")
        rows = [
            Row(str(label), [_cell(column, value) for column, value in values.items()])
            for label, values in shown.iterrows()
        ]
        table = Table("", [_COLUMNS[column][0] for column in shown.columns], rows)
        title = self.attrs.get("title", "Comparison of models")
        return Summary(Document(title, [table, Notes(notes)]), [numbers])


def _cell(column: Any, value: float) -> str:
    if np.isnan(value):
        return ""
    return pvalue(value) if column.startswith("pvalue") else decimals(value, _COLUMNS[column][1])


class DevianceTest(NamedTuple):
    """The test of one model against the one before it, or why there is none."""

    chi2: float = np.nan
    df: float = np.nan
    pvalue: float = np.nan
    pvalue_boundary: float = np.nan
    remark: str = ""  # completes a sentence that begins "Models a and b"
    refitted_by: str = ""  # the method, if the likelihoods are not those of the fits as given


def compare(*results: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Test each model against the one before it, by the likelihood ratio.

    REML is kept if all the models have the same fixed part; otherwise they are refitted by ML.
    Models that are not nested get information criteria only.

    Parameters
    ----------
    *results : results
        Fits to the same rows, given one by one, in a list, or in a dict by name.
    names : list of str, optional
        A label for each model, in place of its number or its key.

    Returns
    -------
    DataFrame
        A row for each model, with `npar`, `llf`, `aic`, `bic`, `chi2`, `df`, `pvalue` and
        `pvalue_boundary`. The last allows for a variance's being tested at zero, where one random
        coefficient is added. `attrs["notes"]` holds the notes that print below it.

    Examples
    --------
    >>> import hlmgrowth as hg
    >>> data = hg.datasets.load("sleepstudy")
    >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
    >>> parallel = hg.hlm("Reaction ~ Days", data, groups="Subject", random="~ 1").fit()
    >>> hg.compare(parallel, res)["chi2"].round(1).tolist()
    [nan, 42.8]
    """
    fits, labels = _read_fits(results, names)
    _check_comparable(fits, labels)
    relations = []
    for first, second in pairwise(fits):
        require_same_observations(first, second)
        relations.append(relate(first, second))
    fits, notes = _on_one_footing(fits, relations)
    tests = [DevianceTest(), *map(_test, fits, fits[1:], relations)]
    notes += _remarks(tests, labels)
    columns = {
        "npar": [fit.n_parameters for fit in fits],
        "llf": [fit.llf for fit in fits],
        "aic": [akaike(fit) for fit in fits],
        "bic": [schwarz(fit) for fit in fits],
        "chi2": [test.chi2 for test in tests],
        "df": [test.df for test in tests],
        "pvalue": [test.pvalue for test in tests],
        "pvalue_boundary": [test.pvalue_boundary for test in tests],
    }
    table = Comparison(columns, labels)
    table.attrs = {"notes": notes, "reml": all(fit.reml for fit in fits)}
    return table


def _remarks(tests: Sequence[DevianceTest], labels: Sequence[Any]) -> Iterator[str]:
    """Say why neighbours have no test, and only once for a run of different curves."""
    for remark, run in groupby(range(1, len(tests)), lambda row: tests[row].remark):
        rows = list(run)
        if len(rows) > 1 and remark.startswith(_DIFFERENT_FORMS):
            names = and_list([str(label) for label in labels[rows[0] - 1 : rows[-1] + 1]])
            yield f"From one to the next, models {names} {remark}"
        elif remark:
            yield from (f"Models {labels[row - 1]} and {labels[row]} {remark}" for row in rows)


def deviance_test(first: Fitted, second: Fitted) -> DevianceTest:
    """Test two fits as `compare` does. Where that would refuse, the remark says why in words."""
    fits = [first, second]
    obstacle = _obstacle(fits)
    if obstacle:
        return DevianceTest(remark=f"have no test, because {obstacle}.")
    try:
        if not have_same_observations(first, second):
            return DevianceTest(remark="have no test, because their observations differ.")
        relation = relate(first, second)
        compared, _ = _on_one_footing(fits, [relation])
    except RowsRemovedError:
        return DevianceTest(remark="have no test, because it needs rows that were removed.")
    except NotOfferedError:
        return DevianceTest(remark="have no test, because it needs their rows in memory.")
    except DataError:
        return DevianceTest(remark="have no test, because a refit did not converge.")
    test = _test(compared[0], compared[1], relation)
    if test.remark:
        return test._replace(remark=test.remark.replace(_TRY_OTHER_START, ""))
    if [fit.reml for fit in compared] != [fit.reml for fit in fits]:
        return test._replace(refitted_by="maximum likelihood")
    if len({fit.comparable().integration for fit in fits} - {"exact"}) > 1:
        return test._replace(refitted_by="Laplace's method")
    return test


def have_same_observations(first: Fitted, second: Fitted) -> bool:
    """Tell whether two fits are of the same rows and outcome. That may need their rows."""
    try:
        require_same_observations(first, second)
    except RowsRemovedError:
        raise
    except DataError:
        return False
    return True


def _obstacle(fits: list[Fitted]) -> str | None:
    """Say why the likelihoods of these fits cannot be compared, whatever their rows."""
    if any(len(fit.copies()) > 1 for fit in fits):
        return "pooled fits have no likelihood"
    if not all(fit.kind.support.offers("compare") for fit in fits):
        return "likelihood ratios do not apply to them"
    if not all(fit.convergence.converged for fit in fits):
        return "one did not converge"
    if len({fit.comparable().measure for fit in fits}) > 1:
        return "their likelihoods are of different kinds of outcome"
    return None


def _read_fits(arguments: Sequence[Any], names: Any) -> tuple[list[Fitted], list[Any]]:
    """Return the fits and their labels, however the caller gave them."""
    given: Any = arguments
    if len(arguments) == 2 and isinstance(arguments[0], Iterable) and names is None:
        given, names = arguments  # as in compare([res0, res1], ["flat", "linear"])
    elif len(arguments) == 1:
        (given,) = arguments
    results, names = gather_fits(given, names)
    for res in results:
        if isinstance(res, RESULT_TYPES) and isinstance(res, HasFit):
            _require_likelihood(fit_of(res))
    if len(results) < 2 or not all(isinstance(res, Results) for res in results):
        raise SpecificationError(
            "compare takes two or more fitted results, as in compare(res0, res1)."
        )
    labels = list(range(len(results))) if names is None else names
    if len(labels) != len(results):
        raise SpecificationError(f"names must have a label for each of the {len(results)} models.")
    return [fit_of(res) for res in results], labels


def _require_likelihood(fit: Fitted) -> None:
    """Refuse a fit to which likelihood ratios do not apply, saying what to do instead."""
    fit.kind.support.require("compare")
    if len(fit.copies()) > 1:
        refuse_for_pooled("compare")


def _check_comparable(fits: list[Fitted], labels: list[Any]) -> None:
    """Refuse fits whose likelihoods cannot be compared."""
    for label, fit in zip(labels, fits, strict=True):
        if not fit.convergence.converged:
            raise DataError(
                f"Model {label} did not converge, so its likelihood is too low. Fit it again."
            )
    if len({fit.comparable().measure for fit in fits}) > 1:
        raise SpecificationError(
            "These likelihoods cannot be compared: some are probabilities and some densities, or "
            "they are censored at different limits, or cover different indicators. Compare "
            "families for the same kind of outcome, and give every model the same latent=."
        )


def _on_one_footing(
    fits: list[Fitted], relations: list[Relation]
) -> tuple[list[Fitted], list[str]]:
    """Refit as needed to make the likelihoods comparable, and say what was done."""
    n_reml = sum(fit.reml for fit in fits)
    if n_reml == len(fits) and all(relation.same_fixed_part for relation in relations):
        return fits, ["Likelihoods are REML."]
    if n_reml == len(fits):
        notes = ["Refitted by ML, because the fixed parts differ."]
    elif n_reml:
        notes = ["Refitted by ML, because not all were fitted by REML."]
    else:
        notes = ["Likelihoods are ML."]
    fits = [fit.refittable().by_ml() if fit.reml else fit for fit in fits]
    # Laplace's error can be larger than the difference between two models.
    if {"laplace", "quadrature"} <= {fit.comparable().integration for fit in fits}:
        notes.append("All are refitted by Laplace's method, because some were fitted by it.")
        fits = [fit.refittable().by_laplace() for fit in fits]
        if not all(fit.convergence.converged for fit in fits):
            raise DataError(
                "A model did not converge by Laplace's method. Fit all with the same n_quad=."
            )
    return fits, notes


def _test(first: Fitted, second: Fitted, relation: Relation) -> DevianceTest:
    """Test the smaller of two models against the larger, if it is a special case of that."""
    if second.n_parameters >= first.n_parameters:
        small = first
        large = second
        is_nested = relation.second_contains_first
    else:
        small = second
        large = first
        is_nested = relation.first_contains_second
    if not is_nested:
        verdict = "are not nested"
        if relation.by_name:
            verdict = "cannot be shown to be nested without their rows"
        elif relation.by_form:
            verdict = _DIFFERENT_FORMS
        return DevianceTest(remark=f"{verdict}, so there is no test: use AIC or BIC.")
    df = large.n_parameters - small.n_parameters
    if not df:
        return DevianceTest(remark="are the same model.")
    chi2 = 2 * (large.llf - small.llf)
    if chi2 < _CLEARLY_LOWER:
        return DevianceTest(
            remark=f"have no test: the larger stopped at a lower maximum.{_TRY_OTHER_START}"
        )
    if chi2 <= _ROUNDING:
        chi2 = 0.0
    tail = _chi2_tail(df, chi2)
    added = large.comparable().n_boundary_variances - small.comparable().n_boundary_variances
    at_boundary = (tail + _chi2_tail(df - 1, chi2)) / 2 if added == 1 else np.nan
    return DevianceTest(chi2, df, tail, at_boundary)


def _chi2_tail(df: int, chi2: float) -> float:
    """Return the chance of a value this large. With no df, all the mass is at zero."""
    if df == 0:
        return float(chi2 == 0)
    return float(special.chdtrc(df, chi2))
