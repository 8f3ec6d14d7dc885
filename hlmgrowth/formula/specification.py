"""What the caller wrote, parsed, with every name resolved and every variable given its level."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from hlmgrowth.errors import SpecificationError
from hlmgrowth.formula.coding import Column, inputs_of
from hlmgrowth.formula.expressions import Expression, Scope, resolve
from hlmgrowth.formula.syntax import Terms, parse_model, parse_terms, term_name
from hlmgrowth.formula.table import listing

_MEAN_ONLY: Terms = ((),)


@dataclass(frozen=True, eq=False)
class Specification:
    outcome: Expression
    level1_terms: Terms
    random_terms: Terms
    level2_terms: Terms | dict[str, Terms]
    level1: dict[str, Expression]  # the factors of the level-1 and the random terms
    level2: dict[str, Expression]
    means: dict[str, Expression]  # what each group_mean() averages, innermost first

    @property
    def row_columns(self) -> list[str]:
        """The columns that are needed row by row."""
        expressions = [self.outcome, *self.level1.values(), *self.means.values()]
        return [name for name in inputs_of(expressions) if name not in self.means]

    @property
    def level1_inputs(self) -> list[str]:
        return inputs_of(self.level1.values())

    @property
    def group_columns(self) -> list[str]:
        return [name for name in inputs_of(self.level2.values()) if name not in self.means]

    def equations(self, columns: list[Column]) -> list[Terms]:
        """The level-2 terms of each level-1 column. A column's own key overrides its term's."""
        if not isinstance(self.level2_terms, dict):
            return [self.level2_terms] * len(columns)
        chosen: dict[tuple[int, bool], Terms] = {}
        for key, terms in self.level2_terms.items():
            places = [i for i, column in enumerate(columns) if _same(key, column.name)]
            own = bool(places)
            places = places or [i for i, c in enumerate(columns) if _same(key, term_name(c.term))]
            if not places:
                names = [name for c in columns for name in (term_name(c.term), c.name)]
                raise SpecificationError(
                    f"The level2 key {key!r} is not a term or a column of the level-1 formula. "
                    f"Choose from {listing(dict.fromkeys(names))}."
                )
            if (places[0], own) in chosen:
                raise SpecificationError(f"level2 has two keys for {key!r}. Keep one.")
            chosen.update({(place, own): terms for place in places})
        return [
            chosen.get((i, True), chosen.get((i, False), _MEAN_ONLY)) for i in range(len(columns))
        ]


def _same(key: str, name: str) -> bool:
    """Equal but for spacing, quotes and the order of an interaction."""

    def normal(text: str) -> list[str]:
        return sorted("".join(text.split()).replace('"', "'").split(":"))

    return normal(key) == normal(name)


def specify(formula: object, level2: object, random: object, scope: Scope) -> Specification:
    outcome, level1_terms = parse_model(formula)
    random_terms = level1_terms if random is None else parse_terms(random, "random")
    level2_terms: Terms | dict[str, Terms]
    if isinstance(level2, Mapping):
        level2_terms = {str(k): parse_terms(text, f"level2[{k!r}]") for k, text in level2.items()}
        equations = list(level2_terms.values())
    else:
        level2_terms = _MEAN_ONLY if level2 is None else parse_terms(level2, "level2")
        equations = [level2_terms]
    means: dict[str, Expression] = {}

    def read(source: str) -> Expression:
        expression = resolve(source, scope)
        for name, inner in expression.program.means.items():
            if name not in means:
                means[name] = read(inner)
        return expression

    def factors(formulas: Iterable[Terms]) -> dict[str, Expression]:
        sources = (source for terms in formulas for term in terms for source in term)
        return {source: read(source) for source in dict.fromkeys(sources)}

    specification = Specification(
        read(outcome),
        level1_terms,
        random_terms,
        level2_terms,
        factors([level1_terms, random_terms]),
        factors(equations),
        means,
    )
    for source, expression in specification.level2.items():
        if expression.program.centers:
            raise SpecificationError(
                f"{source} varies within a group, so it cannot be in level2. Use group_mean() "
                "for the group's mean, or center() to centre over the groups."
            )
    return specification
