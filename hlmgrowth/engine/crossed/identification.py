"""Tell whether the data can separate every variance of a model with crossed factors.

V is linear in the variances, so two sets of them give the same likelihood only if some combination
of its derivatives Vₐ is zero. That shows in their products with a few fixed, arbitrary vectors.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.crossed.rows import RandomDesign, by_factor, mix
from hlmgrowth.engine.gaussian.fit import UnidentifiedError
from hlmgrowth.engine.space import Space

_FLAT = 1e-11
_ENOUGH_NUMBERS = 4000  # in all the vectors together, where the rows are few
_MOST_VECTORS = 40
_FIRST_ROWS = 5000


def check_identified(
    space: Space, design: RandomDesign, fixed: Floats, has_level1_variance: bool
) -> None:
    """Raise UnidentifiedError if it cannot. `fixed` (N, P) has orthonormal columns."""
    n_rows = len(fixed)
    if n_rows > 4 * _FIRST_ROWS:  # what some of the rows can separate, all of them can
        basis = np.linalg.qr(fixed[:_FIRST_ROWS])[0]
        with suppress(UnidentifiedError):
            check_identified(space, design.first_rows(_FIRST_ROWS), basis, has_level1_variance)
            return
    widest = max(len(block.scale) for block in space.blocks)
    n_vectors = max(widest, min(_ENOUGH_NUMBERS // n_rows, _MOST_VECTORS))
    vectors = np.random.default_rng(0).standard_normal((n_rows, n_vectors))
    residuals = vectors - fixed @ (fixed.T @ vectors)
    if _null_direction(space, design, residuals, has_level1_variance, fixed) is None:
        return
    null = _null_direction(space, design, vectors, has_level1_variance, fixed[:, :0])
    is_absorbed = null is None
    if null is None:
        null = _null_direction(space, design, residuals, has_level1_variance, fixed)
    assert null is not None
    with_sigma2 = has_level1_variance and bool(null[-1])
    raise UnidentifiedError(null[: space.size], np.zeros(0, bool), with_sigma2, is_absorbed)


def _null_direction(
    space: Space, design: RandomDesign, vectors: Floats, with_identity: bool, fixed: Floats
) -> Floats | None:
    """Return a combination of θ, and then of σ², that does not move V off the fixed columns."""
    sums = design.sums(vectors)
    moved = [_slope_times(space, design, sums, element) for element in np.eye(space.size)]
    if with_identity:
        moved.append(vectors)
    flat = np.array(moved).reshape(len(moved), -1)
    on_fixed = np.array([fixed.T @ part for part in moved]).reshape(len(moved), -1)
    gram = flat @ flat.T
    # An element that moves nothing, as when no unit has two of the columns, has length zero.
    lengths = np.sqrt(np.maximum(np.diag(gram), _FLAT * np.square(vectors).sum()))
    values, axes = np.linalg.eigh((gram - on_fixed @ on_fixed.T) / np.outer(lengths, lengths))
    if values[0] > _FLAT:
        return None
    return np.where(np.abs(axes[:, 0]) > 1e-4, axes[:, 0], 0.0) / lengths


def _slope_times(
    space: Space, design: RandomDesign, sums: Sequence[Floats], element: Floats
) -> Floats:
    """Return Vₐh for one element of θ, which is in one factor, given Z'h."""
    changes = by_factor(space, space.psis(element))
    factor = next(k for k, change in enumerate(changes) if change.any())
    return design.of_factor(factor, mix(changes[factor], sums[factor]))
