"""What the figures of one of several outcomes show."""

from typing import Any, NamedTuple

import numpy as np

from hlmgrowth.core.curves import Band, Residuals, Visits
from hlmgrowth.core.margins import Margins
from hlmgrowth.core.normal import Forecast
from hlmgrowth.core.timeline import Timeline
from hlmgrowth.data.matching import places_in
from hlmgrowth.data.tables import as_new_rows
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.errors import DataError
from hlmgrowth.kinds.multivariate.forecasts import StackedPredictor
from hlmgrowth.kinds.multivariate.history import has_outcome
from hlmgrowth.kinds.nested.curves import NestedCurves
from hlmgrowth.kinds.nested.factor import understates_error
from hlmgrowth.kinds.nested.linear.assumptions import standardized_residuals
from hlmgrowth.kinds.nested.linear.curves import forecast_table, own_regression
from hlmgrowth.kinds.nested.lookup import read_subjects
from hlmgrowth.kinds.nested.subject import Subject


class _Scored(NamedTuple):
    """A subject's rows of one outcome, with the caller's history of all the outcomes."""

    rows: Subject
    history: Any


class OutcomeCurves(NestedCurves):
    """One outcome's scores, with curves that draw on all the outcomes."""

    def __init__(self, predictor: StackedPredictor, number: int, margins: Margins) -> None:
        super().__init__(predictor.design.outcomes[number].design, margins)
        self._predictor = predictor
        self._number = number

    def _own(self, values: Floats) -> Floats:
        return values[self._predictor.design.value_outcomes == self._number]

    def scores(self, kind: str) -> Floats:
        rows = self._predictor.design.observations.rows
        if kind == "fitted":
            return self._own(rows.curve(self._predictor.solution.coefficients()))
        return self._own(rows.y)

    def residuals(self) -> Residuals:
        values = self._own(standardized_residuals(self._predictor.design, self._predictor.solution))
        return Residuals(self.scores("fitted"), values, "Fitted value", "Standardized residual")

    def visits(self, timeline: Timeline, subject: int, history: Any) -> Visits:
        new_rows = None
        if history is not None:
            table = as_new_rows(history, "history")
            units = read_subjects(self.design, table)
            is_own = units.by_row(places_in(self.design.ids, units.ids), -1) == subject
            if not is_own.any():
                raise DataError(
                    f"history has no row of {self.design.units().example(subject)}. Give its new "
                    "visits, or leave history= out."
                )
            is_own &= has_outcome(self.design, table)
            new_rows = table.take(is_own) if is_own.any() else None
        visits = super().visits(timeline, subject, new_rows)
        return visits._replace(subject=_Scored(visits.subject, history))

    def _along(
        self, timeline: Timeline, visits: Visits, grid: Floats, level: str | None
    ) -> Forecast:
        rows, history = visits.subject
        name = self.design.outcome_name
        table = self.table_along(timeline, rows, grid)
        return self._predictor.forecasts([name], table, level, history)[name]

    def subject_curves(self, timeline: Timeline, visits: Visits, grid: Floats) -> dict[str, Floats]:
        rows = visits.subject.rows
        n_level1 = self.design.n_level1
        ols = own_regression(rows.columns[:n_level1], visits.scores)
        columns = self.rows_along(timeline, rows, grid).columns[:n_level1]
        return {
            "level-2 prediction": self._along(timeline, visits, grid, "population").mean(),
            "own regression (OLS)": np.asarray(ols @ columns),
            "empirical Bayes": self._along(timeline, visits, grid, None).mean(),
        }

    def forecast(
        self, timeline: Timeline, visits: Visits, grid: Floats, alpha: float, smooth: bool
    ) -> Band:
        label = f"forecast, {100 * (1 - alpha):g}% interval"
        if understates_error(self._predictor.solution.fit, 0):
            label += " (singular fit)"
        return Band(forecast_table(self._along(timeline, visits, grid, None), grid, alpha), label)
