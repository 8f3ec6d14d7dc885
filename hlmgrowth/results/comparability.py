"""Refuse to compare fits of different observations."""

import numpy as np

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.reduction import Reduction
from hlmgrowth.errors import DataError
from hlmgrowth.formula.design import Design

Data = tuple[Design, Reduction]


def require_same_observations(first: Data, second: Data) -> None:
    """The order of the rows and the name of the outcome do not matter."""
    (a, a_reduced), (b, b_reduced) = first, second
    if a_reduced.nobs != b_reduced.nobs:
        lacking = {**a.dropped.by_column, **b.dropped.by_column}
        cause = f" Values are missing in {', '.join(map(repr, lacking))}." * bool(lacking)
        raise DataError(
            f"The models are fitted to different rows ({a_reduced.nobs} and {b_reduced.nobs})."
            f"{cause} Fit both to the rows that are complete for both, for instance with subset=."
        )
    places = b.ids.get_indexer(a.ids)
    same_ids = len(a.ids) == len(b.ids) and (places >= 0).all()
    if not same_ids or (a_reduced.sizes != b_reduced.sizes[places]).any():
        raise DataError(
            f"The models are fitted to different rows, or group them differently ({len(a.ids)} "
            f"values of {a.groups} and {len(b.ids)} of {b.groups}). Fit both to the same data."
        )
    if a.held is None or b.held is None:
        same = np.isclose(a_reduced.sum_of_squares, b_reduced.sum_of_squares, rtol=1e-10, atol=0)
    else:
        ours, theirs = _moments(a), _moments(b)[:, places]
        same = (np.abs(ours - theirs) <= 1e-10 * np.abs(ours).max(axis=1, keepdims=True)).all()
    if not same:
        raise DataError(
            f"The models have different outcomes: the values of {a.outcome_name} and "
            f"{b.outcome_name} differ. Fit both to the same outcome, on the same scale and rows."
        )


def _moments(design: Design) -> Floats:
    rows = design.observations.rows
    return np.array([rows.grouping.sums(rows.y), rows.grouping.sums(rows.y**2)])
