"""How far the missing outcomes must depart from their imputations to change a conclusion."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from math import isfinite
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
import pandas as pd

from hlmgrowth.checks import check_count
from hlmgrowth.core.normal import NormalFit
from hlmgrowth.core.registry import results_of
from hlmgrowth.errors import SpecificationError
from hlmgrowth.inference.runner import draw_entropy
from hlmgrowth.report.noted_table import NotedTable, noted
from hlmgrowth.results.base import Results, fit_of
from hlmgrowth.results.hlm import HLMResults
from hlmgrowth.workflow.pooling import pool_fits

MAX_FITS = 100_000


def tipping_point(
    results: HLMResults,
    delta: Mapping[str, Mapping[Any, Sequence[float]]],
    *,
    reference: Any,
    at: Mapping[str, Any] | None = None,
    over: Mapping[str, Any] | None = None,
    m: int = 100,
    method: str = "mar",
    weights: str = "proportional",
    margin: float | None = None,
    alternative: str = "two-sided",
    alpha: float = 0.05,
    seed: Any = None,
    analysis: Callable[[pd.DataFrame], Results] | None = None,
) -> NotedTable:
    """Tabulate the pooled difference between arms as the dropouts' outcomes are shifted.

    For each delta, it imputes `m` copies of the data, fits the same model to each, and pools the
    difference. Every delta has the same random draws, so the rows differ by the deltas alone.

    Parameters
    ----------
    results : HLMResults
        A fit of `hg.mmrm`, to data with a row for each missed visit.
    delta : dict
        The column of arms, with the amounts to add in an arm after a subject's last observed
        visit, such as `{"arm": {"drug": [0, 1, 2]}}`. Several arms give every combination.
    reference : object
        The arm with which the others are compared, such as `"placebo"`.
    at : dict, optional
        Values at which to hold predictors, such as `{"visit": 48}`.
    over : dict, optional
        Values to average over equally, such as `{"visit": [24, 48]}`.
    m : int, default 100
        The number of imputations for each delta.
    method : {"mar", "jump-to-reference", "copy-reference"}
        How the outcomes are drawn before the delta is added, as in `impute`.
    weights : {"proportional", "equal"}, default "proportional"
        How the remaining predictors are averaged, as in `pairwise`.
    margin : float, optional
        The difference to test against, as for non-inferiority.
    alternative : {"two-sided", "less", "greater"}, default "two-sided"
        What the p-values are evidence for.
    alpha : float, default 0.05
        The p-value below which a difference is significant, and one less the confidence level.
    seed : int or Generator, optional
        Makes the draws repeatable. A whole number gives those of `impute` with that seed.
    analysis : callable, optional
        Takes a completed copy of the data and returns a fit, in place of the same model's.

    Returns
    -------
    NotedTable
        The columns of `pairwise` for each delta, without adjustment. `conclusion` is `"lower"`,
        `"higher"` or `"not significant"`, and `tipped` marks where it differs from that at the
        delta nearest to zero.

    Examples
    --------
    >>> import hlmgrowth as hg
    >>> data = hg.datasets.load("pbc")
    >>> formula = "log_bili ~ baseline + arm * C(month)"
    >>> res = hg.mmrm(formula, data, groups="patient", visit="month").fit()
    >>> delta = {"arm": {"placebo": [0, 2]}}
    >>> table = hg.tipping_point(res, delta, reference="placebo", at={"month": 48}, m=5, seed=1)
    >>> table["conclusion"].tolist()  # use m=100 or more for a paper
    ['not significant', 'lower']
    """
    if not isinstance(results, Results):
        raise SpecificationError("tipping_point takes one fit of hg.mmrm, and imputes from it.")
    fit_of(results).kind.support.require("delta=")
    column, amounts = _read_delta(delta)
    _check_size(amounts, m)
    if reference is None:
        raise SpecificationError(f"reference= must be the value of {column!r} to compare with.")
    if analysis is not None and not callable(analysis):
        raise SpecificationError("analysis must be a function from a DataFrame to a fit.")
    if not isinstance(seed, Integral):
        seed = draw_entropy(seed)
    reference_arm = None if method == "mar" else {column: reference}
    keywords: dict[str, Any] = {
        "over": over,
        "weights": weights,
        "margin": margin,
        "alternative": alternative,
    }
    tables = {}
    for shifts in product(*amounts.values()):
        by_arm = dict(zip(amounts, shifts, strict=True))
        copies = results.impute(m, method, reference_arm, {column: by_arm}, seed)
        pooled = pool_fits([_analyse(results, copy, analysis) for copy in copies])
        tables[shifts] = pooled.pairwise(column, at, "none", alpha, reference=reference, **keywords)

    nearest = min(tables, key=lambda shifts: np.abs(shifts).sum())
    table = _with_conclusions(tables, nearest, margin or 0.0, alpha)
    table.index = table.index.set_names(
        [f"delta, {arm}" for arm in amounts], level=list(range(len(amounts)))
    )
    start = ", ".join(f"{shift:g} in {arm}" for arm, shift in zip(amounts, nearest, strict=True))
    assumption = "as missing at random" if method == "mar" else f"by {method.replace('-', ' ')}"
    notes = [
        f"Missing outcomes are imputed {assumption}, from the same draws for every "
        "delta. A delta is added after a subject's last observed visit, on the model's scale.",
        f"A row has tipped if its conclusion at p < {alpha:g} is not that with a delta of {start}.",
        *tables[nearest].attrs["notes"],
    ]
    if margin:
        notes.insert(2, f"A conclusion of lower or higher compares the contrast with {margin:g}.")
    return noted(
        table, f"{tables[nearest].attrs['title']}, by delta", notes, fit_of(results).kind.wording
    )


def _read_delta(delta: Any) -> tuple[str, dict[Any, list[float]]]:
    """Return the column of arms, and the different amounts to try in each arm."""
    wrong = SpecificationError(
        f"delta={delta!r} must list finite numbers for values of one column, as in "
        "delta={'arm': {'drug': [0, 1, 2]}}."
    )
    if not isinstance(delta, Mapping) or len(delta) != 1:
        raise wrong
    [(column, by_arm)] = delta.items()
    if not isinstance(by_arm, Mapping) or not by_arm:
        raise wrong
    amounts = {}
    for arm, given in by_arm.items():
        listed = list(given) if pd.api.types.is_list_like(given) else [given]
        if not listed or not all(isinstance(x, Real) and isfinite(x) for x in listed):
            raise wrong
        amounts[arm] = list(dict.fromkeys(map(float, listed)))
    return column, amounts


def _check_size(amounts: Mapping[Any, list[float]], m: Any) -> None:
    n_fits = check_count("m", m, 2)
    for listed in amounts.values():
        n_fits *= len(listed)
    if n_fits > MAX_FITS:
        raise SpecificationError(
            f"This needs {n_fits:,} fits, and the limit is {MAX_FITS:,}. Give fewer deltas, or a "
            "smaller m."
        )


def _analyse(results: Results, copy: pd.DataFrame, analysis: Callable[..., Any] | None) -> Results:
    """Fit one completed copy of the data."""
    if analysis is None:
        return results_of(cast(NormalFit, fit_of(results)).refit_to(copy))
    fitted = analysis(copy)
    if not isinstance(fitted, Results):
        raise SpecificationError(
            f"analysis returned a {type(fitted).__name__}, and not a fit. End it with .fit()."
        )
    return fitted


def _with_conclusions(
    tables: Mapping[Any, pd.DataFrame], nearest: Any, null: float, alpha: float
) -> pd.DataFrame:
    """Stack each delta's contrasts, and mark those that conclude otherwise than at `nearest`."""
    conclusions = {}
    for shifts, table in tables.items():
        direction = np.where(table["estimate"] < null, "lower", "higher")
        conclusion = np.where(table["pvalue"] < alpha, direction, "not significant")
        conclusions[shifts] = np.where(table["pvalue"].isna(), "no test", conclusion)
    marked = {
        shifts: tables[shifts].assign(conclusion=words, tipped=words != conclusions[nearest])
        for shifts, words in conclusions.items()
    }
    return pd.concat(marked)
