"""Level-1 variances that differ between rows. A log-linear one is given as a formula."""

from dataclasses import dataclass

from hlmgrowth.errors import SpecificationError


@dataclass(frozen=True)
class Proportional:
    """Each row's variance is σ² times its value in `column`, and σ² is estimated."""

    column: str

    def __post_init__(self) -> None:
        if not isinstance(self.column, str):
            raise SpecificationError(
                f"{type(self).__name__} takes the name of a column of variances, not a "
                f"{type(self.column).__name__}."
            )


@dataclass(frozen=True)
class Known(Proportional):
    """Each row's variance is its value in `column`: a squared standard error."""


@dataclass(frozen=True)
class PerGroup:
    """Each subject has a variance of its own."""


Variance = str | Proportional | PerGroup
