"""Sums over a grid of nodes for each subject, which is where quadrature spends its time.

The work goes in pieces of rows times nodes that stay in cache. In memory the nodes are the last
axis, so that summing a subject's rows adds whole vectors. The family is given a transposed view,
in which the rows are last.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.glmm.family import Terms
from hlmgrowth.engine.glmm.modes import Place
from hlmgrowth.engine.hermite import grid

_CELLS = 30_000  # nodes times rows in a piece, roughly
_LEAST_ROWS = 128  # in a piece; a larger grid is split instead
_LEAST_NODES = 16  # in a piece, however many rows a subject has


class _Nodes(NamedTuple):
    """A run of a grid's nodes x."""

    linear: Floats  # (1 + D, nodes): [1 x]
    products: Floats  # (nodes, (1 + D)²): [1 x][1 x]'
    kernel: Floats  # ((1 + D)² + 1, nodes): those, and the log of the weight over the normal kernel

    def split(self, n_runs: int) -> Iterator["_Nodes"]:
        """Yield about this many shorter runs."""
        n_nodes = len(self.products)
        length = max(math.ceil(n_nodes / max(n_runs, 1)), _LEAST_NODES)
        for start in range(0, n_nodes, length):
            run = slice(start, start + length)
            yield _Nodes(self.linear[:, run], self.products[run], self.kernel[:, run])


def sum_over_nodes(mode: Place, tilt: Floats, points: int) -> tuple[Floats, Floats, Floats]:
    """Sum over the nodes x the integrand times [1 x][1 x]', η's slope times [1 x], and ψ's slope.

    `tilt` (K, D, rows) is the derivative of η in x. The integrand is taken relative to its peak, so
    nothing overflows.
    """
    integrand = mode.integrand
    family, block = integrand.family, integrand.block
    size, m = mode.effects.shape
    mirror = family.mirror(block.outcome)
    signs = 1.0 if mirror is None else mirror.signs
    to_eta = np.concatenate([mode.eta[:, None], tilt], axis=1) * signs
    to_prior = _relative_prior(mode)
    moments = np.zeros((m, (size + 1) ** 2))
    slopes = np.zeros(to_eta.swapaxes(1, 2).shape)
    psi = np.zeros((len(mode.psi_slopes[0]) if mode.psi_slopes else 1, len(block.offset)))
    cells = _CELLS // family.n_predictors
    for tile in block.tiles(max(cells // points**size, _LEAST_ROWS)):
        rows, subjects = tile.rows, tile.subjects
        for nodes in _whole_grid(points, size).split(
            round(points**size * len(tile.owners) / cells)
        ):
            eta = (to_eta[..., rows].swapaxes(1, 2) @ nodes.linear).swapaxes(1, 2)
            if mirror is None:
                terms = family.terms(tile.outcome, eta, integrand.psi, 1)
            else:
                terms = Terms(mirror.terms(eta))
            height = tile.adder @ terms.eta[0].reshape(eta.shape[1:]).T
            height += to_prior[:, subjects].T @ nodes.kernel
            np.exp(height, out=height)
            moments[subjects] += height @ nodes.products
            height = height.take(tile.owners, axis=0)
            slopes[:, rows] += (terms.eta[1].swapaxes(1, 2) * height) @ nodes.linear.T
            if terms.psi:
                psi[:, rows] += einsum("scn,nc->sn", terms.psi[0], height)
    slopes = np.multiply(slopes.swapaxes(1, 2), signs, order="C")
    return moments.T.copy().reshape(size + 1, size + 1, m), slopes, psi


def _relative_prior(mode: Place) -> Floats:
    """Return the multiples of `kernel` whose sum is log(weight × prior / peak) at a node."""
    to_effects = np.concatenate([mode.effects[:, None], mode.curvature.root], axis=1)
    form = stacks.gram(stacks.transpose(to_effects)) / -2
    form[0, 0] -= mode.value
    m = form.shape[-1]
    return np.vstack([form.reshape(-1, m), np.ones(m)])


@lru_cache(maxsize=4)
def _whole_grid(points: int, size: int) -> _Nodes:
    x, logs = grid(points, size)
    products = (x[:, :, None] * x[:, None]).reshape(len(x), -1)
    return _Nodes(x.T.copy(), products, np.vstack([products.T, logs]))
