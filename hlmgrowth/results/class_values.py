"""Collect from a fitted mixture the labelled values of its classes."""

import numpy as np
import pandas as pd

from hlmgrowth.core.mixture import ClassesFit
from hlmgrowth.estimands import classification
from hlmgrowth.inference import hypotheses
from hlmgrowth.report.fit_values import ClassValues


def class_index(fit: ClassesFit) -> pd.Index:
    return pd.Index(range(1, len(fit.prior) + 1), name="class")


def effects_by_class(fit: ClassesFit, alpha: float) -> pd.DataFrame:
    """Tabulate the effects with their tests, by class and effect. A common effect repeats."""
    table = hypotheses.coefficient_table(fit, alpha).iloc[fit.effect_places.ravel()]
    levels = [class_index(fit), fit.kind.column_names]
    return table.set_axis(pd.MultiIndex.from_product(levels, names=["class", "effect"]))


def logits_by_class(fit: ClassesFit, alpha: float) -> pd.DataFrame:
    """Tabulate the logits against class 1 with their tests, by class and predictor."""
    table = hypotheses.coefficient_table(fit.all_parameters(), alpha).iloc[fit.logit_places.ravel()]
    levels = [class_index(fit)[1:], fit.membership_names]
    return table.set_axis(pd.MultiIndex.from_product(levels, names=["class", "predictor"]))


def membership_ratios(fit: ClassesFit, alpha: float) -> pd.DataFrame:
    """Tabulate the odds ratios of each class against class 1, without the intercepts.

    An infinite logit stops wherever the search does, so its ratio is NaN.
    """
    logits = logits_by_class(fit, alpha)
    if fit.convergence.converged:
        logits["estimate"] = logits["estimate"].where(logits["se"].notna())
    is_predictor = logits.index.get_level_values("predictor") != fit.membership_names[0]
    return hypotheses.ratio_table(logits[is_predictor], "odds ratio")


def class_values(fit: ClassesFit, alpha: float) -> ClassValues:
    """Work out what a summary shows of the classes."""
    classes = class_index(fit)
    sizes = {
        "share": fit.prior.mean(axis=1),
        "se": fit.share_errors(),
        "count": classification.modal_counts(fit.posterior),
    }
    places = fit.effect_places
    is_common = (places == places[0]).all(axis=0) & (len(places) > 1)
    variances = None
    if fit.variance_places is not None:
        every = hypotheses.coefficient_table(fit.all_parameters(), alpha)
        variances = every.iloc[fit.variance_places][["estimate", "se"]].set_axis(classes)
    return ClassValues(
        sizes=pd.DataFrame(sizes, classes),
        average_posterior=pd.DataFrame(
            classification.average_posterior(fit.posterior), classes, classes
        ),
        flags=fit.flags,
        effects=effects_by_class(fit, alpha),
        common=np.array(fit.kind.column_names, object)[is_common].tolist(),
        logits=logits_by_class(fit, alpha),
        ratios=membership_ratios(fit, alpha),
        variances=variances,
    )
