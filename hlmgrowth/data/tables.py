"""The caller's data, from any supported library, as named pandas columns read on demand."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hlmgrowth.checks import suggest
from hlmgrowth.data.labels import labels_of
from hlmgrowth.engine.arrays import Ints
from hlmgrowth.errors import DataError, SpecificationError


@dataclass(frozen=True, eq=False)
class Table:
    """Some or all rows of the caller's data, whose columns are read when they are asked for."""

    argument: str  # the name that the caller knows it by
    names: list[Any]
    whole_index: pd.Index
    reader: Callable[[str], Any]
    positions: Ints | None = None  # the rows in use, if not all
    labels: Mapping[str, str] = field(default_factory=dict)  # what the columns are called
    cure: str | None = None  # for a missing column that resembles none; by default they are listed

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __len__(self) -> int:
        return len(self.whole_index if self.positions is None else self.positions)

    @property
    def index(self) -> pd.Index:
        return self.whole_index if self.positions is None else self.whole_index[self.positions]

    def require(self, name: str) -> None:
        """Refuse the table if it has no column of this name."""
        if name not in self:
            hint = suggest(name, self.names, otherwise=self.cure)
            raise DataError(f"{self.argument} has no column {name!r}. {hint}")

    def column(self, name: str) -> pd.Series:
        """Read the rows in use of one column, whose name must occur exactly once."""
        self.require(name)
        if self.names.count(name) > 1:
            raise DataError(
                f"{self.argument} has {self.names.count(name)} columns named {name!r}. "
                "Drop or rename all but one."
            )
        column = self.reader(name)
        return column if self.positions is None else column.iloc[self.positions]

    def take(self, kept: Any) -> "Table":
        """Return the table of the rows that a mask, or positions among those in use, select."""
        positions = np.arange(len(self.whole_index)) if self.positions is None else self.positions
        return replace(self, positions=positions[kept])

    def whole(self) -> "Table":
        """Return the table with all its rows in use."""
        return replace(self, positions=None)

    def in_all_rows(self, values: NDArray[Any], otherwise: Any) -> NDArray[Any]:
        """Spread the values of the rows in use over all the rows, with `otherwise` in the rest."""
        spread = np.full(len(self.whole_index), otherwise)
        spread[slice(None) if self.positions is None else self.positions] = values
        return spread

    def with_columns(self, columns: Mapping[str, pd.Series]) -> "Table":
        """Add or replace columns, each of which has a value for every row of the whole table."""
        return replace(
            self,
            names=[*self.names, *(name for name in columns if name not in self)],
            reader=lambda name: columns[name] if name in columns else self.reader(name),
        )

    def subset(self, subset: Any) -> "Table":
        """Return the table of the rows that `DataFrame.loc[subset]` selects."""
        cure = "Give a boolean mask with a value for each row, such as data.age > 8, or row labels."
        if not isinstance(subset, slice) and not pd.api.types.is_list_like(subset):
            raise SpecificationError(f"subset={subset!r} does not list rows. {cure}")
        if not isinstance(subset, slice | pd.Series | pd.Index | list):
            subset = np.asarray(subset)
        try:
            chosen = pd.Series(np.arange(len(self)), self.index).loc[subset]
        except (LookupError, TypeError, ValueError, pd.errors.IndexingError) as error:
            raise SpecificationError(f"subset does not match the data ({error}). {cure}") from None
        if chosen.duplicated().any():
            raise SpecificationError(f"subset selects some rows more than once. {cure}")
        return self.take(chosen.to_numpy())


def is_dask(data: Any) -> bool:
    """Tell whether `data` is a Dask DataFrame, without importing Dask."""
    return type(data).__module__.startswith("dask") and type(data).__name__ == "DataFrame"


def as_table(data: Any, argument: str = "data") -> Table:
    """Wrap data in memory as a table. `argument` names them in error messages."""
    if isinstance(data, Table):
        return data
    if is_dask(data):
        raise SpecificationError(
            f"{argument}= must be in memory here, and this is a Dask DataFrame. Use its compute(), "
            "or that of a sample of the groups."
        )
    library = type(data).__module__.partition(".")[0]
    if isinstance(data, Mapping):
        if data and all(map(pd.api.types.is_scalar, data.values())):
            data = {name: [value] for name, value in data.items()}
        try:
            data = pd.DataFrame(dict(data))
        except ValueError as error:
            raise DataError(
                f"{argument} is not a table ({error}). Give each column a list of one length."
            ) from None
    if isinstance(data, pd.DataFrame):
        return _from_pandas(data.copy(deep=False), argument)
    if library == "polars" and type(data).__name__ == "DataFrame":
        index = pd.RangeIndex(len(data))
        return Table(argument, data.columns, index, lambda name: _from_polars(data[name]))
    if library == "pyarrow" and hasattr(data, "schema") and hasattr(data, "column"):
        return Table(
            argument,
            data.schema.names,
            pd.RangeIndex(len(data)),
            lambda name: data.column(name).to_pandas(integer_object_nulls=True),
        )
    raise DataError(
        f"{argument} is a {type(data).__name__}. Give a pandas or polars DataFrame, an Arrow "
        "table or a dict of columns, with one row for each observation."
    )


def as_new_rows(data: Any, argument: str) -> Table:
    """Wrap rows for a fitted model to read. It fixes their columns, so a missing one is added."""
    return replace(as_table(data, argument), cure="Add it.")


def _from_pandas(frame: pd.DataFrame, argument: str) -> Table:
    """Wrap a pandas frame, whose named index levels serve as columns too."""
    columns = frame.columns.tolist()
    levels = [name for name in frame.index.names if name is not None and name not in columns]

    def read(name: str) -> pd.Series:
        return pd.Series(frame.index.get_level_values(name)) if name in levels else frame[name]

    return Table(argument, columns + levels, frame.index, read, labels=labels_of(frame))


def _from_polars(column: Any) -> pd.Series:
    """Convert a polars column without `to_pandas`, which would need pyarrow installed."""
    if column.dtype.is_integer() and (column.null_count() or "128" in str(column.dtype)):
        return pd.Series(column.to_list(), dtype=object)  # floats would merge large ids
    if type(column.dtype).__name__ == "Enum":
        return pd.Series(pd.Categorical(column.to_numpy(), column.dtype.categories.to_list(), True))
    return pd.Series(list(column) if column.dtype.is_nested() else column.to_numpy())
