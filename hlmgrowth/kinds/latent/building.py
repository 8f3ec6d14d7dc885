"""From the caller's arguments and table to the design of a model with latent variables."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.checks import listing
from hlmgrowth.data.tables import Table
from hlmgrowth.data.units import Units, constant_within, read, read_units
from hlmgrowth.data.variables import Variable, complete_in, take_rows
from hlmgrowth.engine.arrays import Bools, Floats, Ints
from hlmgrowth.engine.gaussian.reduction import column_scale
from hlmgrowth.engine.latent.start import rough_trait_scores
from hlmgrowth.engine.rows import Rows
from hlmgrowth.engine.triangles import dependent_columns, tall_triangle
from hlmgrowth.errors import DataError, SpecificationError
from hlmgrowth.kinds.latent.arguments import check_uses
from hlmgrowth.kinds.latent.covariates import find_covariates
from hlmgrowth.kinds.latent.design import LatentDesign, Measured
from hlmgrowth.kinds.nested.building import check_groups, code_sample, read_specification
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.estimability import (
    check_random_columns,
    collinear_fixed_error,
    exact_fit_error,
)
from hlmgrowth.kinds.nested.sample import Sample, draw_sample, read_group_variables
from hlmgrowth.kinds.nested.specification import Arguments, Specification

CHANGING_TRAIT = "give each subject one value: a latent predictor describes the subject"


def build_latent(
    arguments: Arguments,
    latent: dict[str, list[str]],
    table: Table,
    *,
    level2_data: Any,
    missing: Any,
    subset: Any,
    namespace: Any,
) -> LatentDesign:
    """Choose the sample from a table that has the stand-in columns, and return its design."""
    specification, level2_table = read_specification(
        arguments, table, level2_data, missing, namespace
    )
    check_uses(specification, latent)
    traits = dict(latent)
    outcome_indicators = traits.pop(specification.outcome.program.bare or "", [])
    chosen = table if subset is None else table.subset(subset)
    everyone = read_units(chosen, specification.groups)
    cures = {name: CHANGING_TRAIT for names in traits.values() for name in names}
    of_traits = read_group_variables(specification, chosen, level2_table, everyone, [], cures)

    has_traits = _any_present(list(of_traits.values()), len(everyone.ids))
    has_outcome = _rows_with_outcome(specification, chosen, outcome_indicators)
    prepared = _with_outcome(
        specification, chosen, has_outcome, _rows_of_traits_alone(everyone, has_outcome, has_traits)
    )
    sample = draw_sample(specification, prepared, level2_table, missing == "drop", None)
    check_groups(sample.subjects, by_bars=arguments.has_bars)
    base = code_sample(specification, _with_traits_by_subject(sample, list(traits)))

    kept = sample.table.positions
    is_measured = chosen.in_all_rows(has_outcome, False)[slice(None) if kept is None else kept]
    if outcome_indicators:
        variables = [read(sample.table, name) for name in outcome_indicators]
        outcome = indicator_values(variables, len(is_measured))
    else:
        outcome = np.where(is_measured, base.observations.rows.y, np.nan)[None]
    of_traits = take_rows(of_traits, everyone.ids.get_indexer(base.ids))
    covariates = find_covariates(base, traits)
    design = LatentDesign(
        base=base,
        outcome_indicators=outcome_indicators,
        traits=traits,
        trait_of_effect=_traits_of_effects(base, list(traits)),
        covariate_names=list(covariates),
        sizes=base.observations.rows.grouping.sums(1.0 * is_measured).astype(np.intp),
        measured=Measured(
            outcome,
            indicator_values(list(of_traits.values()), len(base.ids)),
            np.array(list(covariates.values())),
        ),
    )
    check_columns(design)
    return design


def _any_present(variables: list[Variable], size: int) -> Bools:
    return np.logical_or.reduce([np.zeros(size, bool), *(x.present for x in variables)])


def _rows_with_outcome(specification: Specification, table: Table, indicators: list[str]) -> Bools:
    """Mark the rows that have the outcome, or any of its indicators."""
    for name in indicators:
        if name not in table:
            raise SpecificationError(
                f"{name!r} is in level2_data, and does not change, so it cannot be an indicator of "
                "the outcome. Give it a value at each occasion, in data."
            )
    if indicators:
        return _any_present([read(table, name, copy=False) for name in indicators], len(table))
    names = [name for name in specification.outcome.columns if name in table]
    return complete_in({name: read(table, name, copy=False) for name in names}, len(table))


def _rows_of_traits_alone(subjects: Units, has_outcome: Bools, has_traits: Bools) -> Bools:
    """Mark the rows of the subjects who never have the outcome, but have a trait's indicator."""
    codes = subjects.codes[has_outcome & (subjects.codes >= 0)]
    is_unmeasured = np.bincount(codes, minlength=len(subjects.ids)) == 0
    return subjects.by_row(is_unmeasured & has_traits, False)


def _with_outcome(
    specification: Specification, table: Table, has_outcome: Bools, kept_empty: Bools
) -> Table:
    """Make the outcome's columns missing in just those rows that are to be dropped for it.

    The rows in `kept_empty` borrow a value, which the likelihood never reads.
    """
    has_outcome = table.in_all_rows(has_outcome, False)
    kept_empty = table.in_all_rows(kept_empty, False)
    sources = np.arange(len(has_outcome))
    sources[kept_empty] = has_outcome.argmax()
    columns = {}
    for name in specification.outcome.columns:
        if name in table:
            columns[name] = table.whole().column(name).iloc[sources].set_axis(table.whole_index)
    bare = specification.outcome.program.bare
    if bare in columns:
        columns[bare] = columns[bare].where(has_outcome[sources])
    return table.with_columns(columns)


def _with_traits_by_subject(sample: Sample, traits: list[str]) -> Sample:
    """Keep the latent predictors by subject, in whichever formula they were written."""
    ones = np.ones(len(sample.subjects.ids))
    return replace(
        sample,
        variables={name: x for name, x in sample.variables.items() if name not in traits},
        group_variables=sample.group_variables | {x: Variable(x, "number", ones) for x in traits},
    )


def indicator_values(variables: list[Variable], size: int) -> Floats:
    """Return indicators (k, size) as numbers, with NaN for what is missing."""
    values = np.empty((len(variables), size))
    for row, variable in zip(values, variables, strict=True):
        if variable.kind not in ("number", "boolean"):
            raise DataError(
                f"The indicator {variable.name!r} is not numeric. Indicators are taken as normal, "
                "so convert it to numbers, as with pd.to_numeric."
            )
        row[:] = np.where(variable.present, variable.values, np.nan)
        if np.isinf(row).any():
            raise DataError(f"The indicator {variable.name!r} has infinite values. Make them NaN.")
    return values


def _traits_of_effects(base: Design, traits: list[str]) -> Ints:
    """Return the latent predictor in each fixed effect, or -1, and refuse products of them."""
    owners = []
    for name, (first, second, _) in zip(base.fixed_names, base.effects, strict=True):
        factors = [base.level1.factors[source] for source, _ in first.parts]
        factors += [base.level2.factors[source] for source, _ in second.parts]
        inside = [x for factor in factors for x in factor.expression.inputs if x in traits]
        if len(inside) > 1:
            raise SpecificationError(
                f"{name} is a product of latent predictors, which is not offered. A latent "
                "predictor may interact only with observed ones, so leave that term out."
            )
        owners.append(traits.index(inside[0]) if inside else -1)
    return np.array(owners, np.intp)


def check_columns(design: LatentDesign) -> None:
    """Refuse indicators that do not vary or repeat each other, and collinear predictors."""
    data = design.data
    base = design.base
    outcome_names = design.outcome_indicators or [base.outcome_name]
    _check_indicators(outcome_names, data.outcome.values)
    _check_indicators(design.trait_indicators, data.traits.values)
    rows = base.observations.rows
    used = data.has_outcome
    codes = rows.grouping.codes[used]

    def is_constant(place: int, level: int) -> bool:
        return constant_within(rows.columns[place, used], codes, len(base.ids))

    scale = column_scale(Rows(rows.y, rows.columns * used, rows.grouping), base.layout.random)
    check_random_columns(base, len(codes), scale, is_constant)
    scores = rough_trait_scores(data)
    fixed = data.fixed_at(scores)[:, used]
    collinear = dependent_columns(tall_triangle(fixed))
    if collinear is not None:
        raise collinear_fixed_error(design.scored(scores, rows.y), collinear, len(codes))
    if design.outcome_indicators:
        return
    with_outcome = np.vstack([fixed, data.outcome.values[:, used]])
    if dependent_columns(tall_triangle(with_outcome)) is not None:
        raise exact_fit_error(base)


def _check_indicators(names: list[str], values: Floats) -> None:
    for name, row in zip(names, values, strict=True):
        present = row[~np.isnan(row)]
        if not len(present) or present.min() == present.max():
            problem = "has only one value" if len(present) else "has no values"
            raise DataError(f"{name!r} {problem} in the rows used. Leave it out of the model.")
    correlations = pd.DataFrame(values.T - np.nanmean(values, axis=1)).corr(min_periods=3)
    repeats = np.argwhere(np.triu(np.abs(correlations.to_numpy()) > 1 - 1e-10, 1))
    if len(repeats):
        raise DataError(
            f"The indicators {listing([names[k] for k in repeats[0]])} are perfectly correlated, "
            "so the likelihood has no maximum. Leave one out."
        )
