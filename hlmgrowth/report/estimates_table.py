"""Lay out a survey's descriptive estimates for a manuscript, with a row for each domain."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hlmgrowth.estimands.descriptives import Descriptives, Layout, Named
from hlmgrowth.formula.phrases import group_name, level_in_words
from hlmgrowth.nouns import and_list
from hlmgrowth.report.descriptives import title_of
from hlmgrowth.report.document import (
    Document,
    Italic,
    Notes,
    Row,
    Table,
    Text,
    places_for,
    short_pvalue,
)
from hlmgrowth.report.layout import errors_beside, letters_of
from hlmgrowth.report.model_table import Style, paragraphs

_OVERALL = "Total"
_ONE_LINE = 100  # the characters that fit across a page


def attributed_notes(
    notes_of_each: Sequence[Sequence[str]], names_of: Callable[[list[int]], list[str]]
) -> list[str]:
    """Give each note once. Unless it holds for all, it follows the names of those it is about."""
    holders: dict[str, list[int]] = {}
    for number, notes in enumerate(notes_of_each):
        for note in dict.fromkeys(notes):
            holders.setdefault(note, []).append(number)
    return [
        note if len(numbers) == len(notes_of_each) else f"{and_list(names_of(numbers))}: {note}"
        for note, numbers in holders.items()
    ]


class Place(NamedTuple):
    """A row: the variables of its domain in words, and its values of them."""

    heading: str
    label: str


def relabelled(values: Descriptives, labels: Mapping[str, str]) -> Descriptives:
    """Return the estimates with these labels over those that they were made with."""

    def renamed(names: Sequence[Named]) -> list[Named]:
        return [Named(x.source, labels.get(x.source, x.words)) for x in names]

    layout = values.layout
    layout = layout._replace(
        variables=renamed(layout.variables),
        by=renamed(layout.by),
        labels={**layout.labels, **labels},
    )
    return replace(values, layout=layout)


def is_percent(values: Descriptives) -> bool:
    """Tell whether the estimates are proportions, which a manuscript gives as percentages."""
    return values.layout.statistic == "proportion" or values.interval in ("logit", "wald-inside")


def quantity(values: Descriptives) -> str:
    """Say what is estimated in any domain, as in "Mean of Income" or "Smoker, %"."""
    layout = values.layout
    if is_percent(values):
        unit = "percentage points" if layout.difference else "%"
        return f"{and_list([x.words for x in layout.variables])}, {unit}"
    if layout.statistic == "quantile" and layout.parts is not None:
        return layout.variables[0].words
    if layout.statistic == "statistic" and "statistic" in layout.labels:
        return layout.labels["statistic"]
    return title_of(layout._replace(by=(), difference=""), in_words=True)


def usual_places(errors: Sequence[float], in_percent: bool) -> int:
    """Choose the decimals: two digits of a typical error, or of a percentage's the first one."""
    if in_percent:
        return max(places_for(errors, 1), 1) if any(se > 0 for se in errors) else 1
    return places_for(errors)


def part_name(layout: Layout, part: Any) -> str:
    """Name a category, a table's cell, a quantile, or one of a statistic's values."""
    if layout.statistic == "quantile":
        return "Median" if part == 0.5 else f"{part:g} quantile"
    if layout.statistic == "statistic":
        names = map(level_in_words, part if isinstance(part, tuple) else [part])
        return ", ".join(layout.labels.get(name, name) for name in names)
    parts = part if len(layout.variables) > 1 else [part]
    return group_name([x.words for x in layout.variables], parts)


def manuscript_frame(values: Descriptives, alpha: float) -> pd.DataFrame:
    """Tabulate the estimates, in percent if they are shares, with each one's `place` and `part`."""
    layout = values.layout
    frame = values.frame(alpha).reset_index(drop=True)
    if is_percent(values):
        frame[["estimate", "se", "lower", "upper"]] *= 100
    heading = and_list([x.words for x in layout.by])
    places = [Place(heading, ", ".join(map(level_in_words, key))) for key in layout.domains]
    if not layout.by:
        places = [
            Place("Difference", layout.difference) if layout.difference else Place("", _OVERALL)
        ]
    parts = [""] if layout.parts is None else [part_name(layout, x) for x in layout.parts]
    frame["place"] = [place for place in places for _ in parts]
    frame["part"] = parts * len(places)
    return frame


class Column(NamedTuple):
    """A column of estimates. Each is a row of `manuscript_frame`."""

    name: str
    part: str
    in_percent: bool
    cells: dict[Place, Any]
    sample: Hashable


def sample_of(values: Descriptives) -> Hashable:
    """Return what differs between estimates that are plainly of other subpopulations or designs."""
    facts = values.facts[0] if values.facts else None
    if facts is None or facts.nobs is None:
        return None
    return facts.design, facts.nobs + facts.dropped + facts.weightless


def arrange(names: Sequence[str], listed: Sequence[Descriptives], alpha: float) -> list[Column]:
    """Stack the results of one name and sample in one column, unless they share a domain.

    Categories and quantiles stand side by side if there are domains, and otherwise go down.
    """
    has_domains = any(values.layout.by or values.layout.difference for values in listed)
    columns: list[Column] = []
    for name, values in zip(names, listed, strict=True):
        frame = manuscript_frame(values, alpha)
        sample = sample_of(values)
        if not has_domains and frame.part.ne("").all():
            frame = frame.assign(place=[Place("", part) for part in frame.part], part="")
            if "n_category" in frame:  # a category's row counts its own members
                frame["n"] = frame.n_category
        for part, rows in frame.groupby("part", sort=False):
            cells = {row.place: row for row in rows.itertuples()}
            alike = [x for x in columns if (x.name, x.part, x.sample) == (name, part, sample)]
            free = [x for x in alike if x.cells.keys().isdisjoint(cells)]
            if free:
                free[0].cells.update(cells)
            else:
                columns.append(Column(name, str(part), is_percent(values), cells, sample))
    return columns


def estimates_document(
    title: str, columns: Sequence[Column], notes: Sequence[Text], intervals: bool, style: Style
) -> Document:
    """Make the table. Columns that have the same counts share one column of them."""
    places = list(dict.fromkeys(place for column in columns for place in column.cells))
    headings = list(dict.fromkeys(place.heading for place in places))
    places.sort(key=lambda place: headings.index(place.heading))
    is_one_quantity = len({column.name for column in columns}) == 1
    header: list[Text] = []
    stacks: list[list[tuple[str, str]]] = []
    counts: list[tuple[str, str]] = []
    for column in columns:
        own_counts = _texts(column, places, "n")
        if own_counts != counts and any(text for text, _ in own_counts):
            counts = own_counts
            header.append("n")
            stacks.append(counts)
        part = column.part.removeprefix(f"{column.name.removesuffix(', %')}: ")
        named_part = f"{column.name}: {part}" if part else column.name
        header.append(column.part if is_one_quantity and column.part else named_part)
        errors = [cell.se for x in columns if x.name == column.name for cell in x.cells.values()]
        digits = usual_places(errors, column.in_percent) if style.digits is None else style.digits
        stacks.append(_estimates(column, places, intervals, digits))
        pvalues = _texts(column, places, "pvalue")
        if any(text for text, _ in pvalues):
            header.append([Italic("p")])
            stacks.append(pvalues)
    table = Table("", header, list(_rows(places, stacks)), aligned=True)
    beside = errors_beside(table, " ")
    if fits_on_page(beside):
        table = beside
    return Document(
        title, [table, Notes(paragraphs(notes, style._replace(stars=False)))], style.apa
    )


def fits_on_page(table: Table) -> bool:
    """Tell whether each of a table's rows fits on one line. If not, errors go below estimates."""
    grid = [["", *map(letters_of, table.header)]]
    grid += (["  " + letters_of(row.label), *row.cells] for row in table.rows if row.cells)
    return sum(max(map(len, column)) + 2 for column in zip(*grid, strict=True)) - 2 <= _ONE_LINE


def _texts(column: Column, places: Sequence[Place], name: str) -> list[tuple[str, str]]:
    """Write each row's count or p-value, or nothing where it has none."""
    numbers = [getattr(column.cells.get(place), name, np.nan) for place in places]
    write = short_pvalue if name == "pvalue" else "{:,.0f}".format
    return [("" if np.isnan(number) else write(number), "") for number in numbers]


def _estimates(
    column: Column, places: Sequence[Place], intervals: bool, digits: int
) -> list[tuple[str, str]]:
    """Write each row's estimate and its error, with the same decimals down the column."""
    cells = [column.cells.get(place) for place in places]

    def write(number: float) -> str:
        return f"{number:z,.{digits}f}" if np.isfinite(number) else "-"

    def error(cell: Any) -> str:
        if np.isnan(cell.lower if intervals else cell.se):
            return ""
        return f"[{write(cell.lower)}, {write(cell.upper)}]" if intervals else f"({write(cell.se)})"

    return [("", "") if cell is None else (write(cell.estimate), error(cell)) for cell in cells]


def _rows(places: Sequence[Place], stacks: Sequence[Sequence[tuple[str, str]]]) -> Iterator[Row]:
    heading = ""
    for place, pairs in zip(places, zip(*stacks, strict=True), strict=True):
        if place.heading and place.heading != heading:
            yield Row(place.heading)
        heading = place.heading
        cells, errors = zip(*pairs, strict=True)
        yield Row(place.label, cells, int(bool(heading)), errors)
