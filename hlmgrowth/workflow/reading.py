"""Read a data file by its extension, and say which option a failed read needs."""

import os
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hlmgrowth.errors import DataError, SpecificationError, optional

_TEXT = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t"}
_EXCEL = (".xlsx", ".xlsm")
_LABELLED = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_APPLIES: dict[str, Collection[str]] = {
    "sep": _TEXT,
    "decimal": [*_TEXT, *_EXCEL],
    "encoding": [*_TEXT, *_LABELLED],
    "skiprows": [*_TEXT, *_EXCEL],
    "sheet": _EXCEL,
}
# pandas would also take "None" and "null" for missing, which may name a treatment.
_MISSING = ["", "NA", "N/A", "NaN", "nan", "#N/A", "#NULL!", "<NA>"]
_SEPARATORS = {";": "';'", "\t": "'\\t'", ",": "','", "|": "'|'"}


def read(
    path: Any,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skiprows: int | None = None,
    sheet: str | int | None = None,
    na_values: Any = None,
    labels: bool = True,
) -> Any:
    """A CSV, TSV, Excel, SPSS, Stata, SAS or Parquet file, without its empty rows.

    A folder of Parquet files gives a Dask DataFrame.

    `na_values` are further codes for missing values; SPSS's user-missing codes already are. With
    `labels`, a column whose values all have labels becomes categories, unless SPSS calls it a
    scale.
    """
    options = {
        "sep": sep,
        "decimal": decimal,
        "encoding": encoding,
        "skiprows": skiprows,
        "sheet": sheet,
    }
    return Reader(path, options, na_values, labels).read()


class Reader:
    """`ids` are columns whose spelling matters, and `quantities` those that labels leave as
    numbers."""

    def __init__(
        self,
        path: Any,
        options: dict[str, Any],
        na_values: Any,
        labels: bool,
        ids: Sequence[str] = (),
        quantities: Sequence[str] = (),
    ) -> None:
        self._path, self._options, self._labels = Path(path).expanduser(), options, labels
        self._ids, self._quantities, self._suffix = ids, quantities, self._path.suffix.lower()
        codes = (
            []
            if na_values is None
            else na_values
            if pd.api.types.is_list_like(na_values)
            else [na_values]
        )
        self._codes, self._sheets = list(map(str, codes)), list[str]()
        self.labelled: list[str] = []
        if self._path.is_dir():
            self._suffix = ".parquet"
        if self._suffix not in (known := [*_TEXT, *_EXCEL, *_LABELLED, ".parquet"]):
            raise SpecificationError(
                f"Cannot read {self._path.name!r} by its extension. Save it as one of "
                f"{', '.join(known)}."
            )
        for name, value in options.items():
            if value is not None and self._suffix not in _APPLIES[name]:
                raise SpecificationError(
                    f"{name}= does not apply to a {self._suffix} file. Leave it out."
                )
        if not self._path.exists():
            raise DataError(f"There is no file {os.fspath(path)!r}. Check its name and folder.")

    def read(self) -> Any:
        if self._path.is_dir():
            return self._folder()
        kind = (
            self._text
            if self._suffix in _TEXT
            else self._excel
            if self._suffix in _EXCEL
            else self._typed
        )
        try:
            data = kind()
        except (ImportError, DataError, MemoryError):
            raise
        except Exception as error:  # each library has errors of its own
            raise DataError(f"Cannot read {self._path.name}. {self._explain(error)}") from None
        data = data.rename(
            columns=lambda name: name.strip() if isinstance(name, str) else str(name)
        )
        data = data.dropna(how="all").reset_index(drop=True)
        unnamed = sum(name.startswith("Unnamed: ") for name in data.columns)
        if len(data.columns) - unnamed < 2 and (hint := self.hint(data, [])):
            raise DataError(f"{self._path.name} was not read as a table. {hint}")
        return data

    def _folder(self) -> Any:
        dd = optional("dask.dataframe", "dask", "Reading a folder of Parquet files")
        try:
            data = dd.read_parquet(os.fspath(self._path))
            types = data.dtypes
        except Exception as error:
            raise DataError(
                f"Cannot read the folder {self._path.name}: {' '.join(str(error).split())[:200]}. "
                "It must hold .parquet files that all have the same columns."
            ) from None
        if not len(types):
            raise DataError(
                f"The folder {self._path.name} has no .parquet files. Give a file, or a folder of "
                f"those."
            )
        # A column that names subfolders, as in year=2020, arrives as categories.
        whole = [
            k
            for k, x in types.items()
            if isinstance(x, pd.CategoricalDtype) and x.categories.dtype.kind == "i"
        ]
        data = data.astype(dict.fromkeys(whole, "int64")) if whole else data
        return data.map_partitions(self._without_codes, meta=data._meta) if self._codes else data

    def _cells(self) -> dict[str, Any]:
        """The options that pandas' two readers share."""
        options = {
            "skiprows": self._options["skiprows"],
            "decimal": self._options["decimal"] or ".",
        }
        return options | {"keep_default_na": False, "na_values": _MISSING + self._codes}

    def _text(self) -> pd.DataFrame:
        sep = (self._options["sep"] or _TEXT[self._suffix]).replace("\\t", "\t")
        if len(sep) != 1:
            raise DataError("sep= must be one character, such as ';'.")
        options = {
            "sep": sep,
            "encoding": self._options["encoding"] or "utf-8-sig",
            "skipinitialspace": True,
            **self._cells(),
        }
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # it would cut long rows short
            data = pd.read_csv(
                self._path,
                index_col=False,
                low_memory=False,
                dtype=dict.fromkeys(self._ids, str),
                **options,
            )
        if any(f"{name}.1" in data for name in data):  # which is how pandas renames a repeat
            data.columns = _unrenamed(
                pd.read_csv(self._path, header=None, nrows=1, dtype=str, **options), data
            )
        for name in (name for name in self._ids if list(data.columns).count(name) == 1):
            if data[name].dropna().str.fullmatch(r"0|-?[1-9]\d{0,17}").all():  # 7 and 007 differ
                data[name] = data[name].astype("Int64")
        return data

    def _excel(self) -> pd.DataFrame:
        optional("openpyxl", "excel", "Reading Excel files")
        with pd.ExcelFile(self._path, engine="openpyxl") as book:
            self._sheets, sheet = book.sheet_names, self._options["sheet"]
            if sheet is None:
                sheet = self._sheets[0]
            elif str(sheet) in self._sheets:
                sheet = str(sheet)
            elif str(sheet).isdigit() and 1 <= int(sheet) <= len(self._sheets):
                sheet = self._sheets[int(sheet) - 1]
            else:
                raise DataError(f"sheet= must be one of {self._sheets}, or its number from 1.")
            self._sheets = [name for name in self._sheets if name != sheet]
            data = pd.read_excel(
                book, sheet, dtype=dict.fromkeys(self._ids, object), **self._cells()
            )
            if any(f"{name}.1" in data for name in data):
                data.columns = _unrenamed(
                    pd.read_excel(book, sheet, header=None, nrows=1, **self._cells()), data
                )
        return data

    def _typed(self) -> pd.DataFrame:
        if self._suffix == ".parquet":
            optional("pyarrow", "parquet", "Reading Parquet files")
            data = pd.read_parquet(self._path, engine="pyarrow")
            return self._without_codes(data.reset_index(drop=not any(data.index.names)))
        pyreadstat = optional("pyreadstat", "spss", "Reading SPSS, Stata and SAS files")
        data, meta = getattr(pyreadstat, _LABELLED[self._suffix])(
            os.fspath(self._path), encoding=self._options["encoding"]
        )
        data = self._without_codes(data)
        for name, labels in meta.variable_value_labels.items() if self._labels else ():
            values = sorted(data[name].dropna().unique())
            names = [labels.get(value) for value in values]
            quantity = (
                name in (*self._ids, *self._quantities)
                or meta.variable_measure.get(name) == "scale"
            )
            if values and not quantity and all(names) and len(set(names)) == len(names):
                data[name] = pd.Categorical(data[name], values).rename_categories(names)
                self.labelled.append(name)
        return data

    def _without_codes(self, data: pd.DataFrame) -> pd.DataFrame:
        numbers = pd.to_numeric(pd.Series(self._codes, dtype=object), errors="coerce").dropna()
        return data.mask(data.isin([*self._codes, *numbers])) if self._codes else data

    def _explain(self, error: Exception) -> str:
        reason = " ".join(str(error).split())[:200]
        if isinstance(error, UnicodeError | LookupError) and self._suffix in _APPLIES["encoding"]:
            given = self._options["encoding"] or "UTF-8"
            return (
                f"Its text is not {given}. Give its encoding=: Excel on Windows saves cp1252, or "
                "as Unicode text utf-16."
            )
        if isinstance(error, pd.errors.ParserError | pd.errors.ParserWarning):
            return (
                f"Its rows have more fields than its first line ({reason}). If a title is above "
                "the header, give skiprows= the number of lines to skip. If fields are parted by "
                "semicolons or tabs, give sep=, and decimal= for decimal commas."
            )
        if isinstance(error, pd.errors.EmptyDataError):
            return "It has no rows" + ", after skiprows=" * bool(self._options["skiprows"]) + "."
        return f"{reason}. Check that it is a whole {self._suffix} file, and not open elsewhere."

    def hint(self, data: pd.DataFrame, wanted: Collection[str]) -> str:
        """Why the table may lack these columns, from how it was read."""
        if self._suffix not in _APPLIES["skiprows"]:
            return ""
        header, hints = "".join(data.columns), []
        if "\x00" in header or (self._suffix in _TEXT and len(header) == 1):
            hints.append("It may be Unicode text: give encoding='utf-16'.")
        elif (
            self._suffix in _TEXT
            and len(data.columns) == 1
            and (found := max(_SEPARATORS, key=header.count)) in header
        ):
            hints.append(
                f"Its header is one field: give sep={_SEPARATORS[found]}"
                + ", and decimal=',' for decimal commas" * (found == ";")
                + "."
            )
        elif header.count("Unnamed: ") > 1 or data.head(20).isin(list(wanted)).any(axis=None):
            hints.append(
                "Its first row is not the header: give skiprows= the number of rows above that."
            )
        if self._sheets:
            hints.append(f"If the data are on another sheet, give sheet= one of {self._sheets}.")
        return " ".join(hints)


def _unrenamed(first_row: pd.DataFrame, data: pd.DataFrame) -> list[Any]:
    """So that a model which uses a repeated name is refused, not given the first of them."""
    given = first_row.iloc[0].reindex(range(len(data.columns)))
    return [name if pd.isna(own) else own for own, name in zip(given, data.columns, strict=True)]
