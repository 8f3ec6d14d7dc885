"""What the linear and the generalized kinds with any grouping share, fitted or not."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from hlmgrowth.core.components import Component
from hlmgrowth.core.effects import FixedEffects
from hlmgrowth.core.kind import Convergence, Fitted
from hlmgrowth.data.missing import Dropped
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.crossed.solution import CrossedSolution
from hlmgrowth.formula.wording import Wording
from hlmgrowth.inference.base import WaldInference
from hlmgrowth.kinds.crossed.comparable import CrossedComparable
from hlmgrowth.kinds.crossed.design import CrossedDesign
from hlmgrowth.kinds.crossed.factor import CrossedFactor
from hlmgrowth.kinds.crossed.naming import component_names, packed_names
from hlmgrowth.kinds.nested.coded_kind import CodedKind
from hlmgrowth.kinds.nested.components import between_groups
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.inference import fixed_effects, standard_errors
from hlmgrowth.kinds.nested.roles import roles_to_keep
from hlmgrowth.kinds.nested.saved_design import design_format


@dataclass(frozen=True, eq=False)
class CrossedKind(CodedKind):
    """A design with any grouping, presented as the `Kind` protocol asks."""

    design: CrossedDesign

    @property
    def base(self) -> Design:
        return self.design.base

    @property
    def features(self) -> frozenset[str]:
        design = self.design
        intercept = design.base.prefixed(["Intercept"])[0]
        names = [name for factor in design.factors for name in design.coefficient_names(factor)]
        has_feature = {
            "no subjects": not design.has_subjects,
            "random intercept": intercept in names,
            "crossed factors": design.top_factor is None,
            "lagged outcome": design.base.has_lagged_outcome,
        }
        return frozenset(name for name, has in has_feature.items() if has) | self.outcome_features()

    @abstractmethod
    def outcome_features(self) -> set[str]:
        """Return the features that come from the level-1 errors or the family."""

    @property
    def formula(self) -> str:
        return self.design.formula

    @property
    def wording(self) -> Wording:
        return self.design.wording

    @cached_property
    def parameter_names(self) -> list[str]:
        return packed_names(self.design)

    @property
    def group_counts(self) -> dict[str, int]:
        return {factor.name: len(factor.ids) for factor in self.design.factors}

    def with_settings(self, **settings: Any) -> Self:
        return replace(self, **settings)


class CrossedFit(Fitted, ABC):
    """A design with its solution and its method of inference, as the `Fitted` protocol asks."""

    def __init__(self, design: CrossedDesign, solution: CrossedSolution, ddf: str, nobs: int):
        self.design = design
        self.solution = solution
        self._ddf = ddf
        self._nobs = nobs

    @property
    @abstractmethod
    def inference(self) -> WaldInference:
        """The method of inference that `ddf_method` names."""

    @abstractmethod
    def shortfall(self) -> str:
        """Say why a fit that has not converged stopped, and what to try."""

    @abstractmethod
    def level1_components(self) -> list[Component]:
        """List σ or the family's dispersion, as functions of the position."""

    @cached_property
    def fixed(self) -> FixedEffects:
        return fixed_effects(self.design.base, self.solution)

    @property
    def ddf_method(self) -> str:
        return self._ddf

    @property
    def cov_type(self) -> str:
        return "model"

    @cached_property
    def factors(self) -> dict[str, CrossedFactor]:
        return {x.name: CrossedFactor(self.design, self.solution, x) for x in self.design.factors}

    @property
    def llf(self) -> float:
        return self.solution.fit.llf

    @property
    def reml(self) -> bool:
        return self.solution.fit.reml

    @property
    def nobs(self) -> int:
        return self._nobs

    @property
    def n_parameters(self) -> int:
        return self.solution.n_parameters

    @property
    def dropped(self) -> Dropped:
        return self.design.base.dropped

    @cached_property
    def convergence(self) -> Convergence:
        fit = self.solution.fit
        shortfall = None if fit.converged else self.shortfall()
        return Convergence(fit.method, fit.history, fit.singular, shortfall)

    @property
    def parameters(self) -> Floats:
        return self.solution.packed

    @property
    def position(self) -> Floats:
        return self.solution.fit.position

    @property
    def format_version(self) -> int:
        return design_format(self.design.base)

    def variance_parameter_errors(self) -> Floats:
        return standard_errors(self.solution.packed_root(self.inference.component_root))

    def components(self) -> list[Component]:
        components = between_groups(self.solution.fit.space) + self.level1_components()
        named = zip(components, component_names(self.design), strict=True)
        return [component._replace(name=name) for component, name in named]

    def residual_variance(self) -> float | None:
        return self.solution.level1_variance

    def comparable(self) -> CrossedComparable:
        return CrossedComparable(self.design, self.solution)

    def without_rows(self) -> Self:
        base = self.design.base
        roles = roles_to_keep(base, self.design.unit_codes())
        design = self.design.without_rows(replace(base.without_rows(), roles=roles))
        light = type(self)(design, self.solution.without_rows(), self._ddf, self._nobs)
        light.inference.restore(self.inference.dump())
        return light
