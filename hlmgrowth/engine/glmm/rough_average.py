"""Average a probability over normal effects with few nodes, as a figure allows."""

from functools import cache

import numpy as np
from scipy import special, stats

from hlmgrowth.engine.arrays import Floats, chunks, einsum
from hlmgrowth.engine.glmm.family import Family
from hlmgrowth.engine.symmetric import psd_root

_REACH = 5.0  # standard deviations
_NODES_BY_DIMENSION = {1: 41, 2: 21}
_SOBOL_POWER = 10


def rough_average(family: Family, eta: Floats, root: Floats, extras: Floats) -> Floats:
    """Return what `family.average` does, to about three decimals."""
    nodes, weights = _coarse_rule(len(eta))
    square = psd_root(einsum("idn,jdn->nij", root, root), symmetric=True).transpose(1, 2, 0)
    parts = [
        weights @ family.mean(eta[:, None, rows] + nodes @ square[..., rows], extras)
        for rows in chunks(eta.shape[1], len(nodes))
    ]
    return np.hstack(parts)


@cache
def _coarse_rule(size: int) -> tuple[Floats, Floats]:
    """Return nodes (n, size) and weights: a grid inside a sphere, or beyond two Sobol's points."""
    if size not in _NODES_BY_DIMENSION:
        points = stats.qmc.Sobol(size, scramble=False).random_base2(_SOBOL_POWER)
        return special.ndtri(points + 0.5 / len(points)), np.full(len(points), 1 / len(points))
    line = np.linspace(-_REACH, _REACH, _NODES_BY_DIMENSION[size])
    nodes = line[np.indices([len(line)] * size).reshape(size, -1).T]
    nodes = nodes[np.linalg.norm(nodes, axis=1) <= _REACH]
    weights = np.exp(-np.square(nodes).sum(axis=1) / 2)
    return nodes, weights / weights.sum()
