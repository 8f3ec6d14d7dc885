"""A fit in words and labelled values, for warnings and reports."""

from math import inf

from hlmgrowth.engine.gaussian.fit import Fit
from hlmgrowth.formula.design import Design, join_names
from hlmgrowth.report.equations import Coefficient, Predictor
from hlmgrowth.report.fit_summary import METHOD_NAMES
from hlmgrowth.structures.variances import Known, PerGroup


def level1_coefficients(design: Design) -> list[Coefficient]:
    described = []
    for place, column in enumerate(design.level1.columns):
        predictors: dict[str, list[tuple[str, str]]] = {}
        for (first, second, third), effect in zip(design.effects, design.fixed_names, strict=True):
            if first is column:
                predictors.setdefault(second.name, []).append((third.name, effect))
        varies = [place in level for level in design.layout.levels]
        if any(varies[1:]) and join_names() not in predictors:
            predictors = {join_names(): [], **predictors}
        described.append(
            Coefficient(column.name, [Predictor(*x) for x in predictors.items()], varies)
        )
    return described


def block_labels(design: Design) -> list[tuple[int, str]]:
    """Each T's level, and what tells it from the others. The subjects' only T needs nothing."""
    arm = design.arm
    own = [""] if arm is None else [f"{arm.expression.columns[0]} = {x}" for x in arm.levels or ()]
    return [*((0, label) for label in own), *((1, name) for name in design.levels[1:])]


def _variance_names(design: Design, one: str, two: str) -> list[str]:
    found = []
    for level, label in block_labels(design):
        names, where = design.random_names(level), f" | {label}" * bool(label)
        for i, a in enumerate(names):
            found.append(f"{one}({a}{where})")
            found += [
                f"{two}({a}, {b}{where})"
                for b in names[i + 1 :]
                if not design.hierarchy.diagonal[level]
            ]
    structure = design.errors and design.errors.structure
    if not (structure and isinstance(structure.variance, Known | PerGroup)):
        found.append(f"{one}(Residual)")
    return found + (structure.names if structure else [])


def packed_names(design: Design) -> list[str]:
    return design.fixed_names + _variance_names(design, "var", "cov")


def component_names(design: Design) -> list[str]:
    return _variance_names(design, "sd", "corr")


def shortfall(fit: Fit) -> str | None:
    """Why a fit has not converged, and what to try."""
    if fit.converged:
        return None
    if fit.zero_sigma2:
        return (
            "The likelihood keeps rising as the level-1 variance goes to zero, because each "
            "group's own curve can pass through all its rows. Name fewer coefficients in random=."
        )
    if fit.alpha.min(initial=0) < -12:
        return (
            "The likelihood keeps rising as a level-1 variance goes to zero, because the model can "
            "pass through those rows exactly. Use a simpler variance=, or subjects with more rows."
        )
    steps, other = len(fit.history) - 1, "em" if fit.method == "fisher" else "fisher"
    gap = f", with the log-likelihood still to rise by about {fit.gain:.2g}" * (0 < fit.gain < inf)
    simpler = (
        "use a simpler level-1 structure"
        if len(fit.alpha)
        else "name fewer coefficients in random="
    )
    return (
        f"{METHOD_NAMES[fit.method]} stopped after {steps} iteration{'s' * (steps != 1)}{gap}, so "
        f"these are not the final estimates. Raise maxiter=, try method={other!r}, or {simpler}."
    )
