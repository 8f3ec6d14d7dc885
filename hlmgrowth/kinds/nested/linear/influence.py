"""How much each group moves the fixed effects, and how unusual its random effects are."""

from collections.abc import Iterable, Iterator

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import CACHE_CELLS, Floats, Ints, einsum
from hlmgrowth.engine.gaussian.absorption import Batch, flat, inner
from hlmgrowth.engine.gaussian.likelihood import standardizer
from hlmgrowth.engine.gaussian.solution import LinearSolution
from hlmgrowth.engine.gaussian.whitening import row_batches
from hlmgrowth.engine.grouping import Grouping
from hlmgrowth.errors import SpecificationError
from hlmgrowth.inference import runner
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.refitter import Refitter, Variation

# Refitting without each group is quadratic in the groups.
MAX_EXACT = 5000
MAX_EXACT_ONE_BY_ONE = 2000
_SELF_FITTED = 1e-10


def exact_dfbeta(design: Design, solution: LinearSolution, level: int, n_jobs: int) -> Floats:
    """Return γ̂ less its estimate without each unit, (units, P), or NaN where that fit fails."""
    refitter = Refitter.of(design, solution)
    n = len(design.ids_at(level))
    schools = design.hierarchy.schools
    limit = MAX_EXACT if refitter.together else MAX_EXACT_ONE_BY_ONE
    if n > limit:
        raise SpecificationError(
            f"Exact influence refits the model for each of {n} groups, and the limit is {limit}. "
            "Use method='one-step'."
        )
    codes = schools.codes if level and schools else np.arange(n)
    params = solution.fit.params

    def job(units: range) -> list[Floats]:
        fits = refitter.fits([Variation(counts=np.where(codes == unit, 0, 1)) for unit in units])
        return [params - (np.nan if x is None else x.params) for x in fits]

    return np.array(runner.run(job, n, refitter.batch, n_jobs, "influence"))


def one_step_dfbeta(design: Design, solution: LinearSolution, level: int) -> Floats:
    """Return each unit's dfbeta (units, P) in closed form, with the variances as fitted.

    With G = Y'V_unit·Y for Y = [H E d], it is the leading part of (I - G₁₁)⁻¹G₁₂. A school's E
    comes in only when a subject is taken out of it. G is held as a root, which has a column for
    each of the unit's rows and random effects.
    """
    design.require_rows()
    fit = solution.fit
    size = len(solution.fit.params)
    likelihood = solution.problem.batched(fit.reml, raw=True)
    point = likelihood.evaluate(fit.theta[None])
    standardize = standardizer(point.root, point.sigma2)
    schools = likelihood.school_terms(point, standardize)
    others = np.arange(size + 1, size + 1 + (0 if level or schools is None else schools.rank))

    def subject_roots() -> Iterator[tuple[Batch, Floats]]:
        for batch, subjects, solved in likelihood.solved(point, standardize):
            y = solved[[*range(size), *others, size]]
            through = stacks.times(inner(subjects.z, y), fit.roots[batch.arm])
            yield batch, np.concatenate([y, through], axis=1)

    if level and schools is not None:
        roots = _school_roots(subject_roots(), stacks.times(schools.hd, fit.roots[-1]))
    else:
        roots = ((batch.subjects, root) for batch, root in subject_roots())
    out = np.empty((size, len(design.ids_at(level))))
    for units, root in roots:
        out[:, units] = _downdate(root)[:size]
    return (fit.cov_root @ out).T


def _school_roots(
    subject_roots: Iterable[tuple[Batch, Floats]], through_effects: Floats
) -> Iterator[tuple[Ints, Floats]]:
    """Yield batches of schools with their roots: their subjects' columns beside their own."""
    height, rank, n_schools = through_effects.shape
    pieces = [flat(through_effects)]
    codes = [np.tile(np.arange(n_schools), rank)]
    for batch, root in subject_roots:
        assert batch.schools is not None
        pieces.append(flat(root))
        codes.append(np.tile(batch.schools, root.shape[1]))
    columns = np.hstack(pieces)
    pieces.clear()
    grouping = Grouping(np.concatenate(codes), n_schools)
    for schools in row_batches(grouping, None, None, max(CACHE_CELLS // height, 4000)):
        yield schools.subjects, schools.gather(columns)


def _downdate(root: Floats) -> Floats:
    """Solve (I - AA')x = Ab for each unit's root [A; b'], or give NaN where that is singular.

    Also x = A(I - A'A)⁻¹b, so the system is never larger than the shorter side of A.
    """
    a = root[:-1]
    b = root[-1]
    if a.shape[0] <= a.shape[1]:
        return _solve_complement(a, stacks.apply(a, b))
    return stacks.apply(a, _solve_complement(stacks.transpose(a), b))


def _solve_complement(a: Floats, right: Floats) -> Floats:
    """Solve (I - AA')x = `right` for each unit."""
    root = stacks.inverse_root(np.eye(len(a))[..., None] - stacks.gram(a))
    solution = stacks.apply(stacks.transpose(root), stacks.apply(root, right))
    trace_of_inverse = np.square(root).sum(axis=(0, 1))
    return np.where(trace_of_inverse < 1 / _SELF_FITTED, solution, np.nan)


def mahalanobis(solution: LinearSolution, level: int) -> tuple[Floats, Ints]:
    """Return u'Var(u)⁻¹u for the empirical Bayes effects u, and the rank of that variance."""
    mean, _ = solution.effects(level)
    values, vectors = np.linalg.eigh(np.moveaxis(solution.variance_of_effects(level), -1, 0))
    kept = values > 1e-11 * np.maximum(values[:, -1:], 0) if values.size else values > 0
    squares = einsum("mij,im->mj", vectors, mean) ** 2
    return (kept * squares / np.where(kept, values, 1)).sum(axis=1), kept.sum(axis=1)
