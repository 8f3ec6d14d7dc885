"""Write files so that a failure leaves what was there, and tables so that text stays text."""

import io
import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from hlmgrowth.errors import SpecificationError, optional

SHEETS = (".csv", ".xlsx")
_EXCEL_ROWS = 1_048_575


def extension(path: Any, offered: Collection[str]) -> str:
    if not isinstance(path, str | os.PathLike):
        raise SpecificationError(f"Give the path of a file, not a {type(path).__name__}.")
    if (suffix := Path(path).suffix.lower()) not in offered:
        raise SpecificationError(
            f"The name {os.fspath(path)!r} must end in {' or '.join(offered)}."
        )
    return suffix


def check_place(path: Any) -> Path:
    place = Path(path).expanduser().resolve()
    if place.is_dir() or not place.parent.is_dir():
        problem = "is a folder" if place.is_dir() else "is in a folder that does not exist"
        raise SpecificationError(
            f"{os.fspath(path)!r} {problem}. Name a file in an existing folder."
        )
    return place


def write(contents: Mapping[Any, bytes]) -> None:
    """All are written in full beside their places before any takes its place."""
    with ExitStack() as stack:
        drafts = {}
        for path, content in contents.items():
            place = check_place(path)
            drafts[place] = draft = Path(
                stack.enter_context(tempfile.TemporaryDirectory(dir=place.parent)), "draft"
            )
            draft.write_bytes(content)
            if place.exists():
                shutil.copymode(place, draft)
        for place, draft in drafts.items():
            draft.replace(place)


def sheet(table: pd.DataFrame, suffix: str) -> bytes:
    """Without the index. A spreadsheet must not take a name such as =1+1 for a formula."""
    if suffix == ".csv":
        return table.map(_defused).rename(columns=_defused).to_csv(index=False).encode("utf-8-sig")
    openpyxl = optional("openpyxl", "excel", "Writing Excel files")
    if len(table) > _EXCEL_ROWS:
        raise SpecificationError(
            f"An Excel sheet holds {_EXCEL_ROWS} rows, and this has {len(table)}. Write a .csv."
        )
    book, out = openpyxl.Workbook(write_only=True), io.BytesIO()
    page = book.create_sheet()

    def cell(value: Any) -> Any:
        if (
            pd.isna(value)
            or isinstance(value, float)
            or (isinstance(value, int) and abs(value) < 1e15)
        ):
            return None if pd.isna(value) else value
        text = openpyxl.cell.WriteOnlyCell(page, printable(str(value)))
        text.data_type = "s"
        return text

    for row in [table.columns, *table.itertuples(index=False)]:
        page.append(list(map(cell, row)))
    book.save(out)
    return out.getvalue()


def _defused(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def printable(text: str) -> str:
    """A line break or a control code, which terminals act on and XML forbids, is spelt out."""
    return "".join(c if c.isprintable() or c == "\xa0" else repr(c)[1:-1] for c in text)
