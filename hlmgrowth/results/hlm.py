"""The results of a hierarchical linear model."""

import copy
import pickle
from math import log
from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.engine.gaussian.dense import covariance
from hlmgrowth.engine.gaussian.solution import Solution
from hlmgrowth.errors import DataError, SpecificationError
from hlmgrowth.formula.limits import MAX_IMPLIED_ROWS
from hlmgrowth.formula.newdata import fitted_rows, read_new_rows, read_one_subject
from hlmgrowth.formula.sample import Dropped
from hlmgrowth.growth.prediction import Forecast
from hlmgrowth.inference.design_based import DesignBased
from hlmgrowth.inference.methods import Choices, make_inference
from hlmgrowth.report import files
from hlmgrowth.report.fit_summary import summarize
from hlmgrowth.report.summary import Summary
from hlmgrowth.results.fixed_effects import FixedEffects
from hlmgrowth.results.levels import LevelResults
from hlmgrowth.results.neighbours import Neighbours
from hlmgrowth.results.prediction import Prediction
from hlmgrowth.results.reporting import Reporting
from hlmgrowth.results.summarizing import fit_values
from hlmgrowth.results.variances import Variances
from hlmgrowth.storage.fits import dump_results

_WALD_INSTEAD = "Test terms with f_test or wald_test_terms."


class HLMResults(Reporting, Variances, Neighbours, FixedEffects):
    """A fitted hierarchical linear model, as `HLM.fit` returns it.

    Each table is worked out when it is first asked for, and is the caller's own copy.
    """

    def __init__(self, model: Any, solution: Solution, choices: Choices) -> None:
        self.model, self._design, self._solution, self._choices = (
            model,
            model._design,
            solution,
            choices,
        )
        self._inference = make_inference(self._design, solution, choices)

    @property
    def ddf_method(self) -> str:
        """How the degrees of freedom are found; `"clusters"` is their number less one."""
        return self._choices.ddf

    @property
    def cov_type(self) -> str:
        """How the standard errors are found."""
        return self._choices.cov_type

    @property
    def deff(self) -> pd.Series:
        """Each fixed effect's design variance over that of classical weighted least squares."""
        if not isinstance(self._inference, DesignBased):
            raise SpecificationError(
                "deff needs a survey design. Give design=hg.SurveyDesign(...)."
            )
        return self._by_effect(self._inference.deff)

    @property
    def llf(self) -> float:
        """The log-likelihood, restricted under REML, and weighted under a survey design."""
        return self._solution.fit.llf * self.model._weight_unit

    @property
    def deviance(self) -> float:
        """Minus twice `llf`."""
        return -2 * self.llf

    @property
    def aic(self) -> float:
        """The deviance plus twice the number of fixed and variance parameters."""
        self._refuse_survey("aic", _WALD_INSTEAD)
        return self.deviance + 2 * self._solution.n_parameters

    @property
    def bic(self) -> float:
        """The deviance plus log(`nobs`) times that number."""
        self._refuse_survey("bic", _WALD_INSTEAD)
        return self.deviance + log(self.nobs) * self._solution.n_parameters

    @property
    def nobs(self) -> int:
        """The rows used."""
        return self._solution.problem.reduction.nobs

    @property
    def df_model(self) -> int:
        """The fixed effects, not counting an intercept."""
        return sum(name != "Intercept" for name in self._design.fixed_names)

    @property
    def df_resid(self) -> int:
        """The rows less the fixed effects. Tests use `ddf`, not this."""
        return self.nobs - len(self._design.fixed_names)

    @property
    def dropped(self) -> Dropped:
        """The `rows` and `groups` left out for missing values, and the rows `by_column`."""
        return copy.deepcopy(self._design.dropped)

    @property
    def reml(self) -> bool:
        """Whether the fit is by REML."""
        return self._solution.fit.reml

    @property
    def method(self) -> str:
        """`"fisher"` or `"em"`."""
        return self._solution.fit.method

    @property
    def converged(self) -> bool:
        """Whether the optimum was reached."""
        return self._solution.fit.converged

    @property
    def singular(self) -> bool:
        """Whether the optimum is on a boundary, such as a zero variance or a correlation of ±1."""
        return self._solution.fit.singular

    @property
    def n_iter(self) -> int:
        """The iterations taken."""
        return len(self._solution.fit.history) - 1

    @property
    def llf_history(self) -> pd.Series:
        """The log-likelihood at the start and after each iteration."""
        return pd.Series(
            self._solution.fit.history * self.model._weight_unit, name="llf"
        ).rename_axis("iteration")

    def level(self, name: str) -> LevelResults:
        """T, reliabilities, tests and coefficients for the groups of one column of `groups`."""
        return LevelResults(self._design, self._solution, self._level_number(name))

    @property
    def school_share(self) -> pd.Series:
        """For each random coefficient, the share of its variance that lies at the third level.

        It is NaN for a coefficient that does not vary at all, and empty with two levels.
        """
        if len(self._design.levels) < 2:
            return pd.Series([], dtype=float)
        within = pd.Series(self._variances, self._by_coefficient)
        between = self.level(self._design.levels[1])._variance_table()["variance"]
        if self._design.arm is not None:
            between = pd.concat(dict.fromkeys(self._arms or (), between), names=within.index.names)
        index = within.index.union(between.index, sort=False)
        within, between = (x.reindex(index, fill_value=0.0) for x in (within, between))
        return (between / (within + between)).rename(None)

    def predict(
        self, exog: Any = None, *, level: str | None = None, history: Any = None
    ) -> pd.Series:
        """A forecast for each row of `exog`. The arguments are those of `get_prediction`."""
        return self.get_prediction(exog, level=level, history=history).predicted_mean

    def get_prediction(
        self, exog: Any = None, *, level: str | None = None, history: Any = None
    ) -> Prediction:
        """Forecasts with standard errors and intervals.

        Parameters
        ----------
        exog : table, optional
            The rows to predict. By default those of `history`, or else those fitted.
        level : str, optional
            The column of `groups` whose own curves are wanted, by default the innermost, or
            `"population"` for the curve that the fixed effects predict.
        history : table, optional
            Observed rows of new subjects. They inform those subjects' curves, without a refit.
        """
        design, population = self._design, isinstance(level, str) and level == "population"
        number = None if population else self._level_number(level, "population")
        if exog is None and history is None:
            rows = fitted_rows(design)
        else:
            rows = read_new_rows(design, history if exog is None else exog, history, number)
        return Prediction(Forecast(design, self._solution, rows, number), self._inference)

    def implied_cov(self, rows: Any) -> pd.DataFrame:
        """The model's covariance of one subject's observations at these rows."""
        index, columns, spread = read_one_subject(self._design, rows)
        if len(index) > MAX_IMPLIED_ROWS:
            raise DataError(
                f"rows has {len(index)} rows, and the limit is {MAX_IMPLIED_ROWS}. Give fewer."
            )
        units = [np.zeros(len(index), np.intp)] * len(self._design.levels)
        matrix = covariance(self._solution, columns, spread.arms, units, spread.errors)
        if np.isnan(matrix).any():
            raise DataError(
                "No fitted subject has rows at one of these lags or pairs of occasions, so their "
                "correlation is not known. Leave those rows out."
            )
        return pd.DataFrame(matrix, index, index)

    def summary(
        self,
        yname: str | None = None,
        xname: list[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Summary:
        """The equations, estimates, tests and fit statistics, as text, HTML or LaTeX.

        `yname` and `xname` are labels to show for the outcome and the fixed effects.
        """
        names = self._design.fixed_names
        if xname is not None and (not pd.api.types.is_list_like(xname) or len(xname) != len(names)):
            raise SpecificationError(
                f"xname must list a label for each of the {len(names)} fixed effects."
            )
        labels = dict(zip(names, map(str, names if xname is None else xname), strict=True))
        return summarize(fit_values(self, alpha), title, yname, labels)

    def _without_rows(self) -> "HLMResults":
        light = HLMResults(self.model._without_rows(), self._solution.without_rows(), self._choices)
        light._inference.restore(self._inference.state())
        return light

    def remove_data(self) -> None:
        """Discard the rows. Tables by group, tests and the summary still work."""
        self.__dict__ = self._without_rows().__dict__

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Write the results to a path or a binary file, for `HLMResults.load`.

        With `remove_data` the rows are left out of the file, and stay in this object.
        """
        content = pickle.dumps(self._without_rows() if remove_data else self, protocol=4)
        if hasattr(fname, "write"):
            fname.write(content)
        else:
            files.write({fname: content})

    def __reduce__(self) -> tuple[Any, ...]:
        return self.model._pickled(dump_results(self._inference, self._choices))

    def __repr__(self) -> str:
        state = "" if self.converged else ", NOT CONVERGED"
        return (
            f"<HLMResults: {self._design.formula}, {self.nobs} rows in {self.n_groups} groups"
            f"{state}{', singular' * self.singular}; see summary()>"
        )
