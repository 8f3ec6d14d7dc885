"""The regression of one true coefficient on others, beside the level-2 predictors."""

from typing import Any

import numpy as np

from hlmgrowth.checks import listing
from hlmgrowth.core.effects import Inference, Regression
from hlmgrowth.engine.arrays import Floats, complex_step
from hlmgrowth.engine.gaussian.reduction import Reduction
from hlmgrowth.engine.gaussian.solution import LinearSolution
from hlmgrowth.engine.triangles import dependent_columns, triangle
from hlmgrowth.errors import DataError, SpecificationError
from hlmgrowth.formula.names import join_names, same_name
from hlmgrowth.kinds.nested.components import covariance_of
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.linear.hidden_products import homes_in_data, own_regressions_of


def regress_true_coefficient(
    design: Design, solution: LinearSolution, inference: Inference, coefficient: Any, on: Any
) -> Regression:
    """Regress the random coefficient that the caller names on one or several others."""
    names = design.random_names()
    regressors = on if isinstance(on, list | tuple) else [on]
    target, *others = (_place_among(names, name) for name in [coefficient, *regressors])
    if not others or len({target, *others}) <= len(others):
        raise SpecificationError(
            f"on= must name other random coefficients than {coefficient!r}, each once."
        )
    notes = ["Standard errors are by the delta method, and tests assume many groups."]
    if np.linalg.matrix_rank(_unit_rows(solution.fit.tau_root()[[target, *others]]), 1e-7) <= len(
        others
    ):
        notes.append("The fit is singular, so this regression is exact, and they are too small.")
    elif solution.fit.singular:
        notes.append("The fit is singular, so they may be too small.")
    return Regression(
        f"Latent regression of the true {names[target]} coefficient",
        *_regress(design, solution, inference, target, others),
        inference.component_df,
        notes,
    )


def _place_among(names: list[str], wanted: Any) -> int:
    for place, name in enumerate(names):
        if isinstance(wanted, str) and same_name(wanted, name):
            return place
    raise SpecificationError(
        f"{wanted!r} is not a random coefficient. Choose from {listing(names)}."
    )


def _regress(
    design: Design, solution: LinearSolution, inference: Inference, target: int, on: list[int]
) -> tuple[list[str], Floats, Floats]:
    """Return the names, the estimates and a root of their covariance by the delta method.

    `target` and `on` are places among the subjects' random coefficients. The slopes are
    β = T_oo⁻¹T_ot, and a predictor's direct effect is its γ_t less β times its γ_o.
    """
    fit = solution.fit
    names = design.random_names()
    unit = np.eye(len(design.random_names()))
    if np.linalg.matrix_rank(_unit_rows(fit.tau_root()[on]), 1e-7) < len(on):
        raise DataError(
            f"{', '.join(names[i] for i in on)} has no true variance of its own in this fit, so "
            "nothing can be regressed on it. Use a model that is not singular."
        )
    cells = [[covariance_of(fit.space, 0, unit[i], unit[j]) for j in [*on, target]] for i in on]

    def slopes(w: Floats) -> Floats:
        table = np.array([[cell(w) for cell in row] for row in cells])
        return np.linalg.solve(table[:, :-1], table[:, -1])

    predictors, picks = _equations(
        design, solution.reduction, design.layout.levels[0][[target, *on]].tolist()
    )
    beta = slopes(fit.position)
    beta_root = complex_step(slopes, fit.position).T @ inference.component_root
    contrasts = picks[0] - np.tensordot(beta, picks[1:], 1)
    root = np.block(
        [
            [contrasts @ inference.root, -(picks[1:] @ fit.params).T @ beta_root],
            [np.zeros((len(on), inference.root.shape[1])), beta_root],
        ]
    )
    return (
        [*predictors, *(f"latent({names[i]})" for i in on)],
        np.append(contrasts @ fit.params, beta),
        root,
    )


def _unit_rows(matrix: Floats) -> Floats:
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return np.hstack([matrix / np.where(lengths > 0, lengths, 1), 0 * lengths])


def _equations(
    design: Design, reduction: Reduction, columns: list[int]
) -> tuple[list[str], Floats]:
    """Return these coefficients' predictors, and (columns, predictors, P) to pick their effects."""
    hidden = np.flatnonzero(homes_in_data(design, reduction) != design.homes)
    if len(hidden):
        raise SpecificationError(
            f"In these data {design.column_names[hidden[0]]} is a random column times a subject's "
            "predictor, which the formula does not show. Give that predictor in level2=, or write "
            "the product as in months:arm, so that it has a direct effect."
        )
    entries = []
    for effect, (first, *upper) in enumerate(design.effects):
        if (home := int(design.homes[effect])) in columns:
            home_parts = design.level1.columns[home].name.split(":")
            moved = [part for part in first.name.split(":") if part not in home_parts]
            entries.append(
                (columns.index(home), join_names(*moved, *(x.name for x in upper)), effect)
            )
    predictors = list(dict.fromkeys(name for _, name, _ in entries))
    values = design.predictors_of(columns)
    is_dependent = dependent_columns(triangle([values], len(values))) is not None
    effects = {name: effect for _, name, effect in entries}
    if is_dependent or _are_dependent_in_data(design, reduction, list(effects.values())):
        raise SpecificationError(
            f"The equations code a predictor in two ways, among {listing(predictors)}. Write it "
            "alike in each, so that it has one direct effect."
        )
    picks = np.zeros((len(columns), len(predictors), len(design.effects)))
    for column, name, effect in entries:
        picks[column, predictors.index(name), effect] = 1
    return predictors, picks


def _are_dependent_in_data(design: Design, reduction: Reduction, effects: list[int]) -> bool:
    """Tell whether these effects' predictors are, with those that the level-1 formula holds."""
    layout = reduction.layout
    values = reduction.level2[layout.value[effects]]
    is_moved = np.isin(layout.column[effects], layout.nonrandom)
    for row in np.flatnonzero(is_moved):
        effect = effects[row]
        home = layout.random.tolist().index(design.homes[effect])
        values[row] *= own_regressions_of(reduction, layout.column[effect])[home]
    known = values[:, ~np.isnan(values).any(axis=0)]
    if not is_moved.any() or known.shape[1] <= len(known):
        return False
    return bool(
        np.linalg.matrix_rank(_unit_rows(triangle([known], len(known)).T), 1e-7) < len(known)
    )
