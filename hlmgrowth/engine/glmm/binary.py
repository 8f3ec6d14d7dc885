"""Whether a model of single binary rows is identified.

Such a row shows its latent mean over its latent SD, and two rows show their latent correlation, but
nothing shows a variance. The parameters must move those in independent ways, at a generic point.
"""

import numpy as np

from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.glmm.problem import Block, GeneralizedProblem
from hlmgrowth.engine.triangles import dependent_columns, triangle

_PARTNERS = 8  # of each row, drawn from its top-level group


def _slopes(
    problem: GeneralizedProblem, block: Block, x: Floats, rng: np.random.Generator
) -> list[Floats]:
    """Return the derivatives (parameters, quantities) of what a block's rows show.

    The first array is for the standardized means, and the others for the correlations of pairs of
    rows.
    """
    coordinates = problem.coordinates
    n = len(block.offset)
    columns = block.with_intercept() if coordinates.family.has_thresholds else block.x
    a = coordinates.loading(x)[0].T @ block.z
    by_factor = coordinates.units[:, 0].swapaxes(1, 2) @ block.z
    stretch = einsum("jdn,dn->jn", by_factor, a) / (1 + np.square(a).sum(axis=0))  # of log SD
    mean = np.cos(np.arange(len(columns))) @ columns + block.offset
    slopes = [np.vstack([columns, -mean * stretch])]
    subjects = block.to_rows(np.arange(len(block.sizes)))
    groupings = [subjects]
    if block.schools is not None:
        schools = np.arange(block.tops.stop - block.tops.start)
        groupings.append(block.to_rows(block.to_subjects(schools)))
    is_school_effect = np.arange(len(a))[:, None] >= coordinates.dimensions[0]
    for units in groupings:
        order = np.lexsort([rng.random(n), units])
        for lag in range(1, min(_PARTNERS + 1, n)):
            together = units[order[lag:]] == units[order[:-lag]]
            s = order[lag:][together]
            t = order[:-lag][together]
            shared = is_school_effect | (subjects[s] == subjects[t])
            products = by_factor[..., s] * a[:, t] + by_factor[..., t] * a[:, s]
            change = np.where(shared, products, 0.0).sum(axis=1)
            covariance = np.where(shared, a[:, s] * a[:, t], 0.0).sum(axis=0)
            change -= covariance * (stretch[:, s] + stretch[:, t])
            slopes.append(np.pad(change, [(len(columns), 0), (0, 0)]))
    return slopes


def identified(problem: GeneralizedProblem) -> bool:
    """Tell whether the parameters move what the rows show in independent ways."""
    rng = np.random.default_rng(0)
    coordinates = problem.coordinates
    x = problem.start + rng.uniform(0, 0.3, coordinates.size)
    r: Floats = np.zeros((coordinates.size, coordinates.size))
    for block in problem.blocks:
        r = triangle([r.T, *_slopes(problem, block, x, rng)], coordinates.size)
        if dependent_columns(r) is None:
            return True
    return False
