"""What is read from a nonlinear curve: velocities, the peak, times to levels, and other functions.

Each reading gives a few rows, for a group by the delta method and for subjects from their draws.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from hlmgrowth.core.kind import Fitted
from hlmgrowth.core.timeline import Timeline
from hlmgrowth.data.variables import Variable
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.errors import DataError, SpecificationError
from hlmgrowth.estimands.group_curve import GroupCurve, nonlinear_mean
from hlmgrowth.estimands.quantities import Quantities, stacked
from hlmgrowth.estimands.searching import (
    NARROW,
    crossing_times,
    level_ends,
    peak_times,
    search_grid,
)
from hlmgrowth.estimands.subject_curves import SubjectCurves
from hlmgrowth.inference.wald import critical

_MOST_DEFAULT_TIMES = 12
_SPREAD_TIMES = 5  # that stand for more than those
_WIDE = 0.75  # the step of differences at a rough peak, in the units of NARROW
_RIPPLE = 0.05  # the share by which a peak's standard error may depend on that step


class Found(NamedTuple):
    """A reading's rows for one group. A value that does not exist is NaN, and has a remark."""

    quantities: Quantities  # (rows,)
    times: Floats  # (rows,): where on the curve each was read, or NaN
    remarks: list[str]


class Reading(Protocol):
    """One kind of table that is read from curves."""

    timeline: Timeline | None  # None if it does not depend on time
    rows: pd.Index
    subject: str  # of the table's title
    lack: str  # the remark on a value that does not exist
    is_tested: bool  # whether it makes sense to test a value against zero

    @property
    def notes(self) -> list[str]:
        """What a reader must know of the values."""
        return []

    @property
    def row_words(self) -> dict[str, str]:
        """What a saved table calls those of the rows that are not values of a column."""
        return {}

    def of_group(self, curve: GroupCurve, alpha: float) -> Found:
        """Read the rows from a group's curve."""

    def of_subjects(self, curves: SubjectCurves) -> tuple[Floats, Floats]:
        """Return draws (rows, subjects, draws) of the values, and of the times they are read at."""


def time_axis(fit: Fitted, time: Any) -> Timeline:
    """Return the axis of the column `time`, or of the model's own time, if the curve reads it."""
    timeline = fit.curves().timeline(time)
    is_of_subjects = fit.margins().including(timeline.name).describes_subjects(timeline.name)
    if timeline.occasions is not None or not timeline.in_model or is_of_subjects:
        raise SpecificationError(
            f"The curve does not run along {timeline.name!r}. Give time= a column of numbers that "
            "is in the curve, and that changes within subjects."
        )
    return timeline


def _numbers(given: Any, argument: str) -> Floats:
    values = list(given) if pd.api.types.is_list_like(given) else [given]
    if not values or not all(isinstance(x, Real) and np.isfinite(float(x)) for x in values):
        raise SpecificationError(f"{argument} must be a number or a list of numbers: {given!r}.")
    return np.array(values, float)


def _at(curve: GroupCurve, time: float, slope: bool = False) -> Quantities:
    return Quantities(*curve.estimates(np.array([time]), slope))[0]


def _unknown(curve: GroupCurve, time: float) -> Quantities:
    """Return a value that does not exist, in the shape of the curve's value at some time."""
    return _at(curve, time) * np.nan


def _implied(time: float, condition: Quantities, rate: float) -> Quantities:
    """Give an error to the time at which `condition` is zero, where it changes at this rate."""
    return condition.mapped(np.array(time), np.array(-1 / rate))


def _for_search(curve: GroupCurve, slope: bool, times: Floats) -> Floats:
    return curve.values(times.ravel(), slope).reshape(times.shape)


class Velocity(Reading):
    """The curve's slope in time, at chosen times."""

    timeline: Timeline
    lack = "not defined"
    is_tested = True

    def __init__(self, fit: Fitted, timeline: Timeline, times: Any) -> None:
        self.timeline = timeline
        if times is None:
            times = np.unique(timeline.positions)
            if len(times) > _MOST_DEFAULT_TIMES:
                times = np.linspace(times[0], times[-1], _SPREAD_TIMES)
        self._times = _numbers(times, f"{timeline.name!r} in at=")
        self.rows = pd.Index(np.atleast_1d(list(times) if np.ndim(times) else times))
        self.rows.name = timeline.name
        self.subject = f"velocity of {fit.kind.wording.outcome}"
        self._fit = fit

    @property
    def notes(self) -> list[str]:
        notes = [_unit_of_velocity(self._fit, self.timeline)]
        if nonlinear_mean(self._fit.margins()).is_made_of_pieces:
            notes.append("At a corner of the curve, it is that of the piece that follows.")
        return notes

    def of_group(self, curve: GroupCurve, alpha: float) -> Found:
        velocities = Quantities(*curve.estimates(self._times, slope=True))
        return Found(velocities, self._times, [""] * len(self._times))

    def of_subjects(self, curves: SubjectCurves) -> tuple[Floats, Floats]:
        times = self._times[:, None, None]
        return curves.values(times, slope=True), times


def _unit_of_velocity(fit: Fitted, timeline: Timeline) -> str:
    wording = fit.kind.wording
    time = wording.predictor(timeline.name)
    return f"Velocity is the change in {wording.outcome} per unit of {time}."


class PeakVelocity(Reading):
    """The time at which the curve changes fastest, and its velocity then."""

    timeline: Timeline
    lack = "no peak"
    is_tested = False

    def __init__(self, fit: Fitted, timeline: Timeline) -> None:
        if nonlinear_mean(fit.margins()).is_made_of_pieces:
            raise SpecificationError(
                "This curve is made of pieces, and its velocity jumps from one to the next, so it "
                "has no single peak. Use velocity() for that of each piece."
            )
        self.timeline = timeline
        self.rows = pd.Index([timeline.name, "velocity"], name="quantity")
        self.subject = f"peak velocity of {fit.kind.wording.outcome}"
        self._grid = search_grid(timeline.positions, far=False)
        self._fit = fit

    @property
    def notes(self) -> list[str]:
        return [_unit_of_velocity(self._fit, self.timeline)]

    @property
    def row_words(self) -> dict[str, str]:
        time = self._fit.kind.wording.predictor(self.timeline.name)
        return {self.timeline.name: f"{time} at the peak", "velocity": "Peak velocity"}

    def of_group(self, curve: GroupCurve, alpha: float) -> Found:
        found = self._peak(curve, NARROW)
        if not curve.is_average:
            return found
        # Subjects with all but vertical curves put ripples on the numerical average, and those
        # spoil differences over a narrow step.
        smoothed = self._peak(curve, _WIDE)
        errors = [np.linalg.norm(x.quantities.root[0]) for x in (found, smoothed)]
        if np.isnan(errors[1]) or np.isclose(errors[0], errors[1], rtol=_RIPPLE, atol=0):
            return found
        values = smoothed.quantities.values
        without_errors = smoothed.quantities.mapped(values, np.full(2, np.nan))
        return Found(without_errors, smoothed.times, ["too rough for a standard error"] * 2)

    def _peak(self, curve: GroupCurve, width: float) -> Found:
        peaks = peak_times(partial(_for_search, curve, True), 0, self._grid, width)
        time = float(peaks.times)
        if not np.isfinite(time):
            unknown = _unknown(curve, self._grid.inside[0])
            remark = f"no peak: {self._fastest_end(curve)}"
            return Found(stacked([unknown] * 2, 0), np.full(2, np.nan), [remark] * 2)
        step = float(peaks.steps)
        before, peak, after = (_at(curve, time + k * step, slope=True) for k in (-1, 0, 1))
        curvature = float(before.values + after.values - 2 * peak.values) / step**2
        when = _implied(time, (after - before) * (1 / (2 * step)), curvature)
        remark = f"a local peak: {self._fastest_end(curve)}" if peaks.is_topped else ""
        return Found(stacked([when, peak], 0), np.full(2, time), [remark] * 2)

    def _fastest_end(self, curve: GroupCurve) -> str:
        """Say where a curve changes fastest, if that is at no smooth peak."""
        speeds = np.abs(curve.values(self._grid.inside, slope=True))
        speeds = speeds[np.isfinite(speeds)]
        is_fastest = speeds >= (1 - 1e-6) * speeds.max(initial=0)
        if is_fastest.all():
            return "the velocity is constant"
        if is_fastest[0] or is_fastest[-1]:
            return f"fastest at the {'first' if is_fastest[0] else 'last'} observed time"
        return "the velocity has a jump or a spike"

    def of_subjects(self, curves: SubjectCurves) -> tuple[Floats, Floats]:
        times = peak_times(partial(curves.values, slope=True), 2, self._grid).times
        found = np.isfinite(times)
        (velocities,) = curves.values(np.where(found, times, self._grid.inside[0])[None], True)
        return np.stack([times, np.where(found, velocities, np.nan)]), times[None]


def _origin_of_curve(fit: Fitted, timeline: Timeline) -> float:
    """Return the time at which the curve's own is zero, such as 9 for `exponential(age - 9)`."""
    curve = fit.margins().nonlinear
    if curve is None or curve.input_variables != [timeline.name]:
        return 0.0
    times = np.linspace(timeline.positions.min(), timeline.positions.max(), 3)
    inputs = curve.inputs({timeline.name: Variable(timeline.name, "number", times)}, len(times))
    if len(inputs) != 1:
        return 0.0
    first, middle, last = inputs[0]
    is_a_line = first != last and np.isclose(middle - first, last - middle, atol=0)
    return float(times[0] - first * np.ptp(times) / (last - first)) if is_a_line else 0.0


class TimeToReach(Reading):
    """The times at which the curve has some values, or has gone shares of its whole way."""

    timeline: Timeline
    lack = "never reached"
    is_tested = False

    def __init__(
        self, fit: Fitted, timeline: Timeline, value: Any, share: Any, typical: GroupCurve
    ) -> None:
        """The `typical` curve shows whether the model's curves level off."""
        if (value is None) == (share is None):
            raise SpecificationError(
                "Give either a value of the outcome, or share= of the way to the asymptote."
            )
        self.timeline = timeline
        self._grid = search_grid(timeline.positions, far=True)
        self._is_share = share is not None
        self._levels = _numbers(share, "share") if self._is_share else _numbers(value, "value")
        self._origin = _origin_of_curve(fit, timeline)
        self._start, self._end = level_ends(typical.values, self._grid, self._origin)
        if self._is_share:
            self._check_shares()
        if np.isnan(typical.values(self._grid.times[[self._grid.last + 1]])).all():
            self.lack = "not reached in the observed times"  # beyond which there is no curve
        self.rows = pd.Index(self._levels, name="share" if self._is_share else "value")
        wording = fit.kind.wording
        self._time = wording.predictor(timeline.name)
        self.subject = f"value of {self._time} at which {wording.outcome} reaches a level"

    def _check_shares(self) -> None:
        if not ((self._levels > 0) & (self._levels < 1)).all():
            raise SpecificationError(
                "share must be between 0 and 1, such as 0.9. The asymptote itself is never reached."
            )
        if self._start is None or self._end is None:
            raise DataError(
                "share= is of the way from the curve's start to its asymptote, and this curve "
                "lacks one of them, or ends where it starts. Give a value of the outcome instead."
            )

    @property
    def notes(self) -> list[str]:
        notes = [f"Each estimate is a value of {self._time}."]
        if self._is_share:
            start = "starting plateau"
            if self._start == self._origin:
                start = f"value at {self._time} = {self._origin:zg}"
            notes.append(f"A share is of the way from the curve's own {start} to its asymptote.")
        return notes

    def of_group(self, curve: GroupCurve, alpha: float) -> Found:
        targets = self._targets(curve)
        times = crossing_times(partial(_for_search, curve, False), targets.values, self._grid)
        found = []
        remarks = []
        for place, time in enumerate(times):
            if not np.isfinite(time):
                found.append(_unknown(curve, self._grid.inside[0]))
                remarks.append(self.lack)
                continue
            (rate,) = curve.values(np.array([time]), slope=True)
            if not np.abs(rate) > 0:
                found.append(
                    _unknown(curve, self._grid.inside[0]).mapped(np.array(time), np.array(np.nan))
                )
                remarks.append("the curve has no slope there")
                continue
            found.append(_implied(time, _at(curve, time) - targets[place], rate))
            is_in_doubt = self._is_near_asymptote(curve, targets[place], alpha)
            remarks.append("may never be reached" if is_in_doubt else "")
        return Found(stacked(found, 0), np.where(np.isfinite(times), times, np.nan), remarks)

    def _targets(self, curve: GroupCurve) -> Quantities:
        if not self._is_share:
            first = _at(curve, self._grid.inside[0])
            levels = [first.mapped(np.array(level), np.zeros(())) for level in self._levels]
            return stacked(levels, 0)
        assert self._start is not None and self._end is not None
        start = _at(curve, self._start)
        way = _at(curve, self._end) - start
        return stacked([start + way * float(share) for share in self._levels], 0)

    def _is_near_asymptote(self, curve: GroupCurve, target: Quantities, alpha: float) -> bool:
        """Tell whether a level is within the interval of the asymptote."""
        if self._is_share or self._end is None:
            return False
        if not np.isfinite(curve.values(np.array([self._end]))).all():
            return False
        gap = _at(curve, self._end) - target
        return bool(abs(gap.values) < critical(alpha, np.array(np.inf)) * np.linalg.norm(gap.root))

    def of_subjects(self, curves: SubjectCurves) -> tuple[Floats, Floats]:
        start = np.zeros(curves.shape)
        end = np.ones(curves.shape)
        if self._is_share:
            start, end = curves.values(np.array([self._start, self._end]).reshape(2, 1, 1))
        with np.errstate(invalid="ignore"):
            targets = [start + level * (end - start) for level in self._levels]
        times = np.array([crossing_times(curves.values, x, self._grid) for x in targets])
        times = np.where(np.isfinite(targets), times, np.inf)
        return times, times


class Derived(Reading):
    """The caller's own functions of the coefficients."""

    timeline = None
    lack = "not defined"
    is_tested = True

    def __init__(self, fit: Fitted, expressions: Any) -> None:
        if isinstance(expressions, Mapping):
            named = {str(name): expression for name, expression in expressions.items()}
        elif isinstance(expressions, Sequence) and not isinstance(expressions, str):
            named = {str(expression): expression for expression in expressions}
        else:
            named = {str(expressions): expressions}
        if not named:
            raise SpecificationError("Give one or more expressions in the curve's coefficients.")
        mean = nonlinear_mean(fit.margins())
        self._functions = [mean.function(expression) for expression in named.values()]
        self.rows = pd.Index(list(named), name="quantity")
        self._wording = fit.kind.wording
        self.subject = f"values derived from the curve of {self._wording.outcome}"

    @property
    def row_words(self) -> dict[str, str]:
        return {name: self._wording.column(name) for name in self.rows}

    def of_group(self, curve: GroupCurve, alpha: float) -> Found:
        found = [Quantities(*curve.of_coefficients(function))[0] for function in self._functions]
        exists = [bool(np.isfinite(x.values) and np.isfinite(x.root).all()) for x in found]
        kept = [x if it_does else x * np.nan for x, it_does in zip(found, exists, strict=True)]
        remarks = ["" if it_does else self.lack for it_does in exists]
        return Found(stacked(kept, 0), np.full(len(kept), np.nan), remarks)

    def of_subjects(self, curves: SubjectCurves) -> tuple[Floats, Floats]:
        values = np.array([curves.of_coefficients(function) for function in self._functions])
        return values, np.full((1, 1, 1), np.nan)
