"""Forecasts of the outcome from all of a subject's indicators."""

from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.core.normal import Forecast, Uncertainty
from hlmgrowth.data.tables import Table, as_new_rows
from hlmgrowth.data.units import read
from hlmgrowth.engine.arrays import Bools, Floats, einsum
from hlmgrowth.engine.latent.coordinates import Coordinates
from hlmgrowth.engine.latent.fit import LatentObjective
from hlmgrowth.errors import SpecificationError
from hlmgrowth.kinds.latent.arguments import with_stand_ins
from hlmgrowth.kinds.latent.building import indicator_values
from hlmgrowth.kinds.latent.covariates import covariates_of_rows
from hlmgrowth.kinds.latent.design import LatentDesign
from hlmgrowth.kinds.latent.history import with_history
from hlmgrowth.kinds.latent.solution import LatentSolution
from hlmgrowth.kinds.nested.lookup import Lookup
from hlmgrowth.kinds.nested.newdata import fitted_rows, read_new_rows

_STEP = 1e-4  # in standard errors


class LatentForecast(Forecast):
    """The posterior of some rows' curves, with the error of every estimate by the delta method."""

    def __init__(
        self,
        design: LatentDesign,
        coordinates: Coordinates,
        solution: LatentSolution,
        exog: Any,
        history: Any,
        population: bool,
    ) -> None:
        """With `population`, the random coefficients are zero, and the latent predictors stay."""
        base = design.base
        data = design.data
        if history is not None:
            base, data = with_history(design, as_new_rows(history, "history"))
            exog = history if exog is None else exog
        if exog is None:
            rows = fitted_rows(base)
            self._covariates = data.covariates[:, rows.subjects]
            self._given = np.full((data.n_traits, len(rows.index)), np.nan)
        else:
            table = as_new_rows(exog, "exog")
            given = _given_traits(design, table, population)
            table = with_stand_ins(table, design.traits)
            rows = read_new_rows(base, table, None, None if population else 0)
            places = np.flatnonzero(rows.complete)
            self._covariates = covariates_of_rows(design, Lookup(base, table), places)
            self._given = given[:, places]
        self._rows = rows
        self._fixed = base.layout.combine(rows.columns, rows.level2_values)
        self._random = coordinates.basis.T @ rows.columns[base.layout.random]
        self._trait_of_effect = design.trait_of_effect
        self._population = population
        self._is_known = rows.subjects >= 0
        subjects, self._places = np.unique(rows.subjects[self._is_known], return_inverse=True)
        self._known = LatentObjective(data.take(subjects), coordinates) if len(subjects) else None
        self._coordinates = coordinates
        self._standard = coordinates.unpack(solution.packed)
        self._root = np.linalg.solve(coordinates.packed_jacobian, solution.root)

    @property
    def index(self) -> pd.Index:
        return self._rows.index

    @property
    def complete(self) -> Bools:
        return self._rows.complete

    @property
    def lacking(self) -> list[str]:
        return []

    def mean(self) -> Floats:
        return self._moments(self._standard)[0]

    def uncertainty(self) -> Uncertainty:
        variance = self._moments(self._standard)[1]
        for step in _STEP * self._root.T:
            above, below = (self._moments(self._standard + x)[0] for x in (step, -step))
            variance += np.square((above - below) / (2 * _STEP))
        at = self._coordinates.parameters(self._standard)
        added = at.sigma2[0]
        if self._population:
            added = added + (at.tau @ self._random * self._random).sum(axis=0)
        se = np.sqrt(np.maximum([variance, variance + added], 0))
        return Uncertainty(se, np.full(se.shape, np.inf))

    def _moments(self, standard: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the variance of each row's curve, with the parameters known."""
        at = self._coordinates.parameters(standard)
        q = len(self._random)
        owners = np.append(np.arange(len(at.psi)), -1)
        sums = (at.fixed * (self._trait_of_effect == owners[:, None])) @ self._fixed
        is_given = ~np.isnan(self._given)
        mean = sums[-1] + (sums[:-1] * np.where(is_given, self._given, 0)).sum(axis=0)
        random = np.zeros_like(self._random) if self._population else self._random
        slopes = sums[:-1] * ~is_given

        effects = np.vstack([np.zeros_like(random), at.regression @ self._covariates])
        variance = (at.tau @ random * random).sum(axis=0) + (at.psi @ slopes * slopes).sum(axis=0)
        columns = np.vstack([random, slopes])
        if self._known is not None:
            posterior = self._known.at(standard)
            means = np.vstack([posterior.effects[:q], posterior.trait_scores])
            effects[:, self._is_known] = means[:, self._places]
            own = columns[:, self._is_known]
            covariances = posterior.covariances[:, :, self._places]
            variance[self._is_known] = einsum("in,ijn,jn->n", own, covariances, own)
        return mean + (columns * effects).sum(axis=0), variance


def _given_traits(design: LatentDesign, table: Table, population: bool) -> Floats:
    """Read the values (L, rows) at which the caller holds latent predictors, or else NaN."""
    given = np.full((len(design.traits), len(table)), np.nan)
    for row, name in zip(given, design.traits, strict=True):
        if name not in table:
            continue
        if not population:
            raise SpecificationError(
                f"exog has a column {name!r}, but a subject's own forecast takes that from its "
                "indicators. Leave it out, or ask for level='population' at those values."
            )
        row[:] = indicator_values([read(table, name)], len(table))[0]
    is_left = np.isnan(given)
    if (is_left.any(axis=0) & ~is_left.all(axis=0)).any():
        raise SpecificationError(
            "exog gives some latent predictors and not the others, which are correlated with them. "
            "Give all or none."
        )
    return given
