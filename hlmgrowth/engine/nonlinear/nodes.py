"""The nodes and weights of each subject's quadrature."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.hermite import grid
from hlmgrowth.engine.nonlinear.blocks import Block
from hlmgrowth.engine.nonlinear.problem import Local, NonlinearProblem

_BREAKS = np.array([-8, -4.5, -2.5, -0.8, 0.8, 2.5, 4.5, 8])  # in standard deviations
_MOST_VISITS = 40  # at which a knot's integral is split. Each of more would bend it very little
_LOG_ROOT_2PI = float(np.log(2 * np.pi) / 2)


class Nodes(NamedTuple):
    effects: Floats  # (d, m, nodes)
    log_weights: Floats  # (m, nodes): with the effects' standard normal density


def count_nodes(problem: NonlinearProblem, points: int) -> int:
    """Say about how many nodes a subject has."""
    d = problem.n_integrated
    if problem.random_knot is None:
        return points**d
    visits = min(len(problem.y) // problem.n_subjects, _MOST_VISITS)
    return (visits + 2 * len(_BREAKS)) * _points_between(points) * points ** (d - 1)


def place_nodes(
    problem: NonlinearProblem, block: Block, local: Local, centre: Floats, root: Floats, points: int
) -> Nodes:
    """Put a grid on each subject's centre (d, m) and lower triangular root (d, d, m)."""
    d, m = centre.shape
    if problem.random_knot is None:
        standard, logs = _hermite(points, d)
        effects = np.moveaxis(root, 2, 1) @ standard
    else:
        first, first_logs = _split_at_visits(problem, block, local, centre[0], root[0, 0], points)
        rest, rest_logs = _hermite(points, d - 1)
        along = root[:, 0, :, None] * first
        across = np.moveaxis(root[:, 1:], 2, 1) @ rest
        effects = (along[..., None] + across[:, :, None]).reshape(d, m, -1)
        logs = (first_logs[..., None] + rest_logs).reshape(m, -1)
    effects += centre[:, :, None]
    volume = np.log(einsum("iim->im", root)).sum(axis=0)
    return Nodes(effects, logs + volume[:, None] - np.square(effects).sum(axis=0) / 2)


def _hermite(points: int, dimensions: int) -> tuple[Floats, Floats]:
    """Return Gauss-Hermite nodes (dimensions, nodes) and their log weights over the kernel."""
    if not dimensions:
        return np.empty((0, 1)), np.zeros(1)
    nodes, logs = grid(points, dimensions)
    return nodes[:, 1:].T, logs


def _points_between(points: int) -> int:
    """Return the Gauss-Legendre points in each interval that match a Gauss-Hermite grid."""
    return points // 2 + 2


_legendre = lru_cache(maxsize=16)(special.roots_legendre)


def _split_at_visits(
    problem: NonlinearProblem, block: Block, local: Local, centre: Floats, sd: Floats, points: int
) -> tuple[Floats, Floats]:
    """Return nodes (m, nodes) for a knot, in posterior SDs, and their log weights.

    The integrand bends wherever the knot passes a visit, which no one polynomial rule follows. So
    the line is cut there, and at steps of both the posterior and the prior, whose tails it has.
    """
    knot = problem.random_knot
    assert knot is not None
    visits = problem.curve.places(knot, block.inputs).reshape(-1, len(centre))
    visits = (visits - local.means[knot.coefficient, block.subjects]) / local.lower[0, 0]
    visits = np.nan_to_num((visits - centre) / sd)
    if len(visits) > _MOST_VISITS:
        nearest = np.argsort(np.abs(visits), axis=0)[:_MOST_VISITS]
        visits = np.take_along_axis(visits, nearest, axis=0)
    posterior = np.broadcast_to(_BREAKS[:, None], (len(_BREAKS), len(centre)))
    steps = np.vstack([posterior, (posterior - centre) / sd])
    visits = np.clip(visits, steps.min(axis=0), steps.max(axis=0))
    breaks = np.sort(np.vstack([steps, visits]), axis=0).T
    halves = np.diff(breaks)[:, :, None] / 2
    nodes, weights = _legendre(_points_between(points))
    places = breaks[:, :-1, None] + halves * (1 + nodes)
    logs = np.log(halves * weights) - _LOG_ROOT_2PI
    return places.reshape(len(centre), -1), logs.reshape(len(centre), -1)
