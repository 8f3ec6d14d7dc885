"""A fit in words and labelled values, for warnings and reports."""

from math import inf

from hlmgrowth.engine.gaussian.fit import Fit
from hlmgrowth.formula.design import Design
from hlmgrowth.report.equations import Coefficient
from hlmgrowth.report.fit_summary import METHOD_NAMES


def level1_coefficients(design: Design) -> list[Coefficient]:
    layout, predictors = design.layout, design.level2.names
    described = []
    for place, name in enumerate(design.level1.names):
        effects = (layout.column == place).nonzero()[0]
        described.append(
            Coefficient(
                name,
                [predictors[j] for j in layout.value[effects]],
                [design.fixed_names[j] for j in effects],
                place in layout.random,
            )
        )
    return described


def packed_names(design: Design) -> list[str]:
    """The fixed effects, T's lower triangle by columns, and σ²."""
    names = design.random_names
    tau = [
        f"var({a})" if a == b else f"cov({a}, {b})" for i, a in enumerate(names) for b in names[i:]
    ]
    return [*design.fixed_names, *tau, "var(Residual)"]


def shortfall(fit: Fit) -> str | None:
    """Why a fit has not converged, and what to try."""
    if fit.converged:
        return None
    if fit.zero_sigma2:
        return (
            "The likelihood keeps rising as the level-1 variance goes to zero, because each "
            "group's own curve can pass through all its rows. Name fewer coefficients in random=."
        )
    steps, other = len(fit.history) - 1, "em" if fit.method == "fisher" else "fisher"
    gap = f", with the log-likelihood still to rise by about {fit.gain:.2g}" * (0 < fit.gain < inf)
    return (
        f"{METHOD_NAMES[fit.method]} stopped after {steps} iteration{'s' * (steps != 1)}{gap}, so "
        f"these are not the final estimates. Raise maxiter=, try method={other!r}, or name fewer "
        "coefficients in random=."
    )
