"""Reduce the rows during the census, by a design that was drafted from two partitions.

If the design from all the rows then codes them alike, the data are read only once.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.reduction import column_scale, within_effects
from hlmgrowth.engine.rows import Layout
from hlmgrowth.engine.triangles import dependent_columns
from hlmgrowth.errors import DataError, SpecificationError
from hlmgrowth.kinds.nested.dask.census import Look
from hlmgrowth.kinds.nested.dask.passes import Passes, Piece
from hlmgrowth.kinds.nested.dask.rows import Coded, PartOverview, overview_of_part
from hlmgrowth.kinds.nested.design import Design

FEWEST_PARTITIONS = 8  # with fewer, reading two of them again would use up most of the saving
_MOST_HELD = 250_000_000  # numbers, in all the partitions' reductions before they are merged


class Draft(NamedTuple):
    """All that a worker needs to reduce its rows before the subjects are known."""

    coded: Coded
    layout: Layout
    guess: Floats  # of the scale of the random columns
    n_level2: int

    @classmethod
    def of(cls, design: Design, passes: Passes, n_partitions: int) -> Self | None:
        """Take the draft from the design of a few partitions, unless it is unlikely to serve."""
        layout = design.layout
        factors = [design.outcome, *design.level1.factors.values()]
        if any(factor.expression.memory for factor in factors) or _needs_level2(design):
            return None
        subjects = n_partitions * max(part.n_subjects for part in passes.parts)
        if subjects * (len(layout.random) * (layout.n_columns + 1) + 1) > _MOST_HELD:
            return None
        guess = column_scale(design.observations.rows, layout.random)
        if dependent_columns(guess) is not None:
            return None
        return cls(Coded(design.outcome, design.level1), layout, guess, len(design.level2_values))

    def look(
        self, first: Look, columns: list[str], piece: Piece
    ) -> tuple[Any, PartOverview | None]:
        """Take the `first` look at a partition, and reduce its rows if the draft can code them."""
        seen = first(columns, piece)
        ones = np.broadcast_to(1.0, (self.n_level2, piece.grouping.n_groups))
        try:
            return seen, overview_of_part(self.coded, self.layout, self.guess, piece, ones)
        except (DataError, SpecificationError):  # such as a category that the draft lacks
            return seen, None

    def agrees_with(self, design: Design) -> bool:
        """Tell whether the draft lays out the design's effects, and codes its rows, as it does.

        Those rows show every category of every term.
        """
        ours = self.layout
        theirs = design.layout
        examples = design.observations
        columns = self.coded.level1.apply(examples.variables, len(examples.rows.y))
        return (
            not _needs_level2(design)
            and np.array_equal(ours.random, theirs.random)
            and np.array_equal(ours.column, theirs.column)
            and np.array_equal(columns, examples.rows.columns)
            and np.array_equal(self.coded.outcome.apply(examples.variables)[0], examples.rows.y)
        )


def _needs_level2(design: Design) -> bool:
    """Tell whether a column that is not random is multiplied by a level-2 predictor."""
    layout = design.layout
    multipliers = layout.value[within_effects(layout)[:-1]]
    return any((design.level2_values[k] != 1).any() for k in set(multipliers))
