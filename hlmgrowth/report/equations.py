"""A hierarchical model level by level, in the notation of Bryk & Raudenbush."""

from collections.abc import Sequence
from typing import NamedTuple

from hlmgrowth.report.document import Equation, Equations, Symbol, Text, Times

_INTERCEPT = "Intercept"


class Coefficient(NamedTuple):
    """A level-1 coefficient and its level-2 equation."""

    name: str
    predictors: Sequence[str]  # the level-2 columns
    effects: Sequence[str]  # the name of the fixed effect of each
    varies: bool


def numbered(coefficients: Sequence[Coefficient]) -> list[tuple[int, Coefficient]]:
    """Number 0 is kept for the intercept."""
    return list(enumerate(coefficients, _first([c.name for c in coefficients])))


def pi(k: int) -> Symbol:
    return Symbol("pi", str(k))


def _first(names: Sequence[str]) -> int:
    return int(list(names[:1]) != [_INTERCEPT])


def _times(symbol: Symbol, name: str) -> Text:
    return [symbol] if name == _INTERCEPT else [symbol, Times(), name]


def level_equations(
    outcome: str, groups: str, coefficients: Sequence[Coefficient]
) -> list[Equations]:
    terms = [_times(pi(k), coefficient.name) for k, coefficient in numbered(coefficients)]
    level1 = Equations(f"Level 1: within {groups}", [Equation(outcome, [*terms, [Symbol("e")]])])
    level2 = []
    for k, coefficient in numbered(coefficients):
        terms = [
            _times(Symbol("beta", f"{k}{j}" if max(k, j) < 10 else f"{k},{j}"), name)
            for j, name in enumerate(coefficient.predictors, _first(coefficient.predictors))
        ]
        if coefficient.varies:
            terms.append([Symbol("u", str(k))])
        level2.append(Equation([pi(k)], terms or ["0"]))
    return [level1, Equations(f"Level 2: between values of {groups}", level2)][: 1 + bool(level2)]
