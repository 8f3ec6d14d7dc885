"""Draws of the fitted subjects' coefficients that allow for the error of the fixed effects."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from hlmgrowth.engine.arrays import Floats, Ints, einsum
from hlmgrowth.engine.nonlinear.posterior import Posterior
from hlmgrowth.engine.nonlinear.problem import NonlinearProblem, Parameters

_STEP = 0.05  # standard errors of a coefficient
_MOST_DRAWS = 1_000_000  # of all the subjects in one run


def coefficient_draws(
    problem: NonlinearProblem,
    parameters: Parameters,
    effects_root: Floats,
    subjects: Ints,
    n: int,
    generator: np.random.Generator,
) -> Iterator[Floats]:
    """Yield draws (2, K, some, n) for a run of the subjects at a time.

    The first half is from the posterior at the estimates. The second is how far the posterior's
    mean moves with a draw of the fixed effects, most of whose error a subject's own rows offset.
    """
    root = np.linalg.qr(effects_root.T, mode="r")
    strata = special.ndtri((np.arange(n) + 0.5) / n)
    normals = np.array([generator.permutation(strata) for _ in root])
    run = max(_MOST_DRAWS // n, 1)
    for start in range(0, len(subjects), run):
        some = problem.take(subjects[start : start + run])
        means = some.means(parameters.effects)
        errors = np.stack([some.means(direction) for direction in root], axis=-1)
        draws = np.repeat(means[..., None], n, axis=2)
        moves = errors @ normals
        if some.random:
            posterior = _posterior_around(some, parameters, means)
            steps = _STEP * np.linalg.norm(errors, axis=-1)
            pulls = _pulls(some, parameters, means, steps, posterior.means)
            moves[list(some.random)] += einsum("qkm,kmp->qmp", pulls, errors) @ normals
            draws[list(some.random)] += posterior.draws(n, generator).swapaxes(1, 2)
        yield np.array([draws, moves])


def _posterior_around(
    problem: NonlinearProblem, parameters: Parameters, means: Floats
) -> Posterior:
    """Return the posterior when the fixed effects give the subjects these coefficients (K, m)."""
    given = replace(problem, predictors=list(means[:, None]))
    return Posterior(given, parameters._replace(effects=np.ones(len(means))))


def _pulls(
    problem: NonlinearProblem, parameters: Parameters, means: Floats, steps: Floats, effects: Floats
) -> Floats:
    """Return the derivatives (q, K, m) of the expected random `effects` in the `means`."""
    pulls = np.zeros((len(effects), *means.shape))
    for k, step in enumerate(steps):
        moved = means.copy()
        moved[k] += step
        change = _posterior_around(problem, parameters, moved).means - effects
        np.divide(change, step, out=pulls[:, k], where=step > 0)
    return pulls
