"""The results of a hierarchical nonlinear model."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from hlmgrowth.checks import flag
from hlmgrowth.core.kind import find_factor, subject_of
from hlmgrowth.core.nonlinear import CurveFit
from hlmgrowth.estimands import reading_tables
from hlmgrowth.estimands.mean_growth import GrowthRequest
from hlmgrowth.estimands.reading_tables import ReadingRequest
from hlmgrowth.report.noted_table import NotedTable, noted
from hlmgrowth.results.diagnostics import autocorrelation_table
from hlmgrowth.results.mixed import MixedResults
from hlmgrowth.results.prediction import Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class HNLMResults(MixedResults):
    """A fitted nonlinear growth model, as `hg.hnlm(...).fit()` gives it.

    It also has everything that `Results` and `MixedResults` have. `params` are the coefficients of
    a subject whose random effects are zero, and `random_effects` are joint posterior modes.

    A coefficient's `reliability` is the mean over subjects of τ/(τ + V). V is the sampling
    variance of the subject's own least-squares estimate of its random coefficients, with the curve
    taken as linear around its modes. Subjects whose rows give no such estimate are left out.
    """

    _fit: CurveFit

    @property
    def sigma2(self) -> float:
        """The level-1 variance: with `variance=`, where its predictors are 0 or the curve is 1."""
        self._require("sigma2")
        return self._fit.scale

    @property
    def n_quad(self) -> int:
        """The most quadrature points for each coefficient, or 1 if the likelihood is exact."""
        self._require("n_quad")
        return self._fit.n_quad

    def _predicted_level(self, level: Any) -> str | None:
        """Check a `level`: None or the subjects' column, "population" or "average"."""
        if isinstance(level, str) and level in ("population", "average"):
            return level
        find_factor(self._fit, level, also=["population", "average"])
        return None

    def predict(
        self,
        exog: Any = None,
        *,
        level: str | None = None,
        history: Any = None,
        smooth: bool = False,
    ) -> pd.Series:
        """Forecast the outcome for some rows.

        Parameters
        ----------
        exog : DataFrame, optional
            The rows to predict. By default those of `history`, or else those fitted.
        level : str, optional
            By default each subject's empirical Bayes curve, whose coefficients are posterior modes.
            `"population"` gives the typical subject's, with random effects of zero, and
            `"average"` the mean of the curves of all subjects with the row's predictors.
        history : DataFrame, optional
            Observed rows that were not fitted: a new subject's, or a fitted subject's new visits,
            which count beside its fitted rows. They inform those subjects' curves, without a refit.
            A visit that a fitted subject already has is refused.
        smooth : bool, default False
            It makes no difference, as this model's errors are independent.

        Returns
        -------
        Series
            A forecast for each row, with the rows' index.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hnlm("weight ~ logistic(Time)", data, groups="Chick", random="~ asymptote")
        >>> model.fit().predict({"Chick": 1, "Time": [21, 28]}).round(0).tolist()
        [199.0, 248.0]
        """
        self._require("predict")
        return self.get_prediction(exog, level=level, history=history, smooth=smooth).predicted_mean

    def get_prediction(
        self,
        exog: Any = None,
        *,
        level: str | None = None,
        history: Any = None,
        smooth: bool = False,
    ) -> Prediction:
        """Forecast the outcome for some rows, with standard errors and intervals.

        A subject's intervals are quantiles of its posterior, and need not be symmetric. They allow
        for the error of the fixed effects, and take the variances as known. A standard error is
        the root mean square distance from the forecast. The same row always gets the same numbers.

        Parameters
        ----------
        exog : DataFrame, optional
            The rows to predict. By default those of `history`, or else those fitted.
        level : str, optional
            As in `predict`. With `"population"` or `"average"`, `mean_ci` is for that curve, by
            the delta method, and `obs_ci` for the score of a new subject.
        history : DataFrame, optional
            Observed rows that were not fitted, as in `predict`.
        smooth : bool, default False
            It makes no difference, as this model's errors are independent.

        Returns
        -------
        Prediction
            The forecasts.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hnlm("weight ~ logistic(Time)", data, groups="Chick", random="~ asymptote")
        >>> forecast = model.fit().get_prediction({"Chick": 1, "Time": 28})
        >>> forecast.conf_int(obs=True).iloc[0].round(-1).tolist()
        [210.0, 280.0]
        """
        self._require("get_prediction")
        flag("smooth", smooth, False)
        chosen = self._predicted_level(level)
        too_narrow = chosen is None and subject_of(self._fit).understates_error()
        return Prediction(self._fit.predictor().forecast(exog, chosen, history, True), too_narrow)

    @property
    def fittedvalues(self) -> pd.Series:
        """Each row used, on its subject's empirical Bayes curve."""
        self._require("fittedvalues")
        return self._fit.predictor().fitted_values(None)

    @property
    def resid(self) -> pd.Series:
        """The outcome less `fittedvalues`."""
        self._require("resid")
        return self._fit.predictor().residuals()

    @property
    def standardized_resid(self) -> pd.Series:
        """Each residual over its own standard deviation: nearly standard normal under the model."""
        self._require("standardized_resid")
        return self._fit.diagnostics().standardized_residuals()

    @property
    def normalized_resid(self) -> pd.Series:
        """Each residual over the level-1 standard deviation of its row: Pearson's residuals."""
        self._require("normalized_resid")
        return self._fit.diagnostics().normalized_residuals()

    def autocorrelation(self, time: str | None = None, max_lag: int = 5) -> pd.DataFrame:
        """Compute the autocorrelation of `normalized_resid` within subjects, by lag.

        A positive one suggests that the curve has the wrong shape. Estimating each subject's curve
        pulls the autocorrelations of short series below zero.

        Parameters
        ----------
        time : str
            The column of whole numbers in which lags are counted.
        max_lag : int, default 5
            The longest lag.

        Returns
        -------
        DataFrame
            A row for each lag, with the autocorrelation `acf`, the number of `pairs`, and `bound`,
            which is 1.96 standard errors for independent values. `acf` is the pairs' mean product
            over the mean square of all the residuals, kept between -1 and 1.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hnlm("weight ~ logistic(Time)", data, groups="Chick", random="~ asymptote")
        >>> round(float(model.fit().autocorrelation("Time", max_lag=2).loc[2, "acf"]), 1)
        0.7
        """
        self._require("autocorrelation")
        return autocorrelation_table(self._fit, time, max_lag)

    def plot_velocity(
        self,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        extrapolate: bool = False,
        time: str | None = None,
        level: str = "population",
        alpha: float = 0.05,
        ax: Any = None,
    ) -> "Figure":
        """Plot the velocity of growth against time, with its pointwise confidence band.

        Each curve covers the times at which its group was observed. `velocity` has the numbers.

        Parameters
        ----------
        by : str, optional
            A predictor whose values each get a line.
        at : dict, optional
            Values of predictors, as in `plot_mean_growth`.
        extrapolate : bool, default False
            Whether to continue each curve over the whole study.
        time : str, optional
            The column of time. By default it is the predictor that orders each subject's rows.
        level : {"population", "average"}, default "population"
            The typical subject's velocity, or that of the mean over all subjects, whose peak is
            lower and wider if subjects have their spurts at different times.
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
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hnlm("weight ~ logistic(Time)", data, groups="Chick", random="~ asymptote")
        >>> figure = model.fit().plot_velocity()
        """
        self._require("plot_velocity")
        from hlmgrowth.plots import mean_growth

        asked = GrowthRequest(
            by, at, time, level, None, alpha, extrapolate=extrapolate, velocity=True
        )
        return mean_growth.plot(self._fit, asked, ax)

    def velocity(
        self,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        *,
        time: str | None = None,
        level: str = "population",
        weights: str = "proportional",
        contrast: str | None = None,
        reference: Any = None,
        adjust: str | None = "holm",
        n_draws: int = 2000,
        seed: Any = 0,
    ) -> NotedTable:
        """Estimate how fast the outcome changes at some times: the growth rate, or slope.

        Parameters
        ----------
        by : str or list of str, optional
            A predictor whose levels each get their rows, or several for each combination. The
            subjects' column gives each subject's own values, from its posterior.
        at : dict, optional
            The times, as in `{"age": [8, 12]}`, which by default are spread over those observed.
            It can also hold other predictors, or choose some subjects by their column.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.
        time : str, optional
            The column of time. By default it is the predictor that orders each subject's rows.
        level : {"population", "average"}, default "population"
            The typical subject's curve, with random effects of zero, or the mean of all the curves.
        weights : {"proportional", "equal"}, default "proportional"
            How the remaining predictors are averaged, as in `marginal_means`.
        contrast : {"difference", "ratio"}, optional
            Compare the levels of `by`, each earlier one with each later one.
        reference : optional
            A level of `by`, such as the placebo. Each other level is then compared with it alone.
        adjust : {"holm", "bonferroni", "sidak", "tukey", "fdr", "none"}, default "holm"
            How the p-values of contrasts are adjusted, as in `pairwise`.
        n_draws : int, default 2000
            The number of draws of each subject's curve, for a table by subject.
        seed : int or Generator, default 0
            Makes those draws repeatable.

        Returns
        -------
        NotedTable
            `estimate`, `se`, `lower` and `upper`, with `df` and `pvalue` for groups. `remark`
            marks a time beyond those observed.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hnlm("weight ~ logistic(Time)", data, groups="Chick", random="~ asymptote")
        >>> res = model.fit()
        >>> res.velocity(at={"Time": [5, 15]})["estimate"].round(1).tolist()
        [6.8, 10.6]
        """
        self._require("velocity")
        asked = ReadingRequest(
            by, at, alpha, level, weights, contrast, reference, adjust, n_draws, seed
        )
        return noted(*reading_tables.velocities(self._fit, time, asked))

    def peak_velocity(
        self,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        *,
        time: str | None = None,
        level: str = "population",
        weights: str = "proportional",
        contrast: str | None = None,
        reference: Any = None,
        adjust: str | None = "holm",
        n_draws: int = 2000,
        seed: Any = 0,
    ) -> NotedTable:
        """Estimate when the outcome changes fastest, and how fast: the age at peak velocity.

        It is the highest smooth peak of the velocity, or for a falling curve the fastest fall. One
        within the observed times is preferred. Piecewise and basis curves have none.

        Parameters
        ----------
        by : str or list of str, optional
            A predictor whose levels each get their rows, or several for each combination. The
            subjects' column gives each subject's own values, from its posterior.
        at : dict, optional
            Values at which to hold predictors, as in `marginal_means`; the others are averaged.
            It can also choose some subjects by their column.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.
        time : str, optional
            The column of time. By default it is the predictor that orders each subject's rows.
        level : {"population", "average"}, default "population"
            The typical subject's curve, with random effects of zero, or the mean of all the curves.
        weights : {"proportional", "equal"}, default "proportional"
            How the remaining predictors are averaged, as in `marginal_means`.
        contrast : {"difference", "ratio"}, optional
            Compare the levels of `by`, each earlier one with each later one.
        reference : optional
            A level of `by`, such as the placebo. Each other level is then compared with it alone.
        adjust : {"holm", "bonferroni", "sidak", "tukey", "fdr", "none"}, default "holm"
            How the p-values of contrasts are adjusted, as in `pairwise`.
        n_draws : int, default 2000
            The number of draws of each subject's curve, for a table by subject.
        seed : int or Generator, default 0
            Makes those draws repeatable.

        Returns
        -------
        NotedTable
            Rows for the time and for the velocity, with `estimate`, `se`, `lower` and `upper`.
            `remark` says if there is no peak, or if it lies beyond the observed times.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hnlm("weight ~ logistic(Time)", data, groups="Chick", random="~ asymptote")
        >>> res = model.fit()
        >>> res.peak_velocity()["estimate"].round(1).to_dict()
        {'Time': 15.4, 'velocity': 10.6}
        """
        self._require("peak_velocity")
        asked = ReadingRequest(
            by, at, alpha, level, weights, contrast, reference, adjust, n_draws, seed
        )
        return noted(*reading_tables.peak_velocities(self._fit, time, asked))

    def time_to_reach(
        self,
        value: float | Sequence[float] | None = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        *,
        share: float | Sequence[float] | None = None,
        time: str | None = None,
        level: str = "population",
        weights: str = "proportional",
        contrast: str | None = None,
        reference: Any = None,
        adjust: str | None = "holm",
        n_draws: int = 2000,
        seed: Any = 0,
    ) -> NotedTable:
        """Estimate when the curve first reaches a level, such as a criterion or an ED50.

        Parameters
        ----------
        value : float or list of float, optional
            The level, on the scale of the outcome in the formula. Give this or `share`.
        by : str or list of str, optional
            A predictor whose levels each get their rows, or several for each combination. The
            subjects' column gives each subject's own values, from its posterior.
        at : dict, optional
            Values at which to hold predictors, as in `marginal_means`; the others are averaged.
            It can also choose some subjects by their column.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.
        share : float or list of float, optional
            The level as a share of the way to the asymptote, such as 0.9. The way begins at the
            plateau from which an S-shaped curve starts, and for other curves where their own time
            is zero, which is age 9 in `exponential(age - 9)`.
        time : str, optional
            The column of time. By default it is the predictor that orders each subject's rows.
        level : {"population", "average"}, default "population"
            The typical subject's curve, with random effects of zero, or the mean of all the curves.
        weights : {"proportional", "equal"}, default "proportional"
            How the remaining predictors are averaged, as in `marginal_means`.
        contrast : {"difference", "ratio"}, optional
            Compare the levels of `by`, each earlier one with each later one.
        reference : optional
            A level of `by`, such as the placebo. Each other level is then compared with it alone.
        adjust : {"holm", "bonferroni", "sidak", "tukey", "fdr", "none"}, default "holm"
            How the p-values of contrasts are adjusted, as in `pairwise`.
        n_draws : int, default 2000
            The number of draws of each subject's curve, for a table by subject.
        seed : int or Generator, default 0
            Makes those draws repeatable.

        Returns
        -------
        NotedTable
            `estimate`, `se`, `lower` and `upper`, in the units of the column of time. `remark`
            says if the level is never reached, or only beyond the observed times.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hnlm("weight ~ logistic(Time)", data, groups="Chick", random="~ asymptote")
        >>> res = model.fit()
        >>> res.time_to_reach(share=[0.5, 0.9])["estimate"].round().tolist()
        [15.0, 32.0]
        """
        self._require("time_to_reach")
        asked = ReadingRequest(
            by, at, alpha, level, weights, contrast, reference, adjust, n_draws, seed
        )
        return noted(*reading_tables.times_to_reach(self._fit, value, share, time, asked))

    def derived(
        self,
        expression: str | Sequence[str] | Mapping[str, str],
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        *,
        level: str = "population",
        weights: str = "proportional",
        contrast: str | None = None,
        reference: Any = None,
        adjust: str | None = "holm",
        n_draws: int = 2000,
        seed: Any = 0,
    ) -> NotedTable:
        """Estimate any function of the curve's coefficients, such as a half-life.

        Parameters
        ----------
        expression : str, list of str or dict
            Code in the coefficients' names, such as `"np.log(2) / np.exp(log_rate)"`. A dict's
            keys name the rows.
        by : str or list of str, optional
            A predictor whose levels each get their rows, or several for each combination. The
            subjects' column gives each subject's own values, from its posterior.
        at : dict, optional
            Values at which to hold predictors, as in `marginal_means`; the others are averaged.
            It can also choose some subjects by their column.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.
        level : {"population", "average"}, default "population"
            The typical subject's value, with random effects of zero, or the mean over subjects.
        weights : {"proportional", "equal"}, default "proportional"
            How the remaining predictors are averaged, as in `marginal_means`.
        contrast : {"difference", "ratio"}, optional
            Compare the levels of `by`, each earlier one with each later one.
        reference : optional
            A level of `by`, such as the placebo. Each other level is then compared with it alone.
        adjust : {"holm", "bonferroni", "sidak", "tukey", "fdr", "none"}, default "holm"
            How the p-values of contrasts are adjusted, as in `pairwise`.
        n_draws : int, default 2000
            The number of draws of each subject's curve, for a table by subject.
        seed : int or Generator, default 0
            Makes those draws repeatable.

        Returns
        -------
        NotedTable
            `estimate`, `se`, `lower` and `upper`, with `df` and `pvalue` for groups. `remark`
            says if the function is not defined.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hnlm("weight ~ logistic(Time)", data, groups="Chick", random="~ asymptote")
        >>> res = model.fit()
        >>> res.derived({"10% to 90%": "2 * np.log(9) * scale"})["estimate"].round().to_dict()
        {'10% to 90%': 33.0}
        """
        self._require("derived")
        asked = ReadingRequest(
            by, at, alpha, level, weights, contrast, reference, adjust, n_draws, seed
        )
        return noted(*reading_tables.derived_values(self._fit, expression, asked))
