"""A linear nested fit's forecasts, fitted values and implied covariances, with their labels."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from hlmgrowth.core.effects import Inference
from hlmgrowth.core.normal import Forecast, Predictor, Uncertainty
from hlmgrowth.engine.arrays import Bools, Floats
from hlmgrowth.engine.gaussian.dense import covariance
from hlmgrowth.engine.gaussian.solution import LinearSolution
from hlmgrowth.errors import DataError
from hlmgrowth.formula.limits import MAX_IMPLIED_ROWS
from hlmgrowth.kinds.nested.coefficients import curves_of_subjects
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.linear.forecasts import Forecaster
from hlmgrowth.kinds.nested.newdata import NewRows, read_one_subject, rows_to_predict


class ForecastValues(Protocol):
    """The numbers behind the forecasts of some rows."""

    @property
    def rows(self) -> Any:
        """The coded rows, with their `index`, which are `complete`, and what is `lacking`."""

    def mean(self) -> Floats:
        """Return the forecast of each complete row."""

    def uncertainty(self, inference: Inference) -> Uncertainty:
        """Return the standard errors and the df of a true score and of a new observation."""


class LabelledForecast(Forecast):
    """The forecasts of some new rows, with the method of inference that gives their errors."""

    def __init__(self, forecaster: ForecastValues, inference: Inference) -> None:
        self._forecaster = forecaster
        self._inference = inference

    @property
    def index(self) -> pd.Index:
        return self._forecaster.rows.index

    @property
    def complete(self) -> Bools:
        return self._forecaster.rows.complete

    @property
    def lacking(self) -> list[str]:
        return self._forecaster.rows.lacking

    def mean(self) -> Floats:
        return self._forecaster.mean()

    def uncertainty(self) -> Uncertainty:
        return self._forecaster.uncertainty(self._inference)


def check_implied_rows(n_rows: int) -> None:
    """Refuse a covariance matrix that would be too large."""
    if n_rows > MAX_IMPLIED_ROWS:
        raise DataError(f"rows has {n_rows} rows, and the limit is {MAX_IMPLIED_ROWS}. Give fewer.")


@dataclass(frozen=True, eq=False)
class LinearPredictor(Predictor):
    """Codes the caller's rows, and forecasts them."""

    design: Design
    solution: LinearSolution
    inference: Inference

    def _number(self, level: str | None) -> int | None:
        if level == "population":
            return None
        return 0 if level is None else self.design.levels.index(level)

    @property
    def inputs(self) -> list[str]:
        design = self.design
        names = [*design.group_columns, *design.level1.inputs, *design.group_variables]
        if design.errors is not None:
            names += design.errors.correlation_inputs + design.errors.variance_inputs
        return names

    def forecast(self, exog: Any, level: str | None, history: Any, smooth: bool) -> Forecast:
        number = self._number(level)
        return self.forecast_of(rows_to_predict(self.design, exog, history, number, smooth), number)

    def forecast_of(self, rows: NewRows, level: int | None) -> Forecast:
        """Forecast rows that are coded. `level` is the innermost whose effects are predicted."""
        return LabelledForecast(Forecaster(self.design, self.solution, rows, level), self.inference)

    def fitted_values(self, level: str | None) -> pd.Series:
        design = self.design
        coefficients = curves_of_subjects(design, self.solution, self._number(level))
        if design.partitions is not None:
            return design.partitions.lazily(coefficients, lambda y, curve: curve)
        return design.observations.label(design.observations.rows.curve(coefficients))

    def residuals(self) -> pd.Series:
        design = self.design
        coefficients = self.solution.coefficients()
        if design.partitions is not None:
            return design.partitions.lazily(coefficients, lambda y, curve: y - curve)
        rows = design.observations.rows
        return design.observations.label(rows.y - rows.curve(coefficients))

    def implied_cov(self, rows: Any) -> pd.DataFrame:
        index, columns, spread = read_one_subject(self.design, rows)
        check_implied_rows(len(index))
        units = [np.zeros(len(index), np.intp) for _ in self.design.levels]
        matrix = covariance(self.solution, columns, spread.arms, units, spread.errors)
        if np.isnan(matrix).any():
            raise DataError(
                "No fitted subject has rows at one of these lags or pairs of occasions, so their "
                "correlation is not known. Leave those rows out."
            )
        return pd.DataFrame(matrix, index, index)
