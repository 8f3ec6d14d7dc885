"""Lay out the summary of a fitted model."""

from collections.abc import Mapping
from itertools import product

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
    level_equations,
    numbered,
    pi,
    random_effect,
)
from hlmgrowth.report.fit_notes import boundary_notes, model_notes, sample_notes
from hlmgrowth.report.fit_values import METHOD_NAMES, FitValues
from hlmgrowth.report.summary import Summary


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
    if notes := [*boundary_notes(values), *model_notes(values), *sample_notes(values)]:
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
    table = estimates_table(f"Fixed effects: {values.inference}", values.fixed, values.alpha)
    rows = []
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
