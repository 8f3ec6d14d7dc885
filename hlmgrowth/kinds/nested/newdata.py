"""Code new rows as the fitted ones were, and find out whose they are."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hlmgrowth.checks import listing
from hlmgrowth.data.tables import Table, as_new_rows, as_table
from hlmgrowth.data.variables import Variable, complete_in, take_rows
from hlmgrowth.engine.arrays import Bools, Floats, Ints
from hlmgrowth.engine.gaussian.whitening import ErrorRows
from hlmgrowth.errors import DataError, DataWarning, warn
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.history import read_history
from hlmgrowth.kinds.nested.lookup import UNSEEN, History, Lookup


class Spread(NamedTuple):
    """What only a row's variance depends on. A caller who wants the mean need not give it."""

    arms: Ints  # -1 where it is not known
    errors: ErrorRows | None  # its offset is NaN where that is not known
    lacking: list[str]


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows to predict, coded as the fitted ones were."""

    index: pd.Index
    complete: Bools  # which rows can be predicted; the arrays below hold only those
    columns: Floats  # (p, rows)
    level2_values: Floats  # (w, rows)
    # A fitted group's code, or the number of those plus a code in `history`, or UNSEEN.
    subjects: Ints
    schools: Ints  # the same
    spread: Spread
    history: History | None = None
    offset: Floats | float = 0.0

    @property
    def lacking(self) -> list[str]:
        """The columns that some rows lack, and that only their variance depends on."""
        return list(dict.fromkeys(self.spread.lacking))


def fitted_rows(design: Design) -> NewRows:
    """Return the fitted rows in the form of rows to predict."""
    observations = design.observations
    hierarchy = design.hierarchy
    codes = observations.rows.grouping.codes
    errors = observations.errors
    if errors is not None:
        errors = errors._replace(coordinates=errors.coordinates[:0])
    return NewRows(
        observations.index,
        np.ones(len(codes), bool),
        observations.rows.columns,
        design.level2_values[:, codes],
        codes,
        np.full(len(codes), UNSEEN)
        if hierarchy.schools is None
        else hierarchy.schools.codes[codes],
        Spread(design.row_arms(), errors, []),
        offset=0.0 if observations.extent is None else observations.extent[1],
    )


def read_new_rows(
    design: Design, exog: Any, history: Any, level: int | None, smooth: bool = False
) -> NewRows:
    """Code `exog`. `level` is the innermost whose effects are wanted, or None for none."""
    table = as_new_rows(exog, "exog")
    require_groups(design, table, level)
    past = None if history is None else read_history(design, as_new_rows(history, "history"), table)
    return code_rows(design, table, past, level, smooth)


def require_groups(design: Design, table: Table, level: int | None) -> None:
    """Refuse rows to predict that do not say whose they are, if `level` needs that."""
    if (
        level is not None
        and design.group_columns[level] not in table
        and not (level and design.groups in table)
    ):
        raise DataError(
            f"exog has no column {design.group_columns[level]!r}. Add it to predict for those "
            "groups, or "
            f"ask for level={' or '.join(map(repr, [*design.levels[level + 1 :], 'population']))}."
        )


def code_rows(
    design: Design, table: Table, past: History | None, level: int | None, smooth: bool
) -> NewRows:
    """Code the rows of a table, given a history that is already coded.

    `smooth` rows have no place among their subject's correlated errors, so none carries over.
    """
    lookup = Lookup(design, table, past)
    errors = design.errors
    names = design.level1.inputs + design.level2.inputs + design.level3.inputs
    names += [] if design.response is None else design.response.offset_inputs
    located = level == 0 and not smooth and errors is not None and bool(errors.coordinates)
    if located and errors is not None:
        names = names + errors.correlation_inputs + errors.variance_inputs
    frame = lookup.frame(names)
    _warn_of_empty_lags(design, frame)
    complete = complete_in(frame, len(table))
    if level is not None:
        complete &= (lookup.schools if level and lookup.schools else lookup.subjects).codes >= 0
        for each in range(level, len(design.levels)):
            _warn_of_unseen(lookup, each)
    frame = take_rows(frame, complete)
    size = int(complete.sum())
    return NewRows(
        table.index,
        complete,
        design.level1.apply(frame, size),
        design.values(frame, size),
        lookup.codes(0)[complete],
        lookup.codes(1)[complete],
        _read_spread(lookup, complete, located),
        past,
        0.0 if design.response is None else design.response.offset(frame, size),
    )


def _warn_of_empty_lags(design: Design, frame: dict[str, Variable]) -> None:
    for name, lag in design.lags.items():
        if name in frame and len(frame[name]) and not frame[name].present.any():
            warn(
                f"No new row has a value of {name}, so none is predicted. Add the subjects' rows "
                f"with the earlier values of {lag.column}, or a column named {name!r}.",
                DataWarning,
            )


def _warn_of_unseen(lookup: Lookup, level: int) -> None:
    units = lookup.schools if level and lookup.schools else lookup.subjects
    design = lookup.design
    if unseen := units.ids[lookup.places(level) == UNSEEN].tolist():
        top = level == len(design.levels) - 1
        curve = "the population curve" if top else f"the curve of their {design.levels[1]}"
        warn(
            f"{len(unseen)} of the {len(units.ids)} ids in {units.name!r} are not among those "
            f"fitted, and get {curve}: {listing(unseen, 3)}. The fitted ids look like "
            f"{design.ids_at(level)[:1].tolist()[0]!r}. Pass a new subject's scores as history=.",
            DataWarning,
        )


def _read_spread(lookup: Lookup, rows: Bools, located: bool) -> Spread:
    """Read what the variance of `rows` depends on, with their occasions if `located`."""
    design = lookup.design
    size = int(rows.sum())
    lacking = []

    def optional(names: list[str]) -> tuple[dict[str, Variable], Bools]:
        absent = [
            n
            for n in names
            if not lookup.has(n)
            and (n not in design.group_variables or (lookup.codes(0)[rows] == UNSEEN).any())
        ]
        frame = {} if absent else take_rows(lookup.frame(names), rows)
        known = np.zeros(size, bool) if absent else complete_in(frame, size)
        lacking.extend(absent or [name for name, v in frame.items() if v.missing is not None])
        return take_rows(frame, known), known

    arms = np.zeros(size, np.intp)
    errors = None
    if design.arm is not None:
        frame, known = optional(design.arm.expression.inputs)
        arms[:] = -1
        arms[known] = design.arm.apply(frame) if known.any() else -1
    if design.errors is not None:
        inputs = design.errors.variance_inputs
        if located:
            inputs = inputs + design.errors.correlation_inputs
        frame, known = optional(inputs)
        coded = design.errors.apply(frame, lookup.fitted_codes()[rows][known], located)
        blank = (np.zeros((len(x), size)) for x in (coded.predictors, coded.coordinates))
        errors = ErrorRows(np.full(size, np.nan), next(blank), next(blank), np.full(size, UNSEEN))
        for whole, part in zip(errors, coded, strict=True):
            whole[..., known] = part
    return Spread(arms, errors, lacking)


def read_one_subject(design: Design, data: Any) -> tuple[pd.Index, Floats, Spread]:
    """Return the index, the random columns (q, rows) and the spread of one subject's rows."""
    table = as_table(data, "rows")
    coding = design.level1.subset(design.layout.random)
    lookup = Lookup(design, table)
    if len(lookup.subjects.ids) > 1:
        raise DataError(
            f"rows has {len(lookup.subjects.ids)} values of {design.groups!r}. Give one subject's "
            "rows."
        )
    frame = lookup.frame(coding.inputs)
    everything = np.ones(len(table), bool)
    spread = _read_spread(lookup, everything, located=True)
    if lacking := [name for name, v in frame.items() if v.missing is not None] + spread.lacking:
        raise DataError(
            f"rows lacks values of {listing(dict.fromkeys(lacking))}, on which the covariance "
            "depends. Add them."
        )
    return table.index, coding.apply(frame, len(table)), spread


def rows_to_predict(
    design: Design, exog: Any, history: Any, level: int | None, smooth: bool = False
) -> NewRows:
    """Code the rows of `exog`, or failing that those of `history`, or else the fitted ones."""
    if exog is None and history is None:
        return fitted_rows(design)
    return read_new_rows(design, history if exog is None else exog, history, level, smooth)
