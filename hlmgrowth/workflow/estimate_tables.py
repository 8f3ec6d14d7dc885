"""What `hg.table` shows of a survey's means, totals, ratios, quantiles and two-way tables."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import isnan
from typing import Any

import pandas as pd

from hlmgrowth.checks import listing
from hlmgrowth.errors import DataWarning, SpecificationError, warn
from hlmgrowth.estimands.descriptives import Descriptives
from hlmgrowth.estimands.domain_comparisons import equality_test
from hlmgrowth.inference.rao_scott import FTest
from hlmgrowth.nouns import and_list, capitalized
from hlmgrowth.report.descriptives import interval_notes
from hlmgrowth.report.document import Document, p_clause, short_pvalue
from hlmgrowth.report.estimates_table import (
    arrange,
    attributed_notes,
    estimates_document,
    is_percent,
    manuscript_frame,
    quantity,
    relabelled,
    sample_of,
)
from hlmgrowth.report.model_table import Style
from hlmgrowth.results.survey_estimate import SurveyEstimate, descriptives_of
from hlmgrowth.results.survey_table import SurveyTable, crosstab_of
from hlmgrowth.sampling.facts import fact_notes

Descriptive = SurveyEstimate | SurveyTable


def values_of(result: Descriptive, labels: Mapping[str, str]) -> Descriptives:
    """Return a result's estimates under these labels. Those of a table are its rows' shares."""
    if isinstance(result, SurveyTable):
        return relabelled(crosstab_of(result).shares["row"], labels)
    return relabelled(descriptives_of(result), labels)


def usual_title(listed: Sequence[Descriptives]) -> str:
    """Name what is estimated, and the variables of the domains."""
    quantities = list(dict.fromkeys(map(quantity, listed)))
    by = list(dict.fromkeys(x.words for values in listed for x in values.layout.by))
    what = quantities[0] if len(quantities) == 1 else "Survey estimates"
    if len(quantities) == 1 and is_percent(listed[0]):
        name, _, unit = what.rpartition(", ")
        what = f"{name} ({unit})"
    return f"{what} by {and_list(by)}" if by else what


class EstimatesTable:
    """Some descriptive results, each with the name of its column."""

    def __init__(
        self, results: Sequence[Any], names: Any, labels: Mapping[str, str], alpha: float
    ) -> None:
        if not all(isinstance(result, Descriptive) for result in results):
            raise SpecificationError(
                "table takes either models or a survey's descriptive estimates. Make a table of "
                "each."
            )
        if names is not None and len(names) != len(results):
            raise SpecificationError(
                f"There are {len(names)} names for {len(results)} results. Give one for each."
            )
        self._results = results
        self._alpha = alpha
        self._listed = [values_of(result, labels) for result in results]
        self._names = list(map(quantity, self._listed) if names is None else map(str, names))
        kinds = dict.fromkeys(zip(self._names, map(sample_of, self._listed), strict=True))
        repeated = [name for name, n in Counter(name for name, _ in kinds).items() if n > 1]
        if repeated:
            warn(
                f"The estimates called {listing(repeated)} are of different subpopulations or "
                "designs, so they get separate columns. Give names= to tell those apart.",
                DataWarning,
            )

    def document(
        self, title: Any, intervals: bool, tests: bool, notes: Sequence[str], style: Style
    ) -> Document:
        """Lay out the estimates, with the notes of all of them."""
        columns = arrange(self._names, self._listed, self._alpha)
        title = usual_title(self._listed) if title is None else str(title)
        own_notes = attributed_notes([_notes_of(x, intervals) for x in self._listed], self._called)
        all_notes = [self._key(intervals), *self._tests(tests), *own_notes, *notes]
        return estimates_document(title, columns, all_notes, intervals, style)

    def _key(self, intervals: bool) -> str:
        level = f"{100 * (1 - self._alpha):g}%"
        errors = f"{level} confidence intervals in brackets" if intervals else None
        key = f"Weighted estimates, with {errors or 'standard errors in parentheses'}."
        if any(values.counts is not None for values in self._listed):
            key += " The counts n are unweighted."
        if any(is_percent(x) and x.layout.by and x.layout.parts for x in self._listed):
            key += " Percentages are of the row."
        return key

    def _tests(self, of_domains: bool) -> Iterator[str]:
        """Yield each two-way table's test, and if asked the test that domains are equal."""
        if of_domains and not any(values.layout.by for values in self._listed):
            raise SpecificationError("tests=True compares domains. Give the estimates by=.")
        for result, name, values in zip(self._results, self._names, self._listed, strict=True):
            by = and_list([x.words for x in values.layout.by])
            if isinstance(result, SurveyTable):
                table = crosstab_of(result)
                subject = f"{by} by {values.layout.variables[0].words}"
                if isnan(table.test.pvalue):
                    yield f"{capitalized(subject)}: {table.why_untested}"
                else:
                    yield f"Rao-Scott test of {subject}: {_in_words(table.test)}."
            elif of_domains and by:
                subject = name.removesuffix(", %")
                test = equality_test(values, adjusted=True)
                yield f"Adjusted Wald test of {subject} by {by}: {_in_words(test)}."

    def _called(self, numbers: Sequence[int]) -> list[str]:
        """Name some of the results by their columns, and by their rows if they fill no column."""
        called = []
        for number in numbers:
            name = self._names[number]
            column = [other for other, its_name in enumerate(self._names) if its_name == name]
            name = name.removesuffix(", %")
            layout = self._listed[number].layout
            if set(column) <= set(numbers):
                called.append(name)
            elif layout.by:
                called.append(f"{name} by {and_list([x.words for x in layout.by])}")
            else:
                called.append(f"{name} ({layout.difference or 'total'})")
        return list(dict.fromkeys(called))

    def tidy(self) -> pd.DataFrame:
        """Stack the numbers as the table has them, with proportions in percent."""
        frames = []
        for name, values in zip(self._names, self._listed, strict=True):
            frame = manuscript_frame(values, self._alpha)
            labels = pd.DataFrame(frame.place.tolist(), columns=["by", "domain"])
            labels.insert(0, "model", name)
            labels["level"] = frame.part
            frames.append(labels.join(frame.drop(columns=["place", "part"])))
        return pd.concat(frames, ignore_index=True)


def _notes_of(values: Descriptives, intervals: bool) -> list[str]:
    notes = [*fact_notes(values.facts, in_words=True), *values.notes]
    if intervals or values.interval == "woodruff":
        notes += interval_notes(replace(values, copies=()))
    if values.copies:
        notes.append(f"Pooled over {len(values.copies)} data sets by Rubin's rules.")
    return notes


def _in_words(test: FTest) -> str:
    df = ", ".join(f"{round(x, 2):g}" for x in (test.df_num, test.df_denom))
    return f"F({df}) = {test.statistic:.2f}, {p_clause(short_pvalue(test.pvalue))}"
