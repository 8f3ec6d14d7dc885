"""What a method of inference on the fixed effects supplies. This base is the paper's Z test."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.fitted import Solved
from hlmgrowth.engine.gaussian.solution import Solution
from hlmgrowth.formula.design import Design
from hlmgrowth.inference.curvature import observed_root


class Extra(NamedTuple):
    """What a forecast's variance has beside that of a fixed contrast of the fixed effects."""

    variance: Floats  # (k,)
    slopes: Callable[[Floats], Floats]  # its derivatives (k, d) along directions (n, d) of θ


class Joint(NamedTuple):
    """`scale` times the Wald statistic over its number of constraints is F on `df`."""

    scale: float
    df: float


class Inference:
    tests = "Z tests"
    errors = ""  # the standard errors, if they are not the model's
    normal = True
    component_df = np.inf  # of Wald intervals for the variance parameters
    # What comes from the rows or from refits, and so is kept when those are gone.
    lasting: tuple[str, ...] = ("root", "coefficient_df")

    def __init__(
        self, design: Design, solution: Solved, covariance: "Inference | None" = None
    ) -> None:
        """`covariance` is another method, whose standard errors go with these df."""
        self.design, self.solution, self._covariance = design, solution, covariance

    @property
    def label(self) -> str:
        errors = (self._covariance or self).errors
        return f"{errors}, {self.tests}" if errors else self.tests

    @cached_property
    def root(self) -> Floats:
        """(P, any): cov(γ̂) = root·root'. Products with the root keep their digits."""
        return self.solution.fit.cov_root if self._covariance is None else self._covariance.root

    @cached_property
    def coefficient_df(self) -> Floats:
        return self.df(np.eye(len(self.solution.fit.params)))

    @cached_property
    def component_root(self) -> Floats:
        """(n + 1, any): of the covariance of θ and φ."""
        assert isinstance(self.solution, Solution)
        return observed_root(self.solution)

    def prepare(self, n_jobs: int) -> None:
        """Do what cannot wait until it is asked for."""

    def state(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in self.lasting}

    def restore(self, state: dict[str, Floats]) -> None:
        self.__dict__.update(state)

    def se(self, contrasts: Floats) -> Floats:
        return np.linalg.norm(contrasts @ self.root, axis=1)

    def df(self, contrasts: Floats, extra: Extra | None = None) -> Floats:
        """(k,) for contrasts (k, P), each on its own."""
        return np.full(len(contrasts), np.inf)

    def joint(self, contrasts: Floats) -> Joint:
        """For linearly independent contrasts, tested together."""
        return Joint(1.0, float(self.df(contrasts).min()))
