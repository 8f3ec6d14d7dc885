"""Columns in one normal form, whatever dtype they came in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from hlmgrowth.checks import listing
from hlmgrowth.data.matching import places_in
from hlmgrowth.engine.arrays import Bools, Ints
from hlmgrowth.errors import DataError

Kind = Literal["number", "boolean", "text", "category", "date"]

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal"}
_DATES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}
_NUMBER_TEXT = re.compile(r"[-+−$€£]?\s?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?%?")
_DATE_TEXT = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?|(19|20)\d\d-(0\d|1[0-2])"
    r"|\d{1,2}[- ]?[A-Za-z]{3}[- ]?\d{2,4}|[A-Za-z]{3,9} \d{1,2}, \d{4}"
)


@dataclass(frozen=True, eq=False)
class Variable:
    """One column, whose `values` are numbers, booleans, or codes into `categories`.

    The values are arbitrary in the rows that are `missing`.
    """

    name: str
    kind: Kind
    values: NDArray[Any]
    missing: Bools | None = None  # None if nothing is
    categories: pd.Index | None = None
    ordered: bool = False
    vetted: bool = False  # whether its text is known to be no numbers in disguise

    def with_vetting(self, vetted: bool) -> "Variable":
        return replace(self, vetted=vetted)

    def renamed(self, name: str) -> "Variable":
        return replace(self, name=name)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def present(self) -> Bools:
        return np.ones(len(self), bool) if self.missing is None else ~self.missing

    def take(self, which: Ints | Bools | slice) -> "Variable":
        """Return the variable in the selected rows."""
        missing = None if self.missing is None else _if_any(self.missing[which])
        return replace(self, values=self.values[which], missing=missing)

    def gather(self, positions: Ints) -> "Variable":
        """Return the variable at some positions, of which -1 gives a missing value."""
        values = np.append(self.values, np.zeros(1, self.values.dtype))[positions]
        missing = _if_any(np.append(~self.present, True)[positions])
        return replace(self, values=values, missing=missing)

    def append(self, later: "Variable") -> "Variable":
        """Return these rows followed by those of `later`, in categories that serve both."""
        categories = self.categories
        if categories is later.categories and (self.kind == later.kind or categories is not None):
            missing = _if_any(~np.append(self.present, later.present))
            return replace(self, values=np.append(self.values, later.values), missing=missing)
        first, second = (variable.series().astype(object) for variable in (self, later))
        joined = read_variable(self.name, pd.concat([first, second], ignore_index=True))
        if self.kind != "category" or categories is None:
            return joined
        nothing_new = categories.isin(second.dropna()).sum() == second.nunique()
        return joined.conform(self) if nothing_new else joined

    def fill(self, fallback: "Variable") -> "Variable":
        """Return the variable with the value of `fallback` in each row that lacks one."""
        if self.missing is None:
            return self
        rows = np.arange(len(self))
        return self.append(fallback).take(np.where(self.missing, rows + len(self), rows))

    def conform(self, fitted: "Variable | None") -> "Variable":
        """Recode the variable in the categories, and their order, that it had in the fit."""
        if fitted is None or fitted.categories is None:
            return self
        codes, occurring = self.take(self.present).encode()
        places = places_in(fitted.categories, occurring)
        if (places < 0).any():
            raise DataError(
                f"{self.name} has the category {occurring[places < 0].tolist()[0]!r}, which the "
                f"fitted rows do not have. Use only {listing(fitted.categories.tolist())}."
            )
        values = np.zeros(len(self), np.intp)
        values[self.present] = places[codes]
        return replace(fitted, values=values, missing=self.missing, vetted=True)

    def item(self, position: int) -> Any:
        """Return one value as a Python object, for a message."""
        value = self.values[position].item()
        return value if self.categories is None else self.categories[[value]].tolist()[0]

    def series(self, floats: bool = False) -> pd.Series:
        """Return a Series. `floats` widens integers, so that arithmetic cannot overflow."""
        if self.categories is None:
            dtype: Any = float if floats and self.kind == "number" else None
            series = pd.Series(self.values, dtype=dtype, name=self.name, copy=True)
            return series if self.missing is None else series.astype(object).mask(self.missing)
        codes = self.values if self.missing is None else np.where(self.missing, -1, self.values)
        coded = pd.Categorical.from_codes(codes, self.categories, self.ordered)
        if self.kind == "category":
            return pd.Series(coded, name=self.name)
        dtype = self.categories.dtype if self.missing is None else object
        return pd.Series(coded, name=self.name).astype(dtype)

    def encode(self) -> tuple[Ints, pd.Index]:
        """Return each row's code, and the values that occur in order. None may be missing."""
        values = self.values
        if self.categories is not None:
            used = np.bincount(values, minlength=len(self.categories)) > 0
            if used.all():
                return values, self.categories
            return (np.cumsum(used) - 1)[values], self.categories[used]
        if len(values) and not (values[1:] < values[:-1]).any():
            is_first = np.append(True, values[1:] != values[:-1])
            if is_first.all():
                return np.arange(len(values)), pd.Index(values, copy=True)
            codes = is_first.astype(np.intp)
            codes[0] = 0
            np.cumsum(codes, out=codes)  # unlike repeat, this lets other threads run
            return codes, pd.Index(values[np.flatnonzero(is_first)], copy=False)
        is_whole = values.dtype == np.intp and len(values) > 0
        if is_whole and values.min() >= 0 and values.max() <= len(values):
            is_used = np.bincount(values) > 0  # which is faster than hashing
            return (np.cumsum(is_used) - 1).take(values), pd.Index(np.flatnonzero(is_used))
        codes, uniques = pd.factorize(values, sort=True)
        return codes, pd.Index(uniques)

    @property
    def holds_codes(self) -> bool:
        """Whether it is the text "1", "2" and so on up to nine, or "0" and "1"."""
        if self.vetted or self.kind != "text" or self.categories is None:
            return False
        texts = sorted(map(str, self.categories[np.unique(self.values[self.present])]))
        return len(texts) > 1 and texts in (["0", "1"], list("123456789"[: len(texts)]))

    def refuse_disguised_numbers(self) -> None:
        """Refuse dates, and numbers held as text, which would get a dummy for each value."""
        if (
            self.vetted
            or self.kind not in ("text", "date")
            or self.categories is None
            or not len(self)
        ):
            return
        as_categories = f"or write C({self.name}) if each value is a category."
        counts = np.bincount(self.values[self.present], minlength=len(self.categories))
        texts = [str(value).strip() for value in self.categories[counts > 0]]
        counts = counts[counts > 0]

        def mostly(pattern: re.Pattern[str]) -> bool:
            hits = np.array([pattern.fullmatch(text) is not None for text in texts], bool)
            return bool(2 * hits.sum() > len(hits) or 2 * counts[hits].sum() > counts.sum())

        if texts and (self.kind == "date" or mostly(_DATE_TEXT)):
            raise DataError(
                f"Column {self.name!r} holds dates or durations, such as {texts[0]!r}. Make a "
                "column of elapsed time in a unit of your choice, such as "
                f"(date - start).dt.days / 365.25, {as_categories}"
            )
        if mostly(_NUMBER_TEXT):
            unreadable = pd.isna(pd.to_numeric(np.array(texts, object), errors="coerce"))
            raise DataError(
                f"Column {self.name!r} is text that is mostly numbers, such as "
                f"{texts[int(unreadable.argmax())]!r}. Convert it with pd.to_numeric, or read the "
                f"file with na_values= or decimal=, {as_categories}"
            )


def _if_any(missing: Bools) -> Bools | None:
    """Return a mask of missing values, or None if it marks no row."""
    return missing if missing.any() else None


def read_variable(name: str, column: pd.Series, copy: bool = True) -> Variable:
    """Put a column in normal form, in which blank text counts as missing.

    Without `copy`, the variable may share the caller's memory.
    """
    if isinstance(column.dtype, pd.ArrowDtype) and hasattr(
        column.dtype.pyarrow_dtype, "index_type"
    ):
        column = column.array.__arrow_array__().to_pandas()  # Arrow's dictionary is a Categorical
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy(np.intp, copy=True)
        codes, categories = _without_blanks(codes, dtype.categories)
        return _coded(name, "category", codes, categories, bool(dtype.ordered))
    if types.is_complex_dtype(dtype):
        raise DataError(f"Column {name!r} holds complex numbers. Give their real part.")
    if types.is_bool_dtype(dtype) or types.is_integer_dtype(dtype):
        return _read_whole_numbers(name, column, copy)
    if types.is_float_dtype(dtype):
        plain = isinstance(dtype, np.dtype)
        values = column.to_numpy(float, copy) if plain else column.to_numpy(float, copy, np.nan)
        return Variable(name, "number", values, _if_any(np.isnan(values)))
    return _read_objects(name, column)


def _read_whole_numbers(name: str, column: pd.Series, copy: bool) -> Variable:
    """Read booleans as they are, and integers in 64 bits."""
    dtype = column.dtype
    missing = None if isinstance(dtype, np.dtype) else _if_any(column.isna().to_numpy())
    if types.is_bool_dtype(dtype):
        filled = column if missing is None else column.fillna(False)
        return Variable(name, "boolean", filled.to_numpy(bool, copy=copy), missing)
    wide = np.uint64 if str(dtype).lower().startswith("uint64") else np.int64
    filled = column if missing is None else column.fillna(0)
    return Variable(name, "number", filled.to_numpy(wide, copy=copy), missing)


def _read_objects(name: str, column: pd.Series) -> Variable:
    """Read a column by what it holds: numbers, booleans, or text and dates as sorted categories."""
    try:
        codes, categories = _without_blanks(*pd.factorize(column))
    except (TypeError, NotImplementedError):
        raise DataError(
            f"Column {name!r} holds containers, such as {column.dropna().iloc[0]!r}. Give each "
            "row a single value; DataFrame.explode makes a row of each item."
        ) from None
    if isinstance(categories, pd.MultiIndex):
        categories = categories.to_flat_index()
    content = types.infer_dtype(categories) if len(categories) else "floating"
    if content == "decimal" and all(x.is_finite() and x == int(x) for x in categories):
        content = "integer"
        categories = pd.Index([int(x) for x in categories])
    if content in _NUMBERS or content == "boolean":
        values = np.array(categories.tolist(), None if content in ("integer", "boolean") else float)
        if content != "integer" or values.dtype.kind in "iu":  # else ids too long for 64 bits
            kind: Kind = "boolean" if content == "boolean" else "number"
            return Variable(name, kind, values).gather(codes)
    _refuse_lookalikes(name, categories)
    try:
        order = categories.argsort()
    except TypeError:
        order = categories.map(str).argsort()
    rank = np.full(len(order) + 1, -1)
    rank[order] = np.arange(len(order))
    return _coded(name, "date" if content in _DATES else "text", rank[codes], categories[order])


def _coded(
    name: str, kind: Kind, codes: Ints, categories: pd.Index, ordered: bool = False
) -> Variable:
    return Variable(name, kind, codes, _if_any(codes < 0), categories, ordered)


def _stripped(categories: pd.Index) -> pd.Index:
    """Return the categories as text, without the spaces around them."""
    if types.infer_dtype(categories) != "string":
        categories = pd.Index([str(category) for category in categories], object)
    return categories.str.strip()


def _without_blanks(codes: Ints, categories: pd.Index) -> tuple[Ints, pd.Index]:
    """Remove the categories that are blank text, and give their rows the code -1."""
    with_text = ("string", "mixed", "mixed-integer")
    if not len(categories) or types.infer_dtype(categories) not in with_text:
        return codes, categories
    kept = np.asarray(_stripped(categories) != "", bool)
    if kept.all():
        return codes, categories
    return np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[codes], categories[kept]


def _refuse_lookalikes(name: str, categories: pd.Index) -> None:
    """Refuse two spellings of one value, which would split a subject or a category in two."""
    texts = _stripped(categories)
    if not texts.is_unique:
        first, second = categories[texts == texts[texts.duplicated()][0]].tolist()[:2]
        raise DataError(
            f"Column {name!r} holds both {first!r} and {second!r}, which would count as "
            f"different values. Make them one with data[{name!r}].astype(str).str.strip()."
        )


def complete_in(variables: Mapping[str, Variable], n_rows: int) -> Bools:
    """Return a mask of the rows in which every variable has a value."""
    complete = np.ones(n_rows, bool)
    for variable in variables.values():
        if variable.missing is not None:
            complete &= variable.present
    return complete


def take_rows(variables: Mapping[str, Variable], rows: Any) -> dict[str, Variable]:
    return {name: variable.take(rows) for name, variable in variables.items()}
