"""A DataFrame with a title and notes, which prints and saves as a manuscript's table."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from html import escape
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.estimands.notes import decimal_places, places_of_error
from hlmgrowth.files.exporting import SHEETS, sheet
from hlmgrowth.files.paths import extension
from hlmgrowth.files.writing import write
from hlmgrowth.formula.phrases import level_in_words
from hlmgrowth.formula.wording import Wording
from hlmgrowth.report.document import Block, Document, Notes, Row, Table, decimals, pvalue
from hlmgrowth.report.summary import Summary

_SPARE_PLACES = 2  # beyond those that show two digits of a row's own standard error
_HEADINGS = {"estimate": "Estimate", "se": "SE", "pvalue": "p", "fvalue": "F"}
_HEADINGS |= {"df_num": "df", "df_denom": "Error df", "lower": "Lower", "upper": "Upper"}
_HEADINGS |= {"conclusion": "Conclusion", "tipped": "Tipped", "statistic": "Statistic"}
_HEADINGS |= {"remark": "Remark"}


class NotedTable(pd.DataFrame):
    """A DataFrame that prints its notes below it, and saves to Word, LaTeX or HTML.

    `attrs["title"]` and `attrs["notes"]` hold those texts, and `attrs["words"]` what a saved table
    calls the rows. A table made from it is a plain DataFrame.
    """

    @property
    def _constructor(self) -> Any:
        return pd.DataFrame

    def summary(self) -> Summary:
        """Lay the table out with its title and notes.

        Returns
        -------
        Summary
            It has `as_text()`, `as_markdown()`, `as_html()` and `as_latex()`.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("orthodont")
        >>> res = hg.hlm("distance ~ age", data, groups="Subject", level2="~ Sex").fit()
        >>> "tabular" in res.marginal_means("Sex").summary().as_latex()
        True
        """
        numbers = self._shown()
        header = [_HEADINGS.get(column, str(column)) for column in numbers.columns]
        blocks: list[Block] = [
            Table("", header, _rows(numbers, self.attrs.get("words", {}))),
            Notes(self.attrs.get("notes", ())),
        ]
        return Summary(Document(self.attrs.get("title", ""), blocks), [numbers])

    def save(self, path: Any) -> None:
        """Write the table, with its title and notes.

        Parameters
        ----------
        path : str or Path
            A .docx, .html, .tex, .md or .txt file; or .csv or .xlsx for the unrounded numbers.

        Returns
        -------
        None
            The file is written.

        Examples
        --------
        >>> import hlmgrowth as hg, pathlib, tempfile
        >>> data = hg.datasets.load("orthodont")
        >>> res = hg.hlm("distance ~ age", data, groups="Subject", level2="~ Sex").fit()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     res.pairwise("Sex").save(pathlib.Path(folder, "contrast.tex"))
        """
        save_table(self.summary().save, self._reported().reset_index(allow_duplicates=True), path)

    def _reported(self) -> pd.DataFrame:
        """Leave out the columns in `attrs["unshown"]`."""
        return pd.DataFrame(self).drop(columns=self.attrs.get("unshown", []), errors="ignore")

    def _shown(self) -> pd.DataFrame:
        """Return the reported columns, without one of remarks that has none."""
        table = self._reported()
        if "remark" in table and table["remark"].eq("").all():
            return table.drop(columns="remark")
        return table

    def __repr__(self) -> str:
        return "\n".join([self._shown().to_string(max_rows=200), *self.attrs.get("notes", ())])

    def _repr_html_(self) -> str:
        notes = (f"<p>{escape(note)}</p>" for note in self.attrs.get("notes", ()))
        return "".join([self._shown().to_html(max_rows=200), *notes])


def noted(
    table: pd.DataFrame, title: str, notes: Sequence[str], wording: Wording | None = None
) -> NotedTable:
    """Give a table its title and notes, and the wording of its rows when it is laid out.

    A named level of the index is a column of the data. An unnamed index lists terms or effects.
    A table whose rows come from several models brings their words in `attrs["row_words"]`.
    """
    result = NotedTable(table)
    result.attrs = {"title": title, "notes": list(notes)}
    result.attrs |= {key: table.attrs[key] for key in ("unshown", "is_ratio") if key in table.attrs}
    if wording is not None:
        columns = [name for name in table.index.names if name is not None]
        words = {name: wording.column(name) for name in columns}
        if not columns:
            words = {name: wording.name(name) for name in table.index if isinstance(name, str)}
        result.attrs["words"] = words | table.attrs.get("row_words", {})
    return result


def save_table(save_layout: Callable[[Any], None], numbers: pd.DataFrame, path: Any) -> None:
    """Write a laid-out table, or its numbers if the path is a spreadsheet's."""
    suffix = extension(path, (".docx", ".html", ".tex", ".md", ".txt", *SHEETS))
    if suffix in SHEETS:
        write({path: sheet(numbers.replace([np.inf], np.nan), suffix)})
    else:
        save_layout(path)


def _rows(numbers: pd.DataFrame, words: Mapping[str, str]) -> list[Row]:
    """Lay out the rows, under a heading for each combination of the outer levels of the index."""
    most_places = decimal_places(numbers)
    rows = []
    last_heading = ""
    for labels, values in zip(numbers.index.tolist(), numbers.itertuples(index=False), strict=True):
        parts = labels if numbers.index.nlevels > 1 else [labels]
        *outer, inner = map(partial(_label, words), numbers.index.names, parts)
        heading = ", ".join(outer)
        if heading != last_heading:
            rows.append(Row(heading))
            last_heading = heading
        named = dict(zip(numbers.columns, values, strict=True))
        places = most_places
        if named.get("se", 0) > 0:  # a row in far larger units needs fewer
            places = min(places, places_of_error(named["se"]) + _SPARE_PLACES)
        cells = [_cell(name, x, places) for name, x in named.items()]
        rows.append(Row(inner, cells, indented=bool(outer)))
    return rows


def row_labels(table: NotedTable, labels: Mapping[str, str]) -> list[str]:
    """Name each row in full, with these labels over the table's own."""
    words = {**table.attrs.get("words", {}), **labels}
    keys = table.index.tolist() if table.index.nlevels > 1 else [[x] for x in table.index.tolist()]
    return [", ".join(map(partial(_label, words), table.index.names, key)) for key in keys]


def _label(words: Mapping[str, str], name: Any, value: Any) -> str:
    text = f"{value:g}" if isinstance(value, float) else level_in_words(value)
    if name is None:
        return words.get(text, text)
    return words.get(f"{name}: {text}", f"{words.get(name, name)}: {text}")


def _cell(column: Any, value: Any, places: int) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return str(value)
    if str(column).startswith("pvalue"):
        return pvalue(float(value))
    if column in ("df", "df_num", "df_denom", "npar"):
        return decimals(float(value), 0 if float(value).is_integer() else 1)
    return decimals(float(value), places)
