"""Adaptive quadrature over a school's one effect u, around that over its subjects' effects.

Given u the model has two levels, so g(u), the log of the school's integrand, is a sum of two-level
likelihoods. The grid is fitted to g itself. The joint mode of all effects would not do as its
centre: in a large school that lies many posterior SDs from the peak of g.

The grid's centre c and scale s are those at which g(c ± √3 s) = g(c) - 3/2, as for a normal density
with that mean and SD. These two equations need only values of g, so the exact gradient can count
how the grid moves with the parameters.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.glmm.modes import Place, climb_to_mode
from hlmgrowth.engine.glmm.problem import Block
from hlmgrowth.engine.glmm.quadrature import Slopes
from hlmgrowth.engine.hermite import grid

_REACH = np.sqrt(3.0)  # of the two probes from the centre, in scales
_DROP = _REACH**2 / 2
_MAX_STEPS = 60
# Lengths of a step of the grid, in scales: it is the last, or it may be no more than rounding.
_NEAR = 1e-6
_SAFE = 1e-3
_ZERO = -1e100  # the log of a density that is zero

TwoLevel = Callable[[Place], tuple[Floats, Slopes]]


class _Height(NamedTuple):
    """g at one value of each school's effect, with its derivatives."""

    value: Floats  # (schools,)
    rise: Floats  # (schools,): the derivative in u
    slopes: Slopes


class _Grid(NamedTuple):
    """Where each school's nodes lie."""

    centre: Floats
    scale: Floats
    probes: list[_Height]  # below, at and above the centre


class _Marginal:
    """The function g of each school in a block."""

    def __init__(self, mode: Place, two_level: TwoLevel) -> None:
        self.block = mode.integrand.block
        self._integrand = mode.integrand
        self._two_level = two_level
        self._subjects = replace(self.block, schools=None, tops=self.block.subjects)
        root = mode.curvature.root
        assert self.block.schools is not None
        first = self.block.schools.bounds[:-1]
        self.joint_mode = mode.effects[-1, first]
        self.joint_sd = root[-1, -1, first]
        self._own_modes = mode.effects[:-1]
        self._drift = root[:-1, -1] / root[-1, -1]  # of the subjects' modes with u

    def at(self, u: Floats) -> _Height:
        """Return g at u (schools,). It is minus infinity where u makes the rows impossible."""
        block = self.block
        possible = np.ones(len(u), bool)
        mode = self._subject_modes(u)
        if mode is None:
            possible = block.by_top(self._guess(u).value) > _ZERO
            u = np.where(possible, u, self.joint_mode)
            mode = self._subject_modes(u)
        if mode is None:
            raise FloatingPointError
        values, slopes = self._two_level(mode)
        by_u = (slopes.eta * self._integrand.a[:, -1]).sum(axis=0)
        by_loading = slopes.eta * block.to_rows(block.to_subjects(u))
        return _Height(
            np.where(possible, block.by_top(values) - u**2 / 2, -np.inf),
            block.by_top(block.by_subject(by_u)) - u,
            slopes._replace(a=np.concatenate([slopes.a, by_loading[:, None]], axis=1)),
        )

    def _guess(self, u: Floats) -> Place:
        """Return the subjects' integrand given u, near their modes."""
        to_subjects = self.block.to_subjects
        given = self._integrand.given_school(self._subjects, to_subjects(u)[None])
        return Place(given, self._own_modes + self._drift * to_subjects(u - self.joint_mode))

    def _subject_modes(self, u: Floats) -> Place | None:
        mode = climb_to_mode(self._guess(u))
        return mode if mode is not None and (mode.value > _ZERO).all() else None


def integrate_schools(mode: Place, points: int, two_level: TwoLevel) -> tuple[Floats, Slopes]:
    """Return each school's log-likelihood, and each row's part of its gradient.

    `mode` is the joint mode. `two_level` does the same for subjects, at their own modes. Raises
    FloatingPointError if the parameters are so far out that a mode or a grid is not found.
    """
    block = mode.integrand.block
    if len(mode.effects) == mode.integrand.n_subject:  # the schools have no effect
        subjects = replace(block, schools=None, tops=block.subjects)
        given = mode.integrand.given_school(subjects, mode.effects[:0])
        values, slopes = two_level(Place(given, mode.effects))
        return block.by_top(values), slopes
    marginal = _Marginal(mode, two_level)
    centre, scale, probes = _adapt(marginal)
    peak = probes[1].value
    total, by_centre, by_scale = np.zeros((3, len(centre)))
    sums = Slopes(*map(np.zeros_like, probes[1].slopes))
    nodes, logs = grid(points, 1)
    for node, log_weight in zip(nodes[:, 1], logs, strict=True):
        height = marginal.at(centre + scale * node)
        weight = np.exp(height.value - peak + log_weight)
        total += weight
        by_centre += weight * height.rise
        by_scale += weight * height.rise * node
        _add(block, sums, weight, height.slopes)
    # The grid follows the parameters so as to keep both probes' drops as they are.
    by_scale += total / scale
    (low_centre, low_scale), (high_centre, high_scale) = _inverse_jacobian(probes).swapaxes(0, 1)
    low = -(by_centre * low_centre + by_scale * low_scale)
    high = -(by_centre * high_centre + by_scale * high_scale)
    for weight, probe in zip([low, -low - high, high], probes, strict=True):
        _add(block, sums, weight, probe.slopes)
    row_totals = block.to_rows(block.to_subjects(total))
    return peak + np.log(total * scale), Slopes(*(part / row_totals for part in sums))


def _add(block: Block, sums: Slopes, weight: Floats, slopes: Slopes) -> None:
    """Add the rows' slopes to `sums`, each times its school's weight."""
    by_row = block.to_rows(block.to_subjects(weight))
    for total, part in zip(sums, slopes, strict=True):
        total += np.where(by_row == 0, 0.0, by_row * part)


def _adapt(marginal: _Marginal) -> _Grid:
    """Find each school's centre and scale, starting from those of Laplace's method."""
    centre, scale = marginal.joint_mode, marginal.joint_sd
    last = np.inf
    for _ in range(_MAX_STEPS):
        probes = [marginal.at(centre + side * _REACH * scale) for side in (-1, 0, 1)]
        step = _step(probes, scale)
        centre, scale = centre + scale * step[0], scale * (1 + step[1])
        length = np.abs(step).max()
        if length < _NEAR or last / 2 < length < _SAFE:
            return _Grid(centre, scale, probes)
        last = length
    raise FloatingPointError


def _step(probes: list[_Height], scale: Floats) -> Floats:
    """Return the moves (2, schools) of the centre and the scale, in scales.

    They are Newton's where the probes surround the peak, and else go to the peak of their parabola.
    """
    low, middle, high = (probe.value for probe in probes)
    excess = np.array([low, high]) - middle + _DROP
    newton = -einsum("ijn,jn->in", _inverse_jacobian(probes), excess) / scale
    newton /= np.maximum(1.0, 2 * np.abs(newton).max(axis=0))
    bend = np.maximum((2 * middle - low - high) / _REACH**2, 0.25)
    parabola = np.array([(high - low) / (2 * _REACH * bend), np.maximum(bend**-0.5, 0.5) - 1])
    step = np.where(middle > np.maximum(low, high), newton, parabola)
    return np.where(np.isfinite(step).all(axis=0), step, [[0.0], [-0.3]])


def _inverse_jacobian(probes: list[_Height]) -> Floats:
    """Return how the centre and scale (in rows) move with g(probe) - g(centre), low and high."""
    low, middle, high = (probe.rise for probe in probes)
    adjugate = np.array([[_REACH * high, _REACH * low], [middle - high, low - middle]])
    return adjugate / (_REACH * (high * (low - middle) + low * (high - middle)))
