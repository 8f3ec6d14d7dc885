"""Rules by which one column follows from others, as a ready-made square or product does."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from hlmgrowth.engine.arrays import Floats, Ints

Form = Literal["polynomial", "log", "root", "piece", "product", "product by category", "table"]


def formula_basis(form: Form, parents: Sequence[Floats], shape: Floats) -> Floats:
    """Return the columns (k, rows) that a rule's values are a combination of.

    `shape` holds what a form has beside its coefficients: a polynomial's centre and degree, a
    logarithm's shift, a piece's ends, or the number of categories.
    """
    x = np.asarray(parents[0], float)
    if form == "polynomial":
        centre, degree = shape
        powers = np.ones((int(degree) + 1, len(x)))
        np.subtract(x, centre, out=powers[1])
        for power in range(2, len(powers)):
            np.multiply(powers[power - 1], powers[1], out=powers[power])
        return powers
    ones = np.ones(len(x))
    if form == "log":
        return np.array([ones, np.log(x + shape[0])])
    if form == "root":
        return np.array([ones, np.sqrt(x)])
    if form == "piece":
        return np.array([ones, np.clip(x, *shape)])
    other = parents[1]
    if form == "product":
        return np.array([ones, x, other, x * other])
    indicators = other == np.arange(shape[0])[:, None]
    return np.vstack([indicators, indicators * x])


class Rule(NamedTuple):
    """How a column follows from its parents. Categories go by their codes.

    A `"table"` knows the column only at the parent's values in `shape`. Every other form is a
    formula, which holds between and beyond the values in the data. With `only_where`, the form
    holds where the second parent has that value, and elsewhere the column is zero.
    """

    form: Form
    parents: tuple[str, ...]
    shape: Floats
    coefficients: Floats  # for a table, the column's value at each of `shape`
    in_steps: bool = False  # whether a table's column is categories, or has only two values
    only_where: float | None = None

    def apply(self, parents: Sequence[Floats]) -> Floats:
        """Return the column at these values of the parents."""
        if self.only_where is not None:
            # A 0/1 column may be held at its mean, and then the product is that share.
            share = np.maximum(1 - np.abs(parents[1] - self.only_where), 0)
            return share * self._replace(only_where=None).apply(parents[:1])
        if self.form != "table":
            with np.errstate(all="ignore"):  # what is not finite is refused later, by name
                return self.coefficients @ formula_basis(self.form, parents, self.shape)
        if self.in_steps:
            return self.coefficients[self._place_below(parents[0])]
        return np.interp(parents[0], self.shape, self.coefficients)

    def is_sure_at(self, values: Floats) -> bool:
        """Tell whether the rule is exact at these values of its first parent."""
        if self.form != "table":
            return True
        below = self._place_below(values)
        above = np.minimum(below + 1, len(self.shape) - 1)
        on_a_step = self.in_steps & (self.coefficients[below] == self.coefficients[above])
        return bool((on_a_step | (self.shape[below] == values)).all())

    @property
    def has_sure_slope(self) -> bool:
        """Whether the column's derivative in its parent is known."""
        if self.form != "table":
            return True
        # A step between the first two values, or the last two, is also a piece of a line.
        changes = np.flatnonzero(np.diff(self.coefficients))
        is_at_an_end = len(changes) == 1 and changes[0] in (0, len(self.shape) - 2)
        return self.in_steps and not is_at_an_end

    def _place_below(self, values: Floats) -> Ints:
        return np.maximum(np.searchsorted(self.shape, values, "right") - 1, 0)


def roots_of(name: str, rules: Mapping[str, Rule]) -> list[str]:
    """List the columns that a column finally follows from, or itself if it follows none."""
    if name not in rules:
        return [name]
    roots = (root for parent in rules[name].parents for root in roots_of(parent, rules))
    return list(dict.fromkeys(roots))


def descends_from(name: str, ancestor: str, rules: Mapping[str, Rule]) -> bool:
    """Tell whether a column is another one, or follows from it through any chain of rules."""
    if name == ancestor:
        return True
    parents = rules[name].parents if name in rules else ()
    return any(descends_from(parent, ancestor, rules) for parent in parents)
