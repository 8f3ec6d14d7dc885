"""The functions that formulas may call without importing them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy.builtins

from hlmgrowth.engine.arrays import Floats


@dataclass(frozen=True, eq=False)
class Categorical:
    """What `C()` returns."""

    data: Any
    contrast: Any = None
    levels: Any = None


class Center:
    """patsy's `center`. Its state, like that of `Standardize`, is ours to keep readable."""

    def memorize_chunk(self, x: Any) -> None:
        self.mean = np.asarray(x, float).mean(axis=0)

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any) -> Floats:
        return np.asarray(x, float) - self.mean


class Standardize:
    """patsy's `standardize`, without its Python loop over the rows."""

    def memorize_chunk(
        self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0
    ) -> None:
        x = np.asarray(x, float)
        self.mean = x.mean(axis=0) if center else 0.0
        self.sd = x.std(axis=0, ddof=ddof) if rescale else 1.0

    def memorize_finish(self) -> None:
        pass

    def transform(self, x: Any, *_: Any, **__: Any) -> Floats:
        return (np.asarray(x, float) - self.mean) / self.sd


FUNCTIONS: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    "C": Categorical,
    "center": patsy.stateful_transform(Center),
    "standardize": patsy.stateful_transform(Standardize),
    "scale": patsy.stateful_transform(Standardize),
    "np": np,
}
# No column or variable of the caller's hides these when they are called.
RESERVED = frozenset({"C", "I", "Q", "group_mean", "group_center"})
