"""What every part of the results has."""

from typing import Any

from hlmgrowth.engine.gaussian.solution import Solution
from hlmgrowth.errors import SpecificationError
from hlmgrowth.formula.design import Design
from hlmgrowth.formula.table import listing
from hlmgrowth.inference.base import Inference


class Fitted:
    _design: Design
    _solution: Solution
    _inference: Inference

    def _refuse_survey(self, what: str, instead: str) -> None:
        if self._design.survey is not None:
            raise SpecificationError(
                f"{what} does not apply to a survey design, which has no true likelihood. {instead}"
            )

    def _level_number(self, level: Any, *others: str) -> int:
        """By default the subjects'. `others` are further names that the caller has handled."""
        levels = self._design.levels
        if level is not None and not (isinstance(level, str) and level in levels):
            raise SpecificationError(
                f"level={level!r} is not in this model. Choose from {listing([*levels, *others])}."
            )
        return 0 if level is None else levels.index(level)


def choice(name: str, value: Any, offered: Any) -> str:
    if not isinstance(value, str) or value not in offered:
        raise SpecificationError(
            f"{name}={value!r} is not offered. Choose from {listing(offered)}."
        )
    return value
