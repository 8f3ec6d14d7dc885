"""statsmodels' tests of linear hypotheses, with each contrast's own degrees of freedom."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from hlmgrowth.checks import listing, suggest
from hlmgrowth.core.effects import Inference
from hlmgrowth.core.kind import Fitted
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.errors import SpecificationError
from hlmgrowth.inference import wald
from hlmgrowth.inference.constraints import read_constraints, read_covariance


def coefficient_errors(inference: Inference) -> Floats:
    """Return the standard error of each fixed effect, or NaN for one that has no test."""
    untested = inference.untestable(np.eye(len(inference.params)))
    return np.where(untested, np.nan, np.linalg.norm(inference.root, axis=1))


def _chosen_root(fit: Fitted, cov_p: Any) -> Floats:
    """Return a root of the caller's covariance if there is one, and else of the fit's."""
    if cov_p is None:
        return fit.inference.root
    return read_covariance(cov_p, list(fit.fixed.names))


def covariance(fit: Fitted, r_matrix: Any, column: Any, scale: Any, cov_p: Any, other: Any) -> Any:
    """Return what statsmodels' `cov_params` does for these arguments."""
    if column is not None and (r_matrix is not None or other is not None):
        raise SpecificationError("Give column= or r_matrix=, not both.")
    if other is not None and r_matrix is None:
        raise SpecificationError("other= needs r_matrix= too.")
    names = list(fit.fixed.names)
    root = _chosen_root(fit, cov_p)
    if scale is not None:
        if not (isinstance(scale, Real) and float(scale) > 0):
            raise SpecificationError(f"scale={scale!r} must be a positive number.")
        root = root * np.sqrt(float(scale) / fit.scale)
    if r_matrix is not None:
        left = read_constraints(r_matrix, names)[0] @ root
        right = left if other is None else read_constraints(other, names)[0] @ root
        return left @ right.T
    table = pd.DataFrame(root @ root.T, names, names)
    if column is None:
        return table
    chooser = table.loc if np.asarray(column).dtype.kind in "OU" else table.iloc
    try:
        return chooser[column, column]
    except (LookupError, TypeError, ValueError):
        raise SpecificationError(
            f"column={column!r} must give names or positions among {listing(names)}."
        ) from None


def test_each(fit: Fitted, hypotheses: Any, cov_p: Any, use_t: bool | None) -> ContrastResults:
    """Test each linear hypothesis on its own."""
    inference = fit.inference
    contrasts, values = read_constraints(hypotheses, list(fit.fixed.names))
    effect = contrasts @ inference.params
    sd = np.linalg.norm(contrasts @ _chosen_root(fit, cov_p), axis=1)
    if cov_p is None:
        sd = np.where(inference.untestable(contrasts), np.nan, sd)
    if not sd.all():
        raise SpecificationError("A hypothesis is a row of zeros, which tests nothing. Remove it.")
    if use_t and inference.normal:
        raise SpecificationError("use_t=True needs degrees of freedom. Fit without ddf='normal'.")
    if use_t is None:
        use_t = not inference.normal
    statistic = (effect - values) / sd
    if not use_t:
        return ContrastResults(
            effect=effect, statistic=statistic, sd=sd, distribution="norm", df_denom=np.inf
        )
    df = inference.df(contrasts)
    return ContrastResults(effect=effect, t=statistic, sd=sd, df_denom=df if len(df) > 1 else df[0])


def test_jointly(
    fit: Fitted, hypotheses: Any, cov_p: Any, use_f: bool | None, scalar: bool | None
) -> ContrastResults:
    """Test linear hypotheses together, by F or by chi-square."""
    contrasts, values = read_constraints(hypotheses, list(fit.fixed.names))
    root = None if cov_p is None else _chosen_root(fit, cov_p)
    test = wald.wald_test(fit.inference, contrasts, values, root)
    if use_f is None:
        use_f = not fit.inference.normal
    statistic: Any = float(test.fvalue if use_f else test.chi2)
    if scalar is False:
        statistic = np.array([[statistic]])
    if not use_f:
        return ContrastResults(
            statistic=statistic, distribution="chi2", df_denom=test.df_num, dist_args=(test.df_num,)
        )
    result = ContrastResults(F=statistic, df_num=test.df_num, df_denom=test.df_denom)
    result.pvalue = np.float64(test.pvalue)  # SciPy's F has no infinite df
    return result


def test_terms(
    fit: Fitted,
    skip_single: bool,
    extra_constraints: Sequence[tuple[str, Any]] | None,
    combine_terms: Sequence[str] | None,
    other_parts: Sequence[Fitted] = (),
) -> WaldTestResults:
    """Test each term's columns together, as they are coded, and then the terms of `other_parts`."""
    tests: list[tuple[str, Fitted, Any]] = []
    for part in (fit, *other_parts):
        picks = np.eye(len(part.fixed.names))
        for name, places in part.fixed.terms.items():
            if len(places) > 1 or not skip_single:
                tests.append((name, part, picks[places]))
    terms = fit.fixed.terms
    unit = np.eye(len(fit.fixed.names))
    for text in combine_terms or ():
        combined = [place for name, places in terms.items() if text in name for place in places]
        if not combined:
            raise SpecificationError(f"No term contains {text!r}. {suggest(text, terms)}")
        tests.append((text, fit, unit[combined]))
    tests += [(name, fit, hypotheses) for name, hypotheses in extra_constraints or ()]
    results = [test_jointly(part, hypotheses, None, None, True) for _, part, hypotheses in tests]
    columns = {
        "statistic": [result.statistic for result in results],
        "pvalue": [float(result.pvalue) for result in results],
    }
    if fit.inference.normal:
        distribution = "chi2"
        columns["df_constraint"] = [result.df_denom for result in results]
    else:
        distribution = "F"
        columns["df_constraint"] = [result.df_num for result in results]
        columns["df_denom"] = [result.df_denom for result in results]
    table = pd.DataFrame(columns, [name for name, *_ in tests])
    return WaldTestResults(None, distribution, None, table=table)


def contrast_table(
    estimate: Floats, se: Floats, df: Floats, alpha: float, index: pd.Index
) -> pd.DataFrame:
    """Tabulate estimates with their standard errors, df, tests and intervals."""
    se = wald.reportable(se, df)
    reach = wald.critical(alpha, df) * se
    with np.errstate(invalid="ignore", divide="ignore"):  # a contrast may be zero by construction
        statistic = estimate / se
    columns = {
        "estimate": estimate,
        "se": se,
        "df": df,
        "statistic": statistic,
        "pvalue": wald.two_sided(statistic, df),
        "lower": estimate - reach,
        "upper": estimate + reach,
    }
    return pd.DataFrame(columns, index)


def coefficient_table(fit: Fitted, alpha: float) -> pd.DataFrame:
    """Tabulate the fixed effects as `contrast_table` does."""
    inference = fit.inference
    errors = coefficient_errors(inference)
    names = pd.Index(fit.fixed.names)
    return contrast_table(inference.params, errors, inference.coefficient_df, alpha, names)


def ratio_table(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Turn a table of coefficients into one of their exponentials, which are called `name`."""
    with np.errstate(over="ignore"):
        ratios = np.exp(table[["estimate", "lower", "upper"]])
    ratios = ratios.rename(columns={"estimate": "ratio"}).assign(pvalue=table.pvalue)
    return ratios.rename_axis(columns=name)


def coefficient_ratios(fit: Fitted, alpha: float) -> pd.DataFrame:
    """Tabulate the exponentials of the fixed effects, for a link under which they are ratios."""
    ratios = fit.describe().ratios
    assert ratios is not None
    return ratio_table(coefficient_table(fit, alpha), ratios.name)


def linear_contrasts(
    inference: Inference, contrasts: Floats, alpha: float, index: pd.Index
) -> pd.DataFrame:
    """Tabulate contrasts (k, P) of the fixed effects, without the test statistic."""
    table = contrast_table(
        contrasts @ inference.params, inference.se(contrasts), inference.df(contrasts), alpha, index
    )
    return table.drop(columns="statistic")
