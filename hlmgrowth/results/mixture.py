"""The results of a growth mixture."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import WaldTestResults

from hlmgrowth.checks import flag, listing
from hlmgrowth.core.kind import Fitted, subject_of
from hlmgrowth.core.mixture import ClassesFit, ClassesPredictor
from hlmgrowth.core.normal import Predictor
from hlmgrowth.data.labels import read_labels
from hlmgrowth.data.tables import is_dask
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.errors import SpecificationError
from hlmgrowth.estimands import classification
from hlmgrowth.estimands.mean_growth import GrowthRequest
from hlmgrowth.inference import hypotheses, wald
from hlmgrowth.inference.constraints import is_about
from hlmgrowth.inference.criteria import adjusted_schwarz
from hlmgrowth.results.class_values import class_index, effects_by_class, membership_ratios
from hlmgrowth.results.distal import DistalOutcome, compare_classes
from hlmgrowth.results.mixed import MixedResults
from hlmgrowth.results.prediction import Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class MixtureResults(MixedResults):
    """A fitted growth mixture, as `hg.mixture` returns it.

    Classes are numbered from 1, by falling share. `params`, `bse`, `tvalues` and `pvalues` have a
    column for each class. Tests and `packed_params` name a class's effect as in `class2:months`, a
    common effect by its own name, and a logit as in `logit(class2:age)`. A hypothesis may name any
    of `packed_params`, as in `t_test("class1:months = class2:months")`.

    statsmodels' `summary_col` cannot show these results. Use `hg.table`.
    """

    _fit: ClassesFit

    @property
    def _classes(self) -> pd.Index:
        return class_index(self._fit)

    def _by_effect(self, values: Floats) -> Any:
        table = values[self._fit.effect_places].T
        return pd.DataFrame(table, self._fit.kind.column_names, self._classes)

    def _by_predictor(self, packed: Floats) -> pd.DataFrame:
        table = packed[self._fit.logit_places].T
        return pd.DataFrame(table, self._fit.membership_names, self._classes[1:])

    def _by_subject(self, probabilities: Floats) -> pd.DataFrame:
        ids = subject_of(self._fit).ids.copy()
        return pd.DataFrame(probabilities.T, ids, self._classes, copy=True)

    @property
    def pvalues(self) -> pd.DataFrame:
        """The two-sided p-values of each class's effects, from Z tests."""
        table = hypotheses.coefficient_table(self._fit, 0.05)
        return self._by_effect(wald.two_sided(table.statistic.to_numpy(), table.df.to_numpy()))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Compute confidence intervals for each class's effects.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            A row for each class and effect. The columns are 0 (lower) and 1 (upper).

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("wages")
        >>> model = hg.hlm("wage ~ exper", data, groups="id", random="~ 0")
        >>> res = hg.mixture(model, classes=2, starts=5, seed=0)
        >>> res.conf_int().loc[1, "exper"].round(2).tolist()
        [0.04, 0.05]
        """
        return effects_by_class(self._fit, alpha)[["lower", "upper"]].set_axis([0, 1], axis=1)

    def _tested(self, hypotheses: Any) -> Fitted:
        """Let hypotheses be about any parameters, if they are not about the effects alone."""
        if hypotheses is None or is_about(hypotheses, list(self._fit.fixed.names)):
            return self._fit
        return self._fit.all_parameters()

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool | None = True,
    ) -> WaldTestResults:
        """Test each term in each class, and each predictor of membership over all the classes.

        Parameters
        ----------
        skip_single : bool, default False
            Whether to leave out the terms that have one parameter.
        extra_constraints : list of tuple, optional
            More tests of the classes' effects, each a name and its hypotheses.
        combine_terms : list of str, optional
            `["hours"]` adds one test of all the growth model's terms whose names contain `hours`.
        scalar : bool, default True
            Whether the statistic is a number, rather than an array as in older statsmodels.

        Returns
        -------
        WaldTestResults
            statsmodels' results. Their `table` has a row for each term, with `statistic`, `pvalue`
            and `df_constraint`. A predictor of membership is named as in `logit(age)`.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("wages")
        >>> model = hg.hlm("wage ~ exper", data, groups="id", random="~ 0")
        >>> res = hg.mixture(model, classes=2, membership="~ school", starts=5, seed=0)
        >>> res.wald_test_terms().table.index[-2:].tolist()
        ['class2:exper', 'logit(school)']
        """
        membership = [self._fit.all_parameters()]
        return hypotheses.test_terms(
            self._fit, skip_single, extra_constraints, combine_terms, membership
        )

    @property
    def packed_bse(self) -> pd.Series:
        """The standard errors of `packed_params`; NaN for one that the data do not determine."""
        fit = self._fit
        errors = [hypotheses.coefficient_errors(fit.inference), fit.variance_parameter_errors()]
        return pd.Series(np.concatenate(errors), fit.kind.parameter_names)

    @property
    def sigma2(self) -> float | pd.Series:
        """The level-1 variance, or each class's under `sigma2="free"`."""
        places = self._fit.variance_places
        if places is None:
            return self._fit.scale
        return pd.Series(self._fit.parameters[places], self._classes)

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self._classes)

    @property
    def shares(self) -> pd.Series:
        """Each class's share of the subjects: the mean of its prior probabilities."""
        return pd.Series(self._fit.prior.mean(axis=1), self._classes)

    @property
    def shares_bse(self) -> pd.Series:
        """The standard errors of `shares`, at the sample's predictors of membership."""
        return pd.Series(self._fit.share_errors(), self._classes)

    @property
    def prior(self) -> pd.DataFrame:
        """Each subject's probability of each class, from its predictors of membership alone."""
        return self._by_subject(self._fit.prior)

    @property
    def posterior(self) -> pd.DataFrame:
        """Each subject's probability of each class, given its outcomes too."""
        return self._by_subject(self._fit.posterior)

    @property
    def most_likely_class(self) -> pd.Series:
        """The class with each subject's highest `posterior` probability."""
        return self.posterior.idxmax(axis=1).rename("class")

    @property
    def class_counts(self) -> pd.Series:
        """The number of subjects whose `most_likely_class` is each class."""
        return pd.Series(classification.modal_counts(self._fit.posterior), self._classes)

    @property
    def average_posterior(self) -> pd.DataFrame:
        """The mean `posterior` of the subjects of each most likely class, which are in the rows."""
        table = classification.average_posterior(self._fit.posterior)
        return pd.DataFrame(table, self._classes.rename("most likely class"), self._classes)

    @property
    def entropy(self) -> float:
        """How clearly the subjects are classified, from 0 to 1; NaN for one class.

        It is 1 + Σ p log p / (subjects × log classes), over the `posterior` probabilities p.
        """
        return classification.entropy(self._fit.posterior)

    @property
    def bic(self) -> float:
        """Bayesian information criterion: deviance + log(subjects) × parameters."""
        return super().bic

    @property
    def adjusted_bic(self) -> float:
        """The sample-size adjusted BIC: deviance + log((subjects + 2) / 24) × parameters."""
        return adjusted_schwarz(self._fit)

    @property
    def membership(self) -> pd.DataFrame:
        """The logits of each class against class 1, with a row for each predictor."""
        return self._by_predictor(self._fit.parameters)

    @property
    def membership_bse(self) -> pd.DataFrame:
        """The standard errors of `membership`; NaN for a logit that is infinite."""
        return self._by_predictor(self.packed_bse.to_numpy())

    def membership_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """Compute the odds ratios of being in each class rather than in class 1.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.

        Returns
        -------
        DataFrame
            A row for each class after the first and each predictor in `membership=`, with `ratio`,
            `lower`, `upper` and `pvalue`. They are NaN for a logit that is infinite.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("wages")
        >>> model = hg.hlm("wage ~ exper", data, groups="id", random="~ 0")
        >>> res = hg.mixture(model, classes=2, membership="~ school", starts=5, seed=0)
        >>> res.membership_ratios().index.tolist()
        [(2, 'school')]
        """
        return membership_ratios(self._fit, alpha)

    def distal_outcome(
        self, outcome: Any, *, categorical: bool = False, alpha: float = 0.05, labels: Any = None
    ) -> DistalOutcome:
        """Compare a later (distal) outcome across the classes, by the three-step BCH method.

        Grouping subjects by their most likely class makes the classes look more alike than they
        are, and this corrects it. It assumes that, within a class, the outcome is unrelated to the
        growth model's scores and predictors. It may depend on the predictors of membership.

        Parameters
        ----------
        outcome : str or Series
            A column of the data with one value for each subject, or a Series indexed by subject.
            Numbers give means. Text, categories, booleans and 0 or 1 give proportions. Subjects
            who lack it are left out, and counted.
        categorical : bool, default False
            Whether numbers are the codes of categories.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% intervals.
        labels : dict, optional
            What to call the outcome and the subjects, as in `hg.table`.

        Returns
        -------
        DistalOutcome
            The `means`, their `differences` and the Wald test. It prints, and saves for Word.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hlm("weight ~ Time", data, groups="Chick", random="~ 0")
        >>> res = hg.mixture(model, classes=2, starts=10, seed=0)
        >>> res.distal_outcome("Diet", categorical=True).df
        3
        """
        return compare_classes(self._fit, outcome, categorical, alpha, read_labels(labels))

    def class_probabilities(self, exog: Any = None, *, history: Any = None) -> pd.DataFrame:
        """Compute the probability of each class for new subjects, without a refit.

        Parameters
        ----------
        exog : DataFrame, optional
            The subjects to classify; by default those of `history`, or else those fitted. One that
            has no scores in `history` or in the fit gets its prior probabilities, for which only
            its id and the predictors of membership are needed. They are NaN if one is missing.
        history : DataFrame, optional
            Observed rows that were not fitted: a new subject's, or a fitted subject's new visits,
            which count beside its fitted rows.

        Returns
        -------
        DataFrame
            A row for each subject and a column for each class, as in `posterior`.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hlm("weight ~ Time", data, groups="Chick", random="~ 0")
        >>> res = hg.mixture(model, classes=2, starts=10, seed=0)
        >>> new = {"Chick": 99, "Time": [0, 6, 12], "weight": [41, 85, 165]}
        >>> res.class_probabilities(history=new).idxmax(axis=1).to_dict()
        {99: 1}
        """
        self._require("class_probabilities")
        if exog is None and history is None:
            return self.posterior
        ids, probabilities = self._fit.predictor().probabilities(exog, history)
        return pd.DataFrame(probabilities.T, ids, self._classes)

    def _predictor(self, in_class: Any) -> ClassesPredictor | Predictor:
        if in_class is None:
            return self._fit.predictor()
        fits = self._fit.class_fits()
        if not pd.api.types.is_integer(in_class) or in_class not in fits:
            raise SpecificationError(
                f"in_class={in_class!r} is not a class's number. Choose from {listing(fits)}."
            )
        return fits[in_class].predictor()

    def predict(
        self,
        exog: Any = None,
        *,
        level: str | None = None,
        history: Any = None,
        smooth: bool = False,
        in_class: int | None = None,
    ) -> pd.Series:
        """Forecast the outcome: the classes' forecasts, weighted by their probabilities.

        Parameters
        ----------
        exog : DataFrame, optional
            The rows to predict. By default those of `history`, or else those fitted.
        level : str, optional
            By default the forecast is the subject's own. `"population"` ignores its scores, and
            weights the classes' mean curves by their prior probabilities.
        history : DataFrame, optional
            Observed rows that were not fitted: a new subject's, or a fitted subject's new visits.
            They inform its class probabilities and its curve in each class, without a refit.
        smooth : bool, default False
            With `correlation=`, whether to leave out the residual that is carried over.
        in_class : int, optional
            The number of a class, for the forecast if the subject were known to be in it.

        Returns
        -------
        Series
            A forecast for each row, with the rows' index.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hlm("weight ~ Time", data, groups="Chick", random="~ 0")
        >>> res = hg.mixture(model, classes=2, starts=10, seed=0)
        >>> res.predict(data.head(2), in_class=2).diff().round(1).tolist()
        [nan, 11.5]
        """
        self._require("predict")
        smooth = flag("smooth", smooth, False)
        if exog is None and history is None:
            return self._predictor(in_class).fitted_values(self._predicted_level(level))
        return self.get_prediction(
            exog, level=level, history=history, smooth=smooth, in_class=in_class
        ).predicted_mean

    def get_prediction(
        self,
        exog: Any = None,
        *,
        level: str | None = None,
        history: Any = None,
        smooth: bool = False,
        in_class: int | None = None,
    ) -> Prediction:
        """Forecast the outcome, with standard errors and intervals.

        The intervals are quantiles of the mixture of the classes' forecasts. They allow for the
        doubt about the subject's class, and need not be symmetric.

        Parameters
        ----------
        exog : DataFrame, optional
            The rows to predict. By default those of `history`, or else those fitted.
        level : str, optional
            By default the forecast is the subject's own. `"population"` ignores its scores, and
            weights the classes' mean curves by their prior probabilities.
        history : DataFrame, optional
            Observed rows that were not fitted: a new subject's, or a fitted subject's new visits.
            They inform its class probabilities and its curve in each class, without a refit.
        smooth : bool, default False
            With `correlation=`, whether to leave out the residual that is carried over.
        in_class : int, optional
            The number of a class, for the forecast if the subject were known to be in it.

        Returns
        -------
        Prediction
            The forecasts.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hlm("weight ~ Time", data, groups="Chick", random="~ 0")
        >>> res = hg.mixture(model, classes=2, starts=10, seed=0)
        >>> new = {"Chick": 99, "Time": [0, 6, 12], "weight": [41, 85, 165]}
        >>> res.get_prediction({"Chick": 99, "Time": 21}, history=new).summary_frame().shape
        (1, 6)
        """
        self._require("get_prediction")
        if is_dask(exog):
            self._require("Dask data")
        smooth = flag("smooth", smooth, False)
        factor = self._predicted_level(level)
        forecast = self._predictor(in_class).forecast(exog, factor, history, smooth)
        fit = self._fit if in_class is None else self._fit.class_fits()[in_class]
        return Prediction(forecast, factor != "population" and subject_of(fit).understates_error())

    @property
    def fittedvalues(self) -> pd.Series:
        """Each row used, on its subject's curves in the classes, weighted by `posterior`."""
        self._require("fittedvalues")
        return self._fit.predictor().fitted_values(None)

    @property
    def resid(self) -> pd.Series:
        """The outcome less `fittedvalues`."""
        self._require("resid")
        return self._fit.predictor().residuals()

    def plot_classes(
        self,
        names: Sequence[str] | Mapping[int, str] | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        panels: bool | None = None,
        n: int = 30,
        time: str | None = None,
        scale: str | None = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> "Figure":
        """Plot each class's mean curve and confidence band, over its subjects' scores.

        Each class is shown with its share, and with its flag if it has one. A subject is drawn in
        its most likely class. `mean_growth()` gives the numbers.

        Parameters
        ----------
        names : list of str or dict, optional
            What to call the classes: all in order, or some by number.
        at : dict, optional
            One value for each of some predictors, or the times to draw. Other predictors are
            averaged over the whole sample.
        panels : bool, optional
            Whether each class has a panel of its own. By default they share one, up to eight.
        n : int, default 30
            The most subjects to draw in each class, always the same ones; 0 for the curves alone.
        time : str, optional
            The column along the horizontal axis. By default it is found from the model.
        scale : {"link", "response"}, optional
            With `"response"`, a logarithm of the outcome is undone.
        alpha : float, default 0.05
            One less the confidence level: 0.05 gives 95% bands.
        ax : Axes or list of Axes, optional
            Where to draw, with one for each panel.

        Returns
        -------
        Figure
            The figure.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hlm("weight ~ Time", data, groups="Chick", random="~ 0")
        >>> res = hg.mixture(model, classes=2, starts=10, seed=0)
        >>> len(res.plot_classes(["Heavier", "Lighter"], panels=True).axes)
        2
        """
        self._require("plot_classes")
        from hlmgrowth.plots import class_curves

        asked = GrowthRequest(at=at, time=time, scale=scale, alpha=alpha)
        return class_curves.plot_classes(self._fit, asked, names, panels, n, ax)

    @property
    def flags(self) -> dict[int, str]:
        """What is wrong with each class that must not be reported as a finding, by its number.

        A class is `"empty"`, `"tiny"` (under 5 subjects or 1%), `"the same as class 1"` or `"most
        likely for no subject"`, or it has a `"collapsing variance"`. The dict is empty if none is.
        """
        return self._fit.flags

    @property
    def n_best(self) -> int:
        """The number of starts that reached the best log-likelihood."""
        return self._fit.n_best

    @property
    def starts(self) -> pd.DataFrame:
        """Where each start ended, with the highest `llf` first.

        A start that `collapsed` lost a class's level-1 variance, and is set aside. One that is not
        `fresh` was made from an earlier solution, by beginning one of its classes anew.
        """
        return self._fit.starts()
