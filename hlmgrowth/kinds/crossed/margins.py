"""The predictors of a model with any grouping, as the reference grid reads them."""

from abc import ABC

import numpy as np

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.errors import SpecificationError
from hlmgrowth.formula.coding import Coding
from hlmgrowth.formula.expressions import Frame
from hlmgrowth.kinds.crossed.design import Classification, CrossedDesign
from hlmgrowth.kinds.crossed.newdata import squared_weights
from hlmgrowth.kinds.nested.margins import NestedMargins
from hlmgrowth.structures.membership import Cumulative


class CrossedMargins(NestedMargins, ABC):
    """The margins of the base, which `design` is, with the random columns of every factor."""

    def __init__(self, crossed: CrossedDesign) -> None:
        super().__init__(crossed.base, crossed.unit_codes())
        self.crossed = crossed

    @property
    def spread_inputs(self) -> list[str]:
        names = []
        for factor in self.crossed.varying:
            names += self.random(factor.name).inputs
            if (time := self._time_of(factor)) is not None:
                names.append(time)
        return list(dict.fromkeys(names))

    def random(self, factor: str) -> Coding:
        (columns,) = (x.columns for x in self.crossed.factors if x.name == factor)
        return self.design.level1.subset(columns)

    def random_columns(self, frame: Frame, n_rows: int) -> list[Floats]:
        """Return for each varying factor the columns z (q, rows) whose z'Tz is a row's variance.

        Where a row has several units, they include the root of the mean sum of squared weights.
        """
        return [
            self.random(factor.name).apply(frame, n_rows) * np.sqrt(self._weight(factor, frame))
            for factor in self.crossed.varying
        ]

    def _time_of(self, factor: Classification) -> str | None:
        """Name the predictor over which a factor's effects pile up, if there is one."""
        source = factor.source
        if isinstance(source, Cumulative) and source.time in self.predictors:
            return source.time
        return None

    def _weight(self, factor: Classification, frame: Frame) -> Floats | float:
        """Return the fitted rows' mean sum of squared weights, at each time for a Cumulative."""
        if factor.is_single:
            return 1.0
        self.design.require_rows()
        assert factor.members is not None
        weights = squared_weights(factor.members)
        time = self._time_of(factor)
        if time is None:
            return float(weights.mean())
        times, codes = np.unique(self.design.column(time).values, return_inverse=True)
        wanted = frame[time].values
        if wanted.min() < times[0] or wanted.max() > times[-1]:
            raise SpecificationError(
                f"The variance that {factor.name!r} piles up is known only for {time} from "
                f"{times[0]:g} to {times[-1]:g}. Give values in that range."
            )
        return np.interp(wanted, times, np.bincount(codes, weights) / np.bincount(codes))
