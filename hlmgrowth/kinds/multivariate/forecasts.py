"""Forecast each of several outcomes from the observed values of all of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.core.effects import Inference
from hlmgrowth.core.multivariate import OutcomesPredictor
from hlmgrowth.core.normal import Forecast
from hlmgrowth.data.tables import Table, as_new_rows
from hlmgrowth.data.units import read
from hlmgrowth.data.variables import complete_in, take_rows
from hlmgrowth.engine.arrays import Bools, Floats
from hlmgrowth.engine.gaussian.solution import LinearSolution
from hlmgrowth.formula.factors import plain_values
from hlmgrowth.kinds.multivariate.design import StackedDesign, error_rows
from hlmgrowth.kinds.multivariate.history import read_histories
from hlmgrowth.kinds.multivariate.used_rows import used_rows, used_table
from hlmgrowth.kinds.multivariate.widening import widened
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.linear.forecasts import Forecaster
from hlmgrowth.kinds.nested.linear.predictor import LabelledForecast
from hlmgrowth.kinds.nested.lookup import History
from hlmgrowth.kinds.nested.newdata import NewRows, code_rows, require_groups


@dataclass(frozen=True, eq=False)
class StackedPredictor(OutcomesPredictor):
    """Codes rows by each outcome's own design, and forecasts them as rows of the stack."""

    design: StackedDesign
    solution: LinearSolution
    inference: Inference

    @cached_property
    def _designs(self) -> list[Design]:
        return [widened(self.design, number) for number in range(len(self.design.outcomes))]

    def forecasts(
        self, outcomes: Sequence[str], exog: Any, level: str | None, history: Any
    ) -> dict[str, Forecast]:
        stack = self.design
        depth = None if level == "population" else stack.levels.index(level or stack.levels[0])
        if exog is None and history is None:
            table = used_table(stack)
        else:
            table = as_new_rows(history if exog is None else exog, "exog")
        require_groups(stack, table, depth)
        pasts: Sequence[History | None] = [None] * len(stack.outcomes)
        if history is not None:
            pasts = read_histories(stack, self._designs, as_new_rows(history, "history"), table)
        numbers = [stack.outcome_names.index(name) for name in outcomes]
        known = [_has_known_categories(self._designs[number], table) for number in numbers]
        # Such a row is coded all the same, so that the usual error names its category.
        unknown_to_all = ~np.any(known, axis=0)
        forecasts: dict[str, Forecast] = {}
        for name, number, is_known in zip(outcomes, numbers, known, strict=True):
            rows = self._code(number, table, is_known | unknown_to_all, pasts[number], depth)
            forecaster = Forecaster(stack, self.solution, rows, depth)
            forecasts[name] = LabelledForecast(forecaster, self.inference)
        return forecasts

    def _code(
        self, number: int, table: Table, chosen: Bools, past: History | None, depth: int | None
    ) -> NewRows:
        """Code the chosen rows as values of one outcome, on occasions of their own."""
        stack = self.design
        own = code_rows(self._designs[number], table.take(chosen), past, depth, smooth=True)
        complete = chosen.copy()
        complete[chosen] = own.complete
        numbers = np.full(len(own.subjects), number)
        errors = error_rows(stack.outcomes, numbers, numbers, own.subjects)
        return replace(
            own,
            index=table.index,
            complete=complete,
            columns=stack.among_all(own.columns, stack.column_spans, number),
            level2_values=stack.among_all(own.level2_values, stack.value_spans, number),
            spread=own.spread._replace(errors=errors._replace(coordinates=errors.coordinates[:0])),
        )

    def residuals(self) -> pd.DataFrame:
        stack = self.design
        positions, first_values, rows = used_rows(stack)
        values = stack.observations.rows
        table: Floats = np.full((len(positions), len(stack.outcomes)), np.nan)
        table[rows, stack.value_outcomes] = values.y - values.curve(self.solution.coefficients())
        return pd.DataFrame(table, stack.observations.index[first_values], stack.outcome_names)


def _has_known_categories(design: Design, table: Table) -> Bools:
    """Mark the rows without a category, such as a wave, in which this outcome was never seen."""
    is_known = np.ones(len(table), bool)
    for coding in (design.level1, design.level2, design.level3):
        for factor in coding.factors.values():
            names = factor.expression.inputs
            if factor.levels is None or any(name not in table for name in names):
                continue
            frame = {name: read(table, name) for name in names}
            complete = complete_in(frame, len(table))
            if complete.any():
                values = pd.Series(plain_values(factor.expression, take_rows(frame, complete)))
                is_known[complete] &= values.isin(factor.levels).to_numpy()
    return is_known
