"""The results of a hierarchical linear model."""

import copy
import pickle
from functools import cached_property
from math import log
from typing import Any

import pandas as pd
from statsmodels.iolib.openfile import get_file_obj

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.packed import pack
from hlmgrowth.engine.gaussian.solution import Solution
from hlmgrowth.errors import SpecificationError
from hlmgrowth.formula.newdata import fitted_rows, read_new_rows, read_random_columns
from hlmgrowth.formula.sample import Dropped
from hlmgrowth.growth.coefficients import fitted_values
from hlmgrowth.growth.prediction import Forecast, implied_covariance
from hlmgrowth.inference.methods import DDF_METHODS
from hlmgrowth.report.fit_summary import FitValues, summarize
from hlmgrowth.report.summary import Summary
from hlmgrowth.results import describe
from hlmgrowth.results.fixed_effects import FixedEffects
from hlmgrowth.results.growth import Growth
from hlmgrowth.results.prediction import Prediction
from hlmgrowth.storage.fits import dump_fit


class HLMResults(Growth, FixedEffects):
    """A fitted hierarchical linear model, as `HLM.fit` returns it.

    Each table is worked out when it is first asked for, and is the caller's own copy.
    """

    def __init__(self, model: Any, solution: Solution, ddf: str) -> None:
        self.model = model
        self.ddf_method, self.cov_type = ddf, "model"
        self._design, self._solution = model._design, solution
        self._inference = DDF_METHODS[ddf](solution)

    @property
    def sigma2(self) -> float:
        """The level-1 variance."""
        return self._solution.fit.sigma2

    scale = sigma2

    @property
    def llf(self) -> float:
        """The log-likelihood, restricted under REML."""
        return self._solution.fit.llf

    @property
    def deviance(self) -> float:
        """Minus twice `llf`."""
        return -2 * self.llf

    @property
    def aic(self) -> float:
        """The deviance plus twice the number of fixed and variance parameters."""
        return self.deviance + 2 * self._solution.fit.n_parameters

    @property
    def bic(self) -> float:
        """The deviance plus log(`nobs`) times that number."""
        return self.deviance + log(self.nobs) * self._solution.fit.n_parameters

    @property
    def nobs(self) -> int:
        """The rows used."""
        return self._solution.reduction.nobs

    @property
    def n_groups(self) -> int:
        """The groups used."""
        return len(self._design.ids)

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
        return pd.Series(self._solution.fit.history, name="llf", copy=True).rename_axis("iteration")

    @property
    def packed_params(self) -> pd.Series:
        """The fixed effects, T's lower triangle by columns, and σ²: what `model.loglike` takes."""
        return pd.Series(pack(self._solution.fit), describe.packed_names(self._design))

    @cached_property
    def _fitted(self) -> Floats:
        return fitted_values(self._design, self._solution)

    @property
    def fittedvalues(self) -> pd.Series:
        """Each row used, on its group's empirical Bayes curve."""
        return pd.Series(self._fitted, self._design.observations.index.copy(), copy=True)

    @property
    def resid(self) -> pd.Series:
        """The outcome less `fittedvalues`."""
        held = self._design.observations
        return pd.Series(held.rows.y - self._fitted, held.index.copy())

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
            `"population"` for the curve that the level-2 equations predict. By default, or with
            the grouping column's name, each subject's own empirical Bayes curve.
        history : table, optional
            Observed rows of new subjects. They inform those subjects' curves, without a refit.
        """
        design = self._design
        if level is not None and (
            not isinstance(level, str) or level not in ("population", design.groups)
        ):
            raise SpecificationError(
                f"level={level!r} is not in this model. Use {design.groups!r} or 'population'."
            )
        population = level == "population"
        if exog is None and history is None:
            rows = fitted_rows(design)
        else:
            rows = read_new_rows(design, history if exog is None else exog, history, population)
        return Prediction(Forecast(self._solution, rows, population), self._inference)

    def implied_cov(self, rows: Any) -> pd.DataFrame:
        """The model's covariance of one subject's observations at these rows."""
        index, columns = read_random_columns(self._design, rows)
        return pd.DataFrame(implied_covariance(self._solution, columns), index, index)

    def summary(self, *, title: str | None = None, alpha: float = 0.05) -> Summary:
        """The equations, estimates, tests and fit statistics, as text, HTML or LaTeX."""
        design, fit = self._design, self._solution.fit
        criteria = {"Log-likelihood": self.llf, "Deviance": self.deviance}
        values = FitValues(
            outcome=design.outcome_name,
            groups=design.groups,
            coefficients=describe.level1_coefficients(design),
            sizes=pd.Series(self._solution.reduction.sizes),
            dropped_rows=design.dropped.rows,
            dropped_groups=design.dropped.groups,
            missing=design.dropped.by_column,
            reml=fit.reml,
            method=fit.method,
            n_iter=self.n_iter,
            shortfall=describe.shortfall(fit),
            criteria=criteria | {"AIC": self.aic, "BIC": self.bic},
            inference=self._inference.label,
            alpha=alpha,
            fixed=self._table(alpha),
            variances=self.variance_tests().assign(reliability=self.reliability),
            correlations=self.tau_corr,
            sigma2=fit.sigma2,
            rank=fit.rank,
            zero_sigma2=fit.zero_sigma2,
        )
        return summarize(values, title)

    def remove_data(self) -> None:
        """Discard the rows. Tables by group, tests, the summary and forecasts still work."""
        self.model = self.model._without_rows()
        self._design = self.model._design
        self.__dict__.pop("_fitted", None)

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Write the results to a path or a binary file, for `HLMResults.load`.

        With `remove_data` the rows are left out of the file, and stay in this object.
        """
        model = self.model._without_rows() if remove_data else self.model
        # Pickled first, so that a failure leaves an existing file as it was.
        content = pickle.dumps(HLMResults(model, self._solution, self.ddf_method), protocol=4)
        with get_file_obj(fname, "wb") as file:
            file.write(content)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.model._pickled({"fit": dump_fit(self._solution.fit), "ddf": self.ddf_method})

    def __repr__(self) -> str:
        state = "" if self.converged else ", NOT CONVERGED"
        return (
            f"<HLMResults: {self._design.formula}, {self.nobs} rows in {self.n_groups} groups"
            f"{state}{', singular' * self.singular}; see summary()>"
        )
