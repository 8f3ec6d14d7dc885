"""Add to a model's data the rows that came after the fit, of its own subjects or of new ones."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hlmgrowth.checks import listing
from hlmgrowth.data.matching import places_in
from hlmgrowth.data.tables import Table
from hlmgrowth.data.units import Units, one_per_unit, read
from hlmgrowth.data.variables import Variable, complete_in, take_rows
from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.engine.grouping import Grouping
from hlmgrowth.engine.latent.data import Indicators, LatentData
from hlmgrowth.errors import DataError, DataWarning, warn
from hlmgrowth.formula.coding import inputs_of
from hlmgrowth.kinds.latent.arguments import with_stand_ins
from hlmgrowth.kinds.latent.building import CHANGING_TRAIT, indicator_values
from hlmgrowth.kinds.latent.covariates import covariates_of_rows
from hlmgrowth.kinds.latent.design import LatentDesign
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.lookup import Lookup
from hlmgrowth.kinds.nested.newdata import code_rows
from hlmgrowth.kinds.nested.returning import keep_fitted_values


def with_history(design: LatentDesign, history: Table) -> tuple[Design, LatentData]:
    """Return a design that knows the new subjects' predictors, and all subjects' data."""
    base = design.base
    data = design.data
    table = _complete_rows(base, with_stand_ins(history, design.traits))
    table = _with_group_means(base, table)
    lookup = Lookup(base, table)
    subjects = lookup.subjects
    places = places_in(base.ids, subjects.ids)
    by_subject = _with_new_subjects(lookup, places)
    is_new = places < 0
    places[is_new] = len(base.ids) + np.arange(is_new.sum())
    new_rows = np.unique(subjects.codes, return_index=True)[1][is_new]

    outcome = _outcome_values(design, table)
    of_traits = _trait_values(design, table, subjects)
    if np.isnan(outcome).all() and np.isnan(of_traits).all():
        of_outcome = design.outcome_indicators or base.outcome.expression.inputs
        wanted = of_outcome + design.trait_indicators
        raise DataError(f"history has no values of {listing(wanted)}. Give those that are known.")
    traits = np.hstack([data.traits.values, of_traits[:, is_new]])
    _refuse_other_indicators(design, subjects, traits[:, places], of_traits)
    traits[:, places] = np.where(np.isnan(traits[:, places]), of_traits, traits[:, places])

    rows = code_rows(base, table, None, None, True)
    _refuse_fitted_visits(design, places[subjects.codes], rows.columns, outcome)
    ids = base.ids.append(subjects.ids[is_new]).rename(base.groups)
    data = replace(
        data,
        outcome=Indicators(np.hstack([data.outcome.values, outcome])),
        traits=Indicators(traits),
        fixed=np.hstack([data.fixed, base.layout.combine(rows.columns, rows.level2_values)]),
        random=np.hstack([data.random, rows.columns[base.layout.random]]),
        covariates=np.hstack([data.covariates, covariates_of_rows(design, lookup, new_rows)]),
        subjects=Grouping(np.append(data.subjects.codes, places[subjects.codes]), len(ids)),
    )
    return replace(base, ids=ids, group_variables=by_subject), data


def _with_new_subjects(lookup: Lookup, fitted_codes: Ints) -> dict[str, Variable]:
    """Append the new subjects' level-2 variables, and refuse other values of fitted subjects'."""
    base = lookup.design
    variables = {}
    for name, fitted in base.group_variables.items():
        given = one_per_unit(lookup.variable(name), lookup.subjects)
        values = keep_fitted_values(base, given, fitted_codes, lookup.subjects)
        variables[name] = fitted.append(values.take(fitted_codes < 0))
    return variables


def _refuse_other_indicators(
    design: LatentDesign, subjects: Units, known: Floats, given: Floats
) -> None:
    """Refuse a latent predictor's indicator (J, subjects) unlike the one that was fitted."""
    differing = np.argwhere(~np.isclose(known, given, atol=0) & ~np.isnan(known + given))
    if len(differing):
        row, subject = differing[0]
        raise DataError(
            f"history gives {subjects.example(subject)} {design.trait_indicators[row]} = "
            f"{given[row, subject]:g}, but it was fitted with {known[row, subject]:g}. Leave the "
            "column out, or give all of the subject's rows under a new id."
        )


def _refuse_fitted_visits(
    design: LatentDesign, subjects: Ints, columns: Floats, outcome: Floats
) -> None:
    """Refuse a row with the subject and the level-1 predictors of a fitted one."""
    base = design.base
    rows = base.observations.rows
    fitted = np.vstack([rows.grouping.codes, rows.columns])
    new = np.vstack([subjects, columns])
    if not base.level1.inputs:  # then only their values tell visits apart
        fitted = np.vstack([fitted, design.data.outcome.filled])
        new = np.vstack([new, np.nan_to_num(outcome)])
    fitted = fitted[:, design.data.has_outcome & np.isin(rows.grouping.codes, subjects)]
    new = new[:, ~np.isnan(outcome).all(axis=0)]
    repeated = pd.DataFrame(new.T).merge(pd.DataFrame(fitted.T))
    if len(repeated):
        raise DataError(
            f"history repeats a fitted visit of {base.units().example(int(repeated.iloc[0, 0]))}, "
            "which would count twice. Give only rows that were not fitted."
        )


def _complete_rows(base: Design, table: Table) -> Table:
    """Leave out, with a warning, the rows that lack their subject or a predictor."""
    table.require(base.groups)
    lookup = Lookup(base, table)
    averaged = inputs_of(factor.expression for factor in base.means.values())
    names = [name for name in base.level1.inputs + base.level2.inputs if name not in base.means]
    frame = lookup.frame(names + [name for name in averaged if name in table])
    complete = complete_in(frame, len(table)) & (lookup.subjects.codes >= 0)
    if not complete.any():
        raise DataError("No row of history has its subject and every predictor. Fill them.")
    if not complete.all():
        warn(
            f"{(~complete).sum()} of the {len(table)} rows of history are left out, because they "
            "lack their subject or a predictor.",
            DataWarning,
        )
    return table.take(complete)


def _with_group_means(base: Design, table: Table) -> Table:
    """Add a column for each group_mean() that new subjects' rows give.

    A fitted subject's mean would change its fitted rows' predictors too, so that is refused.
    """
    lookup = Lookup(base, table)
    subjects = lookup.subjects
    fitted_codes = places_in(base.ids, subjects.ids)
    columns = {}
    for name in base.means:
        given = None if name in table else lookup.given_by_subject(name)
        if given is None:
            continue
        fitted = base.group_variables[name].gather(fitted_codes)
        changed = np.flatnonzero(fitted.present & ~np.isclose(fitted.values, given.values, atol=0))
        if len(changed):
            raise DataError(
                f"history would change {name} of {subjects.example(changed[0])}, which was fitted. "
                "With latent=, give all of the subject's rows under a new id."
            )
        values = table.in_all_rows(fitted.fill(given).values[subjects.codes], np.nan)
        columns[name] = pd.Series(values, table.whole_index)
    return table.with_columns(columns)


def _outcome_values(design: LatentDesign, table: Table) -> Floats:
    """Read the outcome or its indicators. A column that is not there counts as missing."""
    outcome = design.base.outcome
    values = np.full((len(design.data.outcome.values), len(table)), np.nan)
    for row, name in zip(values, design.outcome_indicators, strict=False):
        if name in table:
            row[:] = indicator_values([read(table, name)], len(table))[0]
    inputs = outcome.expression.inputs
    if not design.outcome_indicators and all(name in table for name in inputs):
        frame = {name: read(table, name) for name in inputs}
        present = complete_in(frame, len(table))
        if present.any():
            values[:, present] = outcome.apply(take_rows(frame, present))
    return values


def _trait_values(design: LatentDesign, table: Table, subjects: Units) -> Floats:
    values = np.full((len(design.trait_indicators), len(subjects.ids)), np.nan)
    for row, name in zip(values, design.trait_indicators, strict=True):
        if name in table:
            variable = one_per_unit(read(table, name), subjects, CHANGING_TRAIT)
            row[:] = indicator_values([variable], len(row))[0]
    return values
