"""The joint mode of each subject's random effects, by Gauss-Newton steps."""

from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, einsum
from hlmgrowth.engine.nonlinear.blocks import cut_into_blocks
from hlmgrowth.engine.nonlinear.problem import Local, NonlinearProblem

_ROUNDING = 1e-13
_SHORTEST_STEP = 1e-7


class Tangent(NamedTuple):
    """Some subjects' curves made linear at given standard effects."""

    effects: Floats  # (q, m)
    height: Floats  # (m,): the log of the joint density, without its constants
    squares: Floats  # (m,): the weighted sum of squared residuals
    score: Floats  # (k, m): of the outcomes' log-density, in some coefficients
    information: Floats  # (k, k, m): expected, in the same

    def of(self, subjects: Ints) -> "Tangent":
        return Tangent(*(part[..., subjects] for part in self))

    def update(self, subjects: Ints, other: "Tangent") -> None:
        """Overwrite these subjects' values."""
        for mine, theirs in zip(self, other, strict=True):
            mine[..., subjects] = theirs


def tangent_at(
    problem: NonlinearProblem, local: Local, subjects: Ints, effects: Floats, wanted: list[int]
) -> Tangent:
    """Linearize these distinct subjects' curves in the `wanted` coefficients."""
    m = len(subjects)
    k = len(wanted)
    tangent = Tangent(
        effects.copy(), np.empty(m), np.empty(m), np.empty((k, m)), np.empty((k, k, m))
    )
    places = np.empty(problem.n_subjects, np.intp)
    places[subjects] = np.arange(m)
    for block in cut_into_blocks(problem, subjects, len(local.means)):
        here = places[block.subjects]
        coefficients = local.means[:, block.subjects]
        coefficients[problem.varying] += local.lower @ effects[:, here]
        values, slopes = problem.curve.slopes(coefficients, block.inputs)
        slopes = slopes[wanted]
        logs = local.log_sigma2 + einsum("w,wnm->nm", local.alpha, block.variance_predictors)
        if problem.has_power:
            logs = logs + 2 * local.power * np.log(np.abs(values))
        weights = block.present * np.exp(-logs)
        pulls = weights * (block.y - values)
        squares = pulls * (block.y - values)
        if problem.has_power:
            pulls += local.power * (squares - block.present) / values
            weights += 2 * block.present * np.square(local.power / values)
        tangent.squares[here] = squares.sum(axis=0)
        tangent.height[here] = -(squares + block.present * logs).sum(axis=0) / 2
        tangent.score[:, here] = einsum("knm,nm->km", slopes, pulls)
        tangent.information[:, :, here] = einsum("jnm,knm->jkm", slopes * weights, slopes)
    tangent.height[:] -= np.square(effects).sum(axis=0) / 2
    usable = np.isfinite(tangent.height + tangent.information.sum(axis=(0, 1)))
    tangent.height[~usable] = -np.inf
    return tangent


def posterior_root(information: Floats, lower: Floats) -> Floats:
    """Return lower triangular roots (q, q, m) of the standard effects' posterior covariance."""
    precision = stacks.times(stacks.transpose(stacks.times(information, lower)), lower)
    stacks.diagonal(precision)[...] *= 1 + _ROUNDING  # so that a huge one stays definite
    inverse = stacks.ridge_root(precision[::-1, ::-1])[0]
    return stacks.transpose(inverse)[::-1, ::-1]


def times_covariance(root: Floats, vectors: Floats) -> Floats:
    """Multiply vectors (q, m) by the covariance matrices that have these roots."""
    return stacks.apply(root, stacks.apply(stacks.transpose(root), vectors))


def climb_to_modes(
    problem: NonlinearProblem,
    local: Local,
    subjects: Ints,
    effects: Floats,
    tol: float,
    maxiter: int = 60,
) -> Tangent:
    """Climb from some standard effects (q, subjects) until no step would gain `tol`."""
    best = tangent_at(problem, local, subjects, effects, problem.varying)
    lost = np.flatnonzero(best.height == -np.inf)
    if len(lost):
        central = np.zeros((len(effects), len(lost)))
        best.update(lost, tangent_at(problem, local, subjects[lost], central, problem.varying))
    lengths = np.ones(len(subjects))
    active = np.arange(len(subjects))
    for _ in range(maxiter):
        here = best.of(active)
        slope = local.lower.T @ here.score - here.effects
        step = times_covariance(posterior_root(here.information, local.lower), slope)
        rise = (slope * step).sum(axis=0)
        going = (lengths[active] * rise > 2 * tol) & (lengths[active] > _SHORTEST_STEP)
        active = active[going]
        if not len(active):
            break
        moved = here.effects[:, going] + lengths[active] * step[:, going]
        trial = tangent_at(problem, local, subjects[active], moved, problem.varying)
        promised = lengths[active] * rise[going]
        better = trial.height - best.height[active] > 0.1 * promised - 1e-12
        best.update(active[better], trial.of(np.flatnonzero(better)))
        lengths[active] = np.where(better, np.minimum(2 * lengths[active], 1), lengths[active] / 3)
    return best
