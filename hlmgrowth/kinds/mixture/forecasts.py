"""The forecasts of a mixture: those of its classes, weighted by their probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from hlmgrowth.core.normal import Forecast, Uncertainty
from hlmgrowth.engine.arrays import Bools, Floats

_HALVINGS = 40  # of the distance between the classes' own quantiles
NEGLIGIBLE = 1e-3  # the probability of the classes whose forecasts have no standard error


class Weights(NamedTuple):
    """The probabilities of the classes for some rows."""

    values: Floats  # (K, rows); NaN where a predictor of membership is missing
    lacking: list[str]  # those predictors


@dataclass(frozen=True, eq=False)
class MixtureForecast(Forecast):
    """A mixture of normal forecasts, whose intervals are its own quantiles."""

    by_class: Sequence[Forecast]
    weights: Weights
    # Of the population's mean, which is one number for each row and so has a normal interval.
    mean_errors: Floats | None = None
    _limits: dict[float, Floats] = field(default_factory=dict)

    @property
    def index(self) -> pd.Index:
        return self.by_class[0].index

    @property
    def complete(self) -> Bools:
        return self.by_class[0].complete

    @property
    def lacking(self) -> list[str]:
        return [*self.by_class[0].lacking, *self.weights.lacking]

    @cached_property
    def _means(self) -> Floats:
        return np.array([forecast.mean() for forecast in self.by_class])

    @cached_property
    def _by_class(self) -> Uncertainty:
        """The standard errors and df as (2, K, rows)."""
        each = [forecast.uncertainty() for forecast in self.by_class]
        return Uncertainty(*(np.stack(part, axis=1) for part in zip(*each, strict=True)))

    def mean(self) -> Floats:
        return (self.weights.values * self._means).sum(axis=0)

    def uncertainty(self) -> Uncertainty:
        weights = self.weights.values
        within, df = self._by_class
        se = np.sqrt((weights * (within**2 + (self._means - self.mean()) ** 2)).sum(axis=1))
        if self.mean_errors is not None:
            se[0] = self.mean_errors
        undetermined = (weights * np.isnan(df)).sum(axis=1)
        return Uncertainty(se, np.where(undetermined < NEGLIGIBLE, np.inf, np.nan))

    def limits(self, alpha: float) -> Floats:
        if alpha not in self._limits:
            shares = (alpha / 2, 1 - alpha / 2)
            weights, errors = self.weights.values, self._by_class.se
            limits = np.array(
                [[quantile(weights, self._means, sd, share) for share in shares] for sd in errors]
            )
            if self.mean_errors is not None:
                limits[0] = self.mean() + np.outer(ndtri(shares), self.mean_errors)
            self._limits[alpha] = np.where(np.isnan(self.uncertainty().df)[:, None], np.nan, limits)
        return self._limits[alpha]


def quantile(weights: Floats, means: Floats, sds: Floats, share: float) -> Floats:
    """Return a quantile of each row's mixture of normal distributions, given as (K, rows)."""
    own = means + ndtri(share) * sds
    low, high = own.min(axis=0), own.max(axis=0)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        with np.errstate(divide="ignore", invalid="ignore"):
            is_below = (weights * ndtr((middle - means) / sds)).sum(axis=0) < share
        low = np.where(is_below, middle, low)
        high = np.where(is_below, high, middle)
    return (low + high) / 2
