"""Read which units each row of a table has, and with what weight."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from hlmgrowth.data.tables import Table, as_table
from hlmgrowth.data.units import Units, read, read_units
from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.engine.crossed.cells import count_meetings, meetings
from hlmgrowth.engine.crossed.rows import members_of
from hlmgrowth.errors import DataError
from hlmgrowth.structures.membership import Cumulative, Membership

_MAX_CARRIED = 30_000_000  # pairs of one subject's rows


class Members(NamedTuple):
    """Each row's weight on each unit."""

    matrix: sparse.csr_array  # (rows, units)
    ids: pd.Index

    def take(self, rows: Ints) -> "Members":
        """Return the members of some rows, without the units that none of those has."""
        is_whole = np.array_equal(rows, np.arange(self.matrix.shape[0]))
        matrix = self.matrix if is_whole else self.matrix[rows]
        used = np.flatnonzero(np.bincount(matrix.indices, minlength=len(self.ids)))
        if len(used) == len(self.ids):
            return Members(matrix, self.ids)
        ids = self.ids[used]
        ids = ids.remove_unused_levels() if isinstance(ids, pd.MultiIndex) else ids
        return Members(matrix[:, used], ids)


class Exposures(NamedTuple):
    """The subject, time and unit of each row from which a cumulative factor's effects start."""

    subjects: Units
    times: Floats  # NaN where it is missing
    units: Units


def single_members(units: Units) -> Members:
    """Return the members of a factor in which a row has one unit."""
    return Members(members_of(units.codes, len(units.ids)), units.ids)


def read_membership(membership: Membership, table: Table) -> Members:
    """Read a row's units from several columns that share one set of ids."""
    units = _shared_units(membership, table)
    codes = units.codes.reshape(len(membership.columns), len(table))
    is_present = codes >= 0
    if membership.weights is None:
        weights = is_present / np.maximum(is_present.sum(axis=0), 1)
    else:
        weights = np.array([read_numbers(table, name, "weights") for name in membership.weights])
        column, row = np.argwhere(is_present & ~np.isfinite(weights))[:1].T
        if len(row):
            raise DataError(
                f"The row labelled {table.index[row].tolist()[0]!r} has an id in "
                f"{membership.columns[column[0]]!r} and no weight in "
                f"{membership.weights[column[0]]!r}. Give every unit a weight, or zero."
            )
    rows = np.nonzero(is_present)[1]
    shape = (len(table), len(units.ids))
    return Members(_summed(weights[is_present], rows, codes[is_present], shape), units.ids)


def _shared_units(membership: Membership, table: Table) -> Units:
    """Number the ids of all the columns together, one column after another."""
    each = [read_units(table, [name]) for name in membership.columns]
    filled = [units.ids for units in each if len(units.ids)]
    if len({pd.api.types.is_numeric_dtype(np.asarray(ids)) for ids in filled}) > 1:
        raise DataError(
            f"Some of the columns of {membership.name!r} hold numbers and others text, so one unit "
            "would count as two. Give them all the same type."
        )
    listed = pd.Series([value for ids in filled for value in ids.tolist()])
    shared = read_units(as_table({membership.name: listed}), [membership.name])
    places = np.split(shared.codes, np.cumsum([len(units.ids) for units in each])[:-1])
    codes = [units.by_row(its_places, -1) for units, its_places in zip(each, places, strict=True)]
    return Units(np.concatenate(codes), shared.ids)


def read_numbers(table: Table, name: str, role: str) -> Floats:
    """Read a column of numbers, with NaN where it is missing. `role` says what it is for."""
    variable = read(table, name)
    if variable.categories is not None and variable.present.any():
        raise DataError(f"Column {name!r} must be numbers, to serve as {role}.")
    return np.where(variable.present, variable.values.astype(float), np.nan)


def read_exposures(cumulative: Cumulative, table: Table, subjects: Units) -> Exposures:
    """Read the rows of a cumulative factor, given each one's subject."""
    times = read_numbers(table, cumulative.time, "the time of a Cumulative")
    return Exposures(subjects, times, read_units(table, [cumulative.column]))


def carry_forward(exposures: Exposures, persistence: float) -> Members:
    """Give each row the units of its subject's rows up to its time, faded by their age."""
    subjects, times, units = exposures
    is_placed = (subjects.codes >= 0) & np.isfinite(times)
    codes = [
        np.where(is_placed & wanted, subjects.codes, -1) for wanted in (True, units.codes >= 0)
    ]
    receivers, sources = (members_of(x, len(subjects.ids)).T.tocsr() for x in codes)
    n_pairs = count_meetings(receivers, sources)
    if n_pairs > _MAX_CARRIED:
        raise DataError(
            f"A Cumulative factor would compare {n_pairs:,.0f} pairs of a subject's rows, and the "
            f"limit is {_MAX_CARRIED:,}. Use fewer rows for each subject."
        )
    pairs = meetings(receivers, sources)
    later = receivers.indices[pairs.left]
    earlier = sources.indices[pairs.right]
    ages = times[later] - times[earlier]
    is_past = ages >= 0
    weights = float(persistence) ** ages[is_past]
    shape = (len(times), len(units.ids))
    return Members(
        _summed(weights, later[is_past], units.codes[earlier[is_past]], shape), units.ids
    )


def _summed(weights: Floats, rows: Ints, units: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    """Add up the weights that a row has on the same unit, and leave out those that are zero."""
    matrix = sparse.csr_array((weights.astype(float), (rows, units)), shape)
    matrix.eliminate_zeros()
    return matrix
