"""Recognize lme4's random terms that are merely nested, and restate them for the nested kinds."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from hlmgrowth.data.partitions import empty_frame
from hlmgrowth.data.tables import Table, as_table, is_dask
from hlmgrowth.data.units import constant_within, read, read_units
from hlmgrowth.engine.arrays import Ints
from hlmgrowth.formula.program import compile_factor
from hlmgrowth.formula.syntax import Terms
from hlmgrowth.formula.widths import is_one_number
from hlmgrowth.kinds.crossed.request import FactorRequest, Request, columns_of
from hlmgrowth.kinds.nested.specification import Arguments

_LAG = re.compile(r"\blag\s*\(")


def as_nested(
    given: Arguments, request: Request, data: Any, subset: Any, namespace: Any
) -> Arguments | None:
    """Return the arguments of the same model for a nested kind, or None if none can fit it."""
    if len(request.factors) > 2 or given.upper_levels:
        return None
    table = as_table(empty_frame(data) if is_dask(data) else data)
    if not all(_has_one_tau(factor, table, namespace) for factor in request.factors):
        return None
    # A lag reads the subject's rows outside the subset too.
    has_lag = _LAG.search(f"{given.formula} {given.level2} {given.variance}") is not None
    if is_dask(data):
        table = _distinct_ids(data, request)
    elif subset is not None and not has_lag:
        table = table.subset(subset)
    found = _hierarchy(request.factors, table, has_lag)
    if found is None:
        return None
    factors, groups = found
    if not is_dask(data) and _needs_general_engine(given, factors, table):
        return None
    forms = ["diagonal" if len(factor.terms) > 1 else None for factor in factors]
    return replace(
        given,
        groups=groups,
        random_terms=[_all_terms(factor) for factor in factors],
        tau=dict(zip(groups, forms, strict=True)),
        subject_bar=tuple(columns_of(factors[0].source)),
    )


def _all_terms(factor: FactorRequest) -> Terms:
    return tuple(term for request in factor.terms for term in request.terms)


def _has_one_tau(factor: FactorRequest, table: Table, namespace: Any) -> bool:
    """Tell whether a factor's T is unstructured, or else diagonal, without larger blocks."""
    if len(factor.terms) == 1:
        return True
    terms = _all_terms(factor)
    if len({frozenset(term) for term in terms}) != len(terms) or len(terms) > len(factor.terms):
        return False

    def is_number(name: str) -> bool:
        dtype = table.column(name).dtype
        return is_numeric_dtype(dtype) and not is_bool_dtype(dtype)

    sources = (source for term in terms for source in term)
    return all(is_one_number(source, table.names, is_number, namespace) for source in sources)


def _distinct_ids(data: Any, request: Request) -> Table:
    """Read from a Dask frame the combinations of ids that occur, if the nesting depends on them."""
    columns = [columns_of(factor.source) for factor in request.factors]
    if list(map(len, columns)) != [1, 1]:
        return as_table(empty_frame(data))
    names = [name for (name,) in columns]
    if not set(names) <= set(data.columns):
        data = data.reset_index()
    return as_table(data[names].drop_duplicates().compute().reset_index(drop=True))


def _hierarchy(
    factors: list[FactorRequest], table: Table, has_lag: bool
) -> tuple[list[FactorRequest], list[str]] | None:
    """Return the factors and their columns of `groups`, innermost first, if they are nested."""
    factors = sorted(factors, key=lambda factor: -len(columns_of(factor.source)))
    match [columns_of(factor.source) for factor in factors]:
        case [[subject]]:
            return factors, [subject]
        case [[_, _] as both, [school]] if school in both:
            return factors, [both[1 - both.index(school)], school]
        case [[first], [second]]:
            of_first = read_units(table, [first]).codes
            of_second = read_units(table, [second]).codes
            has_both = (of_first >= 0) & (of_second >= 0)
            if not has_both.all():
                if has_lag:
                    return None
                of_first = of_first[has_both]
                of_second = of_second[has_both]
            first_is_inside = _is_inside(of_first, of_second)
            second_is_inside = _is_inside(of_second, of_first)
            if first_is_inside and not second_is_inside:
                return factors, [first, second]
            if second_is_inside and not first_is_inside:
                return factors[::-1], [second, first]
    return None


def _is_inside(inner: Ints, outer: Ints) -> bool:
    """Tell whether each inner unit has all its rows in one outer unit, given the rows' codes."""
    return len(inner) > 0 and constant_within(outer, inner, int(inner.max()) + 1)


def _needs_general_engine(given: Arguments, factors: list[FactorRequest], table: Table) -> bool:
    """Tell whether the model is one that lme4 fits, and that the nested kinds refuse.

    Such are an effect for each row of a count, and a variance for only some kinds of unit.
    """
    for factor in factors:
        slopes = [x for request in factor.terms if () not in request.terms for x in request.terms]
        if not slopes and given.distribution is None:
            continue
        units = read_units(table, columns_of(factor.source))
        if given.distribution is not None and len(units.ids) == (units.codes >= 0).sum():
            return True
        for term in slopes:
            names = {key.name for x in term for key in compile_factor(x, table.names).inputs}
            if all(_describes(table, name, units.codes) for name in names):
                return True
    return False


def _describes(table: Table, name: str, codes: Any) -> bool:
    """Tell whether a column is constant within units. What is no column is taken to vary."""
    if name not in table:
        return False
    variable = read(table, name, copy=False)
    rows = np.flatnonzero(variable.present & (codes >= 0))
    values = variable.values[rows].astype(float)
    return len(rows) > 0 and constant_within(values, codes[rows], int(codes.max()) + 1)
