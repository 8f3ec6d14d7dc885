"""What the results of a growth mixture read beside `Fitted`."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import pandas as pd

from hlmgrowth.core.kind import Fitted
from hlmgrowth.core.normal import Forecast, NormalFit
from hlmgrowth.data.variables import Variable
from hlmgrowth.engine.arrays import Floats, Ints


class ClassesPredictor(Protocol):
    """Classifies subjects, and forecasts over the classes. A `level` is as for a `Predictor`."""

    def probabilities(self, exog: Any, history: Any) -> tuple[pd.Index, Floats]:
        """Return the subjects of `exog`, or else of `history`, with their probabilities (K, m)."""

    def forecast(self, exog: Any, level: str | None, history: Any, smooth: bool) -> Forecast:
        """Forecast the rows of a table, by default those of `history` or of the fit."""

    def fitted_values(self, level: str | None) -> pd.Series:
        """Return each fitted row's value in the classes, weighted by their probabilities."""

    def residuals(self) -> pd.Series:
        """Return the outcome less the fitted values."""


class ClassesFit(Fitted, Protocol):
    """A fit whose m subjects fall into K classes, which are numbered from 1 by falling share."""

    def class_fits(self) -> Mapping[int, NormalFit]:
        """Return each class as a linear fit, by its number, as though every subject were in it.

        It has the class's effects with their block of the covariance, its T and its σ².
        """

    def predictor(self) -> ClassesPredictor:
        """Return the part that classifies and forecasts."""

    def all_parameters(self) -> Fitted:
        """Return a fit whose `fixed` and `inference` cover every parameter, and no more of one.

        Its terms are the predictors of membership.
        """

    @property
    def effect_places(self) -> Ints:
        """Where each class's effects (K, P) are in `fixed`. A common one repeats."""

    @property
    def logit_places(self) -> Ints:
        """Where the logits (K - 1, d) against the first class are in `parameters`."""

    @property
    def membership_names(self) -> list[str]:
        """The names of the d columns that predict membership, with the intercept first."""

    @property
    def prior(self) -> Floats:
        """The probabilities (K, m) of the classes, given each subject's predictors."""

    @property
    def posterior(self) -> Floats:
        """The probabilities (K, m) of the classes, given each subject's outcomes too."""

    def posterior_slopes(self) -> Iterator[Floats]:
        """Yield the slopes of `posterior` along each column of a root of the covariance."""

    def subject_values(self, column: str) -> Variable:
        """Return each subject's value of a column of the data, which must have only one."""

    def share_errors(self) -> Floats:
        """Return the standard errors (K,) of the mean prior probabilities."""

    @property
    def variance_places(self) -> Ints | None:
        """Where each class's level-1 variance is in `parameters`, or None if they share one."""

    @property
    def flags(self) -> dict[int, str]:
        """What is wrong with each class that is no finding, by its number."""

    @property
    def n_best(self) -> int:
        """How many starts reached the best likelihood."""

    def starts(self) -> pd.DataFrame:
        """Tabulate where each start ended, with the highest first."""
