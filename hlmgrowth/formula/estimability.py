"""Reduce a design for the engine, and explain in the caller's names why it cannot be fitted."""

from collections import Counter
from itertools import product

import numpy as np

from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.engine.gaussian.fit import UnidentifiedError
from hlmgrowth.engine.gaussian.problem import CollinearError, ExactFitError, Problem, prepare
from hlmgrowth.engine.gaussian.reduction import Reduction, column_scale, reduce_rows
from hlmgrowth.engine.triangles import dependent_columns
from hlmgrowth.errors import DataError, SpecificationError
from hlmgrowth.formula.coding import Column
from hlmgrowth.formula.design import Design, spread
from hlmgrowth.formula.table import listing


def reduce_design(design: Design) -> tuple[Reduction, Problem]:
    rows, layout = design.observations.rows, design.layout
    if len(layout.random) and len(rows.y) == len(design.ids):
        raise DataError(
            f"Every {design.groups} has a single row, so variation between and within groups "
            "cannot be told apart. Give the data in long format, with a row for each visit, and "
            "groups= the column that identifies the subject."
        )
    scale = column_scale(rows, layout.random)
    if (places := dependent_columns(scale)) is not None:
        raise _collinear_random(design, places)
    _refuse_level2_slopes(design)
    _refuse_repeated_names(design)
    reduction = reduce_rows(rows, layout, design.level2_values, scale)
    try:
        return reduction, prepare(reduction)
    except CollinearError as error:
        raise _collinear_fixed(design, error.effects) from None
    except ExactFitError:
        raise _exact_fit(design) from None


def _constant_within_groups(values: Floats, design: Design) -> bool:
    codes, last = design.observations.rows.grouping.codes, np.empty(len(design.ids))
    for part in (slice(1000), slice(None)):  # the first rows nearly always settle it
        last[codes[part]] = values[part]
        if np.abs(last[codes[part]] - values[part]).max() > 1e-12 * np.abs(values[part]).max():
            return False
    return True


def _refuse_level2_slopes(design: Design) -> None:
    for place in design.layout.random:
        column = design.level1.columns[place]
        if column.parts and _constant_within_groups(
            design.observations.rows.columns[place], design
        ):
            raise SpecificationError(
                f"{column.name} is constant within every {design.groups}, so it cannot have a "
                f"slope that varies between them. Move it to level2='~ {':'.join(column.term)}', "
                "or keep it out of random=."
            )


def _refuse_repeated_names(design: Design) -> None:
    for names in (design.fixed_names, design.level1.names):
        for name, count in Counter(names).items():
            if count > 1:
                raise SpecificationError(
                    f"The model has {count} coefficients named {name}. Put each predictor in the "
                    "level-1 formula or in level2, not both, and call no column 'Intercept'."
                )


def _collinear_random(design: Design, places: Ints) -> DataError:
    columns = design.layout.random[places]
    values = design.observations.rows.columns[columns[-1]]
    names = [design.random_names[i] for i in places]
    recipes = [design.level1.columns[i] for i in columns]
    return _collinear(design, names, values, recipes, [], "random coefficient")


def _collinear_fixed(design: Design, effects: Ints) -> DataError:
    rows, layout = design.observations.rows, design.layout
    if len(rows.y) < len(layout.column):
        return DataError(
            f"The model has {len(layout.column)} fixed effects and only {len(rows.y)} rows. "
            "Use fewer terms."
        )
    first, second = layout.column[effects], layout.value[effects]
    values = rows.columns[first[-1]] * design.level2_values[second[-1], rows.grouping.codes]
    return _collinear(
        design,
        [design.fixed_names[i] for i in effects],
        values,
        [design.level1.columns[i] for i in first],
        [design.level2.columns[i] for i in second],
        "fixed effect",
    )


def _collinear(
    design: Design,
    names: list[str],
    values: Floats,
    level1: list[Column],
    level2: list[Column],
    role: str,
) -> DataError:
    """The last of `names`, whose column is `values`, depends on the others."""
    start = f"The {role} {names[-1]} cannot be estimated"
    if cell := _empty_cell(design, level1[-1:], level2[-1:]):
        return DataError(f"{start}: no row has {cell}. Merge categories, or drop the interaction.")
    if np.ptp(values) == 0:
        return DataError(
            f"{start}: its column is {values[0]:g} in every row used. Remove it from the model, "
            "or check the data."
        )
    return DataError(
        f"{start}: its column is collinear with {listing(names[:-1])}. Remove one of these terms; "
        "if they are powers of a large number, such as a calendar year, centre it first."
    )


def _empty_cell(design: Design, level1: list[Column], level2: list[Column]) -> str | None:
    """A combination of the categories in these columns' terms that no row has."""
    held = design.observations
    codes, factors, values = held.rows.grouping.codes, [], []
    for coding, columns in ((design.level1, level1), (design.level2, level2)):
        for factor in (coding.factors[source] for column in columns for source in column.term):
            if factor.levels is not None and factor.rowwise:
                inputs = factor.expression.inputs
                values.append(
                    factor.apply(spread(held.variables, design.group_variables, codes, inputs))
                )
                factors.append((factor.expression.source, factor.levels))
    if len(dict(factors)) < max(len(factors), 2):
        return None
    shape = [len(levels) for _, levels in factors]
    counts = np.bincount(np.ravel_multi_index(values, shape), minlength=np.prod(shape))
    cells = product(*([f"{source} = {x!r}" for x in levels] for source, levels in factors))
    return next((" and ".join(cell) for cell, n in zip(cells, counts, strict=True) if not n), None)


def _exact_fit(design: Design) -> DataError:
    y, name = design.observations.rows.y, design.outcome_name
    if np.ptp(y) == 0:
        return DataError(f"The outcome {name} is {y[0]:g} in every row used. Check the data.")
    if _constant_within_groups(y, design):
        return DataError(
            f"The outcome {name} is constant within every {design.groups}, so there is no change "
            "to model. Check the data, or analyse one row for each group by regression."
        )
    return DataError(
        f"The model reproduces {name} exactly, so no level-1 variance is left to estimate. "
        "Check that no predictor is computed from the outcome, and that no rows are repeated."
    )


def explain_unidentified(
    design: Design, reduction: Reduction, error: UnidentifiedError
) -> DataError:
    spreads = np.linalg.norm(reduction.scale, axis=0)
    direction = reduction.basis @ error.direction @ reduction.basis.T
    sizes = np.abs(direction * np.outer(spreads, spreads)).max(axis=0)
    involved = np.flatnonzero(sizes > 1e-6 * sizes.max())
    names = ", ".join(design.random_names[i] for i in involved)
    start = f"The data cannot identify the variance of {names} between values of {design.groups}"
    if error.absorbed:
        return DataError(
            f"{start}: the fixed effects already give each of the {len(design.ids)} groups its "
            "own coefficient. Use fewer level-2 predictors, or fewer coefficients in random=."
        )
    reason = "it cannot be told from the level-1 variance, as " if error.with_sigma2 else ""
    return DataError(
        f"{start}: {reason}the groups have too few distinct occasions (at most "
        f"{reduction.sizes.max()} rows) for {len(spreads)} random coefficients. Name fewer in "
        "random=, such as random='~ 1'."
    )
