"""What the figures of every kind that is coded by a nested design share."""

from abc import ABC
from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.checks import listing
from hlmgrowth.core.curves import Curves, Visits
from hlmgrowth.core.margins import Margins
from hlmgrowth.core.timeline import Timeline
from hlmgrowth.data.order import display_order, order_is_a_guess, reordered
from hlmgrowth.data.tables import Table, as_new_rows
from hlmgrowth.data.units import one_per_unit
from hlmgrowth.data.variables import Variable, read_variable, take_rows
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.errors import DataError, DataWarning, warn
from hlmgrowth.estimands.grid import ReferenceGrid
from hlmgrowth.estimands.predictors import affects_mean, declared_order, is_known_only_at_its_values
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.newdata import NewRows, code_rows
from hlmgrowth.kinds.nested.subject import Subject, fitted_subject, subject_with_history
from hlmgrowth.kinds.nested.time_column import guess_time

_FEW_CATEGORIES = 5
LEVEL_NAMES = {"average": "population average", "population": "typical subject"}


class NestedCurves(Curves, ABC):
    """Finds the time axis and a subject's rows along it. A subclass supplies the values."""

    def __init__(self, design: Design, margins: Margins) -> None:
        self.design = design
        self._margins = margins

    @property
    def default_level(self) -> str:
        return "average"

    @property
    def default_scores(self) -> str:
        return "observed"

    @property
    def categories(self) -> list[str] | None:
        return None

    @property
    def default_grouping(self) -> str | None:
        margins = self._margins
        for factor in margins.fixed.factors.values():
            name, *others = factor.expression.inputs
            has_few_categories = factor.levels is not None and factor.width <= _FEW_CATEGORIES
            if has_few_categories and not others and margins.describes_subjects(name):
                return name
        return None

    @property
    def diagnostics_caption(self) -> str:
        return "Under the model the first panel is an even band, and the others follow their lines."

    def axis_label(self, level: str | None) -> str:
        return self.design.wording.outcome

    def measured_label(self) -> str:
        return self.design.wording.inside_outcome(self._margins.response_scale.measured)

    def timeline(self, time: Any) -> Timeline:
        design = self.design
        subjects = design.observations.rows.grouping
        if time is None:
            time = guess_time(design, self._margins)
        variable = design.column(design.check_column("time", time))
        if variable.missing is not None:
            raise DataError(
                f"Column {time!r} has missing values in the rows used, so it cannot be time=."
            )
        factors = list(design.level1.factors.values())
        correlation = None
        if design.errors is not None:
            factors += design.errors.coordinates
            correlation = design.errors.structure.correlation
        categories = [x.levels for x in factors if x.levels and time in x.expression.inputs]
        is_coded = any(not isinstance(levels[0], bool) for levels in categories)
        margins = self._margins.including(time)
        in_model = time in margins.predictors and affects_mean(margins, time)
        if variable.categories is not None:
            variable = _in_order(variable, declared_order(margins, time) if in_model else None)
        return Timeline(
            variable,
            subjects,
            in_model=in_model,
            coded_as_categories=is_coded
            or (in_model and is_known_only_at_its_values(margins, time)),
            in_whole_steps=correlation is not None
            and correlation.values == "whole numbers"
            and time in correlation.columns,
        )

    def subject_values(self, column: Any) -> Variable:
        design = self.design
        variable = design.column(design.check_column("by", column))
        return one_per_unit(
            variable, design.units(), "give by= a column that describes the subject"
        )

    def visits(self, timeline: Timeline, subject: int, history: Any) -> Visits:
        if history is None:
            rows = fitted_subject(self.design, timeline, subject)
        else:
            rows = subject_with_history(self.design, timeline, subject, history)
        return Visits(rows.times, self.observed_scores(rows), rows.is_new, rows)

    def observed_scores(self, subject: Subject) -> Floats:
        """Return a subject's outcomes on the scale of the figures."""
        return subject.y

    def rows_along(
        self, timeline: Timeline, subject: Subject, grid: Floats, smooth: bool = True
    ) -> NewRows:
        """Code a subject at these times, with its other columns carried forward."""
        table = self.table_along(timeline, subject, grid)
        return code_rows(self.design, table, subject.history, 0, smooth)

    def table_along(self, timeline: Timeline, subject: Subject, grid: Floats) -> Table:
        """Make a subject's rows at these times, with its other columns carried forward."""
        design = self.design
        latest = np.maximum(np.searchsorted(subject.times, grid, "right") - 1, 0)
        carried = take_rows(subject.variables, latest)
        table = {
            name: variable.series()
            for name, variable in carried.items()
            if name not in design.group_variables
        }
        ids = design.ids[[subject.code] * len(latest)]
        table |= {name: ids.get_level_values(name) for name in design.group_columns}
        table[timeline.name] = timeline.values(grid)
        table |= self._followers_of_time(timeline, carried, grid)
        return as_new_rows(table, "exog")

    def _followers_of_time(
        self, timeline: Timeline, carried: dict[str, Variable], grid: Floats
    ) -> dict[str, Any]:
        """Work out the ready-made columns that follow from time, for some rows at new times."""
        margins = self._margins.including(timeline.name)
        if not margins.rules:
            return {}
        frame = {name: carried[name] for name in self._margins.predictors}
        times = read_variable(timeline.name, pd.Series(timeline.values(grid)))
        frame[timeline.name] = times.conform(self.design.column(timeline.name))
        reference = ReferenceGrid(margins)
        moved = reference.follow(frame, len(grid), timeline.name)
        return {name: moved[name].series() for name in reference.moved}


def _in_order(variable: Variable, declared: list[Any] | None) -> Variable:
    """Put the occasions in their declared order, or else in that of the numbers inside them."""
    order = declared or display_order(variable)
    if declared is None and order_is_a_guess(variable):
        warn(
            f"{variable.name!r} is text, and is drawn in the order {listing(order)}. To choose "
            "the order, make it an ordered Categorical.",
            DataWarning,
        )
    return reordered(variable, order)
