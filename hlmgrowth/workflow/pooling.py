"""Pool fits over multiple imputations or plausible values, by Rubin's rules."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from hlmgrowth.checks import listing
from hlmgrowth.core.kind import Fitted, subject_of
from hlmgrowth.core.registry import results_of
from hlmgrowth.core.support import missing_attribute
from hlmgrowth.errors import DataError, SpecificationError
from hlmgrowth.estimands.variances import covariance_table
from hlmgrowth.files.paths import destination, extension
from hlmgrowth.files.writing import write
from hlmgrowth.inference.hypotheses import coefficient_ratios
from hlmgrowth.report.document import Document
from hlmgrowth.report.summary import Summary
from hlmgrowth.results.base import Results, fit_of
from hlmgrowth.results.estimates import Estimates
from hlmgrowth.results.mixed import MixedResults
from hlmgrowth.results.multivariate import MultivariateResults
from hlmgrowth.results.summarizing import join_parts, sample_sizes, variance_parameters
from hlmgrowth.results.survey_estimate import SurveyEstimate
from hlmgrowth.results.survey_regression import SurveyRegression
from hlmgrowth.results.survey_table import SurveyTable
from hlmgrowth.results.survival_curves import SurvivalCurves
from hlmgrowth.workflow.gathering import RESULT_TYPES, gather_fits, takes_fits_one_by_one
from hlmgrowth.workflow.pooled_estimates import (
    PooledEstimate,
    PooledRegression,
    PooledTable,
    pool_regressions,
    pool_statistics,
    pool_tables,
)
from hlmgrowth.workflow.pooled_fit import PooledFit
from hlmgrowth.workflow.pooled_summary import pooled_report, summary_blocks
from hlmgrowth.workflow.pooled_survey import pool_survey_regressions
from hlmgrowth.workflow.survival_curves import pool_curves


class Pooled(Estimates):
    """Fits pooled by Rubin's rules, as `hg.pool` returns them.

    It also has everything that `Estimates` has, and these methods of a single fit: `cov_params`,
    `t_test`, `f_test`, `wald_test`, `wald_test_terms`, `anova`, `marginal_means`, `simple_slopes`,
    `pairwise`, `standardized`, `mean_growth`, `plot_mean_growth`, `plot_forest`, `save` and `load`.
    Its `ddf` are Barnard and Rubin's, and joint tests follow the D1 rule.

    Attributes
    ----------
    fmi : Series
        Each fixed effect's fraction of missing information.
    tau : DataFrame
        The mean of the fits' T.
    n_imputations : int
        The number of fits.
    singular : bool
        Whether any of the fits is singular.
    nobs : int
        The number of rows used in each fit.
    """

    def __init__(self, fit: PooledFit) -> None:
        self._fit: Fitted = fit
        inference = fit.inference
        m = len(fit.copies())
        title = f"{fit.describe().title}, pooled over {m} data sets"
        names = list(fit.fixed.names)
        super().__init__(title, names, inference.params, inference.root, inference.coefficient_df)
        self.fmi = pd.Series(inference.missing_information, self.params.index)
        self.tau = sum(covariance_table(subject_of(copy)) for copy in fit.copies()) / m
        self.n_imputations = m
        self.singular = fit.convergence.singular
        self.nobs = fit.nobs

    # A single fit's methods read nothing but the `Fitted` protocol, which pooled fits implement.
    cov_params: Callable[..., Any] = Results.cov_params
    _tested: Callable[..., Any] = Results._tested  # noqa: SLF001
    t_test: Callable[..., Any] = Results.t_test
    f_test: Callable[..., Any] = Results.f_test
    wald_test: Callable[..., Any] = Results.wald_test
    wald_test_terms: Callable[..., Any] = Results.wald_test_terms
    standardized: Callable[..., Any] = Results.standardized
    save: Callable[..., Any] = Results.save
    load: Callable[..., Any] = Results.load
    anova: Callable[..., Any] = MixedResults.anova
    marginal_means: Callable[..., Any] = MixedResults.marginal_means
    simple_slopes: Callable[..., Any] = MixedResults.simple_slopes
    pairwise: Callable[..., Any] = MixedResults.pairwise
    mean_growth: Callable[..., Any] = MixedResults.mean_growth
    plot_mean_growth: Callable[..., Any] = MixedResults.plot_mean_growth
    plot_forest: Callable[..., Any] = MixedResults.plot_forest
    joint_test: Callable[..., Any] = MultivariateResults.joint_test

    def _require(self, entry: str) -> None:
        """Refuse a public name or an option that the table does not list for this model."""
        self._fit.kind.support.require(entry)

    if not TYPE_CHECKING:  # a type checker would take this to mean that every name exists

        def __getattr__(self, name: str) -> Any:
            """Refuse, with what to do instead, a name that only a single fit has."""
            return missing_attribute(self, name, lambda: self._fit.kind.support, is_pooled=True)

    @property
    def sigma2(self) -> float:
        """The mean of the fits' level-1 variances."""
        self._require("sigma2")
        return self._fit.scale

    @property
    def sigma(self) -> pd.DataFrame:
        """The mean of the fits' level-1 covariances of several outcomes."""
        self._require("sigma")
        return sum(results_of(fit).sigma for fit in self._fit.copies()) / self.n_imputations

    @cached_property
    def _variances(self) -> pd.DataFrame:
        """The means of the parameters after the fixed effects, with Rubin's standard errors."""
        return variance_parameters(self._fit)

    def ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Exponentiate the pooled fixed effects of `hg.hglm`, as for odds or rate ratios.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            A row for each fixed effect, with `ratio`, `lower`, `upper` and `pvalue`.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("wheeze")
        >>> model = hg.hglm("wheeze ~ age", data, groups="child", family="binomial", random="~ 1")
        >>> res = model.fit()  # in place of a fit to each imputed data set
        >>> hg.pool([res, res]).ratios()["ratio"].round(2)["age"].item()
        0.84
        """
        self._require("ratios")
        return coefficient_ratios(self._fit, alpha)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Put every pooled fixed effect, variance parameter and count in one table.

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
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> simulated = [data.assign(Reaction=res.simulate(seed)) for seed in range(3)]
        >>> fits = [hg.hlm("Reaction ~ Days", one, groups="Subject").fit() for one in simulated]
        >>> hg.pool(fits).tidy().query("part == 'fixed'")["term"].tolist()
        ['Intercept', 'Days']
        """
        counts = {**sample_sizes(self._fit), "Imputations": self.n_imputations}
        fixed = self._table(alpha).assign(fmi=self.fmi)
        return join_parts(fixed, self._variances, self._fit.describe(), counts)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarize the pooled fixed effects and variance parameters.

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
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> simulated = [data.assign(Reaction=res.simulate(seed)) for seed in range(3)]
        >>> fits = [hg.hlm("Reaction ~ Days", one, groups="Subject").fit() for one in simulated]
        >>> "pooled over 3 data sets" in hg.pool(fits).summary().as_text()
        True
        """
        fixed = self._table(alpha).assign(fmi=self.fmi)
        wording = self._fit.kind.wording.as_written()
        blocks = summary_blocks(self._fit, fixed, self._variances, alpha, wording)
        return Summary(Document(self._title, blocks), [fixed, self._variances])

    def report(self, path: Any, *, title: str | None = None, time: str | None = None) -> None:
        """Write one HTML file with a methods paragraph, the pooled tables and the mean curves.

        Parameters
        ----------
        path : str or Path
            Where to write. It must end in `.html` or `.htm`.
        title : str, optional
            A heading in place of the usual one.
        time : str, optional
            The column of time. By default it is the predictor that orders each subject's rows.

        Returns
        -------
        None
            The file is written.

        Examples
        --------
        >>> import hlmgrowth as hg, tempfile
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> simulated = [data.assign(Reaction=res.simulate(seed)) for seed in range(3)]
        >>> fits = [hg.hlm("Reaction ~ Days", one, groups="Subject").fit() for one in simulated]
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     hg.pool(fits).report(f"{folder}/pooled.html")
        """
        extension(path, (".html", ".htm"))
        fixed = self._table(0.05).assign(fmi=self.fmi)
        blocks = summary_blocks(self._fit, fixed, self._variances, 0.05, self._fit.kind.wording)
        page = pooled_report(self._fit, blocks, title, time)
        write({destination(path): page})

    # Results are pickled as plain state, and the fits behind them cannot be.
    def __getstate__(self) -> dict[str, Any]:
        return {"results": [results_of(fit) for fit in self._fit.copies()]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        results = state["results"] if "results" in state else state["_fits"]  # format 1's key
        Pooled.__init__(self, PooledFit([fit_of(res) for res in results]))


@takes_fits_one_by_one
def pool(
    results: Iterable[Any],
) -> Pooled | PooledRegression | SurveyEstimate | PooledTable | SurvivalCurves:
    """Combine one model's fits to each imputed data set or plausible value, by Rubin's rules.

    Parameters
    ----------
    results : list of results
        Two or more converged fits of one model, with the same options and as many rows. They may
        also be given one by one. Or else the results of one `hg.survey` call on each data set.

    Returns
    -------
    Pooled, PooledSurveyRegression, PooledEstimate or PooledTable
        The pooled estimates, with their tests and the fraction of missing information: for fits,
        for survey regressions, for descriptive estimates, and for two-way tables. Contrasts
        between domains give a `SurveyContrast`, and survival curves give `SurvivalCurves`.

    Examples
    --------
    >>> import hlmgrowth as hg
    >>> data = hg.datasets.load("sleepstudy")
    >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
    >>> simulated = [data.assign(Reaction=res.simulate(seed)) for seed in range(3)]
    >>> fits = [hg.hlm("Reaction ~ Days", one, groups="Subject").fit() for one in simulated]
    >>> hg.pool(fits).n_imputations
    3
    """
    listed, _ = gather_fits(results, None)
    _check_results(listed)
    if isinstance(listed[0], SurveyEstimate):
        return pool_statistics(listed)
    if isinstance(listed[0], SurveyTable):
        return pool_tables(listed)
    if isinstance(listed[0], SurvivalCurves):
        return pool_curves(listed)
    if all(isinstance(x, SurveyRegression) for x in listed):
        return pool_survey_regressions(listed)
    if isinstance(listed[0], Estimates):
        return pool_regressions(listed)
    return pool_fits(listed)


def _check_results(listed: list[Any]) -> None:
    """Refuse anything but two or more results of one sort, none of them pooled already."""
    if any(isinstance(x, Summary) for x in listed):
        raise SpecificationError(
            "Finished tables cannot be pooled. Pool the results that they show, or give "
            "hg.survey.describe the list of data sets, or the plausible values as plausible=."
        )
    if len(listed) < 2 or not all(isinstance(x, RESULT_TYPES) for x in listed):
        raise SpecificationError(
            "pool takes a list of two or more fitted results, one for each data set."
        )
    for res in listed:
        if isinstance(res, Results):
            fit_of(res).kind.support.require("pool")
    if any(isinstance(x, Pooled | PooledRegression | PooledEstimate) for x in listed):
        raise SpecificationError("These are pooled already. Give pool all the fits at once.")
    if not any(all(isinstance(x, sort) for x in listed) for sort in RESULT_TYPES):
        names = list(dict.fromkeys(type(x).__name__ for x in listed))
        raise SpecificationError(
            f"These results are of several sorts: {listing(names)}. Run one analysis on every "
            "data set."
        )


def pool_fits(listed: Iterable[Results]) -> Pooled:
    """Pool fits, once they are found to be alike."""
    fits = [fit_of(res) for res in listed]
    for number, fit in enumerate(fits):
        _check_alike(fit, number, fits[0])
    return Pooled(PooledFit(fits))


def _curve_of(fit: Fitted) -> tuple[Any, ...] | None:
    """Return what the parameters' names do not tell of a nonlinear model."""
    curve = fit.describe().curve
    if curve is None:
        return None
    return curve.formula, [x.source for x in curve.inputs.values()], curve.power


def _check_alike(fit: Fitted, number: int, first: Fitted) -> None:
    """Refuse a fit that is not the first one's model, converged, on as many rows."""
    names = fit.kind.parameter_names
    if names != first.kind.parameter_names:
        unshared = sorted(set(names) ^ set(first.kind.parameter_names))
        raise SpecificationError(
            f"Fit {number} has other parameters than fit 0, or another order: "
            f"{listing(unshared or names, 4)}. Fit one model to every data set."
        )
    if (fit.reml, fit.ddf_method, fit.cov_type) != (first.reml, first.ddf_method, first.cov_type):
        raise SpecificationError(
            f"Fit {number} has another reml=, ddf= or cov_type= than fit 0. Fit them alike."
        )
    if fit.distribution != first.distribution:
        raise SpecificationError(
            f"Fit {number} has another family or link than fit 0. Fit them alike."
        )
    if _curve_of(fit) != _curve_of(first):
        raise SpecificationError(
            f"Fit {number} has another curve or variance= than fit 0. Fit them alike."
        )
    n_groups = len(subject_of(fit).ids)
    first_n_groups = len(subject_of(first).ids)
    if (fit.nobs, n_groups) != (first.nobs, first_n_groups):
        raise DataError(
            f"Fit {number} has {fit.nobs} rows in {n_groups} groups, and fit 0 has {first.nobs} in "
            f"{first_n_groups}. Imputed data sets have the same rows."
        )
    if not fit.convergence.converged:
        raise DataError(f"Fit {number} did not converge. Fit it again before pooling.")
