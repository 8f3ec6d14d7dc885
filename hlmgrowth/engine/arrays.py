"""Array types, the slicing that keeps working sets in cache, sums, and exact derivatives."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

EPS = float(np.finfo(float).eps)
CACHE_CELLS = 120_000
_MANY_SLICES = 64
_STEP = 1e-30


def chunks(length: int, width: int) -> Iterator[slice]:
    """Yield slices over `length` items of `width` numbers each, sized to stay in cache.

    Very many slices are made longer, since threads take turns at the Python between them.
    """
    step = max(CACHE_CELLS // max(width, 1), 512)
    step = min(max(step, length // _MANY_SLICES), 5 * step // 2)
    for start in range(0, length, step):
        yield slice(start, min(start + step, length))


def einsum(subscripts: str, *operands: NDArray[Any], **options: Any) -> Any:
    """Return `np.einsum`, with a sum over no terms as exactly zero.

    NumPy can multiply such a zero by a number from beyond an empty operand, which may be NaN.
    """
    result = np.einsum(subscripts, *operands, **options)  # noqa: TID251
    if all(operand.size for operand in operands) or not result.size:
        return result
    zeros = np.asarray(result)  # which is `out`, if that was given
    zeros.fill(0)
    return zeros


def complex_step(function: Callable[[Floats], Floats], at: Floats) -> Floats:
    """Return the derivatives (len(at), ...) of an analytic function, exact to rounding."""
    steps = at + 1j * _STEP * np.eye(len(at))
    return np.array([function(step).imag / _STEP for step in steps])


def consecutive_spans(sizes: Iterable[int]) -> list[slice]:
    """Return where parts of these sizes are when they follow one another."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
