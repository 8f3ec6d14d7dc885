"""The hierarchical linear model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.data import ModelData, handle_data
from statsmodels.base.model import LikelihoodModel

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.fit import METHODS, InvalidStartError, UnidentifiedError, fit_problem
from hlmgrowth.engine.gaussian.packed import PackedLikelihood, unpack
from hlmgrowth.engine.gaussian.problem import Problem
from hlmgrowth.engine.gaussian.solution import Solution
from hlmgrowth.engine.threads import single_blas_thread
from hlmgrowth.errors import ConvergenceWarning, DataError, SpecificationError, warn
from hlmgrowth.formula.building import build_design
from hlmgrowth.formula.design import Design
from hlmgrowth.formula.estimability import explain_unidentified, pose, reduce_design
from hlmgrowth.formula.specification import Arguments
from hlmgrowth.inference.methods import COV_TYPES, DDF_METHODS, choose
from hlmgrowth.models import arguments
from hlmgrowth.results import describe
from hlmgrowth.results.base import choice
from hlmgrowth.results.hlm import HLMResults
from hlmgrowth.storage import State
from hlmgrowth.storage.designs import dump_design, load_design
from hlmgrowth.storage.fits import dump_reduction, load_reduction, load_results
from hlmgrowth.structures.correlation import Correlation
from hlmgrowth.structures.variances import Variance

# Raise this when older releases could not read what is written, and migrate in `_restore`.
_FORMAT = 1


class HLM(LikelihoodModel):
    """A hierarchical linear model. Make one with `hlmgrowth.hlm`."""

    def __init__(self, design: Design, problem: Problem, reml: bool = True) -> None:
        # The base class would build and check the N × P design, which the fit never needs.
        self._design, self._problem, self.reml = design, problem, reml

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        groups: str | Sequence[str],
        level2: str | Mapping[str, str] | None = None,
        level3: str | Mapping[str, str] | None = None,
        random: str | Mapping[str, str] | None = None,
        tau: str | Mapping[str, str] | None = None,
        tau_by: str | None = None,
        correlation: Correlation | None = None,
        variance: Variance | None = None,
        level2_data: Any = None,
        missing: str = "drop",
        subset: Any = None,
        eval_env: Any = None,
    ) -> "HLM":
        """Specify a hierarchical linear model, level by level.

        Parameters
        ----------
        formula : str
            Level 1: one subject's trajectory, such as `"score ~ months"`.
        data : table
            A pandas or polars DataFrame or an Arrow table, with a row for each observation.
        groups : str or list
            The column that identifies the subject, or for three levels `["child", "school"]`.
        level2 : str or dict, optional
            The subject's predictors: one formula for every level-1 coefficient, or a dict from
            level-1 terms or columns to formulas. A missing key means `"~ 1"`, and `"~ 0"` gives
            a coefficient no mean.
        level3 : str or dict, optional
            The school's predictors: one formula for the mean of every level-1 coefficient, or a
            dict from the names of fixed effects to formulas.
        random : str or dict, optional
            The coefficients that vary, or a dict of them by column of `groups`. By default all
            do; `"~ 0"` means none.
        tau : {"unstructured", "diagonal"} or dict, optional
            Whether the random coefficients are correlated, or a dict of that by column of `groups`.
        tau_by : str, optional
            A column whose values each get a T of their own, at level 2.
        correlation : AR1, CAR1, ARMA, Toeplitz, Unstructured or Spatial, optional
            The correlation of a subject's level-1 errors.
        variance : str, PerGroup, Known or Proportional, optional
            How the level-1 variance differs. A formula is for its logarithm.
        level2_data : table, optional
            Level-2 variables, with one row for each subject, matched on `groups`.
        missing : {"drop", "raise"}
            What to do about rows that lack a value.
        subset : array-like, optional
            A boolean mask, or the labels, of the rows to use.
        eval_env : int or patsy.EvalEnvironment, optional
            Where formulas find your functions and constants; by default, where you call this.
        """
        design = build_design(
            Arguments(formula, groups, level2, level3, random, tau, tau_by, correlation, variance),
            data,
            level2_data=level2_data,
            missing=missing,
            subset=subset,
            namespace=arguments.caller_namespace(eval_env, 1),
        )
        with single_blas_thread(len(design.observations.rows.y)):
            return cls(*reduce_design(design))

    def fit(
        self,
        *,
        method: str = "fisher",
        reml: bool | None = None,
        ddf: str | None = None,
        cov_type: str | None = None,
        cluster: str | None = None,
        maxiter: int | None = None,
        tol: float | None = None,
        start_params: Any = None,
    ) -> HLMResults:
        """Estimate the model. The model itself is not changed.

        Parameters
        ----------
        method : {"fisher", "em"}
            Fisher scoring or the EM algorithm. Both reach the same optimum.
        reml : bool, optional
            Restricted maximum likelihood, the default, or with False full maximum likelihood.
        ddf : {"satterthwaite", "kenward-roger", "hlm", "normal"}, optional
            The degrees of freedom of tests and intervals; by default Satterthwaite's.
        cov_type : {"model", "CR0", "CR1", "CR2"}, optional
            Model-based standard errors, the default, or cluster-robust ones with their own df.
        cluster : str, optional
            For robust errors, a column of units that are coarser than the top-level groups.
        maxiter : int, optional
            By default 200 for Fisher scoring and 5,000 for EM.
        tol : float, optional
            Stop when the log-likelihood is predicted to rise by less; by default 1e-8.
        start_params : array-like, optional
            Starting values, laid out as `packed_params`.
        """
        design, problem, reml = self._design, self._problem, arguments.flag("reml", reml, True)
        method = choice("method", "fisher" if method is None else method, METHODS)
        ddf = None if ddf is None else choice("ddf", ddf, DDF_METHODS)
        cov_type = "model" if cov_type is None else choice("cov_type", cov_type, COV_TYPES)
        choices = choose(design, reml, ddf, cov_type, cluster)
        arguments.check_limits(maxiter, tol)
        self._require_rows()
        start = (
            None
            if start_params is None
            else arguments.read_start(start_params, self._packed_names, problem)
        )
        try:
            with single_blas_thread(problem.reduction.nobs):
                fit = fit_problem(
                    problem, reml=reml, method=method, maxiter=maxiter, tol=tol, start=start
                )
        except UnidentifiedError as error:
            raise explain_unidentified(design, problem, error) from None
        except InvalidStartError:
            if start is not None:
                raise arguments.invalid_start() from None
            raise DataError(
                "The level-1 errors of some rows are almost perfectly correlated, or their "
                "variances differ beyond precision. Merge rows that are nearly at one time, and "
                "check the variances."
            ) from None
        if shortfall := describe.shortfall(fit):
            warn(f"The fit did not converge. {shortfall}", ConvergenceWarning)
        return HLMResults(type(self)(design, problem, reml), Solution(problem, fit), choices)

    def _require_rows(self) -> None:
        if self._design.errors is not None:
            self._design.require_rows()

    @cached_property
    def _packed_names(self) -> list[str]:
        return describe.packed_names(self._design)

    def _at(self, params: Any) -> PackedLikelihood | None:
        """None outside the parameter space."""
        packed = arguments.read_packed("params", params, self._packed_names)
        self._require_rows()
        if (unpacked := unpack(self._problem, packed)) is None:
            return None
        likelihood = PackedLikelihood(
            self._problem, packed[: len(self.exog_names)], *unpacked, self.reml
        )
        return likelihood if np.isfinite(likelihood.value) else None

    def _inside(self, params: Any) -> PackedLikelihood:
        if (likelihood := self._at(params)) is None:
            raise SpecificationError(
                "At these params some group's covariance is not positive definite, so the "
                "likelihood has no derivatives. Give a valid T and a positive var(Residual)."
            )
        return likelihood

    def loglike(self, params: Any) -> float:
        """The log-likelihood at a vector laid out as `packed_params`; restricted if `reml`."""
        return -np.inf if (likelihood := self._at(params)) is None else likelihood.value

    def score(self, params: Any) -> pd.Series:
        """The gradient of `loglike`."""
        return pd.Series(self._inside(params).score(), self._packed_names)

    def information(self, params: Any) -> pd.DataFrame:
        """The expected information."""
        names = self._packed_names
        return pd.DataFrame(self._inside(params).information(), names, names)

    def hessian(self, params: Any) -> pd.DataFrame:
        """The second derivatives of `loglike`: minus the observed information."""
        return pd.DataFrame(self._inside(params).hessian(), self._packed_names, self._packed_names)

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        raise SpecificationError("Forecasts need the whole fit. Call model.fit().predict(...).")

    @property
    def formula(self) -> str:
        """The level-1 formula."""
        return self._design.formula

    @property
    def endog_names(self) -> str:
        """The outcome's name."""
        return self._design.outcome_name

    @property
    def exog_names(self) -> list[str]:
        """The names of the fixed effects."""
        return list(self._design.fixed_names)

    @property
    def endog(self) -> Floats:
        """The outcome in the rows used."""
        return self._design.observations.rows.y.copy()

    @property
    def exog(self) -> Floats:
        """The combined model's N × P design, built on request."""
        design = self._design
        rows = design.observations.rows
        return design.layout.combine(rows.columns, design.level2_values[:, rows.grouping.codes]).T

    @cached_property
    def data(self) -> ModelData:
        """statsmodels' record of the outcome and the names."""
        held = self._design.held
        endog = pd.Series(dtype=float) if held is None else pd.Series(self.endog, held.index)
        data = handle_data(endog, None, "none", hasconst="Intercept" in self.exog_names)
        data.xnames, data.ynames = self.exog_names, self.endog_names
        return data

    def _without_rows(self) -> "HLM":
        return type(self)(self._design.without_rows(), replace(self._problem, raw=None), self.reml)

    def _pickled(self, results: State | None) -> tuple[Any, ...]:
        state = {
            "format": _FORMAT,
            "kind": "HLM",
            "design": dump_design(self._design),
            "reduction": dump_reduction(self._problem.reduction),
            "reml": self.reml,
            "results": results,
        }
        return _restore, (state,)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._pickled(None)

    def __repr__(self) -> str:
        design = self._design
        return (
            f"<HLM: {design.formula}, {self._problem.reduction.nobs} rows in {len(design.ids)} "
            f"groups ({design.groups}); see fit()>"
        )


def _restore(state: State) -> HLM | HLMResults:
    """Every saved file names this function as `hlmgrowth._restore`, so that name is permanent."""
    if state["format"] > _FORMAT:
        raise DataError(
            f"This was saved in format {state['format']}, and this release of hlmgrowth reads up "
            f"to {_FORMAT}. Upgrade hlmgrowth."
        )
    design = load_design(state["design"])
    model = HLM(design, pose(design, load_reduction(state["reduction"], design)), state["reml"])
    if (saved := state["results"]) is None:
        return model
    results = HLMResults(model, *load_results(saved, design, model._problem))
    if "inference" in saved:
        results._inference.keep(**saved["inference"])
    return results


_restore.__module__ = "hlmgrowth"
hlm = HLM.from_formula
