"""Tell a column that was made from a number from one that is a table of it by accident.

A *table* has the column's value at each of the number's sorted *keys*.
"""

from math import exp, lgamma

import numpy as np

from hlmgrowth.engine.arrays import Floats

_ACCIDENT = 1e-3  # the greatest chance that unrelated columns are taken for bands
SMOOTH = 2e-3  # neighbours' squared differences, over twice the variance, along a smooth curve


def is_a_scale(keys: Floats) -> bool:
    """Tell whether sorted values fill most of a regular scale, as waves or years of school do."""
    gaps = np.diff(keys)
    steps = gaps / gaps.min(initial=np.inf)
    return bool(steps.sum() < 2 * len(keys) and np.allclose(steps, steps.round(), rtol=0.04))


def has_a_pattern(keys: Floats, table: Floats) -> bool:
    """Tell whether a table is in bands or along a smooth curve, beyond what chance would give."""
    n_values = len(np.unique(table))
    if n_values < len(keys) and is_banded(keys, table):
        return is_a_scale(keys) or is_no_accident(table)
    roughness = max(2 / len(keys), SMOOTH)  # which is about 1 for values in a random order
    return bool(np.mean(np.diff(table) ** 2) < 2 * roughness * np.var(table))


def is_banded(numbers: Floats, values: Floats) -> bool:
    """Tell whether each of the values goes with one stretch of the numbers, which is its own."""
    order = np.argsort(numbers, kind="stable")
    changes = np.diff(values[order]) != 0
    is_one_run_each = changes.sum() == len(np.unique(values)) - 1
    return bool(is_one_run_each and np.diff(numbers[order])[changes].all())


def is_no_accident(values: Floats) -> bool:
    """Tell whether these values, in a random order, would hardly ever stand in bands."""
    counts = np.unique(values, return_counts=True)[1]
    orders = lgamma(len(counts) + 1) + sum(lgamma(count + 1) for count in counts)
    return exp(orders - lgamma(len(values) + 1)) < _ACCIDENT
