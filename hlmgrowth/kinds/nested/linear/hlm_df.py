"""The degrees of freedom that the HLM program prints."""

from functools import cached_property

import numpy as np

from hlmgrowth.core.effects import Extra
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.solution import LinearSolution
from hlmgrowth.kinds.nested.inference import NestedInference
from hlmgrowth.kinds.nested.linear.hidden_products import homes_in_data


class HlmDf(NestedInference):
    """Model-based t tests on the degrees of freedom that the HLM program prints."""

    tests = "t tests with HLM's df"
    normal = False

    @cached_property
    def _by_effect(self) -> Floats:
        """The df of each effect: groups less its equation's effects if that varies, else N - P."""
        design = self.design
        assert isinstance(self.solution, LinearSolution)
        homes = homes_in_data(design, self.solution.reduction)
        between = len(design.ids) - np.bincount(homes)[homes]
        within = self.solution.nobs - len(homes)
        return np.where(np.isin(homes, design.layout.levels[0]), between, within).astype(float)

    def method_df(self, contrasts: Floats, extra: Extra | None = None) -> Floats:
        """Return the smallest df among each contrast's coefficients."""
        return np.where(contrasts != 0, self._by_effect, np.inf).min(axis=1, initial=np.inf)
