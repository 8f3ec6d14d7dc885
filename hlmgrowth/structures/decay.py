"""Correlation that decays exponentially in continuous time, or in distance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.structures.correlation import Correlation


@dataclass(frozen=True)
class _Decay(Correlation):
    """α is the log of the range, in typical gaps."""

    def start(self, grid: Floats) -> Floats:
        return np.zeros(1)

    def between(self, alpha: Floats, a: Floats, b: Floats, grid: Floats) -> Floats:
        return np.exp(np.linalg.norm(a - b, axis=0) * (-np.exp(-alpha[0]) / grid[0]))


@dataclass(frozen=True)
class CAR1(_Decay):
    """Errors d units of `time` apart have the correlation rho**d, for any real d."""

    time: str
    markov = True

    def names(self, grid: Floats, levels: list[Any] | None) -> list[str]:
        return ["rho"]

    def natural(self, alpha: Floats, grid: Floats) -> Floats:
        return np.exp(-np.exp(-alpha) / grid)


@dataclass(frozen=True)
class Spatial(_Decay):
    """Errors at a distance d in the columns `x` and `y` have the correlation exp(-d/range)."""

    x: str
    y: str

    def names(self, grid: Floats, levels: list[Any] | None) -> list[str]:
        return ["range"]

    def natural(self, alpha: Floats, grid: Floats) -> Floats:
        return np.exp(alpha) * grid
