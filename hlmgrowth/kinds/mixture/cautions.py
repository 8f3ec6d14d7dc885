"""What a reader must know before taking a mixture's classes for a finding."""

from itertools import combinations

import numpy as np

from hlmgrowth.checks import listing
from hlmgrowth.engine.arrays import Bools
from hlmgrowth.engine.mixture.exploring import REPLICATIONS
from hlmgrowth.engine.mixture.fit import MixtureFit
from hlmgrowth.errors import DataWarning, warn
from hlmgrowth.estimands.classification import modal_counts
from hlmgrowth.kinds.mixture.design import MixtureDesign
from hlmgrowth.nouns import counted

_DETERMINE_EFFECTS = "Fit fewer classes, or name effects that a class has no data on in common=."
_EMPTY = 0.5  # expected subjects
_FEW_SUBJECTS = 5
_SMALL_SHARE = 0.01
_COLLAPSING = 1e-3  # a level-1 variance, over the classes' mean one
_ALIKE = 0.05  # the SD over subjects of the log likelihood ratio of two classes
_OF_FEW_STARTS = 0.25  # the share of them, but at least two, that must reach the best peak


def class_flags(design: MixtureDesign, estimates: MixtureFit) -> dict[int, str]:
    """Say what is wrong with each class that is no finding, by its number."""
    flags = _twins(estimates)
    sizes = estimates.posterior.sum(axis=1)
    variances = estimates.parameters.sigma2
    is_collapsing = variances < _COLLAPSING * np.average(variances, weights=sizes)
    if estimates.trouble == "collapsed":
        is_collapsing |= variances == variances.min()
    for place, size in enumerate(sizes):
        if size < _EMPTY:
            flags[place + 1] = "empty"
        elif is_collapsing[place]:
            flags[place + 1] = "collapsing variance"
        elif design.n_classes > 1 and size < max(_FEW_SUBJECTS, _SMALL_SHARE * sizes.sum()):
            flags[place + 1] = "tiny"
    for place in np.flatnonzero(modal_counts(estimates.posterior) == 0).tolist():
        flags.setdefault(place + 1, "most likely for no subject")
    return dict(sorted(flags.items()))


def _twins(estimates: MixtureFit) -> dict[int, str]:
    """Flag the classes under which every subject's data are as likely as under an earlier one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        densities = np.log(estimates.posterior) - np.log(estimates.prior)
        flags: dict[int, str] = {}
        for first, second in combinations(range(len(densities)), 2):
            if np.sqrt(np.mean((densities[first] - densities[second]) ** 2)) < _ALIKE:
                flags.setdefault(second + 1, f"the same as class {first + 1}")
    return flags


def has_determined_shares(design: MixtureDesign, estimates: MixtureFit) -> bool:
    """Tell whether the shares have standard errors. A predictor's infinite logit leaves them so."""
    if design.n_classes == 1 or estimates.trouble == "collapsed":
        return False
    is_empty = estimates.posterior.sum(axis=1) < _EMPTY
    has_loose_effects = estimates.undetermined[design.shape.effect_span].any()
    is_loose = has_loose_effects and estimates.undetermined[design.logit_span].any()
    return not (is_empty.any() or is_loose or _twins(estimates))


def class_warnings(design: MixtureDesign, estimates: MixtureFit) -> list[str]:
    """Explain the flagged classes, and the parameters that have no standard error."""
    sizes = estimates.posterior.sum(axis=1)
    warnings = []
    for number, flag in class_flags(design, estimates).items():
        problem = f"is {flag}"
        cure = "Fit fewer classes."
        if flag == "tiny":
            size = sizes[number - 1]
            problem += f", with about {size:.1f} of the {sizes.sum():.0f} subjects"
            cure = "It may only hold outliers: look at its subjects, or fit fewer classes."
        elif flag == "collapsing variance":
            problem = "has a level-1 variance that is collapsing to zero"
            cure = "Its subjects may all be at a floor or a ceiling. Use sigma2='shared'."
        warnings.append(f"Class {number} {problem}, so do not report it as a finding. {cure}")
    return warnings + _undetermined(design, estimates)


def _undetermined(design: MixtureDesign, estimates: MixtureFit) -> list[str]:
    names = np.array(design.parameter_names, object)[estimates.undetermined]
    if not len(names) or estimates.trouble == "collapsed":
        return []
    cause = f"Their values may be arbitrary. {_DETERMINE_EFFECTS}"
    if set(names) <= set(design.error_names):
        cause = "It may be at the end of its range. Consider a simpler level-1 structure."
    elif set(names) <= set(design.logit_names):
        cause = (
            "A logit is infinite if a class has no subject of some category, or if a predictor "
            "separates two classes perfectly. Merge categories, or simplify membership=."
        )
    return [f"The data do not determine {listing(names)}, so no standard error is given. {cause}"]


def warn_of_arbitrary(what: str, is_affected: Bools, unit: str) -> None:
    """Warn that what is worked out for some rows or subjects rests on undetermined effects."""
    if is_affected.any():
        warn(
            f"For {is_affected.sum()} of {counted(len(is_affected), unit)}, the {what} use effects "
            f"that the data do not determine, and may be arbitrary. {_DETERMINE_EFFECTS}",
            DataWarning,
        )


def replication_warning(design: MixtureDesign, estimates: MixtureFit) -> str | None:
    """Warn if too few starts reached the best likelihood for it to be trusted as the highest."""
    n_starts = len(estimates.start_llfs)
    if design.n_classes == 1 or estimates.trouble == "collapsed":
        return None
    if estimates.n_best >= np.clip(_OF_FEW_STARTS * n_starts, 2, REPLICATIONS):
        return None
    return (
        f"The best log-likelihood was reached by only {estimates.n_best} of "
        f"{counted(n_starts, 'start')}, so it may be a local maximum. Use more starts=, or fewer "
        "classes."
    )


def starts_note(design: MixtureDesign, estimates: MixtureFit) -> list[str]:
    """Say how the starts ended."""
    if design.n_classes == 1:
        return []
    n_starts = counted(len(estimates.start_llfs), "start")
    note = f"The best log-likelihood was reached by {estimates.n_best} of {n_starts}."
    n_collapsed = int(estimates.start_collapsed.sum())
    if n_collapsed:
        note += (
            f" In {n_collapsed}, a class's level-1 variance collapsed to zero, where the "
            "likelihood has no maximum; such starts are set aside."
        )
    return [note]


def shortfall(estimates: MixtureFit) -> str | None:
    """Say why the search has not converged, and what to try."""
    if estimates.trouble is None:
        return None
    return {
        "collapsed": (
            "A level-1 variance collapsed to zero, where the likelihood has no maximum, so no "
            "standard error is given. Use sigma2='shared', or fewer classes."
        ),
        "runaway": (
            "An estimate grows without limit, as when a cut through a predictor of membership "
            "defines a class. Fit fewer classes, or simplify membership=."
        ),
        "flat": (
            "The likelihood is flat in some direction, so these data do not identify the model. "
            "Fit fewer classes, or simplify membership=."
        ),
        "stopped": "The search stopped short of a maximum. Raise maxiter=, or fit fewer classes.",
    }[estimates.trouble]
