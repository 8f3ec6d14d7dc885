"""The growth mixture as a model, and the search that fits it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from hlmgrowth.checks import check_count, choice, flag
from hlmgrowth.core.kind import (
    FitOptions,
    Kind,
    LikelihoodAtPoint,
)
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.fitted import InvalidStartError
from hlmgrowth.engine.mixture.exploring import Runner
from hlmgrowth.engine.mixture.fit import MixtureFit, maximize
from hlmgrowth.engine.mixture.growing import Effort
from hlmgrowth.engine.mixture.packed import PackedLikelihood, unpack
from hlmgrowth.engine.mixture.problem import MixtureProblem
from hlmgrowth.engine.threads import single_blas_thread
from hlmgrowth.errors import DataError
from hlmgrowth.formula.wording import Wording
from hlmgrowth.inference import runner
from hlmgrowth.kinds.mixture import saving
from hlmgrowth.kinds.mixture.design import MixtureDesign
from hlmgrowth.kinds.mixture.fit import MixtureFitted
from hlmgrowth.kinds.mixture.sandwich import sandwich_root
from hlmgrowth.kinds.nested.choices import COV_TYPES, DDF_METHODS
from hlmgrowth.kinds.nested.linear.kind import LinearKind
from hlmgrowth.kinds.nested.linear.saving import load_reduction
from hlmgrowth.models.arguments import check_limits, invalid_start, no_derivatives, read_packed
from hlmgrowth.storage import State


@dataclass(frozen=True, eq=False)
class MixtureKind(Kind):
    """A two-level linear model whose subjects fall into classes with parameters of their own."""

    name = "mixture"

    linear: LinearKind  # the model of one class, on the subjects that are used
    design: MixtureDesign

    def with_classes(self, n_classes: int) -> Self:
        """Return the same model with another number of classes, or refuse that number."""
        other = replace(self, design=self.design.with_classes(n_classes))
        if "problem" in self.__dict__:
            other.__dict__["problem"] = self.problem.with_classes(n_classes)
        return other

    @cached_property
    def problem(self) -> MixtureProblem:
        """The engine's problem, in coordinates around the fit of one class."""
        design = self.design
        design.base.require_rows()
        return MixtureProblem.pose(
            self.linear.problem,
            self.linear.solve(reml=False, method="fisher").fit,
            design.membership.columns,
            design.n_classes,
            design.common,
            design.free_tau,
            design.free_sigma2,
        )

    @property
    def features(self) -> frozenset[str]:
        return self.linear.features & {"normal errors", "lagged outcome"}

    @property
    def formula(self) -> str:
        return self.linear.formula

    @property
    def outcome_name(self) -> str:
        return self.linear.outcome_name

    @cached_property
    def wording(self) -> Wording:
        base = self.design.base
        return Wording(
            base.outcome.expression,
            base.levels,
            codings=[base.level1, base.level2, base.level3, self.design.membership.coding],
            labels=base.labels,
            variance_codings=[] if base.errors is None else [base.errors.predictors],
        )

    @property
    def column_names(self) -> list[str]:
        return self.linear.column_names

    @property
    def fixed_names(self) -> list[str]:
        return self.design.fixed_names

    @property
    def parameter_names(self) -> list[str]:
        return self.design.parameter_names

    @property
    def group_counts(self) -> dict[str, int]:
        return self.linear.group_counts

    @property
    def categorical_columns(self) -> list[str]:
        return self.linear.categorical_columns

    @property
    def settings(self) -> dict[str, Any]:
        return {"reml": False}

    @property
    def has_rows(self) -> bool:
        return self.linear.has_rows

    def with_settings(self, **settings: Any) -> Self:
        if settings.get("reml"):
            self.support.require("reml=True")
        return self

    def outcome(self) -> pd.Series:
        return self.linear.outcome()

    def fixed_columns(self) -> Floats:
        return self.linear.fixed_columns()

    def fit(self, options: FitOptions) -> MixtureFitted:
        cov_type = self.check_options(options)
        generator = runner.one_generator(options.seed)
        problem, given = self._read_start(options.start_params)
        starts = 0 if given is not None and options.starts is None else options.starts
        effort = Effort(starts, options.maxiter, options.tol)
        with runner.rounds(options.n_jobs, "Starts") as run:
            fit = self.make_fit(search(problem, generator, effort, run, given), cov_type)
        fit.warn()
        return fit

    def check_options(self, options: FitOptions) -> str:
        """Refuse the options that do not apply, and return the kind of standard errors."""
        if flag("reml", options.reml, False):
            self.support.require("reml=True")
        if options.method is not None:
            method = choice("method", options.method, ("fisher", "newton", "em"))
            self.support.require(f"method={method!r}")
        if options.ddf is not None:
            self.support.require(f"ddf={choice('ddf', options.ddf, DDF_METHODS)!r}")
        if options.cluster is not None:
            self.support.require("cluster=")
        if options.starts is not None:
            check_count("starts", options.starts, 1)
        check_limits(options.maxiter, options.tol)
        if options.cov_type is None or choice("cov_type", options.cov_type, COV_TYPES) == "model":
            return "model"
        self.support.require(f"cov_type={options.cov_type!r}")
        return str(options.cov_type)

    def _read_start(self, start_params: Any) -> tuple[MixtureProblem, Floats | None]:
        """Return the problem at the start's level-1 parameters, and its search vector (1, size)."""
        if start_params is None:
            return self.problem, None
        packed = read_packed("start_params", start_params, self.parameter_names)
        parameters = unpack(self.design.shape, self.linear.problem, packed)
        if parameters is None:
            raise invalid_start()
        x = self.problem.coordinates.search_vector(self.design.shape, parameters)
        return self.problem.at(parameters.alpha), x[None]

    def make_fit(self, estimates: MixtureFit, cov_type: str = "model") -> MixtureFitted:
        """Present the engine's estimates as a fit, with these standard errors and no warning."""
        if estimates.trouble == "collapsed":  # there is no maximum, so no error is valid
            estimates = replace(estimates, undetermined=np.ones(len(estimates.packed), bool))
        elif cov_type != "model":
            with single_blas_thread():
                root = sandwich_root(self.problem, estimates, cov_type)
            estimates = replace(estimates, root=root)
        return MixtureFitted(self, estimates, cov_type)

    def likelihood(self, parameters: Floats) -> LikelihoodAtPoint | None:
        problem = self.problem
        unpacked = unpack(problem.shape, problem.linear, parameters)
        if unpacked is None:
            return None
        likelihood = PackedLikelihood(problem, unpacked)
        if not np.isfinite(likelihood.value):
            return None

        def inside() -> PackedLikelihood:
            if not likelihood.interior:
                raise no_derivatives()
            return likelihood

        return LikelihoodAtPoint(
            likelihood.value, lambda: inside().score(), lambda: inside().hessian()
        )

    def dump(self) -> State:
        return self.linear.dump() | saving.dump_mixture(self.design) | {"format": saving.FORMAT}

    @classmethod
    def load(cls, state: State) -> Self:
        linear = LinearKind.load(state)
        return cls(linear, saving.load_mixture(state, linear.design))

    def load_fit(self, state: State) -> MixtureFitted:
        fit = MixtureFitted(self, saving.load_estimates(state), state["cov_type"])
        if "whitened" in state:
            fit.whitened = load_reduction(state["whitened"], self.design.base)
        return fit


def search(
    problem: MixtureProblem,
    generator: np.random.Generator,
    effort: Effort,
    run: Runner,
    given: Floats | None = None,
) -> MixtureFit:
    """Find the highest peak, from random starts and any `given` search vectors."""
    starts, maxiter, tol = effort
    try:
        return maximize(problem, generator, starts, given=given, run=run, maxiter=maxiter, tol=tol)
    except InvalidStartError:
        raise DataError(
            "The likelihood is not finite at any start. Check that the model fits without "
            "classes, and simplify it if it does not."
        ) from None
