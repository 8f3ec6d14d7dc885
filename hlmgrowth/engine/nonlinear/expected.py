"""The expected information, for a likelihood that has no second derivative at its peak.

It is that of the model made linear at each subject's mode, and so it is exact when the random
coefficients enter linearly. A row at the knot itself counts half on either side.
"""

import numpy as np

from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.nonlinear.blocks import Block, cut_into_blocks
from hlmgrowth.engine.nonlinear.objective import STEP
from hlmgrowth.engine.nonlinear.problem import Local, NonlinearProblem


def expected_information(
    problem: NonlinearProblem, local: Local, modes: Floats, steps: Floats
) -> Floats:
    """Return the information on the natural vector. `steps` has local directions in its rows."""
    by_subject = np.empty((len(steps), len(steps), problem.n_subjects))
    width = len(steps) * int(problem.subjects.sizes.max())
    for block in cut_into_blocks(problem, np.arange(problem.n_subjects), width):
        offsets = local.lower @ modes[:, block.subjects]
        whiten = np.linalg.inv(np.linalg.cholesky(_moments(problem, block, local, offsets)[1]))
        of_means, of_covariances = [], []
        for step in STEP * steps:
            up = _moments(problem, block, problem.moved(local, step), offsets)
            down = _moments(problem, block, problem.moved(local, -step), offsets)
            of_means.append(whiten @ (up[0] - down[0])[:, :, None] / (2 * STEP))
            of_covariances.append(whiten @ (up[1] - down[1]) @ whiten.swapaxes(1, 2) / (2 * STEP))
        means = np.array(of_means)
        covariances = np.array(of_covariances)
        by_subject[:, :, block.subjects] = (
            einsum("amij,bmij->abm", means, means)
            + einsum("amij,bmij->abm", covariances, covariances) / 2
        )
    inverse = np.linalg.inv(steps)
    return problem.sum_curvatures(
        einsum("ia,abm,jb->ijm", inverse, by_subject, inverse, optimize=True)
    )


def _moments(
    problem: NonlinearProblem, block: Block, local: Local, offsets: Floats
) -> tuple[Floats, Floats]:
    """Return the mean (m, n) and covariance (m, n, n) of the model that is linear at `offsets`."""
    coefficients = local.means[:, block.subjects]
    coefficients[problem.varying] += offsets
    values, slopes = problem.curve.slopes(coefficients, block.inputs)
    columns = slopes[problem.varying] * block.present
    means = block.present * values - einsum("knm,km->nm", columns, offsets)
    logs = local.log_sigma2 + einsum("w,wnm->nm", local.alpha, block.variance_predictors)
    variances = np.where(block.present, np.exp(logs) * np.abs(values) ** (2 * local.power), 1.0)
    loaded = columns.T @ local.lower
    return means.T, loaded @ loaded.swapaxes(1, 2) + variances.T[:, :, None] * np.eye(len(values))
