"""Survey regressions pooled over plausible values or imputations, with joint tests and margins."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from hlmgrowth.checks import listing
from hlmgrowth.core.description import Description
from hlmgrowth.core.support import missing_attribute
from hlmgrowth.core.survey import RegressionFit
from hlmgrowth.errors import SpecificationError
from hlmgrowth.formula.wording import Wording
from hlmgrowth.report.document import Document, Notes
from hlmgrowth.report.summary import Summary
from hlmgrowth.results.base import fit_of
from hlmgrowth.results.estimates import regression_of
from hlmgrowth.results.summarizing import join_parts, sample_sizes, variance_parameters
from hlmgrowth.results.survey_regression import SurveyRegression, family_blocks, mean_r_squared
from hlmgrowth.workflow.pooled_estimates import PooledRegression, check_regressions
from hlmgrowth.workflow.pooled_fit import PooledFit
from hlmgrowth.workflow.pooled_summary import FMI_NOTE, table_with_fmi


class PooledSurveyFit(PooledFit):
    """Pooled survey regressions, with what any of them says of its design and its replicates."""

    def describe(self, wording: Wording | None = None) -> Description:
        """Describe the first regression, with the notes of all and the means of their counts."""
        first = super().describe(wording)
        every = [fit.describe() for fit in self.copies()]
        notes = dict.fromkeys(note for one in every for note in one.sample_notes)
        counts = {name: round(fmean(one.counts[name] for one in every)) for name in first.counts}
        return replace(first, sample_notes=list(notes), counts=counts)


class PooledSurveyRegression(PooledRegression):
    """Survey regressions pooled by Rubin's rules, as `hg.pool` returns them.

    It has everything that `PooledRegression` has, and these of a single regression: `cov_params`,
    `t_test`, `f_test`, `wald_test`, `wald_test_terms`, `anova`, `ratios`, `marginal_means`,
    `simple_slopes`, `pairwise`, `save` and `load`. Joint tests follow the D1 rule.

    Attributes
    ----------
    nobs : int
        The number of rows used in the first regression.
    """

    def __init__(self, fit: PooledFit) -> None:
        self._fit: Any = fit
        self._copies = [SurveyRegression(cast(RegressionFit, copy)) for copy in fit.copies()]
        super().__init__([regression_of(copy) for copy in self._copies])
        self.nobs = fit.nobs

    _tested: Callable[..., Any] = SurveyRegression._tested  # noqa: SLF001
    cov_params: Callable[..., Any] = SurveyRegression.cov_params
    t_test: Callable[..., Any] = SurveyRegression.t_test
    f_test: Callable[..., Any] = SurveyRegression.f_test
    wald_test: Callable[..., Any] = SurveyRegression.wald_test
    wald_test_terms: Callable[..., Any] = SurveyRegression.wald_test_terms
    anova: Callable[..., Any] = SurveyRegression.anova
    ratios: Callable[..., Any] = SurveyRegression.ratios
    marginal_means: Callable[..., Any] = SurveyRegression.marginal_means
    simple_slopes: Callable[..., Any] = SurveyRegression.simple_slopes
    pairwise: Callable[..., Any] = SurveyRegression.pairwise
    save: Callable[..., Any] = SurveyRegression.save
    load: Callable[..., Any] = SurveyRegression.load

    def _require(self, entry: str) -> None:
        """Refuse a public name or an option that the table does not list for this model."""
        self._fit.kind.support.require(entry)

    if not TYPE_CHECKING:  # a type checker would take this to mean that every name exists

        def __getattr__(self, name: str) -> Any:
            """Refuse, with what to do instead, a name that only a single fit has."""
            return missing_attribute(self, name, lambda: self._fit.kind.support, is_pooled=True)

    @property
    def rsquared(self) -> float:
        """The mean of the linear regressions' weighted R²."""
        return mean_r_squared(self._fit)

    @property
    def n_events(self) -> int:
        """The mean of the Cox models' numbers of events, to the nearest whole number."""
        self._require("n_events")
        return int(self._fit.describe().counts["Events"])

    @property
    def thresholds(self) -> pd.Series:
        """The means of an ordinal outcome's thresholds. `tidy()` has their standard errors."""
        self._require("thresholds")
        return variance_parameters(self._fit)["estimate"].rename(None)

    @property
    def sigma2(self) -> float:
        """The mean of the regressions' residual variances."""
        self._require("sigma2")
        return self._fit.scale

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Put every pooled coefficient, threshold, variance and count in one table.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            The columns of a fit's `tidy()`, and `fmi`.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("head_start")
        >>> design = hg.SurveyDesign(strata="centre", psu="child")
        >>> outcomes = ["math", "science"]  # in place of plausible values
        >>> fits = [hg.survey.ols(f"{y} ~ months", data, design) for y in outcomes]
        >>> hg.pool(fits).tidy()["term"].tolist()
        ['Intercept', 'months', 'Observations', 'PSUs', 'Strata', 'Imputations']
        """
        counts = {**sample_sizes(self._fit), "Imputations": self.n_imputations}
        fixed = self._table(alpha).assign(fmi=self.fmi)
        return join_parts(fixed, variance_parameters(self._fit), self._fit.describe(), counts)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarize the pooled coefficients, with their tests, ratios and missing information.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.

        Returns
        -------
        Summary
            It prints as text, shows as HTML in a notebook, and can be saved.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("head_start")
        >>> design = hg.SurveyDesign(strata="centre", psu="child")
        >>> outcomes = ["math", "science"]  # in place of plausible values
        >>> fits = [hg.survey.glm(f"I({y} > 0) ~ months", data, design) for y in outcomes]
        >>> "Odds ratios" in hg.pool(fits).summary().as_text()
        True
        """
        table = self._table(alpha).assign(fmi=self.fmi)
        blocks = [
            table_with_fmi("Coefficients", table, alpha),
            *family_blocks(self._fit, alpha),
            Notes([FMI_NOTE, *self._notes]),
        ]
        return Summary(Document(self._title, blocks), [table])

    # Each regression is pickled as plain state, and the rest follows from them.
    def __getstate__(self) -> dict[str, Any]:
        return {"results": self._copies}

    def __setstate__(self, state: dict[str, Any]) -> None:
        fits = [fit_of(res) for res in state["results"]]
        PooledSurveyRegression.__init__(self, PooledSurveyFit(fits))


def pool_survey_regressions(results: Sequence[SurveyRegression]) -> PooledSurveyRegression:
    """Pool one survey regression's fits, once they are found to be alike."""
    check_regressions(results)
    first, *later = fits = [fit_of(res) for res in results]
    for number, fit in enumerate(later, 1):
        names = fit.kind.parameter_names
        if names != first.kind.parameter_names or fit.distribution != first.distribution:
            raise SpecificationError(
                f"Result {number} has other categories or limits of the outcome than result 0: its "
                f"parameters end with {listing(names[-3:])}. Run one analysis on every data set."
            )
    return PooledSurveyRegression(PooledSurveyFit(fits))
