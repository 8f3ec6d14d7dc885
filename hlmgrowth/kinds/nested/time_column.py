"""Find the column that is time, when the caller does not name it."""

from collections.abc import Iterable

from hlmgrowth.checks import listing
from hlmgrowth.core.margins import Margins
from hlmgrowth.data.roles import looks_like_time
from hlmgrowth.data.rules import descends_from, roots_of
from hlmgrowth.errors import DataError, DataWarning, SpecificationError, warn
from hlmgrowth.kinds.nested.design import Design

_MOST_OTHER_COLUMNS = 100  # of the data, that are tried as the source of ready-made pieces


def guess_time(design: Design, margins: Margins) -> str:
    """Name the one clear candidate for time. A guess between several comes with a warning."""
    rules = margins.rules or {}

    def changing_roots(names: Iterable[str]) -> list[str]:
        roots = dict.fromkeys(root for name in names for root in roots_of(name, rules))
        roots = {name: None for name in roots if name not in design.lags}
        return [name for name in roots if not margins.describes_subjects(name)]

    def times_among(names: Iterable[str]) -> list[str]:
        return [name for name in names if looks_like_time(design.column(name), margins.subjects())]

    in_mean = changing_roots(margins.fixed.inputs)
    sloped = changing_roots(design.level1.subset(design.layout.random).inputs)
    serial = [] if design.errors is None else design.errors.correlation_inputs
    clear = times_among(in_mean)
    if design.lags:
        clear = [name for name in clear if name in design.lag_times] or clear
        clear = clear or _in_step_with_lags(in_mean, design, margins) or design.lag_times
    if not clear and len(in_mean) != 1:
        clear = _sources_of(in_mean, design, margins)[:1] or times_among(sloped) or serial
    if not clear and len(in_mean) == 1:
        clear = _sources_of(in_mean, design, margins)[:1] or in_mean
    if len(clear) == 1:
        return clear[0]
    candidates = clear or in_mean or sloped
    for favoured in (serial, sloped, clear[:1]):
        guesses = [name for name in candidates if name in favoured]
        if len(guesses) == 1:
            if len(candidates) > 1:
                warn(
                    f"{guesses[0]!r} is taken for time, of {listing(candidates, 4)}. To choose, "
                    "give time=.",
                    DataWarning,
                )
            return guesses[0]
    examples = f", such as {listing(candidates, 4)}" if candidates else ""
    raise SpecificationError(f"Say which column is time, with time={examples}.")


def _in_step_with_lags(names: list[str], design: Design, margins: Margins) -> list[str]:
    """List the columns that look like time once the rows are in the order of the lags' time."""
    if design.lag_times[0] in names:
        return []
    try:
        along = design.column(design.lag_times[0])
    except DataError:  # a saved model may not hold it
        return []
    return [x for x in names if looks_like_time(design.column(x), margins.subjects(), along)]


def _sources_of(names: list[str], design: Design, margins: Margins) -> list[str]:
    """List the data's other columns that look like time, and that several of these follow from."""
    table = design.observations.table
    if table is None or len(names) < 2:
        return []
    sources = []
    for column in table.names[:_MOST_OTHER_COLUMNS]:
        if not isinstance(column, str) or column in margins.predictors:
            continue
        try:
            variable = design.column(column)
        except DataError:  # a column that the model does not use may hold anything
            continue
        if variable.kind == "number" and looks_like_time(variable, margins.subjects()):
            rules = margins.including(column).rules or {}
            if sum(descends_from(name, column, rules) for name in names) > 1:
                sources.append(column)
    return sources
