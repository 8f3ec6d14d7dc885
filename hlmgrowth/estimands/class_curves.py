"""The mean curves of a mixture's classes, as far as each class's own subjects were observed."""

from typing import cast

import numpy as np
import pandas as pd

from hlmgrowth.core.kind import Fitted
from hlmgrowth.core.mixture import ClassesFit
from hlmgrowth.core.timeline import Timeline
from hlmgrowth.engine.arrays import Bools, Floats
from hlmgrowth.errors import DataWarning, SpecificationError, warn
from hlmgrowth.estimands.mean_growth import GrowthRequest, MeanGrowth


def growth_by_class(fit: ClassesFit, asked: GrowthRequest) -> dict[int, MeanGrowth]:
    """Check a request for mean curves, and prepare it for each class."""
    if asked.observed is not False:
        raise SpecificationError(
            "observed=True is not offered for a growth mixture, whose classes are not observed. "
            "Use plot_classes(), which draws the scores of each class's most likely subjects."
        )
    for number, own in fit.class_fits().items():
        is_undetermined = own.inference.untestable(np.eye(len(own.fixed.names))).any()
        if is_undetermined and fit.convergence.converged and number not in fit.flags:
            warn(
                f"The data do not determine some effects of class {number}, so its curve may be "
                "arbitrary where it has no interval.",
                DataWarning,
            )
    return {number: MeanGrowth(own, asked) for number, own in fit.class_fits().items()}


def is_beyond_class(fit: ClassesFit, number: int, timeline: Timeline, positions: Floats) -> Bools:
    """Mark the times before or after all those of the subjects who are most likely in a class."""
    is_member = fit.posterior.argmax(axis=0) == number - 1
    seen = timeline.positions[is_member[timeline.subjects.codes]]
    return (positions < seen.min(initial=np.inf)) | (positions > seen.max(initial=-np.inf))


def growth_table(fit: Fitted, asked: GrowthRequest) -> pd.DataFrame:
    """Tabulate one outcome's mean curves, with a block of rows for each class if there are any."""
    if fit.margins().classes is None:
        return MeanGrowth(fit, asked).table()
    return _table_by_class(cast(ClassesFit, fit), asked)


def _table_by_class(fit: ClassesFit, asked: GrowthRequest) -> pd.DataFrame:
    tables = {}
    for number, growth in growth_by_class(fit, asked).items():
        table = growth.table()
        timeline = growth.timeline
        positions = [timeline.position(x, "at=") for x in table.index.get_level_values(-1)]
        is_beyond = is_beyond_class(fit, number, timeline, np.array(positions))
        tables[number] = table.assign(extrapolated=table.extrapolated | is_beyond)
    classes = fit.margins().classes
    assert classes is not None
    return pd.concat(tables, names=[classes.numbers.name])
