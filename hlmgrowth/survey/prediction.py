"""A survey regression's linear predictors and means, at new rows or at the fitted ones."""

from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.data.tables import as_new_rows
from hlmgrowth.data.units import read
from hlmgrowth.data.variables import Variable, take_rows
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.errors import RowsRemovedError
from hlmgrowth.survey.model import SurveyModel


def split_parameters(model: SurveyModel, parameters: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients (K, P) of the linear predictors, and the family's own parameters."""
    coefficients, extras = np.split(parameters, [len(model.fixed_names)])
    return coefficients.reshape(len(model.prefixes), len(model.column_names)), extras


def require_rows(model: SurveyModel, cure: str) -> None:
    """Refuse what needs the fitted rows, if they were removed."""
    if not model.has_rows:
        raise RowsRemovedError(f"This needs the fitted rows, which were removed. {cure}")


def predict(
    model: SurveyModel, parameters: Floats, exog: Any, linear: bool
) -> pd.Series | pd.DataFrame:
    """Predict each row of `exog`, with NaN for one that lacks a predictor."""
    frame, index = _read_rows(model, exog)
    complete = np.ones(len(index), bool)
    for variable in frame.values():
        complete &= variable.present
    frame = take_rows(frame, np.flatnonzero(complete))
    n_rows = int(complete.sum())
    coefficients, extras = split_parameters(model, parameters)
    values: Floats = coefficients @ model.coding.apply(frame, n_rows)
    response = model.response
    categories = []
    if response is not None:
        values = values + response.offset(frame, n_rows)
        if not linear:
            values = response.family.mean(values, extras)
        categories = response.categories
        if linear:
            categories = categories[1:] if response.family.name == "nominal" else []
    elif model.form.link == "log" and not linear:
        values = np.exp(values)
    by_row = np.full((len(index), len(values)), np.nan)
    by_row[complete] = values.T
    if not categories:
        return pd.Series(by_row[:, 0], index)
    return pd.DataFrame(by_row, index, pd.Index(categories, name=model.outcome_name))


def _read_rows(model: SurveyModel, exog: Any) -> tuple[dict[str, Variable], pd.Index]:
    """Return the variables that a prediction needs, coded as in the fit, and the rows' labels."""
    if exog is None:
        require_rows(model, "Give the rows to predict.")
        return dict(model.variables), model.index
    table = as_new_rows(exog, "exog")
    frame = {name: read(table, name).conform(fitted) for name, fitted in model.variables.items()}
    return frame, table.index
