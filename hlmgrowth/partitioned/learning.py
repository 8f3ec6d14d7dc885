"""Learn level 1's transforms, group means and categories over all partitions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.errors import SpecificationError
from hlmgrowth.formula.expressions import Expression, Interrupt, is_summary, transform_of
from hlmgrowth.formula.factors import category_codes, learn_numbers
from hlmgrowth.formula.functions import Center, Moments
from hlmgrowth.formula.limits import MAX_FIXED
from hlmgrowth.formula.specification import Specification
from hlmgrowth.formula.variables import Variable, read_variable
from hlmgrowth.partitioned.passes import Passes, Piece, join, pick

_SPREAD = 16  # rows of each partition that stand for it, beside one for each category


class _Call(NamedTuple):
    """A call in a term whose result depends on all the rows."""

    site: str
    function: Any  # a transform's class, a method's name, or a function
    args: list[Any]  # a method's object is the first
    kwargs: dict[str, Any]
    n_rows: int


class _Examples(NamedTuple):
    columns: dict[str, pd.Series]
    subjects: Ints


def _next_call(expression: Expression, piece: Piece, forced: str | None = None) -> _Call | None:
    """The first that is not learnt yet. In a short partition a summary can pass for a column."""
    n_rows = len(piece.table)

    def hook(site: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if site in expression.memory:
            return expression.recall(site, function, *args, **kwargs)
        if (transform := transform_of(function)) is not None:
            if issubclass(transform, Center):
                args = (Moments.of(args[0]), *args[1:])
            raise Interrupt(_Call(site, transform, list(args), kwargs, n_rows))
        if not is_summary(value := function(*args, **kwargs), n_rows) and site != forced:
            return value
        if isinstance(owner := getattr(function, "__self__", None), pd.Series | np.ndarray):
            raise Interrupt(_Call(site, function.__name__, [owner, *args], kwargs, n_rows))
        raise Interrupt(_Call(site, function, list(args), kwargs, n_rows))

    try:
        expression.evaluate(piece.frame, hook=hook)
    except Interrupt as found:
        return found.args[0]
    return None


def _whole(calls: list[_Call], values: list[Any]) -> Any:
    """One argument, from each partition's."""
    if isinstance(values[0], Moments):
        return Moments.pooled(values)
    arrays = (
        isinstance(x, pd.Series | np.ndarray) and x.shape[:1] == (call.n_rows,)
        for x, call in zip(values, calls, strict=True)
    )
    if not all(arrays):
        return values[0]
    return join(values) if isinstance(values[0], pd.Series) else np.concatenate(values)


def _memorize(expression: Expression, calls: list[_Call]) -> None:
    site, function, _, named, _ = calls[0]
    args = [_whole(calls, list(values)) for values in zip(*(x.args for x in calls), strict=True)]
    kwargs = {name: _whole(calls, [x.kwargs[name] for x in calls]) for name in named}
    with expression.explained(learn=True):
        if isinstance(function, str):
            expression.memory[site] = getattr(args[0], function)(*args[1:], **kwargs)
        elif hasattr(function, "memorize_chunk"):
            expression.memorize(site, function, *args, **kwargs)
        else:
            expression.memory[site] = function(*args, **kwargs)


def _examine(
    expressions: list[Expression], columns: list[str], piece: Piece
) -> list[_Call | None] | _Examples:
    """What is left to learn, or else rows that show every category of every term."""
    if any(calls := [_next_call(x, piece) for x in expressions]):
        return calls
    n_rows = len(piece.table)
    rows = [np.linspace(0, n_rows - 1, _SPREAD).astype(np.intp)]
    for expression in expressions:
        if (codes := category_codes(expression, piece.frame)) is not None:
            last = np.zeros(codes.max() + 1, np.intp)
            last[codes] = np.arange(n_rows)
            rows.append(last[: MAX_FIXED + 1])
    chosen = np.unique(np.concatenate(rows))
    return _Examples(
        {name: pick(piece.table, name, chosen) for name in columns}, piece.grouping.codes[chosen]
    )


def _learn(passes: Passes, expressions: list[Expression]) -> list[_Examples]:
    """A pass for each depth to which transforms are nested, and one more."""
    while True:
        found = passes.results(partial(_examine, expressions, passes.row_columns))
        if all(isinstance(x, _Examples) for x in found):
            return [x for x in found if isinstance(x, _Examples)]
        for k, expression in enumerate(expressions):
            calls = [None if isinstance(x, _Examples) else x[k] for x in found]
            if len(sites := {x and x.site for x in calls}) > 1:
                longest = max(filter(None, calls), key=lambda x: x.n_rows)
                calls = passes.results(partial(_next_call, expression, forced=longest.site))
                sites = {x and x.site for x in calls}
            if len(sites) > 1:
                raise depends_on_other_rows(expression)
            if sites != {None}:
                _memorize(expression, list(filter(None, calls)))


def depends_on_other_rows(expression: Expression) -> SpecificationError:
    return SpecificationError(
        f"{expression.source} depends on the other rows of the data, which a Dask partition does "
        "not have. Make it a column of the data."
    )


def _sums(expression: Expression, piece: Piece) -> Floats:
    values = learn_numbers(
        expression, piece.frame, "The argument of group_mean() or group_center()"
    )[1]
    return np.array([piece.grouping.sums(values), piece.grouping.sizes])


def learn_terms(
    specification: Specification, passes: Passes, m: int
) -> tuple[Passes, dict[str, Variable], Ints]:
    """The passes with the group means, and some rows that stand for all, with their subjects."""
    for name, expression in specification.means.items():
        if expression.program.bare is None:
            _learn(passes, [expression])
        totals = np.zeros((2, m))
        for part, sums in passes.run(partial(_sums, expression)):
            totals[:, part.places] += sums
        passes = replace(
            passes,
            by_group={**passes.by_group, name: Variable(name, "number", totals[0] / totals[1])},
        )
    examples = _learn(passes, [specification.outcome, *specification.level1.values()])
    variables = {
        name: read_variable(name, join([x.columns[name] for x in examples]))
        for name in passes.row_columns
    }
    subjects = (
        x.subjects + part.places.start
        if isinstance(part.places, slice)
        else part.places[x.subjects]
        for part, x in zip(passes.parts, examples, strict=True)
    )
    return passes, variables, np.concatenate(list(subjects))
