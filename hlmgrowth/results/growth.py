"""How the groups differ: T, reliability, homogeneity tests and each group's coefficients."""

from functools import cached_property

import numpy as np
import pandas as pd

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.solution import Solution
from hlmgrowth.errors import DataWarning, SpecificationError, warn
from hlmgrowth.formula.design import Design
from hlmgrowth.formula.table import listing
from hlmgrowth.growth import coefficients
from hlmgrowth.growth.heterogeneity import (
    Heterogeneity,
    correlations,
    heterogeneity,
    variance_explained,
)
from hlmgrowth.results.comparability import require_same_observations


class Growth:
    _design: Design
    _solution: Solution

    @cached_property
    def _heterogeneity(self) -> Heterogeneity:
        return heterogeneity(self._solution)

    def _square(self, matrix: Floats) -> pd.DataFrame:
        names = self._design.random_names
        return pd.DataFrame(matrix, names, names, copy=True)

    def _by_group(self, values: Floats, names: list[str] | None = None) -> pd.DataFrame:
        names = self._design.random_names if names is None else names
        return pd.DataFrame(values.T, self._design.ids.copy(), names, copy=True)

    @property
    def tau(self) -> pd.DataFrame:
        """T, the covariance of the random coefficients."""
        return self._square(self._solution.fit.tau)

    cov_re = tau

    @property
    def tau_corr(self) -> pd.DataFrame:
        """T as correlations; NaN for a coefficient whose variance is zero."""
        return self._square(correlations(self._solution.fit.tau_root))

    @property
    def reliability(self) -> pd.Series:
        """For each random coefficient, the mean over the groups of `group_reliability`."""
        return pd.Series(self._heterogeneity.reliability, self._design.random_names, copy=True)

    @property
    def group_reliability(self) -> pd.DataFrame:
        """τ/(τ + V), for the sampling variance V of a group's own estimate; NaN if it has none."""
        return self._by_group(self._heterogeneity.group_reliability)

    def variance_tests(self) -> pd.DataFrame:
        """Bryk and Raudenbush's chi-square test that each random coefficient does not vary.

        `n_groups` counts the groups with enough distinct rows for an estimate of their own.
        """
        test, variance = self._heterogeneity, np.diag(self._solution.fit.tau)
        columns = {"variance": variance, "sd": np.sqrt(variance), "chi2": test.chi2, "df": test.df}
        columns |= {"pvalue": test.pvalue, "n_groups": np.full(len(variance), test.n_groups)}
        return pd.DataFrame(columns, self._design.random_names)

    def variance_explained(self, baseline: "Growth") -> pd.DataFrame:
        """The share of each random coefficient's variance in `baseline` that this model explains.

        `parameter` is the share of its true variance, and `total` of that plus its sampling
        variance. Either can be negative.
        """
        if not isinstance(baseline, Growth):
            raise SpecificationError(
                f"baseline is a {type(baseline).__name__}. Give the results of fitting the same "
                "level-1 model with fewer level-2 predictors."
            )
        require_same_observations(
            (self._design, self._solution.reduction),
            (baseline._design, baseline._solution.reduction),
        )
        names, theirs = self._design.random_names, baseline._design.random_names
        if lacking := [name for name in names if name not in theirs]:
            raise SpecificationError(
                f"{listing(lacking)} does not vary in the baseline, so it has no variance to "
                "explain. Give both models the same level-1 formula and random=."
            )
        if self._solution.fit.reml != baseline._solution.fit.reml:
            warn(
                "One model is fitted by REML and the other by ML, whose variances are smaller. "
                "Give both the same reml=.",
                DataWarning,
            )
        places = [theirs.index(name) for name in names]
        parameter, total = variance_explained(
            np.diag(baseline._solution.fit.tau)[places],
            np.diag(self._solution.fit.tau),
            baseline._heterogeneity.sampling_variance[places],
        )
        return pd.DataFrame({"parameter": parameter, "total": total}, names)

    def group_coefs(self, kind: str = "eb") -> pd.DataFrame:
        """Each group's level-1 coefficients.

        `"eb"` gives empirical Bayes estimates, `"ols"` the group's own regression (NaN if it has
        too few distinct rows), and `"fitted"` what the level-2 equations predict.
        """
        if kind == "eb":
            values = coefficients.empirical_bayes(self._solution)
        elif kind == "ols":
            values = coefficients.least_squares(self._design, self._solution)
        elif kind == "fitted":
            values = coefficients.fitted_coefficients(self._solution)
        else:
            raise SpecificationError(f"kind={kind!r} is not offered. Use 'eb', 'ols' or 'fitted'.")
        return self._by_group(values, self._design.level1.names[: len(values)])

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each group's empirical Bayes departure from its level-2 equations."""
        return self._by_group(coefficients.random_effects(self._solution))

    @property
    def random_effects_se(self) -> pd.DataFrame:
        """Their posterior standard deviations, with the fixed effects taken as known."""
        return self._by_group(coefficients.random_effects_se(self._solution))
