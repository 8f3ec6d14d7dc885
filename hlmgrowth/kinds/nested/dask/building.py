"""From the caller's arguments and a Dask frame to a design and its problem."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hlmgrowth.core.support import Support
from hlmgrowth.data.partitions import empty_frame
from hlmgrowth.data.tables import Table, as_table, is_dask
from hlmgrowth.data.units import Units, constant_within
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.problem import LinearProblem
from hlmgrowth.engine.gaussian.reduction import column_scale
from hlmgrowth.engine.threads import single_blas_thread
from hlmgrowth.errors import DataError, SpecificationError
from hlmgrowth.kinds.nested.building import (
    check_groups,
    code_sample,
    find_homes,
    read_specification,
)
from hlmgrowth.kinds.nested.dask.census import Census, partition_tasks, take_census
from hlmgrowth.kinds.nested.dask.draft import FEWEST_PARTITIONS, Draft
from hlmgrowth.kinds.nested.dask.learning import first_look, learn_terms
from hlmgrowth.kinds.nested.dask.passes import Passes
from hlmgrowth.kinds.nested.dask.rows import Coded, PartitionedRows, PartOverview
from hlmgrowth.kinds.nested.dask.terms import depends_on_other_rows
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.estimability import check_posed, check_random_columns, pose
from hlmgrowth.kinds.nested.sample import Sample
from hlmgrowth.kinds.nested.specification import Arguments, Specification


def build_partitioned(
    arguments: Arguments, data: Any, *, level2_data: Any, missing: Any, subset: Any, namespace: Any
) -> tuple[Design, LinearProblem]:
    """Read a Dask frame in a few passes, and return its design with the reduction of its rows."""
    given = {
        "correlation=": arguments.correlation,
        "variance=": arguments.variance,
        "design=": arguments.design,
        "subset=": subset,
    }
    for option, value in given.items():
        if value is not None:
            Support("HLM", frozenset({"Dask"})).require(option)
    table = as_table(empty_frame(data))
    level2_data = level2_data.compute() if is_dask(level2_data) else level2_data
    specify = partial(read_specification, arguments, table, level2_data, missing, namespace)
    specification, level2_table = specify()
    if specification.lags:
        Support("HLM", frozenset({"lag"})).require("Dask data")
    with single_blas_thread():
        look = first_look(specification)
        tasks = partition_tasks(specification, data, table.names)
        draft = None if look is None else _draft(specify, tasks, table)
        if look is not None and draft is not None:
            look = partial(draft.look, look)
        census = take_census(
            specification, tasks, table.names, level2_table, missing == "drop", look
        )
        drafted = []
        if draft is not None:
            drafted = [overview for _, overview in census.seen]
            census.seen[:] = [seen for seen, _ in census.seen]
        check_groups(Units(np.empty(0, np.intp), census.ids), by_bars=arguments.has_bars)
        design, passes = _code(specification, table, census)
        rows = PartitionedRows(data, passes, Coded(design.outcome, design.level1), census.ids)
        is_drafted = bool(drafted) and all(overview is not None for overview in drafted)
        if draft is not None and is_drafted and draft.agrees_with(design):
            guess = draft.guess
        else:
            drafted.clear()
            guess = column_scale(design.observations.rows, design.layout.random)
        return _reduce(design, rows, guess, drafted)


def _draft(
    specify: Callable[[], tuple[Specification, Table | None]], tasks: list[Any], table: Table
) -> Draft | None:
    """Draft the design from the first and last partitions. The census reports any fault in them."""
    if len(tasks) < FEWEST_PARTITIONS:
        return None
    ends = [tasks[0], tasks[-1]]
    with warnings.catch_warnings(action="ignore"):
        specification, level2_table = specify()  # afresh, since its terms remember what they learn
        look = first_look(specification)
        try:
            census = take_census(specification, ends, table.names, level2_table, True, look)
            if not census.seen:
                return None
            return Draft.of(*_code(specification, table, census), len(tasks))
        except (DataError, SpecificationError):
            return None


def _code(specification: Specification, table: Table, census: Census) -> tuple[Design, Passes]:
    """Learn the terms from all the rows, and code a few rows that stand for them."""
    passes, variables, codes = learn_terms(specification, census)
    by_group = census.group_variables | passes.by_group
    sample = Sample(table, Units(codes, census.ids), variables, by_group, census.dropped)
    design = code_sample(specification, sample)
    for factor in (design.outcome, *design.level1.factors.values(), *design.means.values()):
        if not factor.rowwise:
            raise depends_on_other_rows(factor.expression)
    return design, passes


def _reduce(
    design: Design, rows: PartitionedRows, guess: Floats, drafted: list[PartOverview]
) -> tuple[Design, LinearProblem]:
    """Reduce the rows, unless the census has `drafted` that, and check the model against them."""
    nobs, scale, of_subjects, constants, reduction = rows.overview(
        design.layout, design.level2_values, guess, drafted
    )
    homes = find_homes(design.level1, set(of_subjects))[design.layout.column]
    design = replace(design, kept_rows=None, homes=homes, partitions=rows)
    schools = design.hierarchy.schools

    def constant(place: int, level: int) -> bool:
        if place not in constants or not level or schools is None:
            return place in constants
        return constant_within(constants[place][0], schools.codes, schools.n_groups)

    check_random_columns(design, nobs, scale, constant)
    if reduction is None:
        reduction = rows.reduce(design.layout, design.level2_values, scale)
    return check_posed(design, pose(design, reduction))
