"""What a report is made of. A `str` is always plain text, which each renderer escapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, isinf, isnan, log10
from typing import NamedTuple


class Symbol(NamedTuple):
    """A Latin letter or the name of a Greek one."""

    letter: str
    subscript: str = ""
    squared: bool = False


@dataclass(frozen=True)
class Times:
    """The multiplication sign."""


Span = str | Symbol | Times
Text = str | list[Span]


def spans(text: Text) -> list[Span]:
    return [text] if isinstance(text, str) else text


class Row(NamedTuple):
    """Without cells it is a heading for the indented rows below."""

    label: Text
    cells: Sequence[str] = ()
    indented: bool = False


class Table(NamedTuple):
    title: str
    header: Sequence[Text]  # of the cells; labels have none
    rows: Sequence[Row]


class Facts(NamedTuple):
    """Names and values, in two columns."""

    left: Sequence[tuple[str, str]]
    right: Sequence[tuple[str, str]]


class Equation(NamedTuple):
    left: Text
    terms: Sequence[Text]  # to be summed


class Equations(NamedTuple):
    title: str
    equations: Sequence[Equation]


class Notes(NamedTuple):
    paragraphs: Sequence[str]


Block = Table | Facts | Equations | Notes


class Document(NamedTuple):
    title: str
    blocks: Sequence[Block]


def estimate(value: float) -> str:
    """Six significant digits."""
    return "-" if isnan(value) else "0" if value == 0 else f"{value:#.6g}".removesuffix(".")


def decimals(value: float, places: int) -> str:
    if isnan(value) or isinf(value):
        return "-" if isnan(value) else str(value)
    return f"{value:z.{places}f}" if abs(value) < 1e12 else f"{value:.5e}"


def bound(value: float, se: float) -> str:
    """An end of an interval, down to the third significant digit of the standard error."""
    if not (1e-6 < se < 1e6 and abs(value) < 1e6 * se):
        return estimate(value)
    return decimals(value, max(2 - floor(log10(se)), 0))


def pvalue(value: float) -> str:
    return "<0.0001" if value < 1e-4 else decimals(value, 4)
