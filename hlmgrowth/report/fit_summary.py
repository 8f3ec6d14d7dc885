"""Lay out the summary of a fitted model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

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
from hlmgrowth.report.equations import (
    Coefficient,
    LeftSide,
    level_equations,
    numbered,
    pi,
    random_effect,
)
from hlmgrowth.report.summary import Summary

METHOD_NAMES = {"fisher": "Fisher scoring", "em": "EM", "newton": "Newton's method"}


class BlockValues(NamedTuple):
    """One T."""

    level: int
    label: str  # empty for the subjects' only T
    n_groups: int
    variances: pd.DataFrame  # variance, sd, chi2, df, pvalue, n_groups, reliability
    correlations: pd.DataFrame | None  # None if it is diagonal
    rank: int

    @property
    def where(self) -> str:
        return f" ({self.label})" * bool(self.label)


class ErrorValues(NamedTuple):
    sigma2: float | None  # None if the family has none
    meaning: str  # of sigma2, if it is not every row's variance
    structure: str
    parameters: pd.DataFrame  # estimate, se
    at_boundary: Sequence[str]
    zero: bool


class FamilyValues(NamedTuple):
    name: str  # with its link
    integration: str  # in a few words
    method: str  # the same within a sentence
    ratios: pd.DataFrame | None  # ratio, lower, upper; the name of its columns says of what
    title: str  # of its own parameters
    doubt: str | None  # about the quadrature
    notes: Sequence[str]


@dataclass(frozen=True, eq=False)
class FitValues:
    outcome: str
    left_side: LeftSide
    family: FamilyValues | None
    prefixes: Sequence[str]  # of the names of each linear predictor's coefficients
    groups: Sequence[str]
    coefficients: Sequence[Coefficient]
    sizes: Sequence[pd.Series]  # the rows of each subject, then the subjects of each school
    dropped_rows: int
    dropped_groups: int
    missing: Mapping[str, int]
    repeated_ids: int
    reml: bool
    method: str
    n_iter: int
    shortfall: str | None  # why the fit did not converge
    singular: bool
    criteria: Mapping[str, float]  # the log-likelihood and what follows from it
    survey: str | None  # the design, in words
    inference: str
    alpha: float
    fixed: pd.DataFrame  # estimate, se, df, statistic, pvalue, lower, upper
    blocks: Sequence[BlockValues]
    errors: ErrorValues
    shares: pd.Series | None  # of each coefficient's variance, at level 3

    @property
    def warnings(self) -> list[str]:
        doubt = self.family and self.family.doubt
        return [
            *[f"NOT CONVERGED. {self.shortfall}"] * bool(self.shortfall),
            *filter(None, [doubt]),
        ]

    @property
    def tested(self) -> bool:
        """Whether the variances have chi-square tests."""
        return not (self.survey or self.family)


def summarize(values: FitValues, title: str, labels: Mapping[str, str]) -> Summary:
    blocks: list[Block] = [_facts(values), *[Notes(values.warnings)] * bool(values.warnings)]
    blocks += level_equations(values.left_side, values.groups, values.coefficients)
    if len(values.fixed):
        blocks.append(_fixed_effects(values, labels))
    if values.family and (ratios := values.family.ratios) is not None and len(ratios):
        level = f"{100 * (1 - values.alpha):g}%"
        rows = [Row(labels[name], list(map(estimate, x))) for name, *x in ratios.itertuples()]
        blocks.append(
            Table(
                f"{ratios.columns.name.capitalize()}s",
                ["Ratio", f"{level} lower", f"{level} upper"],
                rows,
            )
        )
    if (variances := _variance_components(values)).rows:
        blocks.append(variances)
    correlated = [(x, x.correlations) for x in values.blocks if x.correlations is not None]
    blocks += [_correlations(matrix, x.where) for x, matrix in correlated if len(matrix) > 1]
    if len(parameters := values.errors.parameters):
        rows = [
            Row(x.Index, [estimate(x.estimate), estimate(x.se)]) for x in parameters.itertuples()
        ]
        blocks.append(
            Table(
                values.family.title if values.family else "Level-1 errors", ["Estimate", "SE"], rows
            )
        )
    if notes := [*boundary_notes(values), *_model_notes(values), *_sample_notes(values)]:
        blocks.append(Notes(notes))
    document = Document(title, blocks)
    tables = [
        values.fixed,
        *(x.variances for x in values.blocks),
        *(matrix for _, matrix in correlated),
    ]
    return Summary(document, tables + [parameters] * bool(len(parameters)))


def _range(sizes: pd.Series) -> str:
    spread = f"{sizes.min()} to {sizes.max()}, mean {sizes.mean():.1f}"
    return spread if sizes.min() < sizes.max() else str(sizes.min())


def _facts(values: FitValues) -> Facts:
    left = [
        ("Observations", str(values.sizes[0].sum())),
        *(
            (f"Groups ({name})", str(len(x)))
            for name, x in zip(values.groups, values.sizes, strict=True)
        ),
        ("Rows per group", _range(values.sizes[0])),
        ("Rows dropped", str(values.dropped_rows)),
        ("Groups dropped", str(values.dropped_groups)),
        ("Iterations", str(values.n_iter)),
    ]
    right = [
        (
            "Method",
            f"{'REML' if values.reml else 'pseudo-ML' if values.survey else 'ML'}, "
            f"{values.family.integration if values.family else METHOD_NAMES[values.method]}",
        ),
        ("Converged", "no" if values.shortfall else "yes" + ", singular" * values.singular),
        *((name, decimals(value, 4)) for name, value in values.criteria.items()),
    ]
    return Facts(left, right)


def estimates_table(title: str, table: pd.DataFrame, alpha: float) -> Table:
    """From the columns estimate, se, df, statistic, pvalue, lower and upper."""
    normal, rows = bool(np.isinf(table["df"]).all()), []
    for x in table.itertuples():
        cells = [estimate(x.estimate), estimate(x.se), *[decimals(x.df, 1)] * (not normal)]
        cells += [
            decimals(x.statistic, 3),
            pvalue(x.pvalue),
            bound(x.lower, x.se),
            bound(x.upper, x.se),
        ]
        rows.append(Row(str(x.Index), cells))
    level, test = f"{100 * (1 - alpha):g}%", ["z"] if normal else ["df", "t"]
    return Table(title, ["Estimate", "SE", *test, "p", f"{level} lower", f"{level} upper"], rows)


def _fixed_effects(values: FitValues, labels: Mapping[str, str]) -> Table:
    table, rows = (
        estimates_table(f"Fixed effects: {values.inference}", values.fixed, values.alpha),
        [],
    )
    cells = {name: row.cells for name, row in zip(values.fixed.index, table.rows, strict=True)}
    if "deff" in values.fixed:  # a design's df are one number, in the title
        table = table._replace(header=[*table.header[:2], "Deff", *table.header[3:]])
        deffs = zip(cells.items(), values.fixed["deff"], strict=True)
        cells = {name: [*x[:2], decimals(deff, 2), *x[3:]] for (name, x), deff in deffs}
    for prefix, (k, coefficient) in product(values.prefixes, numbered(values.coefficients)):
        if names := [prefix + name for name in coefficient.effects]:
            rows.append(Row([f"For {prefix}{coefficient.name}, ", pi(k)]))
        rows += (Row(labels[name], cells[name], indented=True) for name in names)
    return table._replace(rows=rows)


def _variance_components(values: FitValues) -> Table:
    numbers = {
        prefix + x.name: k for k, x in numbered(values.coefficients) for prefix in values.prefixes
    }
    several, rows = len(values.blocks) > 1, []
    for block in values.blocks:
        if several and len(block.variances):
            rows.append(
                Row(
                    f"Between values of {values.groups[block.level]}"
                    + block.where * (not block.level)
                )
            )
        for x in block.variances.itertuples():
            test = (
                [estimate(x.se)]
                if not values.tested
                else [decimals(x.chi2, 3), str(x.df), pvalue(x.pvalue)]
            )
            test.append(decimals(x.reliability, 3))
            label: Text = [
                f"{x.Index}, ",
                random_effect(numbers[x.Index], block.level, len(values.groups)),
            ]
            rows.append(Row(label, [estimate(x.variance), estimate(x.sd), *test], several))
    header: list[Text] = ["Variance", "SD"]
    tests: list[Text] = (
        ["SE of variance"] if not values.tested else [[Symbol("chi", squared=True)], "df", "p"]
    )
    header += [*tests, "Reliability"] if rows else []
    if (sigma2 := values.errors.sigma2) is not None:
        rows.append(Row(["Residual, ", Symbol("e")], [estimate(sigma2), estimate(sigma2**0.5)]))
    return Table("Variance components", header, rows)


def _correlations(matrix: pd.DataFrame, where: str) -> Table:
    """The lower triangle. Long names are given numbers to head their columns."""
    names, numbers = list(matrix.index), matrix.to_numpy()
    labels = header = names
    if max(map(len, names[:-1])) > 24:
        header = [f"({k + 1})" for k in range(len(names))]
        labels = [f"{number} {name}" for number, name in zip(header, names, strict=True)]
    rows = [
        Row(labels[k], [decimals(x, 3) for x in numbers[k, :k]] or [""])
        for k in range(labels is names, len(names))
    ]
    return Table(f"Correlations of the random coefficients{where}", header[:-1], rows)


def _boundary(block: BlockValues) -> str:
    names = block.variances.index
    if zero := list(names[block.variances["variance"] == 0]):
        return f"the variance of {' and of '.join(zero)}{block.where} is estimated as zero"
    assert block.correlations is not None
    matrix = block.correlations.to_numpy()
    for i, j in np.argwhere(np.triu(np.abs(matrix) > 1 - 1e-9, 1)):
        pair = f"{names[i]} with {names[j]}{block.where}"
        return f"the correlation of {pair} is estimated as {matrix[i, j]:+.0f}"
    return f"the {len(names)} random coefficients{block.where} vary in only {block.rank} dimensions"


def boundary_notes(values: FitValues) -> Iterator[str]:
    if found := [_boundary(block) for block in values.blocks if block.rank < len(block.variances)]:
        yield (
            f"Singular fit: {'; '.join(found)}. The groups differ no more in some respect than "
            "error alone would make them, which is common with few groups or few visits. The fixed "
            "effects can be used. Do not read the boundary value as a finding about the "
            "population; consider fewer coefficients in random=."
        )
    if names := values.errors.at_boundary:
        yield (
            f"Singular fit: {', '.join(names[:5])}{' and others' * (len(names) > 5)} has run to "
            "the end of its range. The fixed effects can be used; consider "
            + ("family='poisson'." if values.family else "a simpler level-1 structure.")
        )
    if values.errors.zero:
        yield (
            "Singular fit: the level-1 variance is estimated as zero, because each group's own "
            "curve can pass through all its rows. Reliabilities and chi-square tests mean little "
            "here; consider fewer coefficients in random=."
        )


def _model_notes(values: FitValues) -> Iterator[str]:
    yield from values.family.notes if values.family else ()
    if (errors := values.errors).structure:
        yield (
            f"Level-1 errors: {errors.structure}."
            + f" Residual variance: {errors.meaning}." * bool(errors.meaning)
        )
    if diagonal := {
        values.groups[x.level]: 1
        for x in values.blocks
        if x.correlations is None and len(x.variances) > 1
    }:
        yield f"The random coefficients of {' and of '.join(diagonal)} are held uncorrelated."
    if (
        values.shares is not None
        and values.shares.index.nlevels == 1
        and values.shares.notna().any()
    ):
        shares = ", ".join(f"{name} {share:.1%}" for name, share in values.shares.dropna().items())
        yield f"Share of each variance that is between values of {values.groups[1]}: {shares}."


def _sample_notes(values: FitValues) -> Iterator[str]:
    if values.dropped_rows:
        counts = ", ".join(f"{name} in {count}" for name, count in values.missing.items())
        groups = f", and with them {_count(values.dropped_groups, 'group')}"
        yield (
            f"Dropped for missing values: {_count(values.dropped_rows, 'row')}"
            f"{groups * bool(values.dropped_groups)} (missing {counts})."
        )
    if values.survey:
        yield values.survey
    if values.repeated_ids:
        yield (
            f"{_count(values.repeated_ids, 'value')} of {values.groups[0]} in more than one "
            f"{values.groups[1]}: each counts as a different subject there."
        )
    for block in values.blocks:
        if len(block.variances) and (used := block.variances["n_groups"].iloc[0]) < block.n_groups:
            yield (
                f"{'Chi-square tests and r' if values.tested else 'R'}eliabilities use the {used} "
                f"of {block.n_groups} groups{block.where} with enough distinct rows for a "
                "regression of their own. Everything else uses all."
            )
    if values.reml:
        yield "REML likelihoods, AIC and BIC compare only models with the same fixed effects."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
