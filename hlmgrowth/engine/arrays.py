"""Array types, and the slicing that keeps working sets in cache."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

EPS = float(np.finfo(float).eps)
CACHE_CELLS = 120_000


def chunks(length: int, width: int) -> Iterator[slice]:
    """Slices of `length` items that have `width` numbers each."""
    step = max(CACHE_CELLS // max(width, 1), 512)
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))
