"""Find the class probabilities of the caller's rows, and forecast the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from hlmgrowth.checks import listing
from hlmgrowth.core.mixture import ClassesPredictor
from hlmgrowth.core.normal import Forecast
from hlmgrowth.data.tables import Table, as_new_rows
from hlmgrowth.data.units import one_per_unit
from hlmgrowth.data.variables import Variable, complete_in, take_rows
from hlmgrowth.engine.arrays import Bools, Floats, Ints
from hlmgrowth.engine.gaussian.problem import LinearProblem, RawRows
from hlmgrowth.engine.gaussian.reduction import reduce_rows
from hlmgrowth.engine.mixture.fit import MixtureFit
from hlmgrowth.engine.mixture.new_subjects import posterior_of
from hlmgrowth.errors import DataWarning, warn
from hlmgrowth.kinds.mixture.cautions import warn_of_arbitrary
from hlmgrowth.kinds.mixture.design import MixtureDesign
from hlmgrowth.kinds.mixture.forecasts import NEGLIGIBLE, MixtureForecast, Weights
from hlmgrowth.kinds.mixture.views import ClassFit
from hlmgrowth.kinds.nested.building import empty_categories
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.history import read_history
from hlmgrowth.kinds.nested.linear.forecasts import Forecaster
from hlmgrowth.kinds.nested.linear.predictor import LabelledForecast
from hlmgrowth.kinds.nested.lookup import UNSEEN, History, Lookup
from hlmgrowth.kinds.nested.newdata import NewRows, rows_to_predict


@dataclass(frozen=True, eq=False)
class MixturePredictor(ClassesPredictor):
    """A subject with scores has its posterior probabilities, and any other its prior ones."""

    design: MixtureDesign
    estimates: MixtureFit
    classes: Sequence[ClassFit]

    @cached_property
    def _reader(self) -> Design:
        """The growth model, with the predictors of membership among its subjects' variables."""
        base = self.design.base
        variables = self.design.membership.variables
        return replace(
            base,
            group_variables=variables | base.group_variables,
            categories=empty_categories(variables) | base.categories,
        )

    def forecast(self, exog: Any, level: str | None, history: Any, smooth: bool) -> Forecast:
        is_population = level == "population"
        number = None if is_population else 0
        rows = rows_to_predict(self._reader, exog, history, number, smooth)
        by_class = [
            LabelledForecast(Forecaster(fit.design, fit.solution, rows, number), fit.inference)
            for fit in self.classes
        ]
        variables = self._variables_by_row(rows, history if exog is None else exog)
        columns = self._columns(variables, len(rows.subjects))
        prior = self._prior(columns)
        lacking = [name for name, x in variables.items() if not x.present.all()]
        if is_population:
            weights = prior
            errors = self._mean_errors(rows, columns, prior)
        else:
            weights = self._updated(prior, columns, rows.subjects, rows.history)
            errors = None
        is_undetermined = self._uses_undetermined(rows.columns, rows.level2_values)
        is_affected = (weights * is_undetermined).sum(axis=0) > NEGLIGIBLE
        warn_of_arbitrary("forecasts", is_affected, "row")
        return MixtureForecast(by_class, Weights(weights, lacking), errors)

    def _uses_undetermined(self, columns: Floats, level2_values: Floats) -> Bools:
        """Mark the rows (K, rows) whose mean in a class uses an effect that is undetermined."""
        estimates = self.estimates
        is_loose = estimates.undetermined[self.design.shape.effect_places]
        if not is_loose.any() or estimates.trouble == "collapsed":  # which lacks only its errors
            return np.zeros((len(is_loose), columns.shape[1]), bool)
        return is_loose @ (self.design.base.layout.combine(columns, level2_values) != 0)

    def probabilities(self, exog: Any, history: Any) -> tuple[pd.Index, Floats]:
        reader = self._reader
        table = as_new_rows(history, "history") if exog is None else as_new_rows(exog, "exog")
        table.require(reader.groups)
        past = None
        if history is not None:
            past = read_history(reader, as_new_rows(history, "history"), table)
        lookup = Lookup(reader, table, past)
        subjects = lookup.subjects
        by_row = lookup.frame(list(self.design.membership.variables))
        variables = {name: one_per_unit(x, subjects) for name, x in by_row.items()}
        columns = self._columns(variables, len(subjects.ids))
        places = lookup.places(0)
        if exog is not None and (places == UNSEEN).any() and self._has_scores(table):
            warn(
                "The scores in exog are not used, so subjects that were not fitted get their prior "
                "probabilities. To classify them by their scores, give the rows as history=.",
                DataWarning,
            )
        return subjects.ids, self._updated(self._prior(columns), columns, places, past)

    def _has_scores(self, table: Table) -> bool:
        names = self.design.base.outcome.expression.inputs
        return all(name in table and table.column(name).notna().any() for name in names)

    def fitted_values(self, level: str | None) -> pd.Series:
        observations = self.design.base.observations
        weights = self.estimates.prior if level == "population" else self.estimates.posterior
        by_row = [observations.label(x[observations.rows.grouping.codes]) for x in weights]
        values = [fit.predictor().fitted_values(level) for fit in self.classes]
        mean = (np.array(by_row) * np.array(values)).sum(axis=0)
        return pd.Series(mean, values[0].index, name=values[0].name)

    def residuals(self) -> pd.Series:
        observations = self.design.base.observations
        return observations.label(observations.rows.y) - self.fitted_values(None).to_numpy()

    def _variables_by_row(self, rows: NewRows, data: Any) -> dict[str, Variable]:
        """Read the predictors of membership for the complete rows of `data`, or the fitted ones."""
        fitted = self.design.membership.variables
        if data is None:
            return take_rows(fitted, rows.subjects)
        lookup = Lookup(self._reader, as_new_rows(data, "exog"), rows.history)
        return take_rows(lookup.frame(list(fitted)), rows.complete)

    def _columns(self, variables: dict[str, Variable], size: int) -> Floats:
        """Code the predictors of membership as (d, size), with NaN where one is missing."""
        coding = self.design.membership.coding
        known = complete_in(variables, size)
        columns = np.full((len(coding.names), size), np.nan)
        if known.any():
            columns[:, known] = coding.apply(take_rows(variables, known), int(known.sum()))
        return columns

    def _prior(self, columns: Floats) -> Floats:
        return softmax(self.estimates.parameters.logits @ columns, axis=0)

    def _updated(
        self, prior: Floats, columns: Floats, subjects: Ints, history: History | None
    ) -> Floats:
        """Put the posterior probabilities in place of the prior ones, for subjects with scores.

        `columns` are the predictors of membership from which `prior` comes.
        """
        known = self.estimates.posterior
        known_columns = self.design.membership.columns
        if history is not None:
            variables = {x: history.group_variables[x] for x in self.design.membership.variables}
            of_history = self._columns(variables, len(history.ids))
            known = np.hstack([known, self._posterior_of(history, of_history)])
            known_columns = np.hstack([known_columns, of_history])
        has_scores = subjects != UNSEEN
        self._warn_of_other_values(columns[:, has_scores], known_columns[:, subjects[has_scores]])
        return np.where(has_scores, known[:, subjects], prior)

    def _warn_of_other_values(self, given: Floats, known: Floats) -> None:
        """Warn if predictors of membership (d, n) are not those that came with the scores."""
        differs = (~np.isclose(given, known) & np.isfinite(given + known)).any(axis=1)
        if differs.any():
            names = self.design.membership.coding.subset(np.flatnonzero(differs)).inputs
            warn(
                f"exog changes {listing(names)} of a subject who has scores, whose class "
                "probabilities stay those of the values that came with the scores. To change them, "
                "give the scores and the new values as history=, under a new id.",
                DataWarning,
            )

    def _posterior_of(self, history: History, columns: Floats) -> Floats:
        codes = history.rows.grouping.codes
        is_undetermined = self._uses_undetermined(
            history.rows.columns, history.level2_values[:, codes]
        )
        has_members = self.estimates.prior.mean(axis=1) > NEGLIGIBLE
        n_rows = np.bincount(codes, is_undetermined[has_members].any(axis=0), len(history.ids))
        warn_of_arbitrary("class probabilities", n_rows > 0, "subject")
        fitted = self.classes[0].solution.problem
        layout, scale = fitted.reduction.layout, fitted.reduction.scale
        reduction = reduce_rows(history.rows, layout, history.level2_values, scale)
        raw = RawRows(history.rows, history.errors)
        linear = LinearProblem(reduction, fitted.hierarchy, fitted.errors, raw)
        return posterior_of(linear, columns, self.design.shape, self.estimates.parameters)

    def _mean_errors(self, rows: NewRows, columns: Floats, prior: Floats) -> Floats:
        """Return the errors of the mean over the classes, by the delta method in all parameters."""
        design = self.design
        fixed = design.base.layout.combine(rows.columns, rows.level2_values)
        means = self.estimates.parameters.effects @ fixed
        pulls = prior * (means - (prior * means).sum(axis=0))
        gradient = np.zeros((len(design.parameter_names), fixed.shape[1]))
        for places, weights in zip(design.shape.effect_places, prior, strict=True):
            gradient[places] += weights * fixed
        logits = gradient[design.logit_span]
        logits[:] = (pulls[1:, None] * columns).reshape(logits.shape)
        return np.linalg.norm(self.estimates.root.T @ gradient, axis=0)
