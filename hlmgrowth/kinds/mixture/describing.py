"""A fitted mixture in words."""

from dataclasses import replace

import numpy as np

from hlmgrowth.core.description import Description, Estimation, MixtureDescription
from hlmgrowth.engine.fitted import Fit
from hlmgrowth.engine.mixture.fit import MixtureFit
from hlmgrowth.formula.wording import Wording
from hlmgrowth.kinds.mixture import cautions
from hlmgrowth.kinds.mixture.design import MixtureDesign
from hlmgrowth.kinds.nested.linear.describing import describe_linear

_ESTIMATION = Estimation(
    "ML", "maximum likelihood", "quasi-Newton", "a quasi-Newton search from many starts"
)
_COLUMNS_OF_CLASSES = (
    "The equations hold within each class. A share is the mean prior probability. 'Most likely' "
    "counts the subjects whose highest posterior probability is for that class, and 'Mean "
    "posterior' is their mean probability of it."
)


def describe_mixture(
    design: MixtureDesign, estimates: MixtureFit, one_class: Fit, wording: Wording
) -> Description:
    """Describe the model within a class, with the warnings and the notes of the mixture."""
    within = describe_linear(design.base, one_class, "model", wording)
    unreplicated = cautions.replication_warning(design, estimates)
    warnings = cautions.class_warnings(design, estimates)
    notes = ["BIC and the adjusted BIC count the subjects, and not the rows."]
    if design.n_classes > 1:
        notes.append(_COLUMNS_OF_CLASSES)
    return replace(
        within,
        estimation=_ESTIMATION,
        warnings=warnings if unreplicated is None else [unreplicated, *warnings],
        model_notes=[*within.model_notes, *cautions.starts_note(design, estimates), *notes],
        n_classes=design.n_classes,
        mixture=_classes(design, estimates) if design.n_classes > 1 else None,
    )


def _classes(design: MixtureDesign, estimates: MixtureFit) -> MixtureDescription:
    names = np.array(design.base.fixed_names, object)
    return MixtureDescription(
        own_effects=names[~design.common].tolist(),
        common_effects=names[design.common].tolist(),
        own_tau=design.free_tau if design.shape.n_random else None,
        own_sigma2=design.free_sigma2,
        has_error_structure=bool(design.error_names),
        predictors=design.membership.coding.names,
        n_starts=len(estimates.start_llfs),
        n_converged=int(estimates.start_converged.sum()),
        n_best=estimates.n_best,
        n_collapsed=int(estimates.start_collapsed.sum()),
        cautions=_cautions_for_readers(design, estimates),
    )


def _cautions_for_readers(design: MixtureDesign, estimates: MixtureFit) -> list[str]:
    """Give the warnings without their cures, which name arguments."""
    sentences = [
        f"Class {number} is flagged ({flag}), and should not be interpreted."
        for number, flag in cautions.class_flags(design, estimates).items()
    ]
    if cautions.replication_warning(design, estimates) is not None:
        sentences.append("The best likelihood was seldom reached, and may be a local maximum.")
    if estimates.undetermined.any():
        sentences.append(
            "The data do not determine some parameters, which have no standard error and should "
            "not be interpreted."
        )
    return sentences
