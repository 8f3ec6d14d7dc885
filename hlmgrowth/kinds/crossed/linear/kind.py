"""The linear model with any grouping."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from hlmgrowth.checks import choice, flag
from hlmgrowth.core.components import Component
from hlmgrowth.core.description import Description, LeftSide, Level1Values
from hlmgrowth.core.kind import FitOptions, LikelihoodAtPoint
from hlmgrowth.core.normal import NormalFit
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.crossed.fit import fit_crossed
from hlmgrowth.engine.crossed.identification import check_identified
from hlmgrowth.engine.crossed.pattern import TooLargeError
from hlmgrowth.engine.crossed.problem import CrossedProblem
from hlmgrowth.engine.crossed.solution import CrossedLinearSolution
from hlmgrowth.engine.fitted import InvalidStartError
from hlmgrowth.engine.gaussian.conditioning import CollinearError, ExactFitError
from hlmgrowth.engine.gaussian.fit import METHODS, UnidentifiedError
from hlmgrowth.engine.threads import single_blas_thread
from hlmgrowth.errors import SpecificationError
from hlmgrowth.formula.wording import Wording
from hlmgrowth.inference.base import WaldInference
from hlmgrowth.kinds.crossed import estimability
from hlmgrowth.kinds.crossed.describing import describe_crossed
from hlmgrowth.kinds.crossed.design import CrossedDesign
from hlmgrowth.kinds.crossed.kind import CrossedFit, CrossedKind
from hlmgrowth.kinds.crossed.linear.curves import CrossedLinearCurves
from hlmgrowth.kinds.crossed.linear.diagnostics import CrossedDiagnostics
from hlmgrowth.kinds.crossed.linear.inference import linear_inference
from hlmgrowth.kinds.crossed.linear.margins import CrossedLinearMargins
from hlmgrowth.kinds.crossed.linear.predictor import CrossedPredictor
from hlmgrowth.kinds.crossed.linear.refitting import CrossedRefittable
from hlmgrowth.kinds.crossed.linear.saving import dump_solution, load_solution
from hlmgrowth.kinds.crossed.saved_design import dump_crossed, load_crossed
from hlmgrowth.kinds.nested.choices import KENWARD_ROGER, choose_inference
from hlmgrowth.kinds.nested.describing import describe_estimation, stopped_short
from hlmgrowth.kinds.nested.estimability import collinear_fixed_error, exact_fit_error
from hlmgrowth.kinds.nested.linear.packed import likelihood_at, read_start
from hlmgrowth.models.arguments import check_limits, invalid_start
from hlmgrowth.storage import State

_ALGORITHM = "average information"


def pose(design: CrossedDesign) -> CrossedProblem:
    """Return the engine's problem, or explain in the caller's names why there is none."""
    base = design.base
    y = base.observations.rows.y
    try:
        with single_blas_thread(len(y)):
            return CrossedProblem.of(base.fixed_columns(), y, design.factor_rows())
    except CollinearError as error:
        raise collinear_fixed_error(base, error.effects, len(y)) from None
    except ExactFitError:
        raise exact_fit_error(base) from None
    except TooLargeError as error:
        raise estimability.explain_too_large(design, error) from None


@dataclass(frozen=True, eq=False)
class CrossedLinearKind(CrossedKind):
    """A design with the sparse equations that the engine iterates on."""

    name = "crossed HLM"

    posed: CrossedProblem | None  # None without the rows
    reml: bool = True

    @classmethod
    def from_design(cls, design: CrossedDesign) -> Self:
        """Pose the model, and refuse one whose variances the data cannot tell apart."""
        with single_blas_thread(len(design.base.observations.rows.y)):
            estimability.check_random_columns(design)
            problem = pose(design)
            fixed = problem.columns[:, :-1]
            try:
                check_identified(problem.space, problem.structure.design, fixed, True)
            except UnidentifiedError as error:
                raise estimability.explain_unidentified(design, problem.space, error) from None
        return cls(design, problem)

    @property
    def problem(self) -> CrossedProblem:
        self.design.base.require_rows()
        assert self.posed is not None
        return self.posed

    def outcome_features(self) -> set[str]:
        return {"normal errors"}

    @property
    def settings(self) -> dict[str, bool]:
        return {"reml": self.reml}

    def fit(self, options: FitOptions) -> "CrossedLinearFit":
        reml = flag("reml", options.reml, True)
        method = choice("method", "fisher" if options.method is None else options.method, METHODS)
        self.support.require(f"method={method!r}")
        ddf = choose_inference(self.design.base, self.support, options, "satterthwaite").ddf
        if ddf in KENWARD_ROGER and not reml:
            raise SpecificationError(f"ddf={ddf!r} needs REML. Leave reml=False out.")
        check_limits(options.maxiter, options.tol)
        problem = self.problem
        start = None
        if options.start_params is not None:
            start = read_start(problem, options.start_params, self.parameter_names)
        try:
            with single_blas_thread(problem.nobs):
                estimates = fit_crossed(
                    problem, reml=reml, maxiter=options.maxiter, tol=options.tol, start=start
                )
        except InvalidStartError:
            raise invalid_start() from None
        solution = CrossedLinearSolution(estimates, problem)
        return CrossedLinearFit(self.design, solution, ddf, problem.nobs)

    def likelihood(self, parameters: Floats) -> LikelihoodAtPoint | None:
        return likelihood_at(self.problem, parameters, self.reml, 1.0)

    def dump(self) -> State:
        return dump_crossed(self.design) | {"reml": self.reml}

    @classmethod
    def load(cls, state: State) -> Self:
        design = load_crossed(state)
        return cls(design, None if design.base.kept_rows is None else pose(design), state["reml"])

    def load_fit(self, state: State) -> "CrossedLinearFit":
        solution = load_solution(state, self.posed)
        fit = CrossedLinearFit(self.design, solution, state["ddf"], state["nobs"])
        if "inference" in state:
            fit.inference.restore(state["inference"])
        return fit


class CrossedLinearFit(CrossedFit, NormalFit):
    """A fitted linear model with any grouping."""

    solution: CrossedLinearSolution

    @cached_property
    def kind(self) -> CrossedLinearKind:
        return CrossedLinearKind(self.design, self.solution.problem, self.reml)

    @cached_property
    def inference(self) -> WaldInference:
        return linear_inference(self.fixed, self.solution, self.ddf_method)

    @property
    def scale(self) -> float:
        return self.solution.level1_variance

    @property
    def error_params(self) -> pd.Series:
        return pd.Series([], dtype=float)

    def shortfall(self) -> str:
        if self.solution.fit.zero_sigma2:
            return (
                "The likelihood keeps rising as the level-1 variance goes to zero, because the "
                "random effects can pass through all the rows. Give the model fewer."
            )
        return stopped_short(self.solution.fit, "start_params=", "use fewer random coefficients")

    def level1_components(self) -> list[Component]:
        return [Component("sd", lambda position: np.exp(position[-1]))]

    def describe(self, wording: Wording | None = None) -> Description:
        wording = wording or self.design.wording.as_written()
        return describe_crossed(
            self.design,
            wording,
            model_name="linear",
            left_side=LeftSide(wording.outcome),
            estimation=describe_estimation(self.design.base, self.reml, _ALGORITHM, _ALGORITHM),
            level1_sentence="The level-1 errors were independent, with a constant variance.",
        )

    def predictor(self, portable: bool = False) -> CrossedPredictor:
        if portable:
            self.kind.support.require("Dask data")
        return CrossedPredictor(self.design, self.solution, self.inference)

    def diagnostics(self) -> CrossedDiagnostics:
        return CrossedDiagnostics(self.design, self.solution)

    def margins(self) -> CrossedLinearMargins:
        return self._margins

    @cached_property
    def _margins(self) -> CrossedLinearMargins:
        """The predictors, kept because finding their roles reads every row."""
        return CrossedLinearMargins(self.design, self.solution)

    def curves(self) -> CrossedLinearCurves:
        return CrossedLinearCurves(self.design, self.margins(), self.solution, self.inference)

    def refittable(self) -> CrossedRefittable:
        return CrossedRefittable(self, self.design, self.solution, CrossedLinearFit)

    def level1_values(self) -> Level1Values:
        return Level1Values(self.scale, "", pd.DataFrame(columns=["estimate", "se"]))

    def dump(self) -> State:
        state = dump_solution(self.solution) | {"ddf": self.ddf_method, "nobs": self.nobs}
        if not self.kind.has_rows:
            state["inference"] = self.inference.dump()
        return state
