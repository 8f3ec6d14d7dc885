"""What the results of every model with random effects have."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from hlmgrowth.checks import flag
from hlmgrowth.core.kind import Fitted, find_factor, subject_of
from hlmgrowth.estimands import means, moderation, variances
from hlmgrowth.estimands.anova import type3_tests
from hlmgrowth.estimands.class_curves import growth_table
from hlmgrowth.estimands.mean_growth import GrowthRequest
from hlmgrowth.estimands.moderation import JohnsonNeyman
from hlmgrowth.estimands.outcomes import ask_each_or_warn, estimand_by_outcome, table_by_outcome
from hlmgrowth.estimands.request import Request
from hlmgrowth.estimands.status_change import status_change_correlations
from hlmgrowth.files.paths import destination, extension
from hlmgrowth.files.writing import write
from hlmgrowth.inference.intervals import IntervalOptions, component_intervals, wald_intervals
from hlmgrowth.report.equations import equations_summary
from hlmgrowth.report.noted_table import NotedTable, noted
from hlmgrowth.report.summary import Summary
from hlmgrowth.results.base import Results
from hlmgrowth.results.estimates import Estimates
from hlmgrowth.results.level import LevelResults
from hlmgrowth.results.reporting import report_page

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class MixedResults(Results):
    """What every fit with random effects has: variances, slopes, means and figures.

    `tau` and the other tables by coefficient or by group describe the subjects; `level` gives those
    of another level. With `tau_by`, each table by coefficient has a block of rows for each arm.
    """

    @property
    def _subjects(self) -> LevelResults:
        return LevelResults(self._fit, subject_of(self._fit))

    def _predicted_level(self, level: Any) -> str | None:
        """Check a `level`: None for every factor, "population" for none, or a factor's name."""
        if level is None or (isinstance(level, str) and level == "population"):
            return level
        if isinstance(level, str) and level == "average" and level not in self._fit.factors:
            self._require("level='average'")
        return find_factor(self._fit, level, also=["population"]).name

    def level(self, name: str) -> LevelResults:
        """Select the results for the groups of one level, such as the schools.

        Parameters
        ----------
        name : str
            A column of `groups`.

        Returns
        -------
        LevelResults
            T, reliabilities, tests and coefficients for those groups.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> res.level("Subject").n_groups
        18
        """
        return LevelResults(self._fit, find_factor(self._fit, name))

    @property
    def n_groups(self) -> int:
        """The number of subjects used."""
        return self._subjects.n_groups

    @property
    def tau(self) -> pd.DataFrame:
        """T, the covariance of the subjects' random coefficients. `cov_re` is the same."""
        return self._subjects.tau

    cov_re = tau

    @property
    def tau_corr(self) -> pd.DataFrame:
        """T as correlations; NaN for a coefficient whose variance is zero."""
        return self._subjects.tau_corr

    @property
    def taus(self) -> dict[Any, pd.DataFrame]:
        """Each arm's T under `tau_by`, and otherwise an empty dict."""
        return variances.covariance_by_arm(subject_of(self._fit))

    @property
    def icc(self) -> float | pd.Series:
        """The correlation of two rows of one subject, at level-1 predictors of zero.

        With two levels it is τ₀₀/(τ₀₀ + σ²), where for categories σ² is the latent error's. There
        is one for each arm under `tau_by`, and for each nominal category against the baseline.
        """
        return self._subjects.icc

    @property
    def school_share(self) -> pd.Series:
        """For each random coefficient, the share of its variance that lies at the third level.

        It is NaN for a coefficient that does not vary at all, and empty with two levels. With
        more factors it is the share of all but the subjects; `variance_shares` has each one's.
        """
        return variances.share_above_subjects(self._fit)

    @property
    def variance_shares(self) -> pd.DataFrame:
        """Each factor's and the residual's `variance` and `share`, at level-1 predictors of zero.

        The shares, or variance partition coefficients, add up to one. The variance of a
        `Membership` or a `Cumulative` is multiplied by the mean of the rows' sums of squared
        weights. For categories the residual is the latent error.
        """
        self._require("variance_shares")
        return variances.factor_shares(self._fit)

    @property
    def reliability(self) -> pd.Series:
        """For each random coefficient, the mean over the subjects of `group_reliability`."""
        return self._subjects.reliability

    @property
    def group_reliability(self) -> pd.DataFrame:
        """τ/(τ + V), for the sampling variance V of a subject's own estimate, if it has one."""
        return self._subjects.group_reliability

    def variance_tests(self) -> pd.DataFrame:
        """Test that each random coefficient does not vary, by Bryk and Raudenbush's chi-square.

        Only groups with enough distinct rows for an estimate of their own take part. If that leaves
        out many, test with `hg.compare`, which uses them all.

        Returns
        -------
        DataFrame
            A row for each random coefficient, with `variance`, `sd`, `chi2`, `df`, `pvalue` and the
            `n_groups` that took part.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> res.variance_tests()["chi2"].round(1).to_dict()
        {'Intercept': 63.0, 'Days': 92.1}
        """
        return self._subjects.variance_tests()

    def variance_explained(
        self, baseline: Results | LevelResults, *, residual: bool = False
    ) -> pd.DataFrame:
        """Compute the share of each random coefficient's variance that this model explains.

        Parameters
        ----------
        baseline : results
            A fit of the same level-1 model to the same rows, with fewer predictors above it.
        residual : bool, default False
            Whether to add the row `Residual`, whose `parameter` is the level-1 pseudo-R²,
            1 − σ²/σ₀². The baseline may then have fewer level-1 predictors too, and a coefficient
            that does not vary in it gets NaN.

        Returns
        -------
        DataFrame
            A row for each random coefficient. `parameter` is the share of its true variance in
            `baseline`, and `total` of that plus its sampling variance. Either can be negative.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("orthodont")
        >>> res = hg.hlm("distance ~ age", data, groups="Subject", level2="~ Sex").fit()
        >>> baseline = hg.hlm("distance ~ age", data, groups="Subject").fit()
        >>> res.variance_explained(baseline).loc["age"].round(2).to_dict()
        {'parameter': 0.37, 'total': 0.14}
        """
        return self._subjects.variance_explained(baseline, residual=residual)

    def group_coefs(self, kind: str = "eb") -> pd.DataFrame:
        """Estimate each subject's level-1 coefficients.

        Parameters
        ----------
        kind : {"eb", "ols", "fitted"}, default "eb"
            Empirical Bayes estimates, the group's own regression (NaN if it has too few distinct
            rows), or what the fixed effects predict.

        Returns
        -------
        DataFrame
            A row for each subject and a column for each level-1 coefficient.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> res.group_coefs().loc[308].round(1).to_dict()
        {'Intercept': 253.7, 'Days': 19.7}
        """
        return self._subjects.group_coefs(kind)

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each subject's empirical Bayes departure from what the levels above it predict."""
        return self._subjects.random_effects

    @property
    def random_effects_se(self) -> pd.DataFrame:
        """The posterior standard deviations of `random_effects`, at known fixed effects."""
        return self._subjects.random_effects_se

    @property
    def standardized_random_effects(self) -> pd.DataFrame:
        """`random_effects` over their own standard deviations: standard normal under the model."""
        return self._subjects.standardized_random_effects

    @property
    def variance_se(self) -> pd.Series:
        """The standard errors of the rows of `variance_conf_int`; NaN at a boundary."""
        components = self._fit.components()
        errors, _ = wald_intervals(self._fit, components, 0.05)
        return pd.Series(errors, [component.name for component in components])

    def variance_conf_int(
        self,
        method: str | None = None,
        alpha: float = 0.05,
        *,
        n: int = 1000,
        seed: Any = None,
        n_jobs: int = 1,
    ) -> pd.DataFrame:
        """Compute intervals for the standard deviations, correlations and `error_params`.

        Parameters
        ----------
        method : {"profile", "wald", "bootstrap"}, optional
            `"profile"`, the default, inverts the likelihood-ratio test by ML, and has ML's
            estimates. `"wald"` is quick, poor with few groups, and the default under a survey
            design. `"bootstrap"` takes percentiles of parametric replicates.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.
        n : int, default 1000
            The number of replicates for `"bootstrap"`.
        seed : int or Generator, optional
            Makes the random draws repeatable. They depend on this alone, whatever `n_jobs` is.
        n_jobs : int, default 1
            The number of worker processes; -1 for one on each core.

        Returns
        -------
        DataFrame
            A row for each parameter, with `estimate`, `lower` and `upper`.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> res.variance_conf_int("wald").loc["sd(Days)"].round(1).to_dict()
        {'estimate': 5.9, 'lower': 3.9, 'upper': 9.0}
        """
        components = self._fit.components()
        names = pd.Index([component.name for component in components])
        options = IntervalOptions(method, alpha, n, seed, n_jobs)
        return component_intervals(self._fit, components, names, options)

    def status_change_corr(
        self,
        time: str,
        at: Any = 0,
        method: str | None = None,
        alpha: float = 0.05,
        *,
        level: str | None = None,
        n: int = 1000,
        seed: Any = None,
        n_jobs: int = 1,
    ) -> pd.DataFrame:
        """Estimate the correlation of true status with the true rate of change, at chosen times.

        Parameters
        ----------
        time : str
            The column of time.
        at : float, list or dict, default 0
            The values of `time`, or a dict that fixes other predictors too.
        method : {"profile", "wald", "bootstrap"}, optional
            How the intervals are found, as in `variance_conf_int`.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.
        level : str, optional
            The column of `groups` whose groups are meant; by default the subjects.
        n : int, default 1000
            The number of replicates for `"bootstrap"`.
        seed : int or Generator, optional
            Makes the random draws repeatable. They depend on this alone, whatever `n_jobs` is.
        n_jobs : int, default 1
            The number of worker processes; -1 for one on each core.

        Returns
        -------
        DataFrame
            A row for each time, with `estimate`, `lower` and `upper`.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> res.status_change_corr("Days", [0, 9], "wald")["estimate"].round(2).tolist()
        [0.07, 0.91]
        """
        self._require("status_change_corr")
        factor = find_factor(self._fit, level)
        options = IntervalOptions(method, alpha, n, seed, n_jobs)
        return status_change_correlations(self._fit, factor, time, at, options)

    def latent_regression(
        self, coefficient: str, on: str | Sequence[str] = "Intercept"
    ) -> Estimates:
        """Regress one true coefficient on others and on the level-2 predictors.

        For growth on initial status this is free of the bias that errors of measurement give a
        regression of observed change on an observed baseline.

        Parameters
        ----------
        coefficient : str
            The random coefficient to explain, such as the slope of time.
        on : str or list of str, default "Intercept"
            The random coefficients that predict it. With several outcomes each name has its
            outcome first, as in `latent_regression("math:months", on="reading:Intercept")`.

        Returns
        -------
        Estimates
            The coefficients of the regression, with their tests.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> res.latent_regression("Days").params.round(2).tolist()
        [6.52, 0.02]
        """
        self._require("latent_regression")
        return Estimates(*self._fit.latent_regression(coefficient, on))

    def simple_slopes(
        self,
        slope: str,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        *,
        over: Mapping[str, Any] | None = None,
        weights: str = "proportional",
        scale: str = "link",
        margin: float | None = None,
        alternative: str = "two-sided",
    ) -> NotedTable:
        """Estimate the slope of a predictor at chosen values of the others.

        Parameters
        ----------
        slope : str
            A predictor, or a level-1 coefficient. Columns that were made from it move with it.
        at : dict, optional
            Values at which to hold predictors. Each combination of them gets its own rows.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.
        over : dict, optional
            Values to average over equally, such as `{"visit": [24, 48]}`.
        weights : {"proportional", "equal"}, default "proportional"
            How the remaining predictors are averaged. With `"proportional"`, those that describe
            the subject are averaged over the subjects, and the rest over the rows. `"equal"` gives
            LS means: a factor's levels count equally, and a number is at its mean over the rows.
        scale : {"link", "response"}, default "link"
            `"response"` gives standardized means, such as risks and rates, for `hg.hglm`, and
            geometric means for an outcome such as `np.log(y)`.
        margin : float, optional
            The value to test against, on the scale of the estimate, as for non-inferiority.
        alternative : {"two-sided", "less", "greater"}, default "two-sided"
            What the p-values are evidence for. The intervals stay two-sided.

        Returns
        -------
        NotedTable
            A DataFrame with `estimate`, `se`, `df`, `pvalue`, `lower` and `upper`. It prints below
            it what was held and averaged, and `save` writes it to Word, LaTeX or HTML.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("orthodont")
        >>> res = hg.hlm("distance ~ age", data, groups="Subject", level2="~ Sex").fit()
        >>> res.simple_slopes("age", {"Sex": ["Female", "Male"]})["estimate"].round(2).tolist()
        [0.48, 0.78]
        """
        self._require("simple_slopes")
        request = Request(at, over, weights, scale, margin, alternative, alpha)
        return noted(
            *estimand_by_outcome(self._fit, lambda fit: means.simple_slopes(fit, slope, request))
        )

    def marginal_means(
        self,
        by: str | Sequence[str],
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        *,
        over: Mapping[str, Any] | None = None,
        weights: str = "proportional",
        scale: str = "link",
        margin: float | None = None,
        alternative: str = "two-sided",
    ) -> NotedTable:
        """Estimate the mean outcome at each level of a predictor: marginal or LS means.

        Parameters
        ----------
        by : str or list of str
            The predictor, or several for each combination of their levels.
        at : dict, optional
            Values at which to hold predictors. Each combination of them gets its own rows.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.
        over : dict, optional
            Values to average over equally, such as `{"visit": [24, 48]}`.
        weights : {"proportional", "equal"}, default "proportional"
            How the remaining predictors are averaged. With `"proportional"`, those that describe
            the subject are averaged over the subjects, and the rest over the rows. `"equal"` gives
            LS means: a factor's levels count equally, and a number is at its mean over the rows.
        scale : {"link", "response"}, default "link"
            `"response"` gives standardized means, such as risks and rates, for `hg.hglm`, and
            geometric means for an outcome such as `np.log(y)`.
        margin : float, optional
            The value to test against, on the scale of the estimate, as for non-inferiority.
            Without it, a table of risks or rates does not print or save its `pvalue` column, which
            then tests a risk of 0.5 or a rate of 1.
        alternative : {"two-sided", "less", "greater"}, default "two-sided"
            What the p-values are evidence for. The intervals stay two-sided.

        Returns
        -------
        NotedTable
            A DataFrame with `estimate`, `se`, `df`, `pvalue`, `lower` and `upper`. It prints below
            it what was held and averaged, and `save` writes it to Word, LaTeX or HTML.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("orthodont")
        >>> res = hg.hlm("distance ~ age", data, groups="Subject", level2="~ Sex").fit()
        >>> res.marginal_means("Sex", {"age": 14})["estimate"].round(1).tolist()
        [24.1, 27.3]
        """
        self._require("marginal_means")
        request = Request(at, over, weights, scale, margin, alternative, alpha)
        return noted(
            *estimand_by_outcome(self._fit, lambda fit: means.marginal_means(fit, by, request))
        )

    def pairwise(
        self,
        by: str,
        at: Mapping[str, Any] | None = None,
        adjust: str | None = "holm",
        alpha: float = 0.05,
        *,
        over: Mapping[str, Any] | None = None,
        weights: str = "proportional",
        scale: str = "link",
        margin: float | None = None,
        alternative: str = "two-sided",
        reference: Any = None,
        slope: str | None = None,
        contrast: str = "difference",
    ) -> NotedTable:
        """Compare the means, or the slopes, at the levels of a predictor.

        Parameters
        ----------
        by : str
            The predictor. Each earlier level is compared with each later one.
        at : dict, optional
            Values at which to hold predictors. Each combination of them gets its own rows.
        adjust : {"holm", "bonferroni", "sidak", "tukey", "fdr", "none"}, default "holm"
            How the p-values are adjusted within each combination of `at`. Intervals are not.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.
        over : dict, optional
            Values to average over equally, such as `{"visit": [24, 48]}`.
        weights : {"proportional", "equal"}, default "proportional"
            How the remaining predictors are averaged. With `"proportional"`, those that describe
            the subject are averaged over the subjects, and the rest over the rows. `"equal"` gives
            LS means: a factor's levels count equally, and a number is at its mean over the rows.
        scale : {"link", "response"}, default "link"
            `"response"` gives standardized means, such as risks and rates, for `hg.hglm`, and
            geometric means for an outcome such as `np.log(y)`.
        margin : float, optional
            The value to test against, on the scale of the estimate, as for non-inferiority.
        alternative : {"two-sided", "less", "greater"}, default "two-sided"
            What the p-values are evidence for. The intervals stay two-sided.
        reference : optional
            A level, such as the placebo. Each other level is then compared with it alone.
        slope : str, optional
            A predictor whose slopes are compared in place of the means, such as time.
        contrast : {"difference", "ratio", "standardized"}, default "difference"
            A ratio needs `scale="response"`. A standardized difference, for a linear model, is in
            units of the model's SD of one observation.

        Returns
        -------
        NotedTable
            A DataFrame with `estimate`, `se`, `df`, `pvalue`, `lower` and `upper`. It prints below
            it what was held and averaged, and `save` writes it to Word, LaTeX or HTML.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("orthodont")
        >>> res = hg.hlm("distance ~ age", data, groups="Subject", level2="~ Sex").fit()
        >>> res.pairwise("Sex", slope="age", reference="Female")["estimate"].round(2).to_dict()
        {'Male - Female': 0.3}
        """
        self._require("pairwise")
        request = Request(at, over, weights, scale, margin, alternative, alpha)
        comparing = means.Comparing(reference, slope, contrast, adjust)
        return noted(
            *estimand_by_outcome(
                self._fit, lambda fit: means.pairwise_contrasts(fit, by, request, comparing)
            )
        )

    def anova(self) -> NotedTable:
        """Test each term by a Type III test, as SAS and lmerTest do, whatever the coding.

        A factor is tested where the numbers that it interacts with are zero.

        Returns
        -------
        NotedTable
            A DataFrame with `fvalue`, `df_num`, `df_denom` and `pvalue` for each term but the
            intercept. `save` writes it to Word, LaTeX or HTML.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("orthodont")
        >>> res = hg.hlm("distance ~ age", data, groups="Subject", level2="~ Sex").fit()
        >>> res.anova()["fvalue"].round(1).to_dict()
        {'Sex': 0.4, 'age': 88.0, 'age:Sex': 5.1}
        """
        self._require("anova")
        return noted(*estimand_by_outcome(self._fit, type3_tests))

    def johnson_neyman(
        self,
        slope: str,
        moderator: str,
        alpha: float = 0.05,
        *,
        at: Mapping[str, Any] | None = None,
    ) -> JohnsonNeyman | dict[str, JohnsonNeyman]:
        """Find the values of a moderator at which a slope's significance changes.

        Parameters
        ----------
        slope : str
            A predictor or a level-1 coefficient.
        moderator : str
            A numeric predictor on which the slope depends linearly.
        alpha : float, default 0.05
            The level of significance.
        at : dict, optional
            One value each for other predictors. The rest are averaged as in `simple_slopes`.

        Returns
        -------
        JohnsonNeyman or dict
            The bounds, and the regions of significance between them. A fit of several outcomes
            gives a dict with one for each outcome.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("head_start")
        >>> res = hg.hlm("math ~ months", data, groups="child", level2="~ hours").fit()
        >>> res.johnson_neyman("months", "hours").regions["slope"].tolist()
        ['not significant', 'positive', 'not significant']
        """
        self._require("johnson_neyman")

        def find_regions(fit: Fitted) -> JohnsonNeyman:
            return moderation.johnson_neyman(fit, slope, moderator, alpha, at)

        if self._fit.outcome_fits():
            return ask_each_or_warn(self._fit, find_regions)
        return find_regions(self._fit)

    def plot_trajectories(
        self,
        by: str | None = None,
        *,
        time: str | None = None,
        kind: str | None = None,
        n: int = 60,
        scale: str | None = None,
        ax: Any = None,
    ) -> "Figure":
        """Plot a sample of the subjects' trajectories, with the mean.

        Parameters
        ----------
        by : str, optional
            A column that describes the subject, such as the arm of a trial.
        time : str, optional
            The column of time. By default it is the predictor that orders each subject's rows.
        kind : {"observed", "fitted"}, optional
            Whether to show scores or fitted curves. By default binary and ordinal outcomes show
            fitted curves, and others their scores.
        n : int, default 60
            The most subjects to show.
        scale : {"link", "response"}, optional
            `"response"` undoes the logarithm of an outcome such as `np.log(y)`.
        ax : Axes or sequence of Axes, optional
            Where to draw, with one for each panel. By default a new figure is made.

        Returns
        -------
        Figure
            The matplotlib figure.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("orthodont")
        >>> res = hg.hlm("distance ~ age", data, groups="Subject", level2="~ Sex").fit()
        >>> figure = res.plot_trajectories("Sex")
        """
        self._require("plot_trajectories")
        from hlmgrowth.plots import outcomes, over_time

        return outcomes.by_outcome(
            self._fit,
            lambda fit, ax: over_time.plot_trajectories(fit, by, time, kind, n, scale, ax),
            ax,
        )

    def plot_mean_growth(
        self,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        schedules: Mapping[str, Mapping[str, Any]] | None = None,
        observed: bool = False,
        extrapolate: bool = False,
        time: str | None = None,
        level: str | None = None,
        scale: str | None = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> "Figure":
        """Plot mean or prototypical trajectories with their confidence bands.

        Each curve covers the times at which its group was observed. `mean_growth` has the numbers.

        Parameters
        ----------
        by : str, optional
            A predictor whose values each get a line. A number with many values is shown at its mean
            and one SD either side.
        at : dict, optional
            Values of predictors. Another predictor with several values gets a panel for each, and
            those that are not given are averaged. Values of time choose the times that are drawn.
        schedules : dict, optional
            A name for each prototypical subject, with a dict of the course of its predictors. A
            course is one value, a dict from times to the values that begin at them, or a function
            of one time. Several schedules are the lines, and `by` then gives panels.
        observed : bool, default False
            Whether to add each group's observed mean at each wave, or in intervals of time if the
            subjects have times of their own.
        extrapolate : bool, default False
            Whether to continue each curve over the whole study. It is drawn thin, with a dotted
            band, where its group was not observed.
        time : str, optional
            The column of time. By default it is the predictor that orders each subject's rows.
        level : {"average", "population"}, optional
            The mean over all subjects, which is the default, or the typical subject's curve. They
            differ only in a generalized model.
        scale : {"link", "response"}, optional
            By default the outcome is shown as the formula has it. `"response"` gives geometric
            means for `np.log(y)`, and `"link"` the linear predictor of a generalized model.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.
        ax : Axes or sequence of Axes, optional
            Where to draw, with one for each panel. By default a new figure is made.

        Returns
        -------
        Figure
            The matplotlib figure.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("wages")
        >>> res = hg.hlm("wage ~ exper + married + ethn", data, groups="id", random="~ exper").fit()
        >>> figure = res.plot_mean_growth("ethn", observed=True)
        >>> lives = {"Never marries": {"married": 0}, "Marries in year 5": {"married": {5: 1}}}
        >>> figure = res.plot_mean_growth(schedules=lives)
        """
        self._require("plot_mean_growth")
        from hlmgrowth.plots import mean_growth, outcomes

        asked = GrowthRequest(by, at, time, level, scale, alpha, schedules, observed, extrapolate)
        return outcomes.by_outcome(self._fit, lambda fit, ax: mean_growth.plot(fit, asked, ax), ax)

    def mean_growth(
        self,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        schedules: Mapping[str, Mapping[str, Any]] | None = None,
        observed: bool = False,
        extrapolate: bool = False,
        time: str | None = None,
        level: str | None = None,
        scale: str | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Tabulate the curves that `plot_mean_growth` draws, with their pointwise intervals.

        Parameters
        ----------
        by : str, optional
            A predictor whose values each get a curve.
        at : dict, optional
            Values of predictors; the others are averaged. Values of time choose the rows.
        schedules : dict, optional
            The course of some predictors for each prototypical subject, as in `plot_mean_growth`.
        observed : bool, default False
            Whether to add the `observed` means and their `n`. The rows are then at their times.
        extrapolate : bool, default False
            Whether to continue each curve beyond the times at which its group was observed.
        time : str, optional
            The column of time. By default it is the predictor that orders each subject's rows.
        level : {"average", "population"}, optional
            The mean over all subjects, which is the default, or the typical subject's curve.
        scale : {"link", "response"}, optional
            The scale, as in `plot_mean_growth`.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            `estimate`, `lower`, `upper` and `extrapolated`, indexed by curve and time. Unless the
            times are chosen, a jump has two rows at its time, for just before and just after it.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("orthodont")
        >>> res = hg.hlm("distance ~ age", data, groups="Subject", level2="~ Sex").fit()
        >>> res.mean_growth("Sex", {"age": [14, 16]}).extrapolated.tolist()
        [False, True, False, True]
        """
        self._require("mean_growth")
        asked = GrowthRequest(by, at, time, level, scale, alpha, schedules, observed, extrapolate)
        return table_by_outcome(self._fit, lambda fit: growth_table(fit, asked))

    def plot_forest(
        self,
        by: str,
        subgroups: str | Sequence[str] | Mapping[str, Any],
        at: Mapping[str, Any] | None = None,
        *,
        over: Mapping[str, Any] | None = None,
        reference: Any = None,
        slope: str | None = None,
        weights: str = "proportional",
        scale: str = "link",
        contrast: str = "difference",
        alpha: float = 0.05,
        ax: Any = None,
    ) -> "Figure":
        """Draw a forest plot of one contrast, overall and by subgroup.

        Each row is what `pairwise` gives with the subgroup's value added to `at`.

        Parameters
        ----------
        by : str
            The predictor whose two levels are compared. If it has more, choose two in `at`.
        subgroups : str, list of str or dict
            Predictors that interact with `by`. A number with many values is shown at its mean and
            one SD either side. A dict chooses the values.
        at : dict, optional
            One value each for other predictors, such as the visit.
        over : dict, optional
            Values to average over equally.
        reference : optional
            The level that the other is compared with.
        slope : str, optional
            A predictor whose slopes are compared in place of the means.
        weights : {"proportional", "equal"}, default "proportional"
            How the remaining predictors are averaged, as in `pairwise`.
        scale : {"link", "response"}, default "link"
            The scale of the means, as in `pairwise`.
        contrast : {"difference", "ratio", "standardized"}, default "difference"
            How they are compared. Ratios are drawn on a log axis.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Figure
            The matplotlib figure.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("head_start")
        >>> res = hg.hlm("math ~ months", data, groups="child", level2="~ language * hours").fit()
        >>> figure = res.plot_forest("language", "hours", slope="months")
        """
        self._require("plot_forest")
        from hlmgrowth.plots import forest, outcomes

        request = Request(at, over, weights, scale, alpha=alpha)
        comparing = means.Comparing(reference, slope, contrast)
        return outcomes.by_outcome(
            self._fit,
            lambda fit, ax: forest.plot_forest(fit, by, subgroups, request, comparing, ax),
            ax,
        )

    def plot_subject(
        self,
        id: Any,
        *,
        time: str | None = None,
        until: float | None = None,
        history: Any = None,
        smooth: bool = False,
        scale: str | None = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> "Figure":
        """Plot one subject's scores, its OLS, empirical Bayes and level-2 curves, and a forecast.

        The forecast has the interval for a new score, or for the mean if the outcome is not normal.
        Covariates that do not follow from time keep their last values.

        Parameters
        ----------
        id : label or tuple
            A fitted subject's id. If several schools have it, give `(school, id)`.
        time : str, optional
            The column on the horizontal axis; by default the model's own time.
        until : float, optional
            The time at which the forecast ends; by default a quarter of the study's length after
            the subject's last visit.
        history : DataFrame, optional
            The subject's new visits, with its id, as `predict` takes them. They are drawn as open
            circles, and the curves and the forecast take them in.
        smooth : bool, default False
            It matters only with `correlation=`. There the forecast by default starts from the last
            score and returns to the subject's curve. With True it continues the curve itself.
        scale : {"link", "response"}, optional
            `"response"` undoes the logarithm of an outcome such as `np.log(y)`.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives a 95% interval.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default those of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> visits = {"Subject": 308, "Days": [10, 11], "Reaction": [440, 425]}
        >>> res.plot_subject(308, history=visits, until=14).axes[0].get_xlabel()
        'Days'
        """
        self._require("plot_subject")
        if history is not None:
            self._require("history=")
        from hlmgrowth.plots import outcomes, over_time

        smooth = flag("smooth", smooth, False)
        return outcomes.by_outcome(
            self._fit,
            lambda fit, ax: over_time.plot_subject(
                fit, id, time, until, history, smooth, scale, alpha, ax
            ),
            ax,
        )

    def plot_shrinkage(
        self, coefficients: Any = None, *, level: str | None = None, n: int = 150, ax: Any = None
    ) -> "Figure":
        """Plot how the groups' own estimates move to their empirical Bayes ones.

        Parameters
        ----------
        coefficients : str or list of str, optional
            One or two coefficients; by default the first two that vary.
        level : str, optional
            The column of `groups` whose groups are meant; by default the subjects.
        n : int, default 150
            The most groups to show.
        ax : Axes or sequence of Axes, optional
            Where to draw, with one for each panel. By default a new figure is made.

        Returns
        -------
        Figure
            The matplotlib figure.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> figure = res.plot_shrinkage()
        """
        self._require("plot_shrinkage")
        from hlmgrowth.plots import of_effects

        return of_effects.plot_shrinkage(self._fit, coefficients, level, n, ax)

    def plot_random_effects(
        self, *, level: str | None = None, named: int = 5, alpha: float = 0.05, ax: Any = None
    ) -> "Figure":
        """Draw a caterpillar plot: each coefficient's random effects in order, with intervals.

        Parameters
        ----------
        level : str, optional
            The column of `groups` whose groups are meant; by default the subjects.
        named : int, default 5
            How many groups are named at each end. Up to 30 groups are all named, unless this is 0.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.
        ax : Axes or sequence of Axes, optional
            Where to draw, with one for each panel. By default a new figure is made.

        Returns
        -------
        Figure
            The matplotlib figure, with a panel for each random coefficient.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> figure = res.plot_random_effects()
        """
        from hlmgrowth.plots import of_effects, outcomes

        return outcomes.by_outcome(
            self._fit,
            lambda fit, ax: of_effects.plot_random_effects(fit, level, alpha, ax, named),
            ax,
        )

    def plot_diagnostics(self, *, ax: Any = None) -> "Figure":
        """Plot residuals against fitted values, and normal plots of them and the random effects.

        Parameters
        ----------
        ax : Axes or sequence of Axes, optional
            Where to draw, with one for each panel. By default a new figure is made.

        Returns
        -------
        Figure
            The matplotlib figure.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> figure = res.plot_diagnostics()
        """
        self._require("plot_diagnostics")
        from hlmgrowth.plots import of_effects, outcomes

        return outcomes.by_outcome(self._fit, of_effects.plot_diagnostics, ax)

    def plot_johnson_neyman(
        self,
        slope: str,
        moderator: str,
        alpha: float = 0.05,
        *,
        at: Mapping[str, Any] | None = None,
        ax: Any = None,
    ) -> "Figure":
        """Plot a slope over the moderator's observed range, and where it is not significant.

        Parameters
        ----------
        slope : str
            A predictor or a level-1 coefficient.
        moderator : str
            A numeric predictor on which the slope depends linearly.
        alpha : float, default 0.05
            The level of significance.
        at : dict, optional
            One value each for other predictors. The rest are averaged as in `simple_slopes`.
        ax : Axes or sequence of Axes, optional
            Where to draw, with one for each panel. By default a new figure is made.

        Returns
        -------
        Figure
            The matplotlib figure.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("head_start")
        >>> res = hg.hlm("math ~ months", data, groups="child", level2="~ hours").fit()
        >>> figure = res.plot_johnson_neyman("months", "hours")
        """
        self._require("plot_johnson_neyman")
        from hlmgrowth.plots import of_effects, outcomes

        return outcomes.by_outcome(
            self._fit,
            lambda fit, ax: of_effects.plot_johnson_neyman(fit, slope, moderator, alpha, at, ax),
            ax,
        )

    def equations(self) -> Summary:
        """Write out the model, level by level and, unless it is nonlinear, combined.

        Returns
        -------
        Summary
            It prints as text, and has `as_latex()` and the other methods of a summary.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> "Days" in res.equations().as_text()
        True
        """
        return equations_summary(self._fit.describe(self._fit.kind.wording))

    def report(self, path: Any, *, title: str | None = None, time: str | None = None) -> None:
        """Write one self-contained HTML file: warnings, a methods paragraph, tables and figures.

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
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("sleepstudy")
        >>> res = hg.hlm("Reaction ~ Days", data, groups="Subject").fit()
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     res.report(f"{folder}/sleep.html", title="Sleep deprivation")
        """
        extension(path, (".html", ".htm"))
        write({destination(path): report_page(self._fit, title, time)})
