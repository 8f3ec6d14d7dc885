"""One class of a mixture as a linear fit, and all the parameters as something to test."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hlmgrowth.core.effects import Extra, FixedEffects, Joint
from hlmgrowth.core.kind import Fitted
from hlmgrowth.core.normal import Forecast
from hlmgrowth.engine.arrays import Bools, Floats
from hlmgrowth.engine.fitted import Fit
from hlmgrowth.engine.gaussian.problem import LinearProblem
from hlmgrowth.engine.gaussian.reduction import Reduction
from hlmgrowth.engine.gaussian.solution import LinearSolution
from hlmgrowth.engine.mixture.fit import MixtureFit
from hlmgrowth.engine.triangles import lower_root
from hlmgrowth.inference.base import ObservedInformation
from hlmgrowth.kinds.mixture.cautions import warn_of_arbitrary
from hlmgrowth.kinds.nested.choices import Choices
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.linear.kind import LinearFit
from hlmgrowth.kinds.nested.linear.predictor import LinearPredictor
from hlmgrowth.kinds.nested.newdata import NewRows


class MixtureInference(ObservedInformation):
    """Z tests from the covariance of all the parameters. What is undetermined has no test."""

    def __init__(
        self, fixed: FixedEffects, packed_root: Floats, undetermined: Bools, cov_type: str
    ) -> None:
        super().__init__(fixed, packed_root)
        self._undetermined = undetermined
        if cov_type != "model":
            self.errors = f"robust standard errors ({cov_type})"

    def untestable(self, contrasts: Floats, extra: Extra | None = None) -> Bools:
        return np.asarray(contrasts[:, self._undetermined].any(axis=1))

    def joint(self, contrasts: Floats) -> Joint:
        if self.untestable(contrasts).any():
            return Joint(np.nan, np.nan)
        return super().joint(contrasts)


@dataclass(frozen=True, eq=False)
class ClassSolution(LinearSolution):
    """A class's estimates with every subject's data, as though all were in that class."""

    whitened: Reduction | None = None  # which the classes share, and which outlasts the rows

    @cached_property
    def reduction(self) -> Reduction:
        assert self.whitened is not None
        return self.whitened


class ClassPredictor(LinearPredictor):
    """Forecasts within one class, and warns where that class's effects are undetermined."""

    def forecast_of(self, rows: NewRows, level: int | None) -> Forecast:
        if self.solution.fit.converged:  # else the fit itself has said that it is no finding
            contrasts = self.design.layout.combine(rows.columns, rows.level2_values).T
            warn_of_arbitrary("forecasts", self.inference.untestable(contrasts), "row")
        return super().forecast_of(rows, level)


class ClassFit(LinearFit):
    """One class's effects, T and σ², for means, curves and forecasts within that class.

    Its fixed effects have their block of the mixture's covariance. It has no likelihood of its
    own, and the standard errors of its variances are the mixture's to give.
    """

    def __init__(
        self, design: Design, solution: ClassSolution, inference: MixtureInference, cov_type: str
    ) -> None:
        super().__init__(design, solution, Choices("normal", cov_type, None))
        self.inference = inference

    def predictor(self, portable: bool = False) -> ClassPredictor:
        return ClassPredictor(self.design, self.solution, self.inference)


def class_solution(
    problem: LinearProblem, whitened: Reduction, estimates: MixtureFit, place: int, root: Floats
) -> ClassSolution:
    """Put the class at `place`, whose effects' covariance has this root, in the linear form."""
    parameters = estimates.parameters
    sigma2 = float(parameters.sigma2[place])
    relative_root = parameters.tau_roots[place] / np.sqrt(sigma2)
    factors = []
    for cone in problem.space.cones:
        is_its_row = cone.in_data.any(axis=1)
        factor = np.linalg.solve(cone.in_data[is_its_row], relative_root[is_its_row])
        factors.append(factor[:, factor.any(axis=0)])
    fit = Fit(
        params=parameters.effects[place],
        cov_root=lower_root(root),
        space=problem.space,
        factors=factors,
        alpha=parameters.alpha,
        flat=np.zeros(len(parameters.alpha), bool),
        sigma2=sigma2,
        llf=np.nan,
        reml=False,
        method="fisher",
        converged=estimates.trouble is None,
        gain=0.0,
        zero_sigma2=False,
        history=estimates.history,
    )
    return ClassSolution(problem, fit, whitened=whitened)


class AllParameters(Fitted):
    """A fit whose fixed effects are all of a mixture's parameters, so that any can be tested."""

    def __init__(self, inference: MixtureInference) -> None:
        self._inference = inference

    @property
    def fixed(self) -> FixedEffects:
        return self._inference.fixed

    @property
    def inference(self) -> MixtureInference:
        return self._inference
