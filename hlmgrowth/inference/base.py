"""What a method of inference on the fixed effects supplies. This base is the paper's Z test."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.solution import Solution


class Extra(NamedTuple):
    """Variance that a prediction has beside that of its contrast of the fixed effects."""

    variance: Floats  # (k,)
    gradient: Callable[[], Floats]  # (k, n): its derivative in θ, worked out on request


class Joint(NamedTuple):
    """`scale` times the Wald statistic over its number of constraints is F on `df`."""

    scale: float
    df: float


class Inference:
    label = "Z tests (normal distribution)"
    normal = True

    def __init__(self, solution: Solution) -> None:
        self.solution = solution

    @cached_property
    def root(self) -> Floats:
        """(P, any): cov(γ̂) = root·root'. Products with the root keep their digits."""
        return self.solution.fit.cov_root

    def se(self, contrasts: Floats) -> Floats:
        return np.linalg.norm(contrasts @ self.root, axis=1)

    def df(self, contrasts: Floats, extra: Extra | None = None) -> Floats:
        """(k,) for contrasts (k, P), each on its own."""
        return np.full(len(contrasts), np.inf)

    def joint(self, contrasts: Floats) -> Joint:
        """For linearly independent contrasts, tested together."""
        return Joint(1.0, np.inf)
