"""Differentiate a model's columns in one predictor."""

from collections.abc import Callable

import numpy as np

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.errors import SpecificationError

_STEP = 1e-5
_WIDE_STEP = 0.1  # of the way to the farther end of the data
_AGREEMENT = 1e-3  # of the slopes over one step and over two


def derivative(
    columns_at: Callable[[Floats], Floats], x: Floats, ends: tuple[float, float], name: str
) -> Floats:
    """Return the derivatives (columns, rows) at the values `x` of the predictor `name`."""
    slopes = derivative_or_nan(columns_at, x, ends)
    has_none = np.isnan(slopes).any(axis=0)
    if has_none.any():
        raise SpecificationError(
            f"The model has no slope in {name} at {x[has_none][0]:g}. Choose other values in at=, "
            "or name a level-1 coefficient."
        )
    return slopes


def derivative_or_nan(
    columns_at: Callable[[Floats], Floats], x: Floats, ends: tuple[float, float]
) -> Floats:
    """Return the derivatives (columns, rows) at the values `x`, with NaN where there are none.

    They are from the right, or from the left at a jump or at the end of the data, where splines
    end. The step is a share of the data's range, or of the value itself where that is too coarse.
    """
    low, high = ends
    here = columns_at(x)
    slopes = np.full_like(here, np.nan)
    pending = np.isfinite(here).all(axis=0)
    for reach in (high - low, low - high, np.abs(x), -np.abs(x)):
        step = _STEP * reach
        stays_inside = (x + 2 * step >= low) & (x + 2 * step <= high)
        usable = pending & (step != 0) & (stays_inside | (x < low) | (x > high))
        near, far = (_quotient(columns_at, here, x, k * step * usable) for k in (1, 2))
        allowed = _AGREEMENT * (np.abs(near) + (1 + np.abs(here)) / (high - low))
        smooth = usable & (np.abs(near - far) <= allowed).all(axis=0)
        doubtful = usable & ~smooth
        if doubtful.any():
            # At a parabola's vertex the slope is zero, so those further away must set the scale.
            other_end = np.where(2 * x < low + high, high, low)
            wide = _quotient(columns_at, here, x, _WIDE_STEP * (other_end - x) * doubtful)
            smooth |= doubtful & (np.abs(near - far) <= _AGREEMENT * np.abs(wide) + allowed).all(0)
        np.copyto(slopes, 2 * near - far, where=smooth)
        pending &= ~smooth
        if not pending.any():
            break
    return slopes


def _quotient(
    columns_at: Callable[[Floats], Floats], here: Floats, x: Floats, step: Floats
) -> Floats:
    moved = x + step
    return (columns_at(moved) - here) / np.where(step != 0, moved - x, 1.0)
