"""The part of a new row's level-1 error that the subject's observed errors predict."""

import numpy as np

from hlmgrowth.engine.arrays import CACHE_CELLS, Floats, Ints
from hlmgrowth.engine.gaussian.absorption import inner
from hlmgrowth.engine.gaussian.problem import Problem
from hlmgrowth.engine.gaussian.whitening import ErrorRows, make_whitener, row_batches
from hlmgrowth.errors import DataError
from hlmgrowth.formula.lookup import UNSEEN


def unobserved(pool: Problem, subjects: Ints, errors: ErrorRows) -> Ints:
    """The new rows of subjects with data that are at none of their observed times, by subject."""
    assert pool.raw is not None and pool.raw.errors is not None
    seen = np.vstack([pool.raw.errors.coordinates, pool.raw.rows.grouping.codes])
    keys = np.hstack([seen, np.vstack([errors.coordinates, subjects])])
    order = np.lexsort(keys)  # stable, so an observed row comes first among its equals
    starts = np.append(True, np.diff(keys[:, order]).any(axis=0))
    first = order[starts][np.cumsum(starts) - 1]
    rows = order[first >= seen.shape[1]] - seen.shape[1]
    return rows[subjects[rows] != UNSEEN]


def carried_over(
    pool: Problem, alpha: Floats, subjects: Ints, errors: ErrorRows
) -> tuple[Floats, Floats]:
    """λ'[columns y] (p + 1, rows) for the regression λ of each new error on the observed ones.

    Also the share of the new error's variance that is left. `subjects` is ascending.
    """
    assert pool.raw is not None and pool.errors is not None
    (rows, seen), model = pool.raw, pool.errors
    values = np.vstack([rows.columns, rows.y])
    carried, left = np.zeros((len(values), len(subjects))), np.ones(len(subjects))
    counts = np.bincount(subjects, minlength=rows.grouping.n_groups)
    starts, sd = np.cumsum(counts) - counts, np.exp(errors.log_variance(model, alpha) / 2)
    for batch in row_batches(rows.grouping, model, seen, CACHE_CELLS // len(values)):
        assert batch.errors is not None
        if not (most := counts[batch.subjects].max()):
            continue
        whitener = make_whitener(model, batch, alpha)
        step = max(8 * CACHE_CELLS // batch.real.size, 1)
        white = whitener.whiten(batch.gather(values))
        seen_sd = np.exp(batch.errors.log_variance(model, alpha) / 2)
        for first in range(0, most, step):
            ranks = np.arange(first, min(first + step, most))[:, None]
            real = ranks < counts[batch.subjects]
            new = np.where(real, starts[batch.subjects] + ranks, 0)
            at = errors.coordinates[:, new][:, :, None], batch.errors.coordinates[:, None]
            links = np.where(real[:, None], model.correlate(alpha[: model.n_correlation], *at), 0)
            weights = whitener.whiten(links * seen_sd * batch.real)
            carried[:, new[real]] = inner(weights, white)[:, real] * sd[new[real]]
            left[new[real]] -= np.square(weights).sum(axis=1)[real]
    if not (left > -1e-9).all():
        raise DataError(
            "A forecast is at a lag, or a pair of occasions, for which the fit has no valid "
            "correlation. Predict at times like those observed, or use hg.AR1 or hg.CAR1."
        )
    return carried, np.maximum(left, 0)
