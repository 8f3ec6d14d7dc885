"""A hierarchical model level by level, in the notation of Bryk & Raudenbush."""

from collections.abc import Sequence
from typing import NamedTuple

from hlmgrowth.report.document import Equation, Equations, Symbol, Text, Times

_INTERCEPT = "Intercept"


class LeftSide(NamedTuple):
    """What level 1 models."""

    text: str
    offsets: Sequence[str] = ()
    error: bool = True  # whether it has a normal error

    def equation(self, terms: Sequence[Text]) -> Equation:
        error: list[Text] = [[Symbol("e")]]
        return Equation(self.text, [*terms, *self.offsets, *error * self.error] or ["0"])


class Predictor(NamedTuple):
    """A level-2 column, and its level-3 columns with the name of the fixed effect of each."""

    name: str
    effects: Sequence[tuple[str, str]]


class Coefficient(NamedTuple):
    """A level-1 coefficient and its equations."""

    name: str
    predictors: Sequence[Predictor]
    varies: Sequence[bool]  # at each level

    @property
    def effects(self) -> list[str]:
        return [effect for predictor in self.predictors for _, effect in predictor.effects]


def numbered(coefficients: Sequence[Coefficient]) -> list[tuple[int, Coefficient]]:
    """Number 0 is kept for the intercept."""
    return list(enumerate(coefficients, _first([c.name for c in coefficients])))


def _symbol(letter: str, *numbers: int) -> Symbol:
    return Symbol(letter, ("" if max(numbers) < 10 else ",").join(map(str, numbers)))


def pi(k: int) -> Symbol:
    return _symbol("pi", k)


def random_effect(k: int, level: int, n_levels: int) -> Symbol:
    return _symbol("u", k, 0) if level else _symbol("r" if n_levels > 1 else "u", k)


def _first(names: Sequence[str]) -> int:
    return int(list(names[:1]) != [_INTERCEPT])


def _sum(letter: str, prefix: Sequence[int], names: Sequence[str]) -> list[Text]:
    symbols = (_symbol(letter, *prefix, j) for j in range(_first(names), len(names) + 1))
    return [_product(x, name) for x, name in zip(symbols, names, strict=False)]


def level_equations(
    outcome: LeftSide, groups: Sequence[str], coefficients: Sequence[Coefficient]
) -> list[Equations]:
    level1 = [outcome.equation(_sum("pi", (), [c.name for c in coefficients]))]
    level2, level3 = [], []
    for k, (_, predictors, varies) in numbered(coefficients):
        names = [predictor.name for predictor in predictors]
        own: list[Text] = [[random_effect(k, 0, len(groups))]] if varies[0] else []
        level2.append(Equation([pi(k)], _sum("beta", [k], names) + own or ["0"]))
        for j, predictor in enumerate(predictors, _first(names)):
            own = [[random_effect(k, 1, 2)]] if not j and any(varies[1:]) else []
            terms = _sum("gamma", [k, j], [name for name, _ in predictor.effects])
            level3.append(Equation([_symbol("beta", k, j)], terms + own))
    blocks = [Equations(f"Level 1: within {groups[0]}", level1)]
    for number, (name, equations) in enumerate(zip(groups, (level2, level3), strict=False), 2):
        blocks += [Equations(f"Level {number}: between values of {name}", equations)] * bool(
            equations
        )
    return blocks


def combined_equation(
    outcome: LeftSide, groups: Sequence[str], coefficients: Sequence[Coefficient]
) -> Equations:
    """Every level substituted into level 1."""
    fixed: list[Text] = []
    random: list[Text] = []
    for k, (name, predictors, varies) in numbered(coefficients):
        for j, (second, effects) in enumerate(predictors, _first([x.name for x in predictors])):
            for i, (third, _) in enumerate(effects, _first([x for x, _ in effects])):
                symbol = _symbol("gamma", k, j, i) if len(groups) > 1 else _symbol("beta", k, j)
                fixed.append(_product(symbol, name, second, third))
        random += (
            _product(random_effect(k, level, len(groups)), name)
            for level, x in enumerate(varies)
            if x
        )
    return Equations("Combined", [outcome.equation([*fixed, *random])])


def _product(symbol: Symbol, *names: str) -> Text:
    return [symbol, *(span for name in names if name != _INTERCEPT for span in (Times(), name))]
