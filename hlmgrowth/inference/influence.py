"""How much each group moves the fixed effects, and how unusual its random effects are."""

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.engine.gaussian.absorption import inner
from hlmgrowth.engine.gaussian.likelihood import standardizer
from hlmgrowth.engine.gaussian.solution import Solution
from hlmgrowth.engine.triangles import invert
from hlmgrowth.errors import SpecificationError
from hlmgrowth.formula.design import Design
from hlmgrowth.refit import runner
from hlmgrowth.refit.refitter import Refitter, Variation

# Refitting without each group is quadratic in the groups.
MAX_EXACT, MAX_EXACT_ONE_BY_ONE = 5000, 2000
_SELF_FITTED = 1e-10


def exact_dfbeta(design: Design, solution: Solution, level: int, n_jobs: int) -> Floats:
    """(units, P): γ̂ less its estimate without each unit; NaN where that fit fails."""
    refitter = Refitter.of(design, solution)
    n = len(design.ids_at(level))
    schools = design.hierarchy.schools
    if n > (limit := MAX_EXACT if refitter.together else MAX_EXACT_ONE_BY_ONE):
        raise SpecificationError(
            f"Exact influence refits the model for each of {n} groups, and the limit is {limit}. "
            "Use method='one-step'."
        )
    codes = schools.codes if level and schools else np.arange(n)
    params = solution.fit.params

    def job(units: range) -> list[Floats]:
        fits = refitter.fits([Variation(counts=1 * (codes != unit)) for unit in units])
        return [params - (np.nan if x is None else x.params) for x in fits]

    return np.array(runner.run(job, n, refitter.batch, n_jobs, "influence"))


def one_step_dfbeta(design: Design, solution: Solution, level: int) -> Floats:
    """The same with the variance parameters held as they are, which has a closed form.

    With G = Y'V_unit·Y for Y = [H E d], it is the leading part of (I - G₁₁)⁻¹G₁₂. A school's E
    comes in only when a subject is taken out of it.
    """
    design.require_rows()
    fit, size = solution.fit, len(solution.fit.params)
    likelihood = solution.problem.nested(fit.reml, raw=True)
    point = likelihood.evaluate(fit.theta[None])
    standardize = standardizer(point.root, point.sigma2)
    schools = likelihood.school_terms(point, standardize)
    others = np.arange(size + 1, size + 1 + (0 if level or schools is None else schools.rank))
    out: Floats = np.empty((size, len(design.ids_at(level))))
    totals = np.zeros((size + 1, size + 1, out.shape[1] * level))
    for batch, subjects, solved in likelihood.solved(point, standardize):
        y = solved[[*range(size), *others, size]]
        through = stacks.times(inner(subjects.z, y), fit.roots[batch.arm])
        gram = inner(y, y) + stacks.product(through, stacks.transpose(through))
        if level:
            present, sums = batch.by_school(gram)
            totals[..., present] += sums
        else:
            out[:, batch.subjects] = _downdate(gram)[:size]
    if level and schools is not None:
        through = stacks.times(schools.hd, fit.roots[-1])
        out = _downdate(totals + stacks.product(through, stacks.transpose(through)))
    return (fit.cov_root @ out).T


def _downdate(gram: Floats) -> Floats:
    root = stacks.inverse_root(np.eye(len(gram) - 1)[..., None] - gram[:-1, :-1])
    out = stacks.apply(stacks.transpose(root), stacks.apply(root, gram[:-1, -1]))
    return np.where((stacks.diagonal(root) ** 2 < 1 / _SELF_FITTED).all(axis=0), out, np.nan)


def cooks_distance(solution: Solution, dfbeta: Floats) -> Floats:
    """In the model's covariance of the fixed effects."""
    root = solution.fit.cov_root
    return np.square(dfbeta @ invert(root).T).sum(axis=1) / max(len(root), 1)


def mahalanobis(solution: Solution, level: int) -> tuple[Floats, Ints]:
    """u'Var(u)⁻¹u for the empirical Bayes effects u, and the rank of that variance."""
    mean, _ = solution.effects(level)
    values, vectors = np.linalg.eigh(np.moveaxis(solution.variance_of_effects(level), -1, 0))
    kept = values > 1e-11 * np.maximum(values[:, -1:], 0) if values.size else values > 0
    squares = np.einsum("mij,im->mj", vectors, mean) ** 2
    return (kept * squares / np.where(kept, values, 1)).sum(axis=1), kept.sum(axis=1)
