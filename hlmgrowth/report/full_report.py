"""One HTML file for a fit: warnings, a methods paragraph, tables and figures."""

import base64
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from hlmgrowth.report import html
from hlmgrowth.report.document import Document, Equations, Notes
from hlmgrowth.report.equations import combined_equation
from hlmgrowth.report.fit_notes import boundary_notes
from hlmgrowth.report.fit_summary import summarize
from hlmgrowth.report.fit_values import METHOD_NAMES, FitValues


class Picture(NamedTuple):
    caption: str
    png: bytes


def _and(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _sentences(values: FitValues, software: str) -> Iterator[str]:
    counts = [
        f"{len(sizes):,} values of {name}"
        for name, sizes in zip(values.groups, values.sizes, strict=True)
    ]
    yield (
        f"We fitted a {['two', 'three'][len(counts) - 1]}-level hierarchical "
        f"{'generalized ' * bool(values.family)}linear model of {values.outcome} to "
        f"{values.sizes[0].sum():,} observations of {', within '.join(counts)}."
    )
    if terms := [x.name for x in values.coefficients if x.name != "Intercept"]:
        yield f"At level 1, {values.left_side.text} was a linear function of {_and(terms)}."
    second = [p.name for x in values.coefficients for p in x.predictors]
    third = [name for x in values.coefficients for p in x.predictors for name, _ in p.effects]
    for level, names in ((2, second), (3, third)):
        if names := [name for name in dict.fromkeys(names) if name != "Intercept"]:
            yield (
                f"The level-{level} equations had the predictor{'s' * (len(names) > 1)} "
                f"{_and(names)}."
            )
    for level, groups in enumerate(values.groups):
        first, *arms = (block for block in values.blocks if block.level == level)
        if names := list(first.variances.index):
            form = (
                ""
                if len(names) < 2
                else ", uncorrelated"
                if first.correlations is None
                else ", with an unstructured covariance matrix"
            )
            each = f", separately for {_and([x.label for x in (first, *arms)])}" * bool(arms)
            yield (
                f"The coefficient{'s' * (len(names) > 1)} of {_and(names)} varied between values "
                f"of {groups}{form}{each}."
            )
    if values.family:
        yield f"The outcome's family was {values.family.name}."
    elif structure := values.errors.structure:
        yield f"Level-1 errors had the structure {structure}."
    else:
        yield "Level-1 errors were independent, with one variance."
    kind = "weighted pseudo-" if values.survey else "restricted " * values.reml
    yield (
        f"Estimation was by {kind}maximum likelihood "
        f"({values.family.method if values.family else METHOD_NAMES[values.method]}) in "
        f"{software}."
    )
    yield f"Inference on the fixed effects used {values.inference}."
    if values.survey:
        yield f"The sample's design was {values.survey}"
    if values.dropped_rows:
        yield (
            f"Rows left out for missing values: {values.dropped_rows:,}; groups: "
            f"{values.dropped_groups:,}."
        )
    if values.shortfall or values.singular:
        yield "The fit did not converge." if values.shortfall else "The fit was singular."


def render(
    values: FitValues,
    title: str,
    software: str,
    pictures: Sequence[Picture],
    lacking: Sequence[str],
) -> str:
    warnings = [*values.warnings, *boundary_notes(values)]
    blocks = summarize(values, title, {name: name for name in values.fixed.index})._document.blocks
    equations = [x for x in blocks if isinstance(x, Equations)]
    tables = [x for x in blocks if not isinstance(x, Equations | Notes)]
    notes = [
        note
        for x in blocks
        if isinstance(x, Notes)
        for note in x.paragraphs
        if note not in warnings
    ]
    parts = [
        f"<h1>{escape(title)}</h1>",
        *(f'<p class="warning">{escape(x)}</p>' for x in warnings),
    ]
    parts += ["<h2>Method</h2>", f"<p>{escape(' '.join(_sentences(values, software)))}</p>"]
    combined = combined_equation(values.left_side, values.groups, values.coefficients)
    parts += ["<h2>Model</h2>", html.render(Document("", [*equations, combined]))]
    parts += [
        "<h2>Results</h2>",
        html.render(Document("", [*tables, Notes(notes)])),
        "<h2>Figures</h2>",
    ]
    for caption, png in pictures:
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        image = f'<img alt="{escape(caption)}" src="{source}">'
        parts.append(f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>")
    return html.page(title, "\n".join([*parts, *(f"<p>{escape(x)}</p>" for x in lacking)]))
