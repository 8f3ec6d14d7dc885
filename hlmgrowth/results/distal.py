"""A later (distal) outcome, compared across the classes of a growth mixture."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.checks import check_alpha, flag
from hlmgrowth.core.kind import subject_of
from hlmgrowth.core.mixture import ClassesFit
from hlmgrowth.data.matching import places_in
from hlmgrowth.data.variables import Variable, read_variable
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.errors import DataError, DataWarning, SpecificationError, warn
from hlmgrowth.estimands import distal
from hlmgrowth.estimands.classification import entropy
from hlmgrowth.inference import wald
from hlmgrowth.report.distal import distal_document
from hlmgrowth.report.summary import Summary

_LOW_ENTROPY = 0.6
_FEW_SUBJECTS = 10  # with the outcome, in a class
_MOST_CATEGORIES = 20
_ROUNDING = 1e-6  # of a proportion
_DIFFERENCE_COLUMNS = ["estimate", "se", "statistic", "pvalue", "pvalue_holm", "lower", "upper"]
_BY_SUBJECT = "Index it by subject, as in data.groupby({0!r})[column].first()."


class DistalOutcome(Summary):
    """A later outcome by class, as `distal_outcome` returns it. It has a `Summary`'s methods.

    Attributes
    ----------
    means : DataFrame
        Each class's mean or proportion, with `estimate`, `se`, `lower` and `upper`. With more than
        two categories, it has a row for each `category` and class.
    differences : DataFrame
        The same for each pair of classes, with `statistic` (Z), `pvalue` and `pvalue_holm`, which
        is adjusted for all the table's rows.
    statistic, df, pvalue : float
        The Wald chi-square test that the classes are alike.
    nobs, n_missing : int
        The fitted subjects who have the outcome, and those who lack it.
    """

    means: pd.DataFrame
    differences: pd.DataFrame
    statistic: float
    df: int
    pvalue: float
    nobs: int
    n_missing: int


def compare_classes(
    fit: ClassesFit, outcome: Any, categorical: Any, alpha: float, labels: Mapping[str, str]
) -> DistalOutcome:
    """Read a later outcome, estimate its means by class, and lay them out."""
    alpha = check_alpha(alpha)
    if len(fit.posterior) == 1:
        raise SpecificationError("One class has nothing to be compared with. Fit two or more.")
    variable = _read_outcome(fit, outcome)
    values, categories = _columns(variable, flag("categorical", categorical, False))
    assigned = distal.assign(fit.prior, fit.posterior)
    slopes = fit.posterior_slopes()
    estimates = distal.corrected_means(values, variable.present, assigned, fit.posterior, slopes)
    means, differences = _tables(estimates, categories, alpha)
    test = distal.equality_test(estimates, max(len(categories) - 1, 1))
    cautions = _cautions(fit, estimates, bool(categories), test[0])
    for caution in cautions:
        warn(caution, DataWarning)

    wording = fit.kind.wording.with_labels(labels)
    subject = subject_of(fit).name
    n_missing = len(variable) - len(values)
    sample = f"It uses {wording.counted(len(values), subject)}"
    sample += f", and leaves out {n_missing:,} without the outcome." if n_missing else "."
    if len(fit.membership_names) > 1:
        sample += " The classes are compared as they are, unadjusted for what predicts membership."
    name = wording.column(variable.name)
    document = distal_document(name, categories, means, differences, test, alpha, sample, cautions)
    result = DistalOutcome(document, [means, differences])
    result.means, result.differences = means, differences
    result.statistic, result.df, result.pvalue = test
    result.nobs, result.n_missing = len(values), n_missing
    return result


def _read_outcome(fit: ClassesFit, outcome: Any) -> Variable:
    """Return a value for each fitted subject, from a column's name or a Series."""
    if isinstance(outcome, str):
        return fit.subject_values(outcome)
    subject = subject_of(fit)
    cure = _BY_SUBJECT.format(subject.name)
    if not isinstance(outcome, pd.Series):
        raise SpecificationError(
            f"The outcome must be a column's name or a Series, and not a {type(outcome).__name__}."
        )
    index = outcome.index
    if index.has_duplicates:
        raise DataError(f"The outcome has several values for one label of its index. {cure}")
    places = places_in(index, subject.ids)
    if (places < 0).all():
        raise DataError(f"The outcome's index has none of the subjects. {cure}")
    # Row numbers can pass for the subjects' ids, and would give each subject another's outcome.
    is_numbered = index.name is None and pd.api.types.is_integer_dtype(index)
    if is_numbered and len(index) > (places >= 0).sum():
        raise DataError(f"The outcome's index has no name, and seems to number rows. {cure}")
    if is_numbered:
        warn(
            f"The outcome's index has no name, and is taken for {subject.name}. If it numbers the "
            f"rows, the result is wrong. {cure}",
            DataWarning,
        )
    name = "outcome" if outcome.name is None else str(outcome.name)
    return read_variable(name, outcome).gather(places)


def _columns(variable: Variable, as_categories: bool) -> tuple[Floats, list[Any]]:
    """Return the columns (n, L) to be averaged, and any categories. Two have one column."""
    name = variable.name
    if variable.kind == "date":
        raise DataError(f"{name!r} holds dates. Make it a number, such as the days since entry.")
    known = variable.take(variable.present)
    codes, levels = known.encode()
    if len(levels) < 2:
        raise DataError(f"{name!r} has fewer than two values in these subjects. Check the column.")
    if variable.kind == "number" and not as_categories and levels.tolist() != [0, 1]:
        if not np.isfinite(known.values).all():
            raise DataError(f"{name!r} has infinite values. Mend them, or make them missing.")
        return known.values.astype(float)[:, None], []
    if len(levels) > _MOST_CATEGORIES:
        raise DataError(
            f"{name!r} has {len(levels)} categories, and at most {_MOST_CATEGORIES} are compared. "
            "Merge some, or make it a number."
        )
    indicators = np.eye(len(levels))[codes]
    return indicators[:, 1:] if len(levels) == 2 else indicators, levels.tolist()


def _tables(
    estimates: distal.ClassMeans, categories: list[Any], alpha: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Tabulate the means, and the differences of each pair."""
    picks = np.eye(len(estimates.means))
    pairs = list(combinations(range(len(picks)), 2))

    def table(contrasts: Floats, index: pd.Index) -> pd.DataFrame:
        estimate = (contrasts @ estimates.means).T.ravel()
        variances = einsum("rk,kljl,rj->lr", contrasts, estimates.covariance, contrasts)
        se = np.sqrt(np.maximum(variances.ravel(), 0))
        reach = wald.critical(alpha, np.full(len(se), np.inf)) * se
        if len(categories) > 2:
            index = pd.MultiIndex.from_product([categories, index], names=["category", index.name])
        ends = {"lower": estimate - reach, "upper": estimate + reach}
        return pd.DataFrame({"estimate": estimate, "se": se, **ends}, index)

    means = table(picks, pd.RangeIndex(1, len(picks) + 1, name="class"))
    names = pd.Index([f"{j + 1} - {k + 1}" for j, k in pairs], name="class")
    differences = table(np.array([picks[j] - picks[k] for j, k in pairs]), names)
    differences["statistic"] = differences["estimate"] / differences["se"].replace(0, np.nan)
    df = np.full(len(differences), np.inf)
    pvalues = wald.two_sided(differences["statistic"].to_numpy(), df)
    holm = wald.adjusted(pvalues, df, len(picks), "holm")
    differences = differences.assign(pvalue=pvalues, pvalue_holm=holm)
    return means, differences[_DIFFERENCE_COLUMNS]


def _cautions(
    fit: ClassesFit, estimates: distal.ClassMeans, are_shares: bool, statistic: float
) -> list[str]:
    cautions = []
    if fit.flags or not fit.convergence.converged:
        cautions.append(
            "The mixture has a flagged class or has not converged, so this is no finding."
        )
    if entropy(fit.posterior) < _LOW_ENTROPY:
        cautions.append(
            f"The entropy is only {entropy(fit.posterior):.2f}. Under {_LOW_ENTROPY} the "
            "correction is unstable, and its intervals can be too short."
        )
    if estimates.counts.min() < _FEW_SUBJECTS:
        cautions.append(
            f"Class {estimates.counts.argmin() + 1} has only {estimates.counts.min()} subjects "
            "with the outcome, too few for these large-sample tests and intervals."
        )
    if are_shares and (np.abs(estimates.means - 0.5) > 0.5 + _ROUNDING).any():
        cautions.append(
            "A corrected proportion is outside 0 to 1, as can happen when a category is rare in a "
            "class. Read it as near that bound, or merge categories."
        )
    if np.isnan(statistic):
        cautions.append("There is no overall test, as the outcome hardly varies within classes.")
    return cautions
