"""Whose each row is: its subject, and with three levels that subject's school."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import and_
from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.data.tables import Table
from hlmgrowth.data.variables import Variable, read_variable
from hlmgrowth.engine.arrays import Bools, Ints, chunks
from hlmgrowth.engine.threads import combine_shares
from hlmgrowth.errors import DataError

# Values within a group that differ by less than this share are equal but for rounding.
_ROUNDING = 1e-12


def read(table: Table, name: str, copy: bool = True) -> Variable:
    """Read one column of a table as a variable."""
    return read_variable(name, table.column(name), copy)


@dataclass(frozen=True, eq=False)
class Units:
    """The groups of one level. Subjects within schools have the ids (school, subject)."""

    codes: Ints  # each row's place among the ids, or -1
    ids: pd.Index  # sorted, and named after the columns

    @property
    def name(self) -> str:
        return self.ids.names[-1]

    @cached_property
    def last_rows(self) -> Ints:
        """A row of each unit, the last, or -1 for a unit that has none."""
        rows = np.full(len(self.ids) + 1, -1)
        for part in chunks(len(self.codes), 4):
            rows[self.codes[part]] = np.arange(part.start, part.stop)
        return rows[:-1]

    def example(self, code: Any) -> str:
        """Name one unit for a message, as in "child 7"."""
        return f"{self.name} {self.ids[[code]].tolist()[0]!r}"

    def by_row(self, values: Any, otherwise: Any) -> Any:
        """Spread a value for each unit over the rows. A row without a unit gets `otherwise`."""
        return np.append(values, otherwise)[self.codes]

    def keep(self, rows: Bools) -> tuple["Units", Bools]:
        """Return the units of some rows, which must all have one, and a mask of those kept."""
        used = np.bincount(self.codes[rows], minlength=len(self.ids)) > 0
        ids = self.ids[used]
        ids = ids.remove_unused_levels() if isinstance(ids, pd.MultiIndex) else ids
        return Units((np.cumsum(used) - 1)[self.codes[rows]], ids), used

    def parents(self) -> "Units":
        """Return the schools, with a code for each subject rather than for each row."""
        return Units(np.asarray(self.ids.codes[0], np.intp), self.ids.levels[0])


def read_units(table: Table, names: Sequence[str]) -> Units:
    """Read the units that one column identifies, or several columns with the inner one first."""
    outermost, *inner = (_read_ids(table, name) for name in names[::-1])
    if not inner:
        return outermost
    units = outermost
    levels = [outermost.ids]
    codes = [np.arange(len(outermost.ids))]
    for level in inner:
        size = max(len(level.ids), 1)
        lacking = (level.codes < 0) | (units.codes < 0)
        keys = units.codes * size + level.codes
        units = _encode(Variable("", "number", keys, lacking if lacking.any() else None))
        parents, own = np.divmod(units.ids.to_numpy(np.intp), size)
        levels.append(level.ids)
        codes = [*(outer[parents] for outer in codes), own]
    return Units(units.codes, pd.MultiIndex(levels, codes, names=names[::-1]))


def _encode(variable: Variable) -> Units:
    """Number a variable's distinct values in order, with -1 where it is missing."""
    if variable.missing is None:
        return Units(*variable.encode())
    codes = np.full(len(variable), -1)
    present_codes, ids = variable.take(variable.present).encode()
    codes[variable.present] = present_codes
    return Units(codes, ids)


def _read_ids(table: Table, name: str) -> Units:
    """Read one column of ids, and refuse floats so large that two ids may have merged."""
    column = table.column(name)
    units = _encode(read_variable(name, column, copy=False))
    ids = units.ids
    if ids.dtype.kind == "f" and len(ids) and (ids == np.floor(ids)).all():
        stored = getattr(column.dtype, "numpy_dtype", column.dtype)
        mantissa_bits = np.finfo(stored if stored.kind == "f" else float).nmant + 1
        if np.abs(ids).max() > 2.0**mantissa_bits:
            raise DataError(
                f"The ids in {name!r} are floats as large as {np.abs(ids).max():.3g}, so different "
                "ids may have been rounded to one. Read the column as text or as 'Int64'."
            )
        ids = ids.astype(np.int64)  # pandas makes integers floats when one is missing
    return Units(units.codes, ids.rename(name))


def one_per_unit(variable: Variable, units: Units, cure: str | None = None) -> Variable:
    """Return each unit's value, from whichever of its rows have one. They must agree."""
    size = len(units.ids)
    if variable.missing is not None or units.codes.min(initial=0) < 0:
        usable = variable.present & (units.codes >= 0)
        variable = variable.take(usable)
        units = Units(units.codes[usable], units.ids)
    codes = units.codes
    if len(codes) == size and (codes[1:] > codes[:-1]).all():  # each unit has one row, in order
        return replace(variable, values=variable.values.copy(), missing=None)
    missing = units.last_rows < 0
    values = (
        variable.values[units.last_rows] if len(codes) else np.zeros(size, variable.values.dtype)
    )
    values[missing] = 0
    result = replace(variable, values=values, missing=missing if missing.any() else None)

    def agrees(part: slice) -> bool:
        # "clip" skips a check of the codes, which takes as long as the rest.
        return bool((values.take(codes[part], mode="clip") == variable.values[part]).all())

    if combine_shares(lambda share: all(map(agrees, share)), chunks(len(codes), 2), and_):
        return result
    if values.dtype.kind == "f":
        differs = ~np.isclose(values[codes], variable.values, rtol=_ROUNDING, atol=0)
    else:
        differs = values[codes] != variable.values
    if differs.any():
        row = int(differs.argmax())
        name = variable.name
        if not cure:
            cure = (
                f"if it changes over time, move it to the level-1 formula or use group_mean({name})"
            )
        raise DataError(
            f"{name!r} differs within {len(np.unique(codes[differs]))} of the {size} values of "
            f"{units.name}: {units.example(codes[row])} has both {variable.item(row)!r} and "
            f"{result.item(codes[row])!r}. Correct the data, or {cure}."
        )
    return result


def constant_within(values: Any, codes: Ints, n_groups: int) -> bool:
    """Tell whether the values are equal within every group, but for rounding."""
    last = np.empty(n_groups)
    for part in (slice(1000), slice(None)):  # the first rows nearly always settle it
        last[codes[part]] = values[part]
        if np.abs(last[codes[part]] - values[part]).max() > _ROUNDING * np.abs(values[part]).max():
            return False
    return True
