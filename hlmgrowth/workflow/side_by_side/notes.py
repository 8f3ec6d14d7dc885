"""The notes under a table of models, in whole words."""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import cast

from hlmgrowth.core.survey import RegressionFit
from hlmgrowth.nouns import and_list, counted
from hlmgrowth.report.curve_equations import curve_in_words
from hlmgrowth.report.document import Text
from hlmgrowth.report.model_table import Line
from hlmgrowth.workflow.side_by_side.columns import ModelColumn, by_model
from hlmgrowth.workflow.side_by_side.effects import Growth, Showing, ratio_name


def key_note(
    columns: Sequence[ModelColumn], lines: Sequence[Line], showing: Showing, alpha: float
) -> str:
    """Say what stands with each estimate."""
    if not showing.intervals:
        return "Standard errors are in parentheses."
    note = f"Brackets hold {100 * (1 - alpha):g}% confidence intervals"
    values = (value for line in lines for value in line.values if value is not None)
    if any(value.se > 0 and value.interval is None for value in values):
        note += ", and parentheses hold standard errors"
    if showing.ratios:
        is_single_level = all(column.description.is_single_level for column in columns)
        effects = "coefficients" if is_single_level else "fixed effects"
        note += f". The {ratio_name(columns)}s are the exponentials of the {effects}"
        if not is_single_level or any(column.fit.fixed.n_intercepts for column in columns):
            note += ", and that of an intercept is the baseline"
    return f"{note}."


def ratio_notes(columns: Sequence[ModelColumn]) -> list[str]:
    """Say what each model's ratios are, if they are not all of one sort."""
    names = {x.name: x.description.ratios.name for x in columns if x.description.ratios}
    if len(set(names.values())) < 2:
        return []
    return by_model(columns, {model: [f"{name}s"] for model, name in names.items()})


def curve_notes(columns: Sequence[ModelColumn]) -> list[Text]:
    """Write out each nonlinear curve, which gives its rows their meaning, and doubts about it."""
    curves = {x.name: curve_in_words(x.description) for x in columns if x.description.curve}
    notes: list[Text] = []
    for curve in curves.values():
        names = [name for name, own in curves.items() if own == curve]
        models = "All models" if len(names) == len(columns) > 1 else and_list(names)
        note: Text = [f"{models}: ", *curve, "."]
        if note not in notes:
            notes.append(note)
    for column in columns:
        if column.name in curves:
            notes += (f"{column.name}: {warning}" for warning in column.description.warnings)
    return notes


def reference_notes(models: Sequence[Growth]) -> list[str]:
    """Name the reference categories, with their models where those differ."""
    holders: dict[tuple[str, str], list[str]] = {}
    for model in models:
        for pair in model.meanings.references().items():
            holders.setdefault(pair, []).append(model.column.name)
    factors = [factor for factor, _ in holders]
    phrases = [
        f"{level} for {factor}" + (f" in {and_list(names)}" if factors.count(factor) > 1 else "")
        for (factor, level), names in holders.items()
    ]
    if not phrases:
        return []
    return [f"Reference {'category' if len(phrases) == 1 else 'categories'}: {'; '.join(phrases)}."]


def fitting_notes(models: Sequence[Growth], shows_likelihood: bool) -> list[str]:
    """Say how the models were fitted, stating each fact once with its columns."""
    columns = [model.column for model in models]
    notes = by_model(columns, {column.name: _facts(column) for column in columns})
    notes += by_model(columns, {column.name: _design_facts(column) for column in columns})
    notes += by_model(columns, {column.name: _troubles(column) for column in columns})
    with_likelihood = [
        x for x in models if not (x.column.is_pooled or x.column.description.is_single_level)
    ]
    fixed_parts = set(map(_fixed_part, with_likelihood))
    if (
        shows_likelihood
        and any(x.column.fit.reml for x in with_likelihood)
        and len(fixed_parts) > 1
    ):
        notes.append(
            "Restricted likelihoods, AIC and BIC do not compare models with different fixed "
            "effects."
        )
    if shows_likelihood and _differ_in_observations([model.column for model in with_likelihood]):
        notes.append("Likelihoods, AIC and BIC do not compare models of different observations.")
    return notes


def _differ_in_observations(columns: list[ModelColumn]) -> bool:
    """Tell whether some models were plainly fitted to different values."""
    samples = {(column.fit.nobs, column.fit.kind.outcome_name) for column in columns}
    measures = {column.fit.comparable().measure for column in columns if column.offers("compare")}
    return len(samples) > 1 or len(measures) > 1


def _fixed_part(model: Growth) -> frozenset[Hashable]:
    """Return what is equal for two models just when they have the same fixed effects."""
    column = model.column
    return frozenset(
        (column.wording.split_outcome(name)[0], model.meanings.of(name))
        for name in column.fit.kind.column_names
    )


def _facts(column: ModelColumn) -> Iterator[str]:
    """Yield what a reader must know of how one column was fitted."""
    fit = column.fit
    description = column.description
    outcome = description.outcome
    if description.family is not None:
        outcome += f" ({description.family})"
    tests = "pooled by Rubin's rules" if column.is_pooled else fit.inference.label
    yield f"the outcomes are {outcome}" if description.outcomes else f"the outcome is {outcome}"
    yield f"fitted by {description.estimation.criterion_in_words}"
    if column.is_pooled and description.is_single_level:
        for copy in fit.copies():
            yield f"standard errors by {cast(RegressionFit, copy).method_in_words}"
    yield re.sub(r"\bdf\b", "degrees of freedom", tests)
    if description.family is None and description.level1_names:
        sentence = description.level1_sentence.removesuffix(".")
        yield sentence[:1].lower() + sentence[1:]


def _design_facts(column: ModelColumn) -> Iterator[str]:
    """Yield what a survey regression's design and its standard errors leave to be said."""
    if column.description.is_single_level:
        for note in (*column.description.sample_notes[1:], *column.fit.inference.cautions()):
            yield note[0].lower() + note[1:].removesuffix(".")


def _troubles(column: ModelColumn) -> Iterator[str]:
    dropped = column.fit.dropped.rows
    if column.description.outcomes:
        notes = (x for own in column.description.outcomes.values() for x in own.sample_notes)
        yield from (note[0].lower() + note[1:].removesuffix(".") for note in notes)
    elif dropped:
        yield f"{counted(dropped, 'observation')} left out for missing values"
    if not column.fit.convergence.converged:
        yield "NOT CONVERGED"
    if column.fit.convergence.singular:
        yield "singular fit"
