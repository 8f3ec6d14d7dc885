"""Draw new outcomes from a fitted model, with new random effects."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.fitted import Solution
from hlmgrowth.engine.gaussian.dense import loadings
from hlmgrowth.engine.gaussian.solution import LinearSolution
from hlmgrowth.engine.gaussian.whitening import transform_rows
from hlmgrowth.engine.glmm.simulation import draw_outcome
from hlmgrowth.engine.glmm.solution import GeneralizedSolution
from hlmgrowth.inference import runner
from hlmgrowth.kinds.nested.design import Design


def simulate(
    design: Design, solution: Solution, generators: Sequence[np.random.Generator]
) -> Floats:
    """Draw an outcome from each generator, shaped (generators, N)."""
    if isinstance(solution, GeneralizedSolution):
        design.require_rows()
        return np.array([draw_outcome(solution, rng) for rng in generators])
    assert isinstance(solution, LinearSolution)
    observations = design.observations
    fit = solution.fit
    model = solution.problem.errors
    rows = observations.rows
    out = np.sqrt(fit.sigma2) * np.array([rng.standard_normal(len(rows.y)) for rng in generators])
    if model is not None and observations.errors is not None:
        out = transform_rows(out, rows.grouping, model, observations.errors, fit.alpha, color=True)
    for level in range(len(design.levels)):
        units = design.units(level)
        columns = loadings(solution, level, rows.columns[design.layout.random], design.row_arms())
        draws = np.array(
            [rng.standard_normal((len(columns), len(units.ids))) for rng in generators]
        )
        out += einsum("brn,rn->bn", draws.take(units.codes, axis=2), columns)
    return out + rows.curve(design.layout.coefficients(fit.params, design.level2_values))


def simulate_lazily(design: Design, solution: Solution, rng: np.random.Generator) -> Any:
    """Draw an outcome as a Dask Series. Each partition seeds its level-1 errors by its rows."""
    assert design.partitions is not None
    fit = solution.fit
    arms = design.hierarchy.arms
    schools = design.hierarchy.schools
    coefficients = design.layout.coefficients(fit.params, design.level2_values)
    for number, block in enumerate(fit.space.blocks):
        root = fit.tau_root(number)
        effects = root @ rng.standard_normal((root.shape[1], len(design.ids_at(block.level))))
        if block.level and schools:
            effects = effects[:, schools.codes]
        elif arms is not None:
            effects *= arms == number
        coefficients[design.layout.levels[block.level]] += effects
    entropy = runner.draw_entropy(rng)
    spread = np.sqrt(fit.sigma2)

    def draw(y: Floats, curve: Floats) -> Floats:
        # Partitions can have the same curves, as when each holds one wave of every subject.
        key = zlib.crc32(y.tobytes() + curve.tobytes())
        return runner.generator(entropy, key).normal(curve, spread)

    return design.partitions.lazily(coefficients, draw, design.outcome_name)


def simulate_outcome(design: Design, solution: Solution, rng: np.random.Generator) -> pd.Series:
    """Draw one new outcome, with the labels and the type that the caller's has."""
    if design.partitions is not None:
        return simulate_lazily(design, solution, rng)
    return labelled_draw(design, simulate(design, solution, [rng])[0])


def labelled_draw(design: Design, drawn: Floats) -> pd.Series:
    """Give a drawn outcome the labels and the type that the caller's has."""
    values: Any = drawn
    levels = design.outcome.levels
    if levels is not None:
        values = pd.Index(levels)[values.astype(np.intp)]
        column = design.categories.get(design.outcome.expression.program.bare or "")
        if column is not None and column.kind == "category":
            values = pd.Categorical(values, levels, column.ordered)
    elif design.response is not None and design.response.family.measure == "probability":
        values = values.astype(np.int64)
    return pd.Series(values, design.observations.index.copy(), name=design.outcome_name)
