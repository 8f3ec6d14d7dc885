"""Find when curves reach a level or change fastest, for one curve or for many at once.

A curve takes times of the shape (any, ...) and returns values that broadcast against them, with NaN
where it is not defined. A time that is not found is infinite, on the side where it would lie.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine.arrays import Bools, Floats

Curve = Callable[[Floats], Floats]

_MOST_OCCASIONS = 25
_INSIDE = 60  # about this many steps over the observed times
_NEAR = 2.0 ** np.arange(-6, 6.5, 0.5)  # distances beyond them, in units of their range
_FAR = 4.0 ** np.arange(4, 21)
_TOWARDS_ZERO = 0.5 ** np.append(np.arange(0.5, 4, 0.5), np.arange(4, 42, 2))
_HALVINGS = 14  # of a bracket, before a chord finishes the search
_FLAT = 1e-7  # of the highest velocity: a smaller bump is rounding error
NARROW = 0.01  # of a peak's bracket: the usual step of differences in time


class SearchGrid(NamedTuple):
    """Times to look at, in order. Those that were observed run from `first` to `last`."""

    times: Floats
    first: int
    last: int

    @property
    def inside(self) -> Floats:
        return self.times[self.first : self.last + 1]


def search_grid(observed: Floats, far: bool) -> SearchGrid:
    """Space times as the observed ones are, and ever more widely beyond those."""
    marks = np.unique(observed)
    if len(marks) > _MOST_OCCASIONS:
        marks = np.quantile(marks, np.linspace(0, 1, _MOST_OCCASIONS))
    gaps = len(marks) - 1
    places = np.linspace(0, gaps, gaps * -(-_INSIDE // gaps) + 1)
    inside = np.interp(places, np.arange(len(marks)), marks)
    low, high = marks[[0, -1]]
    beyond = (high - low) * (np.append(_NEAR, _FAR) if far else _NEAR)
    earlier = low - beyond
    if low > 0:  # a logarithm of time changes most near zero
        earlier = np.append(earlier[earlier < 0], low * _TOWARDS_ZERO)
        earlier = np.append(earlier, (low - beyond)[beyond < low * (1 - _TOWARDS_ZERO[0]) / 1.5])
    times = np.concatenate([np.sort(earlier), inside, high + beyond])
    return SearchGrid(times, len(earlier), len(earlier) + len(inside) - 1)


def _along(curve: Curve, times: Floats, ndim: int) -> Floats:
    """Evaluate every curve at the same times."""
    return curve(times.reshape(-1, *[1] * ndim))


def _zero(function: Curve, start: Floats, end: Floats) -> Floats:
    """Return where a function changes sign between two times."""
    at_start, at_end = function(np.stack([start, end]))
    for _ in range(_HALVINGS):
        middle = (start + end) / 2
        (value,) = function(middle[None])
        is_before = value * at_start > 0
        start, at_start = np.where(is_before, [middle, value], [start, at_start])
        end, at_end = np.where(is_before, [end, at_end], [middle, value])
    return start + (end - start) * np.where(at_start == 0, 0, at_start / (at_start - at_end))


def _first_bracket(times: Floats, is_past: Bools) -> tuple[Floats, Floats, Bools]:
    """Return the two times around each curve's first that is past, and whether it has one."""
    place = is_past.argmax(axis=0)
    return times[np.maximum(place - 1, 0)], times[place], np.asarray(is_past.any(axis=0))


@np.errstate(all="ignore")
def crossing_times(curve: Curve, levels: Floats, grid: SearchGrid) -> Floats:
    """Return the first observed time at which each curve has its level, or else one beyond those.

    A later time is preferred to an earlier one. Earlier times count only as long as the curve keeps
    its direction, which leaves out the other branch of a hyperbola.
    """

    def gap(times: Floats) -> Floats:
        return curve(times) - levels

    inside = _along(gap, grid.inside, levels.ndim)
    start, end, found = _first_bracket(grid.inside, inside * inside[0] <= 0)
    was_observed = found
    if not found.all():
        for times in (grid.times[grid.last :], grid.times[grid.first :: -1]):
            gaps = _along(gap, times, levels.ndim)
            is_past = gaps * gaps[0] < 0
            if times[1] < times[0]:
                keeps_direction = np.diff(gaps, axis=0) * (inside[0] - inside[1]) >= 0
                is_past[1:] &= np.logical_and.accumulate(keeps_direction, axis=0)
            before, after, is_here = _first_bracket(times, is_past)
            start, end = np.where(found, [start, end], [before, after])
            found = found | is_here
    times = _zero(gap, start, end)
    at_start, at_end, left = np.abs(gap(np.stack([start, end, times])))
    is_pole = ~was_observed & ~(left <= 1e-3 * np.maximum(at_start, at_end))
    moves_away = np.abs(inside[-1]) > np.abs(inside[0])
    return np.where(found & ~is_pole, times, np.where(moves_away, -np.inf, np.inf))


class Peaks(NamedTuple):
    """The highest peak of each velocity. For a falling curve that is the fastest fall."""

    times: Floats
    steps: Floats  # in time, that are small enough for differences at the peak
    is_topped: Bools  # whether the curve changes faster still at the first or last observed time


@np.errstate(all="ignore")
def peak_times(velocity: Curve, ndim: int, grid: SearchGrid, width: float = NARROW) -> Peaks:
    """Find the highest smooth peak within the observed times, or else one beyond them.

    `width` is the step of differences, as a share of two steps of the grid.
    """
    values = _along(velocity, grid.times, ndim)
    inside = np.nan_to_num(values[grid.first : grid.last + 1], posinf=0, neginf=0)
    direction = np.where(inside.max(axis=0) >= -inside.min(axis=0), 1.0, -1.0)
    speeds = direction * values
    noise = _FLAT * np.abs(inside).max(axis=0)
    rises = np.diff(speeds, axis=0)
    is_peak = (rises[:-1] >= 0) & (rises[1:] <= 0) & (rises[:-1] - rises[1:] > noise)
    is_peak &= np.isfinite(rises[:-1] + rises[1:]) & (speeds[1:-1] > noise)
    observed = slice(grid.first - 1, grid.last)
    has_one_inside = is_peak[observed].any(axis=0)
    is_peak[: observed.start] &= ~has_one_inside
    is_peak[observed.stop :] &= ~has_one_inside
    place = np.where(is_peak, speeds[1:-1], -np.inf).argmax(axis=0)
    start = grid.times[place]
    end = grid.times[place + 2]
    steps = width * (end - start)
    times = _zero(lambda t: velocity(t + steps) - velocity(t - steps), start, end)
    around = direction * velocity(np.stack([times + k * steps for k in range(-2, 3)]))
    near = around[1] + around[3] - 2 * around[2]
    far = around[0] + around[4] - 2 * around[2]
    found = is_peak.any(axis=0) & (near < 0) & (np.abs(far / near - 4) < 0.5)
    first, last = direction * inside[[0, -1]]
    never = np.where(last > first, np.inf, -np.inf)
    return Peaks(np.where(found, times, never), steps, np.maximum(first, last) > around[2] + noise)


@np.errstate(all="ignore")
def level_ends(curve: Curve, grid: SearchGrid, origin: float) -> tuple[float | None, float | None]:
    """Return times that stand for one curve's start and its asymptote, or None if it lacks one.

    It starts at the level that it has long before the data, or else at the `origin`. A level
    that is its asymptote again is no start.
    """
    low, high = grid.inside[[0, -1]]
    tolerance = 1e-9 * float(np.ptp(curve(grid.inside)))
    ladder = 10.0 ** (3 * 2.0 ** np.arange(7))
    end = _settled(curve, high + (high - low) * ladder, tolerance)
    if end is None:
        return None, None
    start = _settled(curve, low - (high - low) * ladder, tolerance)
    for time in (start, origin, _settled(curve, high / ladder, tolerance)):
        if time is not None and 1e3 * tolerance < np.ptp(curve(np.array([time, end]))) < np.inf:
            return time, end
    return None, end


def _settled(curve: Curve, times: Floats, tolerance: float) -> float | None:
    """Return the first of some ever more extreme times at which the curve has stopped changing."""
    is_settled = np.abs(np.diff(curve(times))) <= tolerance
    return float(times[is_settled.argmax() + 1]) if is_settled.any() else None
