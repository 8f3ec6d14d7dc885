"""Find, from the data, the level-1 columns that are a random one times a subject's value.

A formula shows this of `months:arm`, but not of a ready-made product or of `I(months * arm)`.
"""

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.engine.gaussian.reduction import Reduction
from hlmgrowth.kinds.nested.design import Design

_ROUNDING = 1e-5  # as a share of a column's length


def own_regressions_of(reduction: Reduction, column: int) -> Floats:
    """Regress a nonrandom level-1 column on the random ones (q, m). A subject may have NaN."""
    place = np.searchsorted(reduction.layout.nonrandom, column)
    solved = stacks.solve_upper(reduction.z, reduction.projected[:, [place]])
    return reduction.basis @ solved[:, 0]


def homes_in_data(design: Design, reduction: Reduction) -> Ints:
    """Return the design's `homes`, with each hidden product in its random column's equation."""
    layout = reduction.layout
    homes = design.homes.copy()
    if not len(layout.random) or reduction.sizes.max() <= len(layout.random):
        return homes  # then the random columns reproduce any other
    lengths = np.linalg.norm(reduction.scale, axis=0)
    for effect in np.flatnonzero(np.isin(homes, layout.nonrandom)):
        column = layout.column[effect]
        inside = reduction.projected[:, np.searchsorted(layout.nonrandom, column)]
        explained = np.linalg.norm(inside * reduction.level2[layout.value[effect]])
        if not np.linalg.norm(reduction.remainder[:, effect]) < _ROUNDING * explained:
            continue
        parts = lengths * np.nansum(np.abs(own_regressions_of(reduction, column)), axis=1)
        if parts.any():
            homes[effect] = layout.random[np.flatnonzero(parts > _ROUNDING * parts.max())[-1]]
    return homes
