"""Lay out the summary of a fitted linear model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hlmgrowth.report.document import (
    Block,
    Document,
    Facts,
    Notes,
    Row,
    Symbol,
    Table,
    Text,
    bound,
    decimals,
    estimate,
    pvalue,
)
from hlmgrowth.report.equations import Coefficient, level_equations, numbered, pi
from hlmgrowth.report.summary import Summary

METHOD_NAMES = {"fisher": "Fisher scoring", "em": "EM"}


@dataclass(frozen=True, eq=False)
class FitValues:
    outcome: str
    groups: str
    coefficients: Sequence[Coefficient]
    sizes: pd.Series  # the rows of each group
    dropped_rows: int
    dropped_groups: int
    missing: Mapping[str, int]
    reml: bool
    method: str
    n_iter: int
    shortfall: str | None  # why the fit did not converge
    criteria: Mapping[str, float]  # the log-likelihood and what follows from it
    inference: str
    alpha: float
    fixed: pd.DataFrame  # estimate, se, df, statistic, pvalue, lower, upper
    variances: pd.DataFrame  # variance, sd, chi2, df, pvalue, n_groups, reliability
    correlations: pd.DataFrame
    sigma2: float
    rank: int  # of T
    zero_sigma2: bool


def summarize(values: FitValues, title: str | None = None) -> Summary:
    blocks: list[Block] = [_facts(values)]
    if values.shortfall:
        blocks.append(Notes([f"NOT CONVERGED. {values.shortfall}"]))
    blocks += level_equations(values.outcome, values.groups, values.coefficients)
    if len(values.fixed):
        blocks.append(_fixed_effects(values))
    blocks.append(_variance_components(values))
    if len(values.correlations) > 1:
        blocks.append(_correlations(values.correlations))
    if notes := [*_boundary_notes(values), *_sample_notes(values)]:
        blocks.append(Notes(notes))
    document = Document(title or f"Hierarchical linear model of {values.outcome}", blocks)
    return Summary(document, [values.fixed, values.variances, values.correlations])


def _facts(values: FitValues) -> Facts:
    sizes = values.sizes
    spread = f"{sizes.min()} to {sizes.max()}, mean {sizes.mean():.1f}"
    state = "no" if values.shortfall else "yes"
    if not values.shortfall and (values.rank < len(values.variances) or values.zero_sigma2):
        state = "yes, singular"
    left = [
        ("Observations", str(sizes.sum())),
        (f"Groups ({values.groups})", str(len(sizes))),
        ("Rows per group", spread if sizes.min() < sizes.max() else str(sizes.min())),
        ("Rows dropped", str(values.dropped_rows)),
        ("Groups dropped", str(values.dropped_groups)),
        ("Iterations", str(values.n_iter)),
    ]
    right = [
        ("Method", f"{'REML' if values.reml else 'ML'}, {METHOD_NAMES[values.method]}"),
        ("Converged", state),
        *((name, decimals(value, 4)) for name, value in values.criteria.items()),
    ]
    return Facts(left, right)


def _fixed_effects(values: FitValues) -> Table:
    table, rows = values.fixed, []
    normal = bool(np.isinf(table["df"]).all())
    by_name = dict(zip(table.index, table.itertuples(index=False), strict=True))
    for k, coefficient in numbered(values.coefficients):
        if coefficient.effects:
            rows.append(Row([f"For {coefficient.name}, ", pi(k)]))
        for name in coefficient.effects:
            x = by_name[name]
            cells = [estimate(x.estimate), estimate(x.se), *[decimals(x.df, 1)] * (not normal)]
            cells += [decimals(x.statistic, 3), pvalue(x.pvalue)]
            cells += [bound(x.lower, x.se), bound(x.upper, x.se)]
            rows.append(Row(name, cells, indented=True))
    level = f"{100 * (1 - values.alpha):g}%"
    test = ["z"] if normal else ["df", "t"]
    header = ["Estimate", "SE", *test, "p", f"{level} lower", f"{level} upper"]
    return Table(f"Fixed effects: {values.inference}", header, rows)


def _variance_components(values: FitValues) -> Table:
    numbers = {coefficient.name: k for k, coefficient in numbered(values.coefficients)}
    rows = []
    for x in values.variances.itertuples():
        test = [decimals(x.chi2, 3), str(x.df), pvalue(x.pvalue), decimals(x.reliability, 3)]
        label: Text = [f"{x.Index}, ", Symbol("u", str(numbers[x.Index]))]
        rows.append(Row(label, [estimate(x.variance), estimate(x.sd), *test]))
    residual = [estimate(values.sigma2), estimate(values.sigma2**0.5)]
    rows.append(Row(["Residual, ", Symbol("e")], residual))
    header: list[Text] = ["Variance", "SD"]
    if len(values.variances):
        header += [[Symbol("chi", squared=True)], "df", "p", "Reliability"]
    return Table("Variance components", header, rows)


def _correlations(matrix: pd.DataFrame) -> Table:
    """The lower triangle. Long names are given numbers to head their columns."""
    names, numbers = list(matrix.index), matrix.to_numpy()
    labels = header = names
    if max(map(len, names[:-1])) > 24:
        header = [f"({k + 1})" for k in range(len(names))]
        labels = [f"{number} {name}" for number, name in zip(header, names, strict=True)]
    first = int(labels is names)
    rows = [
        Row(labels[k], [decimals(x, 3) for x in numbers[k, :k]] or [""])
        for k in range(first, len(names))
    ]
    return Table("Correlations of the random coefficients", header[:-1], rows)


def _boundary_notes(values: FitValues) -> Iterator[str]:
    names, q = values.variances.index, len(values.variances)
    if values.rank < q:
        zero = list(names[values.variances["variance"] == 0])
        perfect = np.argwhere(np.triu(np.abs(values.correlations.to_numpy()) > 1 - 1e-9, 1))
        if zero:
            what = f"the variance of {' and of '.join(zero)} is estimated as zero"
        elif len(perfect):
            i, j = perfect[0]
            sign = values.correlations.iloc[i, j]
            what = f"the correlation of {names[i]} with {names[j]} is estimated as {sign:+.0f}"
        else:
            what = f"the {q} random coefficients vary in only {values.rank} dimensions"
        yield (
            f"Singular fit: {what}. The groups differ no more in some respect than level-1 error "
            "alone would make them, which is common with few groups or few visits. The fixed "
            "effects can be used. Do not read the boundary value as a finding about the "
            "population; consider fewer coefficients in random=."
        )
    if values.zero_sigma2:
        yield (
            "Singular fit: the level-1 variance is estimated as zero, because each group's own "
            "curve can pass through all its rows. Reliabilities and chi-square tests mean little "
            "here; consider fewer coefficients in random=."
        )


def _sample_notes(values: FitValues) -> Iterator[str]:
    if values.dropped_rows:
        counts = ", ".join(f"{name} in {count}" for name, count in values.missing.items())
        groups = f", and with them {_count(values.dropped_groups, 'group')}"
        yield (
            f"Dropped for missing values: {_count(values.dropped_rows, 'row')}"
            f"{groups * bool(values.dropped_groups)} (missing {counts})."
        )
    if len(values.variances) and (used := values.variances["n_groups"].iloc[0]) < len(values.sizes):
        yield (
            f"Chi-square tests and reliabilities use the {used} of {len(values.sizes)} groups "
            "with enough distinct rows for a regression of their own. Everything else uses all."
        )
    if values.reml:
        yield "REML likelihoods, AIC and BIC compare only models with the same fixed effects."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
