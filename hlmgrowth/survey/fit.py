"""A fitted survey regression, and the one way from a weighted solution to its results."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from hlmgrowth.core.description import (
    Coefficient,
    Description,
    Effect,
    Estimation,
    LeftSide,
    Ratios,
)
from hlmgrowth.core.effects import FixedEffects
from hlmgrowth.core.factors import RandomFactor
from hlmgrowth.core.kind import Convergence, Fitted
from hlmgrowth.core.registry import LOADERS
from hlmgrowth.core.survey import RegressionFit
from hlmgrowth.data.missing import Dropped
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.errors import DataWarning, warn
from hlmgrowth.families.describing import family_name, parameters_in_words
from hlmgrowth.formula.wording import Wording
from hlmgrowth.results.survey_regression import SurveyRegression
from hlmgrowth.storage import State
from hlmgrowth.survey import saving
from hlmgrowth.survey.margins import SurveyMargins
from hlmgrowth.survey.model import SurveyModel
from hlmgrowth.survey.prediction import predict
from hlmgrowth.survey.variance import DesignInference, Sample, Solution, Spread, unseen_part


@dataclass(frozen=True, eq=False)
class SurveyFit:
    """A survey regression's estimates. It has the parts of `Fitted` that need no random factor."""

    kind: SurveyModel
    parameters: Floats  # the coefficients, and then the family's own
    root: Floats  # of their design-based covariance
    model_root: Floats  # of their classical covariance
    unseen_root: Floats  # of the part of the coefficients' that one PSU alone would show
    scale: float
    nobs: int
    design_df: int
    cov_type: str
    method_in_words: str
    design_notes: Sequence[str]
    spread: Spread | None  # None once the rows are gone

    ddf_method = "design"
    reml = False
    format_version = 2
    convergence = Convergence("newton", np.zeros(1), singular=False, shortfall=None)

    @property
    def family(self) -> str:
        return self.kind.form.family

    @property
    def link(self) -> str:
        return self.kind.form.link

    @property
    def distribution(self) -> Hashable:
        if self.kind.response is not None:
            return self.kind.response.family
        return None if self.family == "gaussian" else self.family

    @cached_property
    def fixed(self) -> FixedEffects:
        names = self.kind.fixed_names
        terms = self.kind.terms
        own = slice(len(names))
        n_intercepts = len(terms.get("Intercept", ()))
        return FixedEffects(names, self.parameters[own], self.model_root[own], terms, n_intercepts)

    @cached_property
    def inference(self) -> DesignInference:
        return DesignInference(
            self.fixed, self.root, self.unseen_root, self.design_df, self.method_in_words
        )

    @property
    def factors(self) -> Mapping[str, RandomFactor]:
        return {}

    @property
    def n_parameters(self) -> int:
        return len(self.parameters)

    @property
    def dropped(self) -> Dropped:
        return self.kind.dropped

    @property
    def error_params(self) -> pd.Series:
        extras = self.parameters[len(self.fixed.names) :]
        return pd.Series(extras, self.kind.extra_names, float, copy=True)

    def copies(self) -> Sequence[Fitted]:
        return [cast(Fitted, self)]

    def outcome_fits(self) -> Mapping[str, Fitted]:
        return {}

    def variance_parameter_errors(self) -> Floats:
        return np.linalg.norm(self.inference.component_root, axis=1)

    def design_effects(self) -> Floats:
        classical = np.square(self.fixed.model_root).sum(axis=1)
        classical[classical == 0] = np.nan  # a constant has no variance under any design
        return np.square(self.inference.root).sum(axis=1) / classical

    def r_squared(self) -> float | None:
        variance = self.kind.outcome_variance
        return None if variance is None else 1 - self.scale / variance

    def margins(self) -> SurveyMargins:
        return self._margins

    @cached_property
    def _margins(self) -> SurveyMargins:
        return SurveyMargins(self.kind, self.parameters, self.root, self.spread)

    def predict(self, exog: Any, linear: bool) -> pd.Series | pd.DataFrame:
        return predict(self.kind, self.parameters, exog, linear)

    def describe(self, wording: Wording | None = None) -> Description:
        model = self.kind
        response = model.response
        wording = wording or model.wording.as_written(model.event)
        ratios = None
        if model.form.ratio is not None:
            intercepts = [f"{prefix}Intercept" for prefix in model.prefixes]
            ratios = Ratios(model.form.ratio, [x for x in model.fixed_names if x not in intercepts])
        family = None if response is None else family_name(response, wording)
        if self.family == "cox":
            family = "proportional hazards"
        in_words = response is not None and wording.in_words
        return Description(
            model_name=model.form.title,
            wording=wording,
            left_side=LeftSide(wording.outcome),
            levels=(),
            coefficients=[Coefficient(x, [Effect(x, ())], ()) for x in model.column_names],
            estimation=Estimation("pseudo-ML", model.form.criterion, "Newton", "Newton's method"),
            level1_sentence="",
            prefixes=model.prefixes,
            family=family,
            ratios=ratios,
            thresholds=model.extra_names if self.family == "ordinal" else (),
            model_notes=model.notes,
            sample_notes=self.design_notes,
            level1_names=parameters_in_words(response) if response and in_words else {},
            is_single_level=True,
            counts=model.counts,
        )

    def without_rows(self) -> Self:
        variables = {name: x.take(slice(0)) for name, x in self.kind.variables.items()}
        model = replace(self.kind, variables=variables, index=pd.RangeIndex(0))
        return replace(self, kind=model, spread=None)

    def dump(self) -> State:
        return {
            "model": saving.dump_model(self.kind),
            "parameters": self.parameters,
            "root": self.root,
            "model_root": self.model_root,
            "unseen_root": self.unseen_root,
            "scale": self.scale,
            "nobs": self.nobs,
            "design_df": self.design_df,
            "cov_type": self.cov_type,
            "method_in_words": self.method_in_words,
            "design_notes": list(self.design_notes),
            "spread": None if self.spread is None else saving.dump_spread(self.spread),
        }

    @classmethod
    def load(cls, state: State) -> Self:
        """Make the fit again from what `dump` returned."""
        return cls(
            kind=saving.load_model(state["model"]),
            parameters=state["parameters"],
            root=state["root"],
            model_root=state["model_root"],
            unseen_root=state["unseen_root"],
            scale=state["scale"],
            nobs=state["nobs"],
            design_df=state["design_df"],
            cov_type=state["cov_type"],
            method_in_words=state["method_in_words"],
            design_notes=state["design_notes"],
            spread=None if state["spread"] is None else saving.load_spread(state["spread"]),
        )


def design_based_fit(
    model: SurveyModel,
    solution: Solution,
    columns: Floats,
    sample: Sample,
    n_jobs: int,
) -> RegressionFit:
    """Give a weighted solution its design-based errors, and warn of any that cannot be trusted.

    `columns` (P, N) are the model's, in the rows used. Wrap the result in `SurveyRegression`.
    """
    _, method, rows = sample
    spread = Spread.of(sample, solution, n_jobs)
    root = spread.root(np.eye(len(solution.estimates)))
    if model.form.family == "ordinal":  # the first threshold acts as minus an intercept
        columns = np.vstack([columns, -np.ones(columns.shape[1])])
    unseen_root = unseen_part(rows, columns, solution.model_root, root, len(model.prefixes))
    if (rows.weights == 1).all():
        criterion = model.form.criterion.removeprefix("weighted ")
        model = replace(model, form=model.form._replace(criterion=criterion))
    fit = SurveyFit(
        kind=replace(model, counts={**model.counts, **rows.unit_counts()}),
        parameters=solution.estimates,
        root=root,
        model_root=solution.model_root,
        unseen_root=unseen_root[: len(model.fixed_names)],
        scale=solution.scale,
        nobs=len(rows.weights),
        design_df=rows.df,
        cov_type=method.name,
        method_in_words=method.describe(),
        design_notes=[rows.facts().design_note(), *rows.notes()],
        spread=spread,
    )
    for caution in fit.inference.cautions():
        warn(caution, DataWarning)
    return cast(RegressionFit, fit)


def load_results(state: State) -> SurveyRegression:
    """Open a saved survey regression."""
    return SurveyRegression(cast(RegressionFit, SurveyFit.load(state["results"])))


LOADERS[SurveyModel.name] = load_results
