"""A level-1 error structure and its parameters in a manuscript's words."""

import re
from dataclasses import replace

from hlmgrowth.formula.wording import Wording
from hlmgrowth.nouns import and_list, capitalized
from hlmgrowth.structures.by_arm import ByArm
from hlmgrowth.structures.coding import LOG_VARIANCE, ErrorCoding
from hlmgrowth.structures.correlation import Correlation
from hlmgrowth.structures.tabulated import Unstructured
from hlmgrowth.structures.variances import Known, PerGroup, Proportional


def errors_in_words(errors: ErrorCoding, wording: Wording) -> str:
    """Complete the sentence "The level-1 errors ..."."""
    correlation = errors.structure.correlation
    variance = _variance_in_words(errors, wording)
    if correlation is None:
        return f"were independent, with {variance}"
    if not isinstance(correlation, Unstructured):
        return f"had {correlation.in_words(wording)}, with {variance}"
    covariance = f"had an unstructured covariance over {wording.occasions(correlation.time)}"
    if errors.structure.variance is None:
        return f"{covariance}, with the variances held equal"
    factors = list(errors.predictors.factors.values())
    is_by_occasion = errors.predictors.inputs == [correlation.time] and factors[0].levels
    return covariance if is_by_occasion else f"{covariance}, with {variance}"


def _variance_in_words(errors: ErrorCoding, wording: Wording) -> str:
    variance = errors.structure.variance
    if isinstance(variance, Known):
        return f"known variances ({wording.column(variance.column)})"
    if isinstance(variance, Proportional):
        return f"a variance proportional to {wording.column(variance.column)}"
    if isinstance(variance, PerGroup):
        return f"a separate variance for each of the {wording.units()}"
    terms = list(dict.fromkeys(map(wording.of_predictors.term, errors.predictors.names)))
    return f"a log variance that depended on {and_list(terms)}" if terms else "a constant variance"


def parameters_in_words(errors: ErrorCoding, wording: Wording) -> dict[str, str]:
    """Say what each parameter of the structure is, by its name."""
    structure = errors.structure
    words = {}
    for name in structure.names[: structure.n_correlation]:
        assert structure.correlation is not None
        words[name] = _correlation_parameter(structure.correlation, name)
    for name in structure.names[structure.n_correlation :]:
        if name.startswith(LOG_VARIANCE):
            predictor = wording.of_predictors.name(name.removeprefix(LOG_VARIANCE))
            words[name] = f"Log variance ratio for {predictor}"
        else:
            words[name] = f"Residual variance, {name.removeprefix('var(Residual)')[1:-1]}"
    if any(name.startswith(LOG_VARIANCE) for name in words):
        words["var(Residual)"] = f"Residual variance {_where_ratios_start(errors, wording)}"
    return words


def _where_ratios_start(errors: ErrorCoding, wording: Wording) -> str:
    """Say which rows have the variance that the predictors of the variance multiply."""
    coding = errors.predictors
    references = replace(wording.of_predictors, codings=[coding]).references()
    if len(coding.factors) == len(references) == 1:
        ((factor, level),) = references.items()
        return f"for {factor}: {level}"
    return "at predictors of zero"


def _correlation_parameter(correlation: Correlation, name: str) -> str:
    if isinstance(correlation, ByArm):
        arm = max((str(x) for x in correlation.arms if name.endswith(f"[{x}]")), key=len)
        return f"{_correlation_parameter(correlation.within, name.removesuffix(f'[{arm}]'))}, {arm}"
    if name == "rho":
        return "Autocorrelation" if correlation.markov else "Correlation"
    if name.startswith("rho("):
        return f"Correlation {name.removeprefix('rho')}"
    order = re.fullmatch(r"(ar|ma)(\d+)", name)
    if order:
        return f"{'Autoregression' if order[1] == 'ar' else 'Moving average'}, lag {order[2]}"
    return capitalized(name)
