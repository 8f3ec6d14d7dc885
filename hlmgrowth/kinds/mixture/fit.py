"""A fitted growth mixture, as shared code reads it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from hlmgrowth.core.components import Component, correlation_of, spread_of
from hlmgrowth.core.description import Description, Level1Values
from hlmgrowth.core.effects import FixedEffects
from hlmgrowth.core.kind import (
    Convergence,
    Refittable,
    subject_of,
)
from hlmgrowth.core.mixture import ClassesFit
from hlmgrowth.data.missing import Dropped
from hlmgrowth.data.variables import Variable
from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.engine.gaussian.reduction import Reduction
from hlmgrowth.engine.mixture.fit import MixtureFit
from hlmgrowth.errors import ConvergenceWarning, DataWarning, warn
from hlmgrowth.estimands import classification
from hlmgrowth.formula.syntax import term_name
from hlmgrowth.formula.wording import Wording
from hlmgrowth.kinds.mixture import cautions, saving
from hlmgrowth.kinds.mixture.describing import describe_mixture
from hlmgrowth.kinds.mixture.design import class_label
from hlmgrowth.kinds.mixture.factor import MixtureFactor
from hlmgrowth.kinds.mixture.margins import MixtureMargins
from hlmgrowth.kinds.mixture.membership import read_subject_column
from hlmgrowth.kinds.mixture.predictor import MixturePredictor
from hlmgrowth.kinds.mixture.sandwich import posterior_slopes
from hlmgrowth.kinds.mixture.simulation import MixtureRefittable
from hlmgrowth.kinds.mixture.views import AllParameters, ClassFit, MixtureInference, class_solution
from hlmgrowth.kinds.nested.linear.kind import LinearKind
from hlmgrowth.kinds.nested.linear.saving import dump_reduction
from hlmgrowth.kinds.nested.roles import roles_to_keep
from hlmgrowth.storage import State

if TYPE_CHECKING:
    from hlmgrowth.kinds.mixture.kind import MixtureKind


class MixtureFitted(ClassesFit):
    """A fitted mixture. Its `position` is the whole packed vector."""

    def __init__(self, kind: "MixtureKind", estimates: MixtureFit, cov_type: str) -> None:
        self._kind = kind
        self.design = kind.design
        self.estimates = estimates
        self._cov_type = cov_type

    def warn(self) -> None:
        """Warn of a best likelihood that is not replicated, and of classes that are no finding."""
        unreplicated = cautions.replication_warning(self.design, self.estimates)
        if unreplicated is not None:
            warn(unreplicated, ConvergenceWarning)
        for warning in cautions.class_warnings(self.design, self.estimates):
            warn(warning, DataWarning)

    @property
    def kind(self) -> "MixtureKind":
        return self._kind

    @cached_property
    def fixed(self) -> FixedEffects:
        design = self.design
        places = design.shape.effect_places
        terms = {}
        for term, effects in design.base.fixed_terms.items():
            own = [effect for effect in effects if not design.common[effect]]
            for number in design.classes if own else ():
                terms[f"{class_label(number)}:{term}"] = places[number - 1, own].tolist()
            if len(own) < len(effects):
                terms[term] = [int(places[0, x]) for x in effects if design.common[x]]
        is_intercept = np.array(design.base.fixed_names, object) == "Intercept"
        span = design.shape.effect_span
        return FixedEffects(
            names=design.fixed_names,
            estimates=self.estimates.packed[span],
            model_root=self.estimates.root[span],
            terms=terms,
            n_intercepts=len(np.unique(places[:, is_intercept])),
        )

    def _inference_on(self, fixed: FixedEffects, places: Ints | slice) -> MixtureInference:
        estimates = self.estimates
        undetermined = estimates.undetermined[places]
        return MixtureInference(fixed, estimates.root, undetermined, self.cov_type)

    @cached_property
    def inference(self) -> MixtureInference:
        return self._inference_on(self.fixed, self.design.shape.effect_span)

    def all_parameters(self) -> AllParameters:
        estimates = self.estimates
        names = self.design.parameter_names
        terms: dict[str, list[int]] = {}
        for column, places in zip(
            self.design.membership.coding.columns, self.logit_places.T, strict=True
        ):
            if column.parts and len(places):
                terms.setdefault(f"logit({term_name(column.term)})", []).extend(places.tolist())
        every = FixedEffects(
            names, estimates.packed, estimates.root, terms, self.fixed.n_intercepts
        )
        inference = self._inference_on(every, slice(None))
        return AllParameters(inference)  # type: ignore[abstract]  # it serves only for tests

    @cached_property
    def whitened(self) -> Reduction:
        """The reduction of the rows, whitened at the level-1 parameters that the classes share."""
        return self.kind.linear.problem.whitened(self.estimates.parameters.alpha)

    @cached_property
    def _class_fits(self) -> dict[int, ClassFit]:
        return {number: self._class_fit(number - 1) for number in self.design.classes}

    def class_fits(self) -> dict[int, ClassFit]:
        return self._class_fits

    def _class_fit(self, place: int) -> ClassFit:
        base = self.design.base
        estimates = self.estimates
        places = self.effect_places[place]
        fixed = FixedEffects(
            base.fixed_names,
            estimates.packed[places],
            estimates.root[places],
            base.fixed_terms,
            base.fixed_names.count("Intercept"),
        )
        problem = self.kind.linear.problem
        solution = class_solution(problem, self.whitened, estimates, place, fixed.model_root)
        return ClassFit(base, solution, self._inference_on(fixed, places), self.cov_type)

    @property
    def effect_places(self) -> Ints:
        return self.design.shape.effect_places

    @property
    def logit_places(self) -> Ints:
        span = self.design.logit_span
        return np.arange(span.start, span.stop).reshape(-1, len(self.membership_names))

    @property
    def membership_names(self) -> list[str]:
        return self.design.membership.coding.names

    @property
    def prior(self) -> Floats:
        return self.estimates.prior

    @property
    def posterior(self) -> Floats:
        return self.estimates.posterior

    def posterior_slopes(self) -> Iterator[Floats]:
        return posterior_slopes(self.kind.problem, self.estimates)

    def subject_values(self, column: str) -> Variable:
        return read_subject_column(self.design.base, column)

    def share_errors(self) -> Floats:
        if not cautions.has_determined_shares(self.design, self.estimates):
            return np.full(self.design.n_classes, np.nan)
        slopes = classification.share_slopes(self.prior, self.design.membership.columns)
        return np.linalg.norm(slopes @ self.estimates.root[self.design.logit_span], axis=1)

    @property
    def variance_places(self) -> Ints | None:
        span = self.design.shape.variance_span
        return np.arange(span.start, span.stop) if self.design.free_sigma2 else None

    @property
    def flags(self) -> dict[int, str]:
        return cautions.class_flags(self.design, self.estimates)

    @property
    def n_best(self) -> int:
        return self.estimates.n_best

    def starts(self) -> pd.DataFrame:
        estimates = self.estimates
        columns = {
            "llf": estimates.start_llfs,
            "converged": estimates.start_converged,
            "collapsed": estimates.start_collapsed,
            "fresh": estimates.start_fresh,
        }
        numbers = pd.RangeIndex(1, len(estimates.start_llfs) + 1, name="start")
        table = pd.DataFrame(columns, numbers)
        return table.sort_values(["collapsed", "llf"], ascending=[True, False])

    @property
    def ddf_method(self) -> str:
        return "normal"

    @property
    def cov_type(self) -> str:
        return self._cov_type

    @cached_property
    def factors(self) -> dict[str, MixtureFactor]:
        by_class = [subject_of(fit) for fit in self.class_fits().values()]
        return {by_class[0].name: MixtureFactor(self.design, by_class, self.prior, self.posterior)}

    @property
    def llf(self) -> float:
        return float(self.estimates.llf)

    @property
    def reml(self) -> bool:
        return False

    @property
    def nobs(self) -> int:
        return int(self.kind.linear.problem.reduction.sizes.sum())

    @property
    def bic_size(self) -> int:
        return len(self.design.base.ids)

    @property
    def n_parameters(self) -> int:
        return len(self.estimates.packed)

    @property
    def scale(self) -> float:
        """The level-1 variance, averaged over the classes by their shares."""
        variances = self.estimates.packed[self.design.shape.variance_span]
        return float(variances @ self.prior.mean(axis=1) if len(variances) > 1 else variances[0])

    @property
    def dropped(self) -> Dropped:
        return self.design.base.dropped

    @cached_property
    def convergence(self) -> Convergence:
        estimates = self.estimates
        singular = not estimates.parameters.tau_roots.any(axis=1).all()
        return Convergence("newton", estimates.history, singular, cautions.shortfall(estimates))

    @property
    def parameters(self) -> Floats:
        return self.estimates.packed.copy()

    @property
    def error_params(self) -> pd.Series:
        span = slice(self.design.shape.variance_span.stop, self.design.logit_span.start)
        return pd.Series(self.parameters[span], self.design.error_names, dtype=float)

    @property
    def position(self) -> Floats:
        return self.estimates.packed

    @property
    def format_version(self) -> int:
        return saving.FORMAT

    def variance_parameter_errors(self) -> Floats:
        errors = np.linalg.norm(self.estimates.root, axis=1)
        errors[self.estimates.undetermined | (errors == 0)] = np.nan
        return errors[len(self.fixed.names) :]

    def components(self) -> list[Component]:
        shape = self.design.shape
        picks = np.eye(self.n_parameters)
        elements = list(zip(*shape.elements, strict=True))
        components = []
        for of_tau in np.split(picks[shape.tau_span], shape.n_taus):
            pick = dict(zip(elements, of_tau, strict=True))
            components += [
                spread_of(pick[i, j])
                if i == j
                else correlation_of(pick[i, j], pick[i, i], pick[j, j])
                for i, j in elements
            ]
        components += [spread_of(pick) for pick in picks[shape.variance_span]]
        of_errors = picks[shape.variance_span.stop : self.design.logit_span.start]
        components += [Component("error", pick.__matmul__) for pick in of_errors]
        names = self.design.variance_names("sd", "corr") + self.design.error_names
        return [x._replace(name=name) for x, name in zip(components, names, strict=True)]

    def describe(self, wording: Wording | None = None) -> Description:
        wording = wording or self.kind.wording.as_written()
        one_class = self.class_fits()[1].solution.fit
        return describe_mixture(self.design, self.estimates, one_class, wording)

    def level1_values(self) -> Level1Values:
        others = self.design.parameter_names[len(self.fixed.names) :]
        errors = pd.Series(self.variance_parameter_errors(), others)[self.design.error_names]
        table = pd.DataFrame({"estimate": self.error_params, "se": errors})
        return Level1Values(self.scale, "Level-1 errors", table)

    def predictor(self) -> MixturePredictor:
        return MixturePredictor(self.design, self.estimates, list(self.class_fits().values()))

    def margins(self) -> MixtureMargins:
        return self._margins

    @cached_property
    def _margins(self) -> MixtureMargins:
        """The predictors, kept because finding their roles reads every row."""
        return MixtureMargins(self.design, self.class_fits()[1].solution)

    def refittable(self) -> Refittable:
        solutions = [fit.solution for fit in self.class_fits().values()]
        return MixtureRefittable(self.design.base, solutions, self.prior)  # type: ignore[abstract]

    def without_rows(self) -> Self:
        old = self.kind.linear
        base = replace(old.design.without_rows(), roles=roles_to_keep(old.design))
        linear = LinearKind(base, replace(old.problem, raw=None), reml=False)
        kind = replace(self.kind, linear=linear, design=replace(self.design, base=base))
        light = type(self)(kind, self.estimates, self.cov_type)
        light.whitened = self.whitened
        return light

    def dump(self) -> State:
        state = saving.dump_estimates(self.estimates) | {"cov_type": self.cov_type}
        if not self.kind.has_rows and self.design.base.errors is not None:
            state["whitened"] = dump_reduction(self.whitened)
        return state
