"""Hierarchical linear models of change.

>>> import hlmgrowth as hg
>>> data = hg.datasets.load("orthodont")
>>> res = hg.hlm("distance ~ age", data, groups="Subject", level2="~ Sex").fit()
>>> round(float(res.params["age:Sex[T.Male]"]), 3)
0.305
"""

from hlmgrowth import datasets
from hlmgrowth.errors import ConvergenceWarning, DataError, DataWarning, SpecificationError
from hlmgrowth.models.hlm import HLM, hlm
from hlmgrowth.models.hlm import _restore as _restore
from hlmgrowth.results.hlm import HLMResults

__version__ = "0.1.0"

__all__ = [
    "HLM",
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "HLMResults",
    "SpecificationError",
    "datasets",
    "hlm",
]
