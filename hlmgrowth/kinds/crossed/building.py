"""From the caller's arguments and table to the design of a model with any grouping."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from hlmgrowth.data.labels import merge_labels, read_labels
from hlmgrowth.data.tables import Table, as_table
from hlmgrowth.data.units import Units, one_per_unit, read_units
from hlmgrowth.engine.arrays import Ints
from hlmgrowth.engine.crossed.rows import Term
from hlmgrowth.errors import DataError, DataWarning, SpecificationError, warn
from hlmgrowth.formula.syntax import term_name
from hlmgrowth.kinds.crossed import members as reading
from hlmgrowth.kinds.crossed.design import (
    ROW,
    Classification,
    CrossedDesign,
    subject_column,
    with_column,
    with_subject_column,
)
from hlmgrowth.kinds.crossed.request import FactorRequest, Request, columns_of
from hlmgrowth.kinds.nested.building import code_sample, read_specification
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.sample import draw_sample
from hlmgrowth.kinds.nested.specification import Arguments, Specification
from hlmgrowth.nouns import counted
from hlmgrowth.structures.membership import Cumulative, Membership


def build_crossed(
    formula: str,
    arguments: Arguments,
    request: Request,
    data: Any,
    *,
    level2_data: Any,
    missing: Any,
    subset: Any,
    namespace: Any,
) -> CrossedDesign:
    """Choose the sample and code it. `arguments` has the fixed part of the caller's `formula`."""
    table = as_table(data)
    chosen = table if subset is None else table.subset(subset)
    units = {
        factor.name: read_units(chosen, factor.source[::-1])
        for factor in request.factors
        if isinstance(factor.source, tuple)
    }
    factors = _subject_first(request, units)
    _check_upper_levels(arguments, request)
    subject = factors[0].source
    level2_table = None if level2_data is None else as_table(level2_data, "level2_data")
    if isinstance(subject, tuple):
        groups = subject_column(subject)
        chosen = with_subject_column(chosen, subject)
        level2_table = level2_table and with_subject_column(level2_table, subject)
    else:
        _refuse_what_needs_subjects(arguments, factors, level2_data)
        groups = ROW
        chosen = with_column(chosen, ROW, np.arange(len(table)))
    labels = read_labels(arguments.labels)
    factor_names = [factor.name for factor in factors]
    arguments = replace(
        arguments,
        # The base would warn of a label for a factor that is not a column.
        labels={name: label for name, label in labels.items() if name not in factor_names},
        groups=groups,
        random=None,
        tau=None,
        random_terms=[term.terms for factor in factors for term in factor.terms],
        id_columns=_id_columns(factors),
    )
    specification, level2_table = read_specification(
        arguments, chosen, level2_table, missing, namespace
    )
    sample = draw_sample(specification, chosen, level2_table, missing == "drop", None)
    base = _with_labels(code_sample(specification, sample), table, labels, factor_names)
    classifications = _classify(factors, request, base, chosen, sample.table, units)
    _warn_of_repeated_ids(classifications[: request.n_nested])
    design = CrossedDesign(formula, base, classifications)
    _check_upper_variables(design, specification)
    return design


def _subject_first(request: Request, units: dict[str, Units]) -> list[FactorRequest]:
    """Put the subject first: the first of `groups`, or else the factor with the most units."""
    if request.n_nested or not units:
        return request.factors
    subject = max(units, key=lambda name: len(units[name].ids))
    return sorted(request.factors, key=lambda factor: factor.name != subject)


def _check_upper_levels(arguments: Arguments, request: Request) -> None:
    for number in arguments.upper_levels:
        if number > request.n_nested + 1:
            raise SpecificationError(
                f"level{number}= needs {number - 1} columns in groups=, which has "
                f"{request.n_nested}. A crossed factor's predictors go in the level-1 formula."
            )


def _refuse_what_needs_subjects(
    arguments: Arguments, factors: list[FactorRequest], level2_data: Any
) -> None:
    needs = {
        "level2=": arguments.level2 is not None,
        "level2_data=": level2_data is not None,
        "A Cumulative": any(isinstance(factor.source, Cumulative) for factor in factors),
    }
    for what, is_given in needs.items():
        if is_given:
            raise SpecificationError(f"{what} needs the subjects. Name their column in groups=.")


def _id_columns(factors: list[FactorRequest]) -> list[str]:
    """List the columns without which a row cannot be used."""
    names: list[str] = []
    for factor in factors:
        if isinstance(factor.source, tuple):
            names += factor.source
        elif isinstance(factor.source, Cumulative):
            names.append(factor.source.time)
    return list(dict.fromkeys(names))


def _with_labels(base: Design, table: Table, labels: dict[str, str], names: list[str]) -> Design:
    """Read a file's label for every factor as that of a grouping column."""
    of_data = {name: table.labels[name] for name in names if name in table.labels}
    others = {name: label for name, label in base.labels.items() if name not in of_data}
    return replace(base, labels=merge_labels(others | of_data, labels, names))


def _places_among(used: Table, chosen: Table) -> Ints:
    """Return where the rows used are among those chosen."""
    if used.positions is None or len(used) == len(chosen):
        return np.arange(len(chosen))
    if chosen.positions is None:
        return used.positions
    places = np.empty(len(chosen.whole_index), np.intp)
    places[chosen.positions] = np.arange(len(chosen))
    return places[used.positions]


def _classify(
    factors: list[FactorRequest],
    request: Request,
    base: Design,
    chosen: Table,
    used: Table,
    units: dict[str, Units],
) -> list[Classification]:
    """Give each factor its units in the rows used, and its places among the base's columns."""
    coded_terms = iter(base.layout.levels)
    subject = columns_of(factors[0].source)[::-1]
    kept = _places_among(used, chosen)
    classifications = []
    for factor in factors:
        exposures = None
        if isinstance(factor.source, Membership):
            matrix, ids = reading.read_membership(factor.source, used).take(np.arange(len(used)))
        elif isinstance(factor.source, Cumulative):
            # As for lag(), every row of the data counts, also outside `subset`.
            whole = replace(used, positions=None)
            exposures = reading.read_exposures(factor.source, whole, read_units(whole, subject))
            carried = reading.carry_forward(exposures, factor.source.persistence)
            matrix, ids = carried.take(_places_among(used, whole))
        else:
            matrix, ids = reading.single_members(units[factor.name]).take(kept)
        if len(ids) < 2:
            raise DataError(
                f"The rows used have {counted(len(ids), 'value')} of {factor.name!r}, and a random "
                "factor needs several. Leave it out of the model."
            )
        places = _without_spanned_intercept(base, factor, [next(coded_terms) for _ in factor.terms])
        pairs = zip(places, factor.terms, strict=True)
        classifications.append(
            Classification(
                name=factor.name,
                source=factor.source,
                ids=ids,
                sizes=np.bincount(matrix.indices, minlength=len(ids)),
                columns=np.concatenate(places),
                terms=tuple(Term(len(x), term.diagonal) for x, term in pairs if len(x)),
                above=_declared_above(factor, request),
                members=matrix,
                exposures=exposures,
            )
        )
    return classifications


def _warn_of_repeated_ids(nested: list[Classification]) -> None:
    """Warn where `groups`, innermost first, makes several units of one id."""
    for inner, outer in pairwise(nested):
        repeated = int((inner.ids.get_level_values(-1).value_counts() > 1).sum())
        if repeated:
            warn(
                f"{counted(repeated, 'value')} of {inner.name!r} {'is' if repeated == 1 else 'are'}"
                f" in more than one {outer.name!r}, and each place makes a different unit. If they "
                f"are the same units, move {outer.name!r} from groups= to crossed=. groups= lists "
                "the innermost first.",
                DataWarning,
            )


def _without_spanned_intercept(
    base: Design, factor: FactorRequest, places: list[Ints]
) -> list[Ints]:
    """Empty a lone intercept's term if another term has a coefficient for every category.

    lme4 reads `(f || g)` so. The intercept's variance then adds nothing that the other term lacks.
    """
    is_lone = [len(x) == 1 and not base.level1.columns[x[0]].parts for x in places]
    if not any(is_lone):
        return places
    columns = base.observations.rows.columns
    spanning = [x for x in places if len(x) > 1 and (columns[x].sum(axis=0) == 1).all()]
    if not spanning:
        return places
    term = term_name(base.level1.columns[spanning[0][0]].term)
    warn(
        f"{factor.name} has a correlated random effect for every category of {term}, as in lme4, "
        "so its random intercept is redundant and is left out. The likelihood is the same. For "
        "uncorrelated effects, give the contrasts as columns of numbers.",
        DataWarning,
    )
    return [x[:0] if is_intercept else x for x, is_intercept in zip(places, is_lone, strict=True)]


def _declared_above(factor: FactorRequest, request: Request) -> tuple[str, ...]:
    """Name the factors whose columns are among this one's, as `a` is among those of `a:b`."""
    if not isinstance(factor.source, tuple):
        return ()
    outer = {
        other.name: len(other.source)
        for other in request.factors
        if isinstance(other.source, tuple) and set(other.source) < set(factor.source)
    }
    return tuple(sorted(outer, key=lambda name: -outer[name]))


def _check_upper_variables(design: CrossedDesign, specification: Specification) -> None:
    """Refuse a predictor of a higher level that varies within that level's units."""
    base = design.base
    for number, inputs in specification.upper_inputs.items():
        factor = design.factors[number - 2]
        assert factor.members is not None
        units = Units(factor.members.indices.astype(np.intp), factor.ids)
        for variable in base.frame(inputs).values():
            one_per_unit(variable, units, f"move it to level{number - 1}=")
