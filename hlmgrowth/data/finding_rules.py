"""Find, from the data alone, which of a model's columns follow from others.

Each candidate is tried on a few rows first, so unrelated columns cost almost nothing. One that
passes is fitted and checked on every row.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from hlmgrowth.data.rules import Form, Rule, descends_from, formula_basis
from hlmgrowth.data.table_shapes import (
    SMOOTH,
    edges_of_bands,
    has_a_pattern,
    is_a_schedule,
    is_banded,
    is_no_accident,
)
from hlmgrowth.data.units import constant_within
from hlmgrowth.data.variables import Variable
from hlmgrowth.engine.arrays import EPS, Bools, Floats, Ints
from hlmgrowth.engine.triangles import tall_triangle

_SAMPLED_ROWS = 256
# The errors allowed, as shares of a column's range. Exact rules are looked for first, because
# ready-made columns are often saved in single precision or with few decimals.
_TOLERANCES = (1e-7, 3e-5, 2e-3)
_BOTH_ROUNDED = 0.03  # for a square that was made before its parent was rounded
_MAX_ARMS = 10  # of a factor in one level of which a column may follow another
_MAX_DEGREE = 3
_MAX_CATEGORIES = 50  # of a factor that a ready-made product is looked for with
_MAX_TABLE = 500


class _Candidate(NamedTuple):
    """A form and its parents, before any column is fitted to it."""

    form: Form
    parents: tuple[str, ...]
    shape: Floats


class RuleFinder:
    """Looks for rules among some variables, which are listed with the likelier parents first.

    `by_subject` names the variables that have a value for each subject, and not for each row.
    `clusters` has each row's unit of any other random factors, such as items.
    """

    def __init__(
        self,
        variables: Mapping[str, Variable],
        by_subject: Collection[str],
        subjects: Ints,
        clusters: Sequence[Ints] = (),
    ) -> None:
        self._clusters = clusters
        self._variables = variables
        self._by_subject = by_subject
        self._subjects = subjects
        rows = np.arange(len(subjects))
        if len(rows) > _SAMPLED_ROWS:
            rows = np.random.default_rng(0).choice(len(rows), _SAMPLED_ROWS, replace=False)
        self._sample = {name: self._values(name, rows) for name in variables}
        self._numbers = [name for name, x in variables.items() if x.categories is None]
        self._rules: dict[str, Rule] = {}

    def find(self) -> dict[str, Rule]:
        """Return a rule for each variable that has one. Formulas are preferred to tables."""
        if len(self._variables) < 2:
            return {}
        one_parent = list(self._one_parent_candidates())
        products = list(self._product_candidates())
        for tolerance in _TOLERANCES:
            self._accept_formulas(one_parent, tolerance)
        # A factor can look like a table of its own product, so sure products go before tables.
        self._accept_formulas(products, _TOLERANCES[-1], needing_both=True)
        for child in reversed(list(self._variables)):
            for parent in self._variables:
                if not self._may_follow(child, [parent]):
                    continue
                if child in self._by_subject:
                    self._accept_bands(child, parent)
                else:
                    self._accept_table(child, parent)
        self._accept_formulas(products, _TOLERANCES[-1])
        for child in self._numbers:
            self._accept_rule_in_one_arm(child)
        squares = [x for x in one_parent if x.form == "polynomial" and x.shape[1] == 2]
        self._accept_formulas([x for x in squares if self._is_finely_graded(x)], _BOTH_ROUNDED)
        self._prefer_products_to_powers_of_products(products)
        return self._rules

    def _values(self, name: str, rows: Ints | slice = slice(None)) -> Floats:
        """Return a variable's numbers, or its categories' codes, at some rows."""
        values = self._variables[name].values
        return values[self._subjects[rows] if name in self._by_subject else rows].astype(float)

    def _may_follow(self, child: str, parents: Sequence[str]) -> bool:
        """Tell whether a rule would be the child's first, at its own level, and make no circle."""
        parents_by_subject = all(parent in self._by_subject for parent in parents)
        return (
            child not in self._rules
            and (child in self._by_subject) == parents_by_subject
            and not any(descends_from(parent, child, self._rules) for parent in parents)
        )

    def _one_parent_candidates(self) -> Iterator[_Candidate]:
        """Yield the forms of one number, with the simplest first."""
        for name in self._numbers:
            children = [child for child in self._numbers if self._may_follow(child, [name])]
            if not children:
                continue
            values = self._sample[name]
            yield _Candidate("polynomial", (name,), np.array([values.mean(), 1]))
            for child in children:
                ends = _ends_of_piece(values, self._sample[child])
                if ends is not None:
                    yield _Candidate("piece", (name,), ends)
            yield _Candidate("polynomial", (name,), np.array([values.mean(), 2]))
            lowest = self._variables[name].values.min()
            if lowest >= 0:
                yield _Candidate("root", (name,), np.empty(0))
            for shift in (0.0, 1.0):
                if lowest + shift > 0:
                    yield _Candidate("log", (name,), np.array([shift]))
            yield _Candidate("polynomial", (name,), np.array([values.mean(), _MAX_DEGREE]))

    def _product_candidates(self) -> Iterator[_Candidate]:
        """Yield the products of a number with another number, or with categories."""
        for first, second in combinations(self._numbers, 2):
            yield _Candidate("product", (first, second), np.empty(0))
        for name, variable in self._variables.items():
            if variable.categories is not None and len(variable.categories) <= _MAX_CATEGORIES:
                count = np.array([len(variable.categories)], float)
                for number in self._numbers:
                    yield _Candidate("product by category", (number, name), count)

    def _is_finely_graded(self, candidate: _Candidate) -> bool:
        """Tell whether a parent has so many values that a loose fit to it is no accident."""
        return len(np.unique(self._sample[candidate.parents[0]])) > _MAX_ARMS

    def _accept_formulas(
        self, candidates: Iterable[_Candidate], tolerance: float, needing_both: bool = False
    ) -> None:
        """Keep the candidates that fit. `needing_both` skips a child that one parent gives."""
        for candidate in candidates:
            form, parents, shape = candidate
            children = [child for child in self._numbers if self._may_follow(child, parents)]
            if not children:
                continue
            basis = formula_basis(form, [self._sample[name] for name in parents], shape)
            _, fits = _regress(basis, np.array([self._sample[x] for x in children]), tolerance)
            for child in compress(children, fits):
                if needing_both and any(self._looks_tabled(child, x) for x in parents):
                    continue
                self._accept_formula(child, candidate, tolerance)

    def _accept_formula(self, child: str, candidate: _Candidate, tolerance: float) -> None:
        """Keep a rule if it holds in every row, and the data could have shown it to be false."""
        form, parents, shape = candidate
        values = [self._values(name) for name in parents]
        basis = formula_basis(form, values, shape)
        n_units = len(self._variables[child])
        (coefficients,), (fits,) = _regress(basis, self._values(child)[None], tolerance)
        if not fits or n_units < 2 * len(basis) + 2:
            return
        if form == "root" and tolerance == _TOLERANCES[0] and _is_round(self._sample[child]):
            return  # exact roots are not round, so the parent is the child's square
        if form == "log" and _is_round(self._sample[child]) and not _is_round(values[0]):
            _, (is_exact,) = _regress(basis, self._values(child)[None], _TOLERANCES[0])
            if is_exact:
                return  # nor are exact logarithms, so the parent is the child's exponential
        if form == "piece" and len(np.unique(basis[1])) == len(np.unique(values[0])):
            return  # it is flat nowhere in the data, and its bend could be that of any curve
        if len(parents) == 1:
            is_square = form == "polynomial" and shape[1] == 2 and _is_plain_square(coefficients)
            # Three values lie on some parabola, but not by chance on that of a plain square.
            if _has_at_most(values[0], 2 if is_square else len(basis)):
                return
        elif form == "product by category" and np.allclose(coefficients[len(basis) // 2 :], 0):
            return  # the number plays no part
        self._rules[child] = Rule(form, parents, shape, coefficients)

    def _prefer_products_to_powers_of_products(self, products: Sequence[_Candidate]) -> None:
        """Read time² × arm as a product, though with a 0/1 arm it also equals (time × arm)².

        The two differ once the arm is held at its mean.
        """
        for child, rule in list(self._rules.items()):
            parent_rule = self._rules.get(rule.parents[0])
            if len(rule.parents) == 1 and parent_rule and len(parent_rule.parents) == 2:
                del self._rules[child]
                self._accept_formulas(products, _TOLERANCES[-1])
                self._rules.setdefault(child, rule)

    def _looks_tabled(self, child: str, parent: str) -> bool:
        """Tell whether the sampled child is equal wherever the parent is, or has a shape."""
        order = np.argsort(self._sample[parent], kind="stable")
        is_tie = np.diff(self._sample[parent][order]) == 0
        steps = np.diff(self._sample[child][order])
        if steps[is_tie].any():
            return False
        counts = np.unique(self._sample[parent], return_counts=True)[1]
        if np.mean(counts > 1) > 1 / 3:
            return True
        if parent in self._numbers and is_banded(self._sample[parent], self._sample[child]):
            return True
        is_smooth = np.mean(steps**2) < 2 * SMOOTH * np.var(self._sample[child])
        return bool(is_smooth and child in self._numbers and parent in self._numbers)

    def _accept_table(self, child: str, parent: str) -> None:
        """Keep a table if the child has one value for each of the parent's, in every row."""
        if not self._looks_tabled(child, parent):
            return
        keys, first, codes = np.unique(self._values(parent), return_index=True, return_inverse=True)
        values = self._values(child)
        table = values[first]
        if not np.array_equal(table[codes], values):
            return
        is_label = child not in self._numbers and len(np.unique(table)) == len(keys)
        if not is_label and self._may_label_units(parent, keys) and not has_a_pattern(keys, table):
            return
        piece = _piece_with_two_values(keys, table)
        if piece is not None and child in self._numbers and parent in self._numbers:
            self._rules[child] = Rule("piece", (parent,), *piece)
            return
        in_steps = child not in self._numbers or len(np.unique(table)) <= 2
        if len(keys) > _MAX_TABLE and in_steps:
            keys, table = edges_of_bands(keys, table)
        elif len(keys) > _MAX_TABLE:
            kept = np.linspace(0, len(keys) - 1, _MAX_TABLE).astype(np.intp)
            keys = keys[kept]
            table = table[kept]
        self._rules[child] = Rule("table", (parent,), keys, table, in_steps)

    def _may_label_units(self, parent: str, keys: Floats) -> bool:
        """Tell whether a number may just tell items or schools apart, as a word's frequency does.

        Whatever else describes those units is then a table of it, and yet was not made from it.
        """
        if parent not in self._numbers:
            return False
        if not is_a_schedule(keys):
            return True
        values = self._values(parent)
        return any(constant_within(values, x, int(x.max()) + 1) for x in self._clusters)

    def _accept_bands(self, child: str, parent: str) -> None:
        """Keep a table if the child cuts a subject's number into bands, as age groups do.

        Any column is some table of a number that no two subjects share, so no other is kept.
        """
        if parent not in self._numbers or not is_banded(self._sample[parent], self._sample[child]):
            return
        numbers, values = (self._variables[name].values.astype(float) for name in (parent, child))
        keys, first = np.unique(numbers, return_index=True)
        table = values[first]
        # Subjects may share a value through their school or site, so each value counts once.
        if is_banded(numbers, values) and is_no_accident(table):
            self._rules[child] = Rule("table", (parent,), *edges_of_bands(keys, table), True)

    def _accept_rule_in_one_arm(self, child: str) -> None:
        """Keep a rule for a column that is zero outside one arm, and follows time inside it."""
        if child in self._rules or child in self._by_subject:
            return
        for arm in self._variables:
            if arm not in self._by_subject or not self._is_arm(arm):
                continue
            level, *others = np.unique(self._sample[arm][self._sample[child] != 0]).tolist() or [0]
            if others:
                continue
            inside = self._values(arm) == level
            if self._values(child)[~inside].any():
                continue
            rule = self._rule_in_rows(child, np.flatnonzero(inside))
            if rule is not None:
                self._rules[child] = rule._replace(parents=(*rule.parents, arm), only_where=level)
                return

    def _is_arm(self, name: str) -> bool:
        """Tell whether a variable is a few categories, or a 0/1 column."""
        categories = self._variables[name].categories
        if categories is None:
            return set(self._sample[name]) == {0, 1}
        return len(categories) <= _MAX_ARMS

    def _rule_in_rows(self, child: str, rows: Ints) -> Rule | None:
        """Find a rule by which the child follows one changing variable, in these rows alone."""
        for parent in self._variables:
            if self._may_follow(child, [parent]):
                pair = {name: self._variables[name].take(rows) for name in (parent, child)}
                rule = RuleFinder(pair, (), self._subjects[rows]).find().get(child)
                if rule is not None:
                    return rule
        return None


def _is_round(values: Floats) -> bool:
    return bool(np.allclose(values, values.round(2), rtol=0, atol=1e-9))


def _is_plain_square(coefficients: Floats) -> bool:
    """Tell whether a parabola is x² plus a line, or a multiple of (x - a)²."""
    constant, linear, square = coefficients
    return bool(np.isclose(square, 1) or np.isclose(linear**2, 4 * constant * square))


def _piece_with_two_values(keys: Floats, table: Floats) -> tuple[Floats, Floats] | None:
    """Return the ends and coefficients of a piece of time that spans only the first or last gap.

    It rises by the length of that gap. If that is one it could be a dummy, and is left a table.
    """
    changes = np.flatnonzero(np.diff(table))
    if len(keys) < 3 or len(changes) != 1 or changes[0] not in (0, len(keys) - 2):
        return None
    (place,) = changes
    gap = keys[place + 1] - keys[place]
    if np.isclose(gap, 1) or not np.isclose(table[place + 1] - table[place], gap):
        return None
    ends = [-np.inf, keys[1]] if place == 0 else [keys[place], np.inf]
    return np.array(ends), np.array([table[place] - keys[place], 1.0])


def _has_at_most(values: Floats, count: int) -> bool:
    """Tell whether there are no more distinct values than this. The first rows mostly decide it."""
    return len(pd.unique(values[:_SAMPLED_ROWS])) <= count and len(pd.unique(values)) <= count


def _regress(basis: Floats, columns: Floats, tolerance: float) -> tuple[Floats, Bools]:
    """Return each column's coefficients on a basis, and whether they reproduce it."""
    size, n_rows = basis.shape
    reduced = tall_triangle(np.vstack([basis, columns]))[:size]
    lengths = np.linalg.norm(reduced[:, :size], axis=0)
    lengths[lengths == 0] = 1.0
    cutoff = EPS * max(size, n_rows)
    scaled = np.linalg.lstsq(reduced[:, :size] / lengths, reduced[:, size:], rcond=cutoff)[0]
    coefficients = scaled.T / lengths
    errors = np.abs(columns - coefficients @ basis).max(axis=1)
    return coefficients, errors <= tolerance * np.ptp(columns, axis=1)


def _ends_of_piece(parent: Floats, child: Floats) -> Floats | None:
    """Return where a child that is flat at one end, or both, starts and stops following a line."""
    on_line = np.ones(len(child), bool)
    flats = []
    for extreme in (child.min(), child.max()):
        if np.ptp(parent[child == extreme]):
            on_line &= child != extreme
            flats.append(extreme)
    if not flats or not on_line.any() or not np.ptp(parent[on_line]):
        return None
    slope, intercept = np.polyfit(parent[on_line], child[on_line], 1)
    if not slope:
        return None
    ends = np.array([-np.inf, np.inf])
    for flat in flats:
        is_upper = parent[child == flat].mean() > parent[on_line].mean()
        ends[1 if is_upper else 0] = (flat - intercept) / slope
    return ends
