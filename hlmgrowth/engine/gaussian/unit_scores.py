"""Each top-level group's part of the ML score, weighted as in the likelihood."""

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.gaussian.absorption import Batch, Subjects, inner
from hlmgrowth.engine.gaussian.likelihood import standardizer
from hlmgrowth.engine.gaussian.posterior import posterior, school_sums
from hlmgrowth.engine.gaussian.solution import LinearSolution
from hlmgrowth.engine.symmetric import svec


def _by_top(solution: LinearSolution, values: Floats) -> Floats:
    """Turn the subjects' unweighted values (..., m) into the top-level groups' weighted sums."""
    schools = solution.problem.hierarchy.schools
    weights = solution.problem.weights
    if schools is not None:
        subject_weights = None if weights is None else weights.subjects
        values = school_sums(
            values if subject_weights is None else values * subject_weights, schools
        )
    return values if weights is None else values * weights.top


def _residual_sums(solution: LinearSolution) -> Floats:
    """Return each subject's sums (p, m) of the level-1 columns times the whitened EB residuals."""
    problem = solution.problem
    fit = solution.fit
    reduction = problem.reduction if problem.errors is None else solution.reduction
    effects = None
    if problem.weights is not None:
        weights = problem.weights.subjects
        effects = posterior(reduction, problem.hierarchy, fit.roots, fit.params, weights)
    coefficients = solution.coefficients(effects)
    if len(reduction.layout.nonrandom):
        rows = problem.weigh(problem.whiten(fit.alpha))
        return rows.sums_with(rows.y - rows.curve(coefficients))
    # The remainders are orthogonal to every column.
    random = reduction.layout.random
    fitted = stacks.apply(reduction.z, reduction.scale @ coefficients[random])
    residuals = reduction.projected[:, -1] - fitted
    sums = np.empty_like(coefficients)
    sums[random] = reduction.scale.T @ stacks.apply(stacks.transpose(reduction.z), residuals)
    return sums


def fixed_scores(solution: LinearSolution, sums: Floats | None = None) -> Floats:
    """Return the scores (P, groups) for γ, in coordinates where the model's cov(γ̂) is I.

    X'V⁻¹r is X' times the whitened empirical Bayes residuals. If the rows are elsewhere, `sums`
    (p, m) gives each subject's sums of the level-1 columns times those residuals.
    """
    reduction = solution.problem.reduction
    fit = solution.fit
    if sums is None:
        sums = _residual_sums(solution)
    scores = reduction.layout.combine(sums, reduction.level2)
    return (fit.cov_root.T / fit.sigma2) @ _by_top(solution, scores)


def _outer(vectors: Floats) -> Floats:
    return stacks.product(stacks.transpose(vectors), vectors)


def variance_scores(solution: LinearSolution) -> Floats:
    """Return the scores (n + 1, groups) for θ and φ.

    Each is half of d'Vₐd - tr(V⁻¹Vₐ), where φ has Vₐ = V.
    """
    problem = solution.problem
    fit = solution.fit
    size = len(solution.fit.params)
    likelihood = problem.batched(reml=False, raw=True)
    spans = fit.space.spans
    point = likelihood.evaluate(fit.theta[None])
    standardize = standardizer(point.root, point.sigma2)
    schools = likelihood.school_terms(point, standardize)
    out = np.zeros((spans[-1].stop + 1, len(problem.reduction.sizes)))
    for batch, subjects, solved in likelihood.solved(point, standardize):
        d_and_e = solved[size : size + 1 + (0 if schools is None else schools.rank)]
        z = subjects.z
        on_z = inner(subjects.z, d_and_e)
        excess = _outer(on_z) - inner(z, subjects.solve(z))
        out[spans[batch.arm], batch.subjects] = svec(excess.T).T
        error_squares = np.square(d_and_e[0]).sum(axis=0)
        effect_squares = np.square(fit.roots[batch.arm].T @ on_z[0]).sum(axis=0)
        out[-1, batch.subjects] = error_squares + effect_squares
        _add_errors(batch, subjects, d_and_e, out[spans[-1]])
    out[-1] -= problem.counts
    out = _by_top(solution, out)
    if schools is not None:
        d = schools.hd[size:]
        out[spans[-2]] = svec((_outer(d) - schools.precision).T).T * schools.weights
        out[-1] += np.square(fit.roots[-1].T @ d[0]).sum(axis=0) * schools.weights
    embedding = fit.space.embedding
    if embedding is not None:
        out = np.vstack([embedding.T @ out[:-1], out[-1]])
    return out / 2


def _add_errors(batch: Batch, subjects: Subjects, d_and_e: Floats, out: Floats) -> None:
    """Write twice these subjects' scores for α into `out` (n_free, m)."""
    whitener = subjects.whitener
    if whitener is not None:
        columns = np.concatenate([d_and_e, subjects.f])
        action = whitener.differentiate(columns)
        forms = einsum("canm,cnm->am", action.products, columns)
        out[whitener.touched[:, None], batch.subjects] = forms - action.trace
