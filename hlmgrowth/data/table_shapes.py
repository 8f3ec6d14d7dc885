"""Tell a column that was made from a number from one that is a table of it by accident.

A *table* has the column's value at each of the number's sorted *keys*.
"""

from math import exp, lgamma

import numpy as np

from hlmgrowth.engine.arrays import Floats

SMOOTH = 2e-3  # neighbours' squared differences, over twice the variance, along a smooth curve
_ACCIDENT = 5e-3  # the greatest chance that unrelated columns are taken for bands
_MOST_BANDS = 10
_FEW_KEYS = 12  # among which even a random column is often in bands
_FEWEST_RISING = 5  # values, which by chance are in order once in 60 times
_STEPS_PER_VISIT = 30  # the most that a schedule has, on average, of its unit of time


def is_a_schedule(keys: Floats) -> bool:
    """Tell whether values could be the times of visits: at even steps, or in round units."""
    gaps = np.diff(keys)
    steps = gaps / gaps.min(initial=np.inf)
    if steps.sum() < 2 * len(keys) and np.allclose(steps, steps.round(), rtol=0.04):
        return True
    twelfths = 12 * gaps  # which makes quarters, and months in years, whole
    if twelfths.max() > 2**53 or not np.allclose(twelfths, twelfths.round(), rtol=1e-9):
        return False
    unit = np.gcd.reduce(twelfths.round().astype(np.int64))
    return bool(twelfths.sum() <= _STEPS_PER_VISIT * len(keys) * unit)


def has_a_pattern(keys: Floats, table: Floats) -> bool:
    """Tell whether a table is in bands, only rises or falls, or lies along a smooth curve."""
    if is_banded(keys, table):
        return len(keys) > _FEW_KEYS or is_a_schedule(keys)
    if len(np.unique(table)) >= _FEWEST_RISING and is_in_order(table):
        return True
    roughness = max(2 / len(keys), SMOOTH)  # which is about 1 for values in a random order
    return bool(np.mean(np.diff(table) ** 2) < 2 * roughness * np.var(table))


def is_in_order(table: Floats) -> bool:
    """Tell whether a table never falls, or never rises."""
    steps = np.diff(table)
    return bool((steps >= 0).all() or (steps <= 0).all())


def is_banded(numbers: Floats, values: Floats) -> bool:
    """Tell whether a few values each take one stretch of the numbers, or a dummy marks one."""
    order = np.argsort(numbers, kind="stable")
    changes = np.diff(values[order]) != 0
    gaps = np.diff(numbers[order])
    n_values = len(np.unique(values))
    if not 1 < n_values <= min(_MOST_BANDS, int(np.count_nonzero(gaps))):
        return False
    return bool(changes.sum() <= max(n_values - 1, 2) and gaps[changes].all())


def is_no_accident(table: Floats) -> bool:
    """Tell whether a banded table's values, in a random order, would hardly ever be so."""
    counts = np.unique(table, return_counts=True)[1]
    is_in_the_middle = table[0] == table[-1]
    log_ways = np.log(len(table)) if is_in_the_middle else lgamma(len(counts) + 1)
    log_orders = lgamma(len(table) + 1) - sum(lgamma(count + 1) for count in counts)
    return exp(log_ways - log_orders) < _ACCIDENT


def edges_of_bands(keys: Floats, table: Floats) -> tuple[Floats, Floats]:
    """Keep the first and the last key of each band, which say all that a table in steps does."""
    is_edge = (np.diff(table, prepend=np.nan) != 0) | (np.diff(table, append=np.nan) != 0)
    return keys[is_edge], table[is_edge]
