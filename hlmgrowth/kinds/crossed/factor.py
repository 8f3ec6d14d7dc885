"""One grouping of a fit with crossed factors, as a random factor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hlmgrowth.core.components import Component
from hlmgrowth.core.factors import RandomFactor, Reliability, Tau
from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, einsum
from hlmgrowth.engine.crossed.equations import between
from hlmgrowth.engine.crossed.rows import block_spans
from hlmgrowth.engine.crossed.solution import CrossedSolution, UnitPosteriors
from hlmgrowth.engine.triangles import invert
from hlmgrowth.kinds.crossed.design import Classification, CrossedDesign
from hlmgrowth.kinds.crossed.naming import tau_label
from hlmgrowth.kinds.nested.components import correlation_from, covariance_of

# A unit has no estimate of its own if a pivot of its precision is under this share of the trace.
_SINGULAR = 1e-9


@dataclass(frozen=True, eq=False)
class CrossedFactor(RandomFactor):
    """A classification of the rows, with what the fit says of its units."""

    design: CrossedDesign
    solution: CrossedSolution
    classification: Classification

    @property
    def name(self) -> str:
        return self.classification.name

    @property
    def ids(self) -> pd.Index:
        return self.classification.ids

    @property
    def sizes(self) -> Ints:
        return self.classification.sizes

    @property
    def coefficients(self) -> list[str]:
        return self.design.coefficient_names(self.classification)

    @property
    def arm_column(self) -> None:
        return None

    @property
    def diagonal(self) -> bool:
        has_one_predictor = len(self.design.base.prefixes) == 1
        terms = self.classification.terms
        return all(x.diagonal or (x.width == 1 and has_one_predictor) for x in terms) and (
            len(terms) > 1 or any(x.diagonal for x in terms)
        )

    @property
    def terms(self) -> list[list[str]]:
        if self.diagonal:
            return [[name] for name in self.coefficients]
        base = self.design.base
        names = [base.level1.columns[k].name for k in self.classification.columns]
        sets = self.classification.independent_places
        return [base.prefixed([names[k] for k in places]) for places in sets]

    @property
    def mean_square_weight(self) -> float:
        return self.design.placements[self.name].mean_square_weight

    @property
    def number(self) -> int | None:
        """Its place among the engine's factors, or None if none of its coefficients varies."""
        varying = self.design.varying
        return varying.index(self.classification) if self.classification.terms else None

    @cached_property
    def taus(self) -> list[Tau]:
        root = np.empty((0, 0)) if self.number is None else self.solution.tau_root(self.number)
        return [Tau(root, len(self.ids), tau_label(self.design, self.classification))]

    def column_scale(self) -> Floats:
        return np.empty((0, 0)) if self.number is None else self.solution.scale(self.number)

    @cached_property
    def posteriors(self) -> UnitPosteriors:
        """What the rows say of the units, in the working basis."""
        if self.number is not None:
            return self.solution.units[self.number]
        empty = np.empty((0, 0, len(self.ids)))
        return UnitPosteriors(np.empty((0, len(self.ids))), empty, empty)

    def _variances(self, working: Floats) -> Floats:
        """Return the diagonals (q, m), in the data's units, of covariances in the working basis."""
        basis = invert(self.column_scale())
        return np.maximum(einsum("ia,abm,ib->im", basis, working, basis), 0)

    def effects(self) -> Floats:
        return invert(self.column_scale()) @ self.posteriors.means

    def effects_se(self) -> Floats:
        return np.sqrt(self._variances(self.posteriors.variances))

    def standardized_effects(self) -> Floats:
        root = self.column_scale() @ self.taus[0].root
        tau = root @ root.T
        variances = self._variances(between(tau, self.posteriors.precisions, tau))
        return self.effects() / np.sqrt(np.where(variances > 0, variances, np.nan))

    def reliability(self) -> Reliability:
        """Return τ/(τ + V), where V is the sampling variance of a unit's own GLS estimate.

        All the other units' effects count as error in it. With one factor it is the paper's.
        """
        precisions = self.posteriors.precisions
        with np.errstate(invalid="ignore"):
            root = stacks.inverse_root(precisions.copy())
            pivots = 1 / np.square(stacks.diagonal(root))
            is_measured = (pivots > _SINGULAR * einsum("iim->m", precisions)).all(axis=0)
        root = np.where(is_measured, root, np.nan)
        totals = self._variances(stacks.product(stacks.transpose(root), root))
        tau = np.square(self.taus[0].root).sum(axis=1)
        n_groups = int(is_measured.sum())
        by_group = tau[:, None] / totals
        mean = by_group[:, is_measured].sum(axis=1) / (n_groups or np.nan)
        sampling = totals[:, is_measured].sum(axis=1) / (n_groups or np.nan) - tau
        return Reliability(by_group, mean, mean, sampling, np.full(len(tau), n_groups))

    def _all_factors(self) -> dict[str, "CrossedFactor"]:
        return {x.name: CrossedFactor(self.design, self.solution, x) for x in self.design.factors}

    def intercept_variances(self) -> Floats:
        """Return what the factor adds to the average row's variance, for each linear predictor."""
        variances = dict(zip(self.coefficients, np.diag(self.taus[0].matrix), strict=True))
        intercepts = self.design.base.prefixed(["Intercept"])
        return self.mean_square_weight * np.array([variances.get(x, 0.0) for x in intercepts])

    def icc(self) -> float | pd.Series:
        """Return the correlation of two rows that share a unit, those it is in, and no other."""
        parts = {name: x.intercept_variances() for name, x in self._all_factors().items()}
        shared = [self.name, *self.design.placements[self.name].within]
        residual = self.solution.level1_variance
        assert residual is not None
        total = np.sum(list(parts.values()), axis=0) + residual
        values = np.sum([parts[name] for name in shared], axis=0) / total
        if len(values) == 1:
            return float(values[0])
        return pd.Series(values, self.design.base.prefixed(["Intercept"]))

    def unit_coefficients(self, estimator: str) -> tuple[list[str], Floats]:
        """Return the units' coefficients, with the effects of the units that they are in.

        The other factors' effects are zero, as are level-2 predictors that vary within the units.
        """
        base = self.design.base
        placement = self.design.placements[self.name]
        applies = [
            all(
                set(base.level2.factors[source].expression.inputs) <= set(placement.describes)
                for source, _ in second.parts
            )
            for _, second, _ in base.effects
        ]
        params = self.solution.fit.params.reshape(len(base.prefixes), len(base.effects)) * applies
        predictors = base.level2_values[:, placement.subjects]
        values = np.vstack([base.layout.coefficients(gamma, predictors) for gamma in params])
        names = base.prefixed(base.level1.names)
        if estimator == "eb":
            factors = self._all_factors()
            for name, units in {self.name: np.arange(len(self.ids)), **placement.within}.items():
                places = [names.index(x) for x in factors[name].coefficients]
                np.add.at(values, places, factors[name].effects()[:, units])
        return names, values

    def correlation(self, tau: int, first: Floats, second: Floats) -> Component:
        return correlation_from(self._covariance, first, second)

    def _covariance(self, a: Floats, b: Floats) -> Callable[[Floats], Floats]:
        """Return a'Tb as a function of the position. It is a sum over the factor's terms."""
        assert self.number is not None
        space = self.solution.fit.space
        spans = block_spans(space)
        parts = [
            covariance_of(space, block, a[spans[block]], b[spans[block]])
            for block in self.solution.blocks(self.number)
        ]
        return lambda w: np.sum([part(w) for part in parts], axis=0)

    def understates_error(self) -> bool:
        roots = map(self.solution.tau_root, range(len(self.design.varying)))
        return any(root.shape[1] < len(root) for root in roots) or self.solution.fit.zero_sigma2
