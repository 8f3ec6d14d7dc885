"""How a model's columns, terms and units are shown: in a manuscript's words, or as written."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hlmgrowth.formula.coding import Coding, part_names
from hlmgrowth.formula.expressions import Expression
from hlmgrowth.formula.factors import Factor
from hlmgrowth.formula.names import same_name
from hlmgrowth.formula.phrases import (
    Phrase,
    Vocabulary,
    column_phrase,
    factor_phrase,
    level_in_words,
)
from hlmgrowth.nouns import and_list, plural_in, plural_of


class _Part(NamedTuple):
    """A factor or one of its columns: the factor's code, and what the part is called."""

    source: str
    phrase: Phrase


@dataclass(frozen=True, eq=False)
class Wording:
    """Turns the names of one model into words, such as "Experience × Ethnicity: black".

    Everything that is meant for a manuscript asks this for its names. A summary uses the
    `as_written` variant, whose names are those that `params` has and `t_test` takes.
    """

    outcome_code: Expression | str
    groups: Sequence[str]  # the grouping columns, with the subject's first
    codings: Sequence[Coding] = ()
    labels: Mapping[str, str] = field(default_factory=dict)  # by column, term or effect
    prefixes: Sequence[str] = ()  # of the names of each linear predictor's effects
    variance_codings: Sequence[Coding] = ()  # whose reference categories are not reported
    in_words: bool = True
    has_subjects: bool = True  # whether the first of `groups` is the subjects'
    # The wording of each of several outcomes, by the name that its effects begin with.
    outcomes: Mapping[str, "Wording"] = field(default_factory=dict)
    # What a curve's coefficients are called, by their names, with which their effects begin.
    coefficients: Mapping[str, str] = field(default_factory=dict)

    def as_written(self, outcome: str | None = None) -> "Wording":
        """Return the wording that changes no name, except the outcome's if one is given."""
        return replace(self, outcome_code=outcome or self.outcome_code, labels={}, in_words=False)

    def with_labels(self, labels: Mapping[str, str]) -> "Wording":
        """Return the wording with these labels over its own."""
        return replace(self, labels={**self.labels, **labels})

    def of_outcome(self, outcome: str) -> "Wording":
        """Return the wording of one of several outcomes, with the labels of this one."""
        return replace(self.outcomes[outcome], labels=self.labels, in_words=self.in_words)

    def split_outcome(self, name: str) -> tuple[str | None, str]:
        """Cut "reading:months" into one of several outcomes, or else None, and the rest."""
        owners = [outcome for outcome in self.outcomes if name.startswith(f"{outcome}:")]
        if not owners:
            return None, name
        owner = max(owners, key=len)
        return owner, name.removeprefix(f"{owner}:")

    def split_coefficient(self, name: str) -> tuple[str | None, str]:
        """Cut "asymptote:dose" into a curve's coefficient, or else None, and the rest."""
        if name in self.coefficients:
            return name, "Intercept"
        first, _, rest = name.partition(":")
        return (first, rest) if first in self.coefficients else (None, name)

    def coefficient_label(self, name: str) -> str | None:
        """Return the label of a curve's coefficient, if it has one.

        A key that is also a column of the model, as "scale" can be, labels only that column. The
        coefficient's key is then "scale:Intercept".
        """
        plain = None if name in self.columns else self.labels.get(name)
        return self.labels.get(f"{name}:Intercept", plain)

    def predictor(self, name: str) -> str:
        """Return what `name` does, except that a column goes before a coefficient of its name."""
        return (self.of_predictors if name in self.columns else self).name(name)

    def coefficient(self, name: str, article: bool = True) -> str:
        """Return what a curve's coefficient is called within a sentence, as in "the asymptote"."""
        words = self.name(name)
        if words == name or self.coefficient_label(name) is not None:
            return words
        return ("the " if article else "") + words[0].lower() + words[1:]

    @property
    def outcome(self) -> str:
        """What the outcome is called, or all of several."""
        if self.outcomes and self.outcome_code == ", ".join(self.outcomes):
            return and_list([self.of_outcome(name).outcome for name in self.outcomes])
        if isinstance(self.outcome_code, str):
            return self.column(self.outcome_code)
        return self.expression(self.outcome_code)

    def inside_outcome(self, source: str) -> str:
        """Return what a part of the outcome's code is called, such as a logarithm's argument."""
        if isinstance(self.outcome_code, str):
            return self.column(source)
        return self.expression(replace(self.outcome_code, source=source))

    def column(self, name: str) -> str:
        """Return what a column of the data is called, or a lag or a group mean of one."""
        if self.in_words and name not in self.labels and name in self._derived:
            return self.expression(self._derived[name])
        return self.labels.get(name, name)

    def expression(self, expression: Expression) -> str:
        """Return what a factor's code is called."""
        return self._phrase(expression).text if self.in_words else expression.source

    def level(self, value: object) -> str:
        """Return what a category is called."""
        return level_in_words(value) if self.in_words else str(value)

    def name(self, name: str, in_product: bool = False) -> str:
        """Return what an effect, a coefficient or a term is called.

        With `in_product`, it is about to be multiplied, so a sum gets parentheses.
        """
        if not self.in_words:
            return name
        label = self.coefficient_label(name) if name in self.coefficients else self._label(name)
        if label is not None:
            return label
        outcome, rest = self.split_outcome(name)
        if outcome is not None:
            own = self.of_outcome(outcome)
            return f"{own.name(rest, in_product)} ({own.outcome})"
        coefficient, rest = self.split_coefficient(name)
        if coefficient is not None:
            words = self.coefficient_label(coefficient) or self.coefficients[coefficient]
            if rest == "Intercept":
                return words
            return f"{words} × {self.of_predictors.name(rest, in_product=True)}"
        for prefix in filter(None, self.prefixes):
            rest = name.removeprefix(prefix)
            if rest != name and self._split(rest) is not None:
                return f"{self.name(rest)} ({self.outcome}: {prefix.removesuffix(':')})"
        parts = self._split(name)
        if parts is None:
            return self.column(name)
        phrases = [self._parts[part].phrase for part in parts]
        if len(phrases) == 1 and not in_product:
            return phrases[0].text
        return " × ".join(phrase.as_factor for phrase in phrases)

    def term(self, name: str) -> str:
        """Return what the term of a column is called: "Ethnicity" for "Ethnicity: black"."""
        outcome, rest = self.split_outcome(name)
        if outcome is not None and self.in_words:
            own = self.of_outcome(outcome)
            return f"{own.term(rest)} ({own.outcome})"
        parts = self._split(name) if self.in_words else None
        if parts is None:
            return self.name(name)
        return self.name(":".join(self._parts[part].source for part in parts))

    def block(self, label: str) -> str:
        """Return what the label of a T is called. It is a factor, or reads "column = arm"."""
        if not self.in_words or not label:
            return label
        if label in self.groups:
            return self.units(label)
        column, _, arm = label.partition(" = ")
        return f"{self.column(column)}: {arm}"

    def advice(self, code: str, words: str) -> str:
        """Choose between advice that names arguments and the same advice for a reader."""
        return words if self.in_words else code

    def units(self, factor: str | None = None) -> str:
        """Return the plural noun for the units of a grouping column, by default the subjects."""
        if factor is None:
            factor = self.groups[0]
        if not self.in_words:
            return f"values of {factor}"
        own = [factor] if factor in self.labels else self._own_columns(factor)
        if len(own) > 1:
            return f"combinations of {and_list([self.column(name) for name in own])}"
        if own[0] in self.labels:
            return plural_of(self.labels[own[0]]) or self.labels[own[0]]
        known = self._known_units.get(factor)
        if known is not None:
            return known
        is_subject = self.has_subjects and factor == self.groups[0]
        return "subjects" if is_subject else f"clusters ({own[0]})"

    def _own_columns(self, factor: str) -> list[str]:
        """List the columns that a factor adds to those it is in: cask, of "batch:cask" in batch."""
        columns = factor.split(":")
        outer = [set(x.split(":")) for x in self.groups if set(x.split(":")) < set(columns)]
        return [name for name in columns if not any(name in x for x in outer)] or columns

    def counted(self, number: int, factor: str | None = None) -> str:
        """Return a phrase such as "285 patients"."""
        return f"{number:,} {self.units(factor)}"

    def occasions(self, column: str) -> str:
        """Return what a column's values are, to follow "over": "visits", or else its label."""
        label = self.column(column)
        if not self.in_words:
            return label
        return label if label.lower() in ("time", "age") else plural_of(label) or label

    def references(self) -> dict[str, str]:
        """Return the reference category of each factor that is coded against one, in words."""
        references = {}
        for coding in self.codings:
            for source, factor in coding.factors.items():
                level = _reference_level(coding, source)
                if level is not None and factor.levels != [False, True]:
                    references[self.expression(factor.expression)] = self.level(level)
        return references

    @cached_property
    def columns(self) -> frozenset[str]:
        """The columns of the data that the outcome, the groups and the terms read."""
        outcome = self.outcome_code
        names = {*self.groups, *([outcome] if isinstance(outcome, str) else outcome.columns)}
        for coding in (*self.codings, *self.variance_codings):
            names.update(*(factor.expression.columns for factor in coding.factors.values()))
        return frozenset(names)

    @cached_property
    def of_predictors(self) -> "Wording":
        """The wording in which a column that is named like a coefficient is that column."""
        return replace(self, coefficients={}) if self.coefficients else self

    @cached_property
    def _known_units(self) -> dict[str, str]:
        """The nouns that the grouping columns' names give, unless two would get the same."""
        nouns = {
            name: plural_in(own[0])
            for name in self.groups
            if len(own := self._own_columns(name)) == 1
        }
        taken = list(nouns.values())
        return {name: noun for name, noun in nouns.items() if noun and taken.count(noun) == 1}

    @cached_property
    def _derived(self) -> dict[str, Expression]:
        """The lags and the group means that the factors read, by their names."""
        derived = {}
        for coding in (*self.codings, *self.variance_codings):
            for expression in (factor.expression for factor in coding.factors.values()):
                for name in (*expression.program.means, *expression.program.lags):
                    derived[name] = replace(expression, source=name)
        return derived

    def _label(self, name: str) -> str | None:
        """Return the label of a term or an effect, however its key is spaced and ordered."""
        if name in self.labels:
            return self.labels[name]
        if name.isidentifier():
            return None
        return next((label for key, label in self._of_terms if same_name(key, name)), None)

    @cached_property
    def _of_terms(self) -> list[tuple[str, str]]:
        return [(key, label) for key, label in self.labels.items() if not key.isidentifier()]

    def _phrase(self, expression: Expression) -> Phrase:
        label = self._label(expression.source)
        if label is not None:
            return Phrase(label)
        return factor_phrase(expression, Vocabulary(self.column, self.units))

    @cached_property
    def _parts(self) -> dict[str, _Part]:
        """The words for every factor, and for every column of a factor, by its name."""
        parts = {"Intercept": _Part("Intercept", Phrase(self.column("Intercept")))}
        for factor, names in self._factors():
            source = factor.expression.source
            whole = self._phrase(factor.expression)
            parts[source] = _Part(source, whole)
            for name in names:
                label = self._label(name)
                phrase = column_phrase(whole, factor, name.removeprefix(source))
                parts[name] = _Part(source, phrase if label is None else Phrase(label))
        return parts

    def _factors(self) -> Iterator[tuple[Factor, set[str]]]:
        """Yield each factor with the names of its columns."""
        for coding in (*self.codings, *self.variance_codings):
            names: dict[str, set[str]] = {source: set() for source in coding.factors}
            for column in coding.columns:
                for (source, _), name in zip(column.parts, part_names(column), strict=True):
                    names[source].add(name)
            yield from ((coding.factors[source], names[source]) for source in names)

    def _split(self, name: str) -> list[str] | None:
        """Cut a name into known parts, or return None. A category may itself hold a colon."""
        if name in self._parts:
            return [name]
        for place, character in enumerate(name):
            if character == ":" and name[:place] in self._parts:
                rest = self._split(name[place + 1 :])
                if rest is not None:
                    return [name[:place], *rest]
        return None


def _reference_level(coding: Coding, source: str) -> object | None:
    """Return the one level that has no dummy of its own, if the factor is coded by dummies."""
    levels = coding.factors[source].levels
    parts = {part for column in coding.columns for part in column.parts if part[0] == source}
    if levels is None or not parts:
        return None
    weights = np.array([pick for _, pick in parts])
    if not ((weights == 0) | (weights == 1)).all() or (weights.sum(axis=1) != 1).any():
        return None
    uncoded = np.flatnonzero(~weights.any(axis=0))
    return levels[uncoded[0]] if len(uncoded) == 1 else None
