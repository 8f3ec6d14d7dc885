"""One subject's rows along the time axis of a figure, with any new visits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hlmgrowth.checks import listing
from hlmgrowth.core.timeline import Timeline
from hlmgrowth.data.tables import as_new_rows
from hlmgrowth.data.units import read
from hlmgrowth.data.variables import Variable, take_rows
from hlmgrowth.engine.arrays import Bools, Floats
from hlmgrowth.errors import DataError
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.history import read_history
from hlmgrowth.kinds.nested.lookup import History


@dataclass(frozen=True, eq=False)
class Subject:
    """A fitted subject, whose arrays have its rows in order of time."""

    code: int
    times: Floats
    is_new: Bools
    y: Floats
    columns: Floats  # (p, rows)
    extent: Floats | None  # (2, rows): the trials and the offset
    variables: dict[str, Variable]  # with the level-2 ones repeated in each row
    history: History | None


def fitted_subject(design: Design, timeline: Timeline, code: int) -> Subject:
    """Return a subject with the rows that it was fitted with."""
    fitted = design.observations
    rows = timeline.rows_of(code)
    return Subject(
        code=code,
        times=timeline.positions[rows],
        is_new=np.zeros(len(rows), bool),
        y=fitted.rows.y[rows],
        columns=fitted.rows.columns[:, rows],
        extent=None if fitted.extent is None else fitted.extent[:, rows],
        variables=take_rows(fitted.variables, rows)
        | take_rows(design.group_variables, fitted.rows.grouping.codes[rows]),
        history=None,
    )


def subject_with_history(design: Design, timeline: Timeline, code: int, data: Any) -> Subject:
    """Return a subject with its fitted rows and its new ones. `data` may hold others' rows too."""
    table = as_new_rows(data, "history")
    history = read_history(design, table, table)
    rows = np.flatnonzero(history.fitted_codes[history.rows.grouping.codes] == code)
    if not len(rows):
        raise DataError(
            f"history has no complete row of {design.units().example(code)}. Give its new visits, "
            "or leave history= out."
        )
    n_fitted = len(history.fitted_rows)
    is_new = rows >= n_fitted
    new_times = read(table, timeline.name).take(history.table_rows[rows[is_new] - n_fitted])
    times = np.append(
        timeline.positions[history.fitted_rows[rows[~is_new]]], _positions(timeline, new_times)
    )
    order = np.argsort(times, kind="stable")
    rows = rows[order]
    return Subject(
        code=code,
        times=times[order],
        is_new=is_new[order],
        y=history.rows.y[rows],
        columns=history.rows.columns[:, rows],
        extent=None if history.extent is None else history.extent[:, rows],
        variables=take_rows(history.variables, rows)
        | take_rows(history.group_variables, history.rows.grouping.codes[rows]),
        history=history,
    )


def _positions(timeline: Timeline, times: Variable) -> Floats:
    """Return where new rows are along the axis."""
    occasions = timeline.occasions
    if occasions is None:
        if times.missing is not None or times.kind != "number":
            raise DataError(f"Give {times.name!r} a number in each row of history.")
        return times.values.astype(float)
    labels = [str(value) for value in times.series()]
    if not set(labels) <= set(occasions):
        raise DataError(f"Give {times.name!r} one of {listing(occasions)} in each row of history.")
    return np.array([occasions.index(label) for label in labels], float)
